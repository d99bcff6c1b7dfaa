// What hiprtc lacks.
#ifndef OPARG_AMD_H
#define OPARG_AMD_H

#include <oparg/base.h>

// From ROCm 7 the `_sync` forms are built in, but refuse the 32-bit masks that most existing kernels pass.
#if HIP_VERSION_MAJOR >= 7 ? !defined(HIP_DISABLE_WARP_SYNC_BUILTINS) : defined(HIP_ENABLE_WARP_SYNC_BUILTINS)
#define OPARG_LANE_MASK unsigned
#else
#define OPARG_LANE_MASK unsigned long long
OPARG_INLINE unsigned long long __activemask() { return __ballot(1); }
#endif

// A wavefront runs in lockstep, so the lanes that take part are the active ones, whatever the mask says.
#define OPARG_SHUFFLE(name, Lane)                                                                      \
    template <class Value, oparg::traits::when<__is_class(Value)> = 0>                                 \
    OPARG_INLINE Value name(Value value, Lane lane, int width = OPARG_WARP_SIZE) {                     \
        using namespace oparg::traits;                                                                 \
        return bytes_as<Value>(name(bytes_as<word<Value>>(value), lane, width));                       \
    }                                                                                                  \
    template <class Value>                                                                             \
    OPARG_INLINE Value name##_sync(OPARG_LANE_MASK, Value value, Lane lane, int width = OPARG_WARP_SIZE) { \
        return name(value, lane, width);                                                               \
    }
OPARG_SHUFFLE(__shfl, int)
OPARG_SHUFFLE(__shfl_up, unsigned)
OPARG_SHUFFLE(__shfl_down, unsigned)
OPARG_SHUFFLE(__shfl_xor, int)
#undef OPARG_SHUFFLE

OPARG_INLINE unsigned long long __ballot_sync(OPARG_LANE_MASK mask, int vote) {
    return mask == 0xffffffffu ? __ballot(vote) : __ballot(vote) & mask;
}
OPARG_INLINE int __any_sync(OPARG_LANE_MASK mask, int vote) { return __ballot_sync(mask, vote) != 0; }
OPARG_INLINE int __all_sync(OPARG_LANE_MASK mask, int vote) { return __ballot_sync(mask, !vote) == 0; }
#undef OPARG_LANE_MASK

// Templates, so that they give way where a newer hiprtc has its own.
template <class = void> OPARG_INLINE void __syncwarp(unsigned long long = ~0ull) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
    __builtin_amdgcn_wave_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}
template <class = void> OPARG_INLINE void __trap() { __builtin_trap(); }

#endif
