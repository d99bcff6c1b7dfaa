// Batch norm, and the gradients of every norm. Each operand is broadcast to [outer, middle, inner], and a channel is
// one position along the middle or the inner dim. `channels.rs` plans them.
#include "rows.h"
#include "any_dtype.h"

// Where a run of elements along the inner dim is.
struct Place {
    Size outer, middle, inner;
    int count;

    OPARG_INLINE Place(Size outer, Size middle, Size run, Size length)
        : outer(outer), middle(middle), inner(run * run_length), count(int(min(length - inner, Size(run_length)))) {}

    template <class View> OPARG_INLINE Size in(const View& view) const {
        return outer * view.strides[0] + middle * view.strides[1] + inner * view.strides[2];
    }

    // `otherwise` stands for every element of an absent view.
    template <class Wide> OPARG_INLINE Run<Wide> load(const Source<3>& view, int dtype, Wide otherwise) const {
        if (view.data) return PlainFloats::load<Wide>(dtype, view.data, in(view), view.strides[2], count);
        Run<Wide> values;
#pragma unroll
        for (int lane = 0; lane < run_length; ++lane) values[lane] = otherwise;
        return values;
    }
};

// For each of some channels, two sums; or the mean of `count` values, and the sum of their squared deviations.
template <class Wide, int Channels> struct Totals {
    Wide count, first[Channels], second[Channels];
};

// What moments are taken about. An infinite pivot would make NaN of a mean that is infinite.
template <class Wide> OPARG_INLINE Wide usable(Wide pivot) { return isfinite(pivot) ? pivot : 0; }

// Moments are merged by Chan's formula, in which nothing cancels. Means that are not finite add, as sums do.
struct Merge {
    bool are_moments;

    template <class Wide, int Channels>
    OPARG_INLINE Totals<Wide, Channels> operator()(Totals<Wide, Channels> a, const Totals<Wide, Channels>& b) const {
        const Wide share = are_moments && b.count > 0 ? b.count / (a.count + b.count) : 0;
#pragma unroll
        for (int at = 0; at < Channels; ++at) {
            const Wide gap = b.first[at] - a.first[at];
            a.first[at] += are_moments && isfinite(gap) ? gap * share : b.first[at];
            a.second[at] += are_moments ? b.second[at] + gap * (a.count * share) * gap : b.second[at];
        }
        a.count += b.count;
        return a;
    }
};

// The totals of the first `count` lanes, each of which holds those of one element.
template <class Wide>
OPARG_INLINE Totals<Wide, 1> across_lanes(const Totals<Wide, run_length>& lanes, int count, bool are_moments) {
    Wide first = 0, second = 0;
#pragma unroll
    for (int lane = 0; lane < run_length; ++lane) first += lane < count ? lanes.first[lane] : 0;
    if (are_moments) first /= count;
#pragma unroll
    for (int lane = 0; lane < run_length; ++lane) {
        const Wide deviation = lanes.first[lane] - first;
        second += lane >= count ? 0 : are_moments ? deviation * deviation : lanes.second[lane];
    }
    return {Wide(count), {first}, {second}};
}

// Without `gradient`, the moments of `input - mean`. With it, the sums of g and of g * (input - mean) * rstd, where g
// is `gradient * weight`. A group is one channel along the middle dim, or a run of them along the inner dim, and the
// threads along x share its runs. Each blockIdx.y takes `span` of those, and writes one part of `partials`: [channels,
// parts, 3].
template <class Wide, bool ChannelsAreInner>
__global__ void __launch_bounds__(256)
sum_parts(Source<3> input, Source<3> mean, Source<3> rstd, Source<3> gradient, Source<3> weight, Wide* partials,
          oparg::Array<int, 5> dtypes, Size groups, Size runs, Size span) {
    oparg::await_prior_kernels();
    constexpr int channels = ChannelsAreInner ? run_length : 1;
    const Merge merge{gradient.data == nullptr};
    const Size length = input.dims[2], runs_in_line = (length + run_length - 1) / run_length;
    for_each_row(groups, [&](Size group, bool active) {
        Totals<Wide, channels> totals{};
        const Size end = active ? min((blockIdx.y + Size(1)) * span, runs) : 0;
        for (Size run = blockIdx.y * span + threadIdx.x; run < end; run += blockDim.x) {
            const Place place = ChannelsAreInner ? Place(0, run, group, length)
                                                 : Place(run / runs_in_line, group, run % runs_in_line, length);
            const auto values = place.load(input, dtypes[0], Wide(0)), means = place.load(mean, dtypes[1], Wide(0));
            Totals<Wide, run_length> lanes{1, {}, {}};
#pragma unroll
            for (int lane = 0; lane < run_length; ++lane) {
                lanes.first[lane] = values[lane] - (merge.are_moments ? usable(means[lane]) : means[lane]);
            }
            if (gradient.data) {
                const auto gradients = place.load(gradient, dtypes[3], Wide(0));
                const auto rstds = place.load(rstd, dtypes[2], Wide(1));
                const auto weights = place.load(weight, dtypes[4], Wide(1));
#pragma unroll
                for (int lane = 0; lane < run_length; ++lane) {
                    const Wide normal = lanes.first[lane] * rstds[lane];
                    lanes.first[lane] = gradients[lane] * weights[lane];
                    lanes.second[lane] = lanes.first[lane] * normal;
                }
            }
            if constexpr (ChannelsAreInner) totals = merge(totals, lanes);
            else totals = merge(totals, across_lanes(lanes, place.count, merge.are_moments));
        }
        if constexpr (oparg::warp_size > 1) totals = oparg::block_reduce(totals, merge);
        if (!active || threadIdx.x != 0) return;
#pragma unroll
        for (int at = 0; at < channels; ++at) {
            const Size channel = group * channels + at;
            if (ChannelsAreInner && channel >= length) break;
            Wide* part = partials + (channel * gridDim.y + blockIdx.y) * 3;
            part[0] = totals.count;
            part[1] = totals.first[at];
            part[2] = totals.second[at];
        }
    });
}

