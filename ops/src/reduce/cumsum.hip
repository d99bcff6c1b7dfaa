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
