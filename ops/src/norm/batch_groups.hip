// Batch norm and its gradients, for contiguous tensors on a GPU.
#include "batch_passes.h"
#include "batch_walk.h"
#include "stage.h"

// What the sums of squares are taken about: the channel's first element. Halves have so few digits that 0 serves.
template <class T> OPARG_INLINE float origin_of(const T* input, unsigned channel, const Shape& shape) {
    const float first = sizeof(T) == 4 ? float(input[channel * shape.inner.value]) : 0;
    return isfinite(first) ? first : 0;
}

// Gives each team of threads the total of its `count` sums. The whole warp must call it.
template <class Get> OPARG_INLINE Sums sum_by_team(unsigned team, unsigned count, Get get) {
    constexpr int batch = 8;
    Sums total = {};
#pragma unroll 1
    for (unsigned first = threadIdx.x & (team - 1); first < count; first += batch * team) {
        Sums own[batch] = {};
#pragma unroll
        for (int item = 0; item < batch; ++item) {
            if (first + item * team < count) own[item] = get(first + item * team);
        }
#pragma unroll
        for (int item = 0; item < batch; ++item) total = total + own[item];
    }
    return oparg::warp_reduce(total, oparg::Sum(), team);
}

OPARG_INLINE Sums merge(unsigned team, unsigned count, const Sums* parts) {
    return sum_by_team(team, count, [&](unsigned at) { return parts[at]; });
}

// Gives each team the sums of this block's part of its channel. `walk` comes with its first batch, and leaves with its
// last.
template <class Pass, class T, int Width, bool Mixed, bool HasGradient>
OPARG_INLINE Sums sum_part(const Pass& pass, Walk<T, Width, Mixed, HasGradient>& walk) {
    constexpr int lanes = Mixed ? Width : 1;
    const Shape& shape = walk.shape;
    float origins[lanes];
#pragma unroll
    for (int lane = 0; lane < lanes; ++lane) {
        const unsigned channel = min(blockIdx.x * shape.group + walk.channel(lane), shape.channels - 1);
        if constexpr (HasGradient) origins[lane] = pass.mean[channel];
        else origins[lane] = origin_of(walk.input, channel, shape);
    }
    Sums sums[lanes] = {};
    for (unsigned batch = 0;; walk.load(batch)) {
        walk.each(batch, [&](int item, unsigned) {
            const auto values = walk.inputs[item].unpack(), gradients = walk.gradients[HasGradient ? item : 0].unpack();
#pragma unroll
            for (int lane = 0; lane < Width; ++lane) {
                const float origin = origins[lane % lanes];
                const double deviation = HasGradient ? double(values[lane] - origin) : double(values[lane]) - origin;
                const double factor = HasGradient ? gradients[lane] : deviation;
                sums[lane % lanes] = sums[lane % lanes] + Sums{factor, factor * deviation};
            }
        });
        if (++batch == shape.batches) break;
    }

    // The padding spreads neighbouring elements over the banks.
    __shared__ Sums cells[lanes][MAX_THREADS + 1];
#pragma unroll
    for (int lane = 0; lane < lanes; ++lane) cells[lane][threadIdx.x] = sums[lane];
    __syncthreads();
    const unsigned channel = shape.team.quotient(threadIdx.x);
    const unsigned count = Mixed ? shape.across.quotient(shape.threads) * shape.inner.value : shape.threads;
    return sum_by_team(shape.team.value, channel < shape.group ? count : 0, [&](unsigned at) {
        const unsigned row = shape.inner.quotient(at);
        const unsigned element = Mixed ? (row * (shape.group - 1) + channel) * shape.inner.value + at : at;
        return cells[element % lanes][element / lanes];
    });
}

// Where a channel's `Line` is kept. Neighbouring threads often read those that are 8 apart, which would share a bank.
OPARG_INLINE constexpr unsigned spread(unsigned channel) { return channel + channel / 8; }