// Merges each channel's parts into two results, which go to `results`, [2, channels], and to `first` and `second` if
// those are present. With a `pivot` the parts are moments about it, and the results are the mean and the reciprocal
// deviation, which is taken about 0 unless `centered`. The running statistics are then updated if they are present.
template <class Wide>
__global__ void __launch_bounds__(256)
merge_parts(const Wide* partials, Source<1> pivot, Source<1> running_mean, Source<1> running_var,
            const Wide* eps_tensor, Wide eps, const Wide* momentum_tensor, Wide momentum, Wide* results,
            Target<1> first, Target<1> second, Target<1> next_mean, Target<1> next_var, oparg::Array<int, 7> dtypes,
            Size channels, Size parts, bool centered, Wide unbias) {
    oparg::await_prior_kernels();
    if (eps_tensor) eps = *eps_tensor;
    if (momentum_tensor) momentum = *momentum_tensor;
    const Merge merge{pivot.data != nullptr};
    for_each_row(channels, [&](Size channel, bool active) {
        Totals<Wide, 1> totals{};
        for (Size at = threadIdx.x; active && at < parts; at += blockDim.x) {
            const Wide* part = partials + (channel * parts + at) * 3;
            totals = merge(totals, Totals<Wide, 1>{part[0], {part[1]}, {part[2]}});
        }
        if constexpr (oparg::warp_size > 1) totals = oparg::block_reduce(totals, merge);
        if (!active || threadIdx.x != 0) return;

        const auto load = [&](const Source<1>& view, int dtype) {
            return view.data ? PlainFloats::load<Wide>(dtype, view.data, channel * view.strides[0], 0, 1)[0] : Wide(0);
        };
        const auto store = [&](const Target<1>& view, int dtype, Wide value) {
            if (view.data) PlainFloats::store(dtype, view.data, channel * view.strides[0], 0, 1, Run<Wide>{{value}});
        };
        Wide one = totals.first[0], other = totals.second[0];
        if (merge.are_moments) {
            const Wide mean = usable(load(pivot, dtypes[0])) + one;
            const Wide variance = isfinite(mean) ? other / totals.count : Wide(NAN);
            store(next_mean, dtypes[5], (1 - momentum) * load(running_mean, dtypes[1]) + momentum * mean);
            store(next_var, dtypes[6], (1 - momentum) * load(running_var, dtypes[2]) + momentum * variance * unbias);
            one = mean;
            other = 1 / sqrt(variance + (centered ? 0 : mean * mean) + eps);
        }
        results[channel] = one;
        results[channels + channel] = other;
        store(first, dtypes[3], one);
        store(second, dtypes[4], other);
    });
}

// With n = (input - mean) * rstd, it writes n * weight + shift. With a `gradient` it writes the gradient of the input
// instead: rstd * (gradient * weight - (shift + n * slope) * share), and the last term times `weight` too if
// `weighs_sums`. If `is_variance`, `rstd` holds variances.
template <class Wide>
__global__ void __launch_bounds__(256)
apply_statistics(Source<3> input, Source<3> mean, Source<3> rstd, Source<3> gradient, Source<3> weight, Source<3> shift,
                 Source<3> slope, const Wide* eps_tensor, Wide eps, Target<3> out, oparg::Array<int, 8> dtypes,
                 bool is_variance, bool weighs_sums, Wide share) {
    oparg::await_prior_kernels();
    if (eps_tensor) eps = *eps_tensor;
    const Size length = out.dims[2], runs_in_line = (length + run_length - 1) / run_length;
    for (Size run : oparg::indices(out.dims[0] * out.dims[1] * runs_in_line)) {
        const Size line = run / runs_in_line;
        const Place place(line / out.dims[1], line % out.dims[1], run % runs_in_line, length);
        auto values = place.load(input, dtypes[0], Wide(0));
        const auto means = place.load(mean, dtypes[1], Wide(0));
        auto rstds = place.load(rstd, dtypes[2], Wide(1));
#pragma unroll
        for (int lane = 0; lane < run_length; ++lane) {
            if (is_variance) rstds[lane] = rsqrt(rstds[lane] + eps);
            values[lane] = (values[lane] - means[lane]) * rstds[lane];
        }
        const auto weights = place.load(weight, dtypes[4], Wide(1)), shifts = place.load(shift, dtypes[5], Wide(0));
        if (gradient.data) {
            const auto slopes = place.load(slope, dtypes[6], Wide(0));
            const auto gradients = place.load(gradient, dtypes[3], Wide(0));
#pragma unroll
            for (int lane = 0; lane < run_length; ++lane) {
                const Wide fitted = (shifts[lane] + values[lane] * slopes[lane]) * share;
                const Wide weighed = weighs_sums ? (gradients[lane] - fitted) * weights[lane]
                                                 : gradients[lane] * weights[lane] - fitted;
                values[lane] = rstds[lane] * weighed;
            }
        } else {
#pragma unroll
            for (int lane = 0; lane < run_length; ++lane) values[lane] = values[lane] * weights[lane] + shifts[lane];
        }
        PlainFloats::store(dtypes[7], out.data, place.in(out), out.strides[2], place.count, values);
    }
}
