// Batch norm, and the gradients of every norm. Each operand is broadcast to [outer, middle, inner], and a channel is
// one position along the middle or the inner dim. `channels.rs` plans them.
#include "rows.h"
#include "any_dtype.h"

// Where a vector of elements along the inner dim is.
struct Place {
    Size outer, middle, inner;
    int count;

    OPARG_INLINE Place(Size outer, Size middle, Size vector, Size length)
        : outer(outer), middle(middle), inner(vector * VECTOR_LENGTH),
          count(int(min(length - inner, Size(VECTOR_LENGTH)))) {}

    template <class View> OPARG_INLINE Size in(const View& view) const {
        return outer * view.strides[0] + middle * view.strides[1] + inner * view.strides[2];
    }

    // `otherwise` stands for every element of an absent view.
    template <class Wide> OPARG_INLINE Vector<Wide> load(const Source<3>& parameter, int dtype, Wide otherwise) const {
        const auto& view = use_here(parameter);
        if (view.data) return PlainFloats::load<Wide>(dtype, view.data, in(view), view.strides[2], count);
        Vector<Wide> values;
#pragma unroll
        for (int lane = 0; lane < VECTOR_LENGTH; ++lane) values[lane] = otherwise;
        return values;
    }

    // Turns an input's values into `value - mean - mean_rest`. The last is a Wide, and mostly absent.
    template <class Wide>
    OPARG_INLINE void center(Vector<Wide>& values, const Vector<Wide>& means, const Source<3>& mean_rest) const {
#pragma unroll
        for (int lane = 0; lane < VECTOR_LENGTH; ++lane) values[lane] -= means[lane];
        if (!mean_rest.data) return;
        const auto rests = load_whole(reinterpret_cast<const Wide*>(mean_rest.data) + in(mean_rest),
                                      mean_rest.strides[2], count);
#pragma unroll
        for (int lane = 0; lane < VECTOR_LENGTH; ++lane) values[lane] -= rests[lane];
    }
};

// Two sums for each of some channels. In doubles, the squares of floats neither overflow nor lose their variance.
template <int Channels> struct Totals {
    double first[Channels], second[Channels];

    OPARG_INLINE Totals operator+(Totals other) const {
#pragma unroll
        for (int at = 0; at < Channels; ++at) {
            other.first[at] += first[at];
            other.second[at] += second[at];
        }
        return other;
    }
};

// Without `gradient`, the sums of `input - mean` and of its square, where `mean` need only be near the input. With it,
// the sums of g and of g * (input - mean) * rstd, where g is `gradient * weight`.
//
// A group is one channel along the middle dim, or a vector of them along the inner dim, and the threads along x share
// its vectors. Each blockIdx.y takes `span` of those, and writes one part of `partials`: [channels, parts, 2].
template <class Wide, bool ChannelsAreInner>
__global__ void __launch_bounds__(MAX_THREADS)
sum_parts(Source<3> input, Source<3> mean, Source<3> mean_rest, Source<3> rstd, Source<3> gradient, Source<3> weight,
          double* partials, oparg::Array<int, 5> dtypes, Size groups, Size vectors, Size span) {
    oparg::await_prior_kernels();
    constexpr int channels = ChannelsAreInner ? VECTOR_LENGTH : 1;
    const Size length = input.dims[2], per_line = (length + VECTOR_LENGTH - 1) / VECTOR_LENGTH;
    for_each_row(groups, [&](Size group, bool active) {
        Totals<channels> totals{};
        const Size end = active ? min((blockIdx.y + Size(1)) * span, vectors) : 0;
        for (Size vector = blockIdx.y * span + threadIdx.x; vector < end; vector += blockDim.x) {
            const Place place = ChannelsAreInner ? Place(0, vector, group, length)
                                                 : Place(vector / per_line, group, vector % per_line, length);
            const auto add = [&](int lane, double first, double second) {
                if (!ChannelsAreInner && lane >= place.count) return;
                totals.first[lane % channels] += first;
                totals.second[lane % channels] += second;
            };
            auto values = place.load(input, dtypes[0], Wide(0));
            const auto means = place.load(mean, dtypes[1], Wide(0));
            if (gradient.data) {
                place.center(values, means, use_here(mean_rest));
                const auto gradients = place.load(gradient, dtypes[3], Wide(0));
                const auto rstds = place.load(rstd, dtypes[2], Wide(1));
                const auto weights = place.load(weight, dtypes[4], Wide(1));
#pragma unroll
                for (int lane = 0; lane < VECTOR_LENGTH; ++lane) {
                    const Wide weighed = gradients[lane] * weights[lane];
                    add(lane, weighed, weighed * (values[lane] * rstds[lane]));
                }
            } else {
#pragma unroll
                for (int lane = 0; lane < VECTOR_LENGTH; ++lane) {
                    const double deviation = double(values[lane]) - finite_or_zero(means[lane]);
                    add(lane, deviation, deviation * deviation);
                }
            }
        }
        if constexpr (oparg::warp_size > 1) totals = oparg::block_reduce(totals, oparg::Sum());
        if (!active || threadIdx.x != 0) return;
#pragma unroll
        for (int at = 0; at < channels; ++at) {
            const Size channel = group * channels + at;
            if (ChannelsAreInner && channel >= length) break;
            double* part = partials + (channel * gridDim.y + blockIdx.y) * 2;
            part[0] = totals.first[at];
            part[1] = totals.second[at];
        }
    });
}

