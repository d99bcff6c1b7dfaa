// Running sums across threads, in a fixed order.
#pragma once

// The sum over this lane and those before it in its aligned group of `lanes`, a power of two. The whole warp calls it.
template <class T> OPARG_INLINE T sum_through_lane(T value, unsigned lanes) {
#pragma unroll
    for (unsigned distance = 1; distance < oparg::warp_size; distance *= 2) {
        if (distance < lanes) {
            const T earlier = __shfl_up(value, distance);
            if ((threadIdx.x & (lanes - 1)) >= distance) value += earlier;
        }
    }
    return value;
}

// The sum over the threads before this one, and in `total` that over all. The whole block calls it, and
// passes a barrier before it does so again.
template <class T> OPARG_INLINE T sum_before_thread(T value, T& total) {
    __shared__ T of_warps[1024 / oparg::warp_size];
    const unsigned own_warp = threadIdx.x / oparg::warp_size;
    const T through = sum_through_lane(value, oparg::warp_size);
    if (threadIdx.x % oparg::warp_size == oparg::warp_size - 1) of_warps[own_warp] = through;
    __syncthreads();
    // Taking `value` away again would not do for floats.
    const T earlier = __shfl_up(through, 1);
    T before = threadIdx.x % oparg::warp_size > 0 ? earlier : 0;
    total = 0;
    for (unsigned warp = 0; warp < blockDim.x / oparg::warp_size; ++warp) {
        if (warp < own_warp) before += of_warps[warp];
        total += of_warps[warp];
    }
    return before;
}
