// Reductions across threads, in a fixed order and for any warp size.
#ifndef OPARG_REDUCE_H
#define OPARG_REDUCE_H

#include <oparg/parameters.h>
#ifdef OPARG_AMD
#include <oparg/amd_lanes.h>
#endif

namespace oparg {

constexpr int warp_size = OPARG_WARP_SIZE;

struct Sum {
    template <class T> OPARG_INLINE T operator()(T a, T b) const { return a + b; }
};

// Both keep a NaN.
struct Max {
    template <class T> OPARG_INLINE T operator()(T a, T b) const { return a > b || a != a ? a : b; }
};
struct Min {
    template <class T> OPARG_INLINE T operator()(T a, T b) const { return a < b || a != a ? a : b; }
};

// `__shfl_xor` for any plain type.
template <class T> OPARG_INLINE T shuffle_xor(T value, int lane_mask) {
    // A host shuffle costs the same at any size, and a GPU's moves 32 bits.
#if OPARG_HOST
    unsigned long long words[(sizeof(T) + 7) / 8] = {};
#else
    unsigned words[(sizeof(T) + 3) / 4] = {};
#endif
    memcpy(words, &value, sizeof(T));
#pragma unroll
    for (auto& word : words) word = __shfl_xor(word, lane_mask);
    memcpy((void*)&value, words, sizeof(T));
    return value;
}

// Combines the values of each aligned group of `lanes` lanes, a power of two, and gives each the result.
// The whole warp must call it, and `combine` must be commutative.
template <class T, class Combine> OPARG_INLINE T warp_reduce(T value, Combine combine, int lanes = warp_size) {
#ifdef OPARG_AMD
    return dpp::reduce(value, combine, lanes);
#else
#pragma unroll
    for (int distance = warp_size / 2; distance > 0; distance /= 2) {
        if (distance < lanes) value = combine(value, shuffle_xor(value, distance));
    }
    return value;
#endif
}

// Combines the values of all threads that share threadIdx.y, and gives each the result. The whole block must
// call it. blockDim.x is a multiple of the warp size, or a smaller power of two in a block of whole warps.
template <class T, class Combine> OPARG_INLINE T block_reduce(T value, Combine combine) {
    const unsigned threads = use_here(unsigned(blockDim.x));
    value = warp_reduce(value, combine, threads);
    if (threads <= warp_size) return value;

    __shared__ T partials[1024 / warp_size];
    const unsigned warps = threads / warp_size;
    T* own = partials + threadIdx.y * warps;
    if (threadIdx.x % warp_size == 0) own[threadIdx.x / warp_size] = value;
    __syncthreads();
    value = own[0];
    for (unsigned warp = 1; warp < warps; ++warp) value = combine(value, own[warp]);
    // The next call uses the same array.
    __syncthreads();
    return value;
}

}  // namespace oparg

#endif