// Merges each channel's parts into two results, which go to `results`, [3, channels], and to `first` and `second` if
// those are present.
//
// With a `pivot`, the parts sum `count` deviations from it. The results are then the mean, the reciprocal deviation,
// which is taken about 0 unless `centered`, and what rounding took from the mean. The running statistics are updated
// if they are present.
template <class Wide>
__global__ void __launch_bounds__(MAX_THREADS)
merge_parts(const double* partials, Source<1> pivot, Source<1> running_mean, Source<1> running_var,
            const Wide* eps_tensor, Wide eps, const Wide* momentum_tensor, Wide momentum, Wide* results,
            Target<1> first, Target<1> second, Target<1> next_mean, Target<1> next_var, oparg::Array<int, 7> dtypes,
            Size channels, Size parts, bool centered, double count) {
    oparg::await_prior_kernels();
    if (eps_tensor) eps = *eps_tensor;
    if (momentum_tensor) momentum = *momentum_tensor;
    for_each_row(channels, [&](Size channel, bool active) {
        Totals<1> totals{};
        for (Size at = threadIdx.x; active && at < parts; at += blockDim.x) {
            const double* part = partials + (channel * parts + at) * 2;
            totals = totals + Totals<1>{{part[0]}, {part[1]}};
        }
        if constexpr (oparg::warp_size > 1) totals = oparg::block_reduce(totals, oparg::Sum());
        if (!active || threadIdx.x != 0) return;

        const auto load = [&](const Source<1>& parameter, int dtype) {
            const auto& view = use_here(parameter);
            return view.data ? PlainFloats::load<Wide>(dtype, view.data, channel * view.strides[0], 0, 1)[0] : Wide(0);
        };
        const auto store = [&](const Target<1>& parameter, int dtype, Wide value) {
            const auto& view = use_here(parameter);
            if (view.data) PlainFloats::store(dtype, view.data, channel * view.strides[0], 0, 1, Vector<Wide>{{value}});
        };
        double one = totals.first[0], other = totals.second[0];
        if (pivot.data) {
            const double origin = finite_or_zero(load(pivot, dtypes[0])), offset = one / count, mean = origin + offset;
            double variance = other / count - offset * offset + (centered ? 0 : mean * mean);
            // The squares of doubles can overflow, and an infinity would pass for a result of 0.
            variance = isfinite(variance) ? fmax(variance, 0.0) : double(NAN);
            const double unbiased = count > 1 ? variance * (count / (count - 1)) : variance;
            store(next_mean, dtypes[5], (1 - momentum) * load(running_mean, dtypes[1]) + momentum * mean);
            store(next_var, dtypes[6], (1 - momentum) * load(running_var, dtypes[2]) + momentum * unbiased);
            results[2 * channels + channel] = origin - Wide(mean) + offset;
            one = mean;
            other = 1 / sqrt(variance + eps);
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
__global__ void __launch_bounds__(MAX_THREADS)
apply_statistics(Source<3> input, Source<3> mean, Source<3> mean_rest, Source<3> rstd, Source<3> gradient,
                 Source<3> weight, Source<3> shift, Source<3> slope, const Wide* eps_tensor, Wide eps, Target<3> out,
                 oparg::Array<int, 8> dtypes, bool is_variance, bool weighs_sums, Wide share) {
    oparg::await_prior_kernels();
    if (eps_tensor) eps = *eps_tensor;
    const Size length = out.dims[2], per_line = (length + VECTOR_LENGTH - 1) / VECTOR_LENGTH;
    for (Size vector : oparg::indices(out.dims[0] * out.dims[1] * per_line)) {
        const Size line = vector / per_line;
        const Place place(line / out.dims[1], line % out.dims[1], vector % per_line, length);
        auto values = place.load(input, dtypes[0], Wide(0));
        place.center(values, place.load(mean, dtypes[1], Wide(0)), use_here(mean_rest));
        auto rstds = place.load(rstd, dtypes[2], Wide(1));
#pragma unroll
        for (int lane = 0; lane < VECTOR_LENGTH; ++lane) {
            if (is_variance) rstds[lane] = rsqrt(rstds[lane] + eps);
            values[lane] *= rstds[lane];
        }
        const auto weights = place.load(weight, dtypes[4], Wide(1)), shifts = place.load(shift, dtypes[5], Wide(0));
        if (gradient.data) {
            const auto slopes = place.load(slope, dtypes[6], Wide(0));
            const auto gradients = place.load(gradient, dtypes[3], Wide(0));
#pragma unroll
            for (int lane = 0; lane < VECTOR_LENGTH; ++lane) {
                const Wide fitted = (shifts[lane] + values[lane] * slopes[lane]) * share;
                const Wide weighed = weighs_sums ? (gradients[lane] - fitted) * weights[lane]
                                                 : gradients[lane] * weights[lane] - fitted;
                values[lane] = rstds[lane] * weighed;
            }
        } else {
#pragma unroll
            for (int lane = 0; lane < VECTOR_LENGTH; ++lane) values[lane] = values[lane] * weights[lane] + shifts[lane];
        }
        const auto& to = use_here(out);
        PlainFloats::store(dtypes[7], to.data, place.in(to), to.strides[2], place.count, values);
    }
}