// Writes the outputs, from the last batch to the first: what was summed last is likeliest to be in the cache still.
template <class T, int Width, bool Mixed, bool HasGradient>
OPARG_INLINE void apply(Walk<T, Width, Mixed, HasGradient>& walk, const Line* group_lines, T* out) {
    constexpr int lanes = Mixed ? Width : 1;
    Line lines[lanes];
#pragma unroll
    for (int lane = 0; lane < lanes; ++lane) lines[lane] = group_lines[spread(walk.channel(lane))];
    for (unsigned batch = walk.shape.batches - 1;; walk.load(batch)) {
        walk.each(batch, [&](int item, unsigned offset) {
            auto values = walk.inputs[item].unpack();
            const auto gradients = walk.gradients[HasGradient ? item : 0].unpack();
#pragma unroll
            for (int lane = 0; lane < Width; ++lane) {
                const Line& line = lines[lane % lanes];
                const float deviation = values[lane] - line.mean;
                values[lane] = HasGradient ? (gradients[lane] - line.shift - deviation * line.slope) * line.scale
                                           : deviation * line.scale + line.shift;
            }
            Packed<T, Width>::store(out + offset, values);
        });
        if (batch-- == 0) break;
    }
}

// `partials` is [channels, parts] of `Sums`. `origins` keeps each channel's, as `out` may overwrite the input.
// The launch bound leaves registers for two blocks on a multiprocessor.
template <class Pass, class T, int Width, bool Mixed, int OwnStage>
__global__ void __launch_bounds__(2 * MAX_THREADS)
normalize_groups(const T* input, const T* gradient, T* out, double* partials, float* origins, Pass pass, Shape shape,
                 Count count, unsigned parts) {
    Walk<T, Width, Mixed, Pass::has_gradient> walk(input, gradient, shape);
    const unsigned member = shape.team.quotient(threadIdx.x), channel = blockIdx.x * shape.group + member;
    const bool has_channel = member < shape.group && channel < shape.channels;
    const bool leads = has_channel && threadIdx.x == member * shape.team.value;
    Sums* const own_partials = reinterpret_cast<Sums*>(partials) + size_t(channel) * parts;
    oparg::await_prior_kernels();
    walk.load(OwnStage == OnlySum || OwnStage == SumAndApply ? 0 : shape.batches - 1);

    constexpr bool has_origin = !Pass::has_gradient && OwnStage != OnlyApply && sizeof(T) == 4;
    float origin = 0;
    if (has_origin && leads) origin = OwnStage == MergeAndApply ? origins[channel] : origin_of(input, channel, shape);
    if constexpr (OwnStage == OnlySum) {
        const Sums sums = sum_part(pass, walk);
        if (leads) own_partials[blockIdx.y] = sums;
        if (has_origin && leads && blockIdx.y == 0) origins[channel] = origin;
    } else {
        typename Pass::Given given = {};
        if (leads) given = pass.read(channel);
        Sums sums = {};
        if constexpr (OwnStage == SumAndApply) sums = sum_part(pass, walk);
        if constexpr (OwnStage == MergeAndApply) {
            sums = merge(shape.team.value, has_channel ? parts : 0, own_partials);
        }
        __shared__ Line lines[Mixed ? spread(MAX_THREADS) : 1];
        if (leads) lines[spread(member)] = pass.finish(channel, given, sums, origin, count, blockIdx.y == 0);
        __syncthreads();
        if (out && walk.count > 0) apply(walk, lines, out);
    }
}

// Merges each channel's parts into one, where they are too many for every block to merge. A warp takes a channel.
__global__ void __launch_bounds__(MAX_THREADS)
merge_sums(const double* partials, double* merged, unsigned channels, unsigned parts) {
    oparg::await_prior_kernels();
    const unsigned channel = (blockIdx.x * blockDim.x + threadIdx.x) / oparg::warp_size;
    const Sums* own = reinterpret_cast<const Sums*>(partials) + size_t(channel) * parts;
    const Sums total = merge(oparg::warp_size, channel < channels ? parts : 0, own);
    if (channel < channels && threadIdx.x % oparg::warp_size == 0) reinterpret_cast<Sums*>(merged)[channel] = total;
}
