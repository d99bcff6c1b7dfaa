#include "scan.h"

using oparg::Vector;
using Size = unsigned long long;
// [outer, the dim that is summed along, inner].
template <class T> using Lines = oparg::View<T, 3, Size>;

template <class T> OPARG_INLINE bool is_one_access(const T* first, Size stride, Size count) {
    return stride == 1 && count >= ITEMS && uintptr_t(first) % alignof(Vector<T, ITEMS>) == 0;
}

// The first `count` elements, and zeros after them.
template <class Wide, class T> OPARG_INLINE Vector<Wide, ITEMS> load_items(const T* first, Size stride, Size count) {
    if (is_one_access(first, stride, count)) return oparg::convert<Wide>(oparg::load<ITEMS>(first));
    Vector<T, ITEMS> values{};
#pragma unroll
    for (int item = 0; item < ITEMS; ++item) {
        if (item < count) values[item] = oparg::load<1>(first + item * stride)[0];
    }
    return oparg::convert<Wide>(values);
}

template <class T> OPARG_INLINE void store_items(T* first, Size stride, Size count, const Vector<T, ITEMS>& values) {
    if (is_one_access(first, stride, count)) return oparg::store(first, values);
#pragma unroll
    for (int item = 0; item < ITEMS; ++item) {
        if (item < count) first[item * stride] = values[item];
    }
}

// Each line is cut into `parts` of `span` elements, and `lanes` neighbouring lanes go along a part together. They write
// its sum to `totals`, or its running sums to `out`, whichever is present. Those start from `carries`, the running sums
// of the totals. Both have dims [outer, parts, inner].
template <class T, class Wide, class Out>
__global__ void cumsum(Lines<const T> input, const Wide* carries, Lines<Out> out, Wide* totals, Size span, Size parts,
                       unsigned lanes) {
    oparg::await_prior_kernels();
    const Size inner = input.dims[2], tasks = input.dims[0] * parts * inner;
    // The count is rounded up to whole warps, so that every lane reaches the shuffles.
    for (Size thread : oparg::indices((tasks * lanes + oparg::warp_size - 1) / oparg::warp_size * oparg::warp_size)) {
        const Size task = thread / lanes;
        const Size column = task % inner, part = task / inner % parts, row = task / inner / parts;
        const unsigned lane = thread % lanes;
        const Size start = part * span, end = task < tasks ? min(start + span, input.dims[1]) : 0;
        Wide carry = carries && part > 0 && task < tasks ? carries[task - inner] : 0;
        for (Size first = start; first < start + span; first += lanes * ITEMS) {
            const Size at = first + lane * ITEMS, count = end - min(at, end);
            Vector<Wide, ITEMS> sums{};
            if (count > 0) sums = load_items<Wide>(&input(row, at, column), input.strides[1], count);
#pragma unroll
            for (int item = 1; item < ITEMS; ++item) sums[item] += sums[item - 1];
            Wide before = carry, step_total = sums[ITEMS - 1];
            if (lanes > 1) {
                const Wide through = sum_through_lane(step_total, lanes), earlier = __shfl_up(through, 1);
                if (lane > 0) before += earlier;
                step_total = __shfl(through, lanes - 1, lanes);
            }
            carry += step_total;
            if (!out.data || count == 0) continue;
#pragma unroll
            for (int item = 0; item < ITEMS; ++item) sums[item] += before;
            store_items(&out(row, at, column), out.strides[1], count, oparg::convert<Out>(sums));
        }
        if (totals && task < tasks && lane == 0) totals[task] = carry;
    }
}

// The same in two launches, for few long lines of neighbouring elements. A whole block goes along a part. With `out`,
// it first adds up the `totals` of the parts before its own, which the launch without it wrote.
template <class T, class Wide, class Out>
__global__ void cumsum_in_blocks(Lines<const T> input, Lines<Out> out, Wide* totals, Size span, unsigned parts) {
    const unsigned row = blockIdx.x / parts, part = blockIdx.x % parts;
    const Size start = part * span, end = min(start + span, input.dims[1]);
    const auto load_step = [&](Size first) {
        const Size at = first + threadIdx.x * ITEMS;
        return at < end ? load_items<T>(&input(row, at, 0), 1, end - at) : Vector<T, ITEMS>{};
    };
    oparg::await_prior_kernels();
    auto next = load_step(start);
    Wide carry = 0;
    if (out.data) {
#pragma unroll 4
        for (unsigned other = threadIdx.x; other < part; other += blockDim.x) carry += totals[row * parts + other];
        carry = oparg::block_reduce(carry, oparg::Sum());
    }
    for (Size first = start; first < end; first += blockDim.x * ITEMS) {
        auto sums = oparg::convert<Wide>(next);
        next = load_step(first + blockDim.x * ITEMS);
#pragma unroll
        for (int item = 1; item < ITEMS; ++item) sums[item] += sums[item - 1];
        if (!out.data) {
            carry += sums[ITEMS - 1];
            continue;
        }
        Wide step_total;
        const Wide before = carry + sum_before_thread(sums[ITEMS - 1], step_total);
        carry += step_total;
#pragma unroll
        for (int item = 0; item < ITEMS; ++item) sums[item] += before;
        const Size at = first + threadIdx.x * ITEMS;
        if (at < end) store_items(&out(row, at, 0), out.strides[1], end - at, oparg::convert<Out>(sums));
        __syncthreads();
    }
    if (out.data) return;
    carry = oparg::block_reduce(carry, oparg::Sum());
    if (threadIdx.x == 0) totals[blockIdx.x] = carry;
}
