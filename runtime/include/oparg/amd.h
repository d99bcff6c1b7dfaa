// What hiprtc lacks.
#ifndef OPARG_AMD_H
#define OPARG_AMD_H

#include <oparg/base.h>

// From ROCm 7 the `_sync` forms are built in, but refuse the 32-bit masks that most existing kernels pass. New names
// keep those from being chosen.
#if HIP_VERSION_MAJOR >= 7 ? !defined(HIP_DISABLE_WARP_SYNC_BUILTINS) : defined(HIP_ENABLE_WARP_SYNC_BUILTINS)
#define __shfl_sync oparg_shfl_sync
#define __shfl_up_sync oparg_shfl_up_sync
#define __shfl_down_sync oparg_shfl_down_sync
#define __shfl_xor_sync oparg_shfl_xor_sync
#define __ballot_sync oparg_ballot_sync
#define __any_sync oparg_any_sync
#define __all_sync oparg_all_sync
#define __syncwarp oparg_syncwarp
#else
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
    OPARG_INLINE Value name##_sync(unsigned long long, Value value, Lane lane, int width = OPARG_WARP_SIZE) { \
        return name(value, lane, width);                                                               \
    }
OPARG_SHUFFLE(__shfl, int)
OPARG_SHUFFLE(__shfl_up, unsigned)
OPARG_SHUFFLE(__shfl_down, unsigned)
OPARG_SHUFFLE(__shfl_xor, int)
#undef OPARG_SHUFFLE

OPARG_INLINE unsigned long long __ballot_sync(unsigned long long mask, int vote) {
    return mask == 0xffffffffu ? __ballot(vote) : __ballot(vote) & mask;
}
OPARG_INLINE int __any_sync(unsigned long long mask, int vote) { return __ballot_sync(mask, vote) != 0; }
OPARG_INLINE int __all_sync(unsigned long long mask, int vote) { return __ballot_sync(mask, !vote) == 0; }

// hiprtc would compare two kinds of integer as doubles, and give one. Naming a type makes these the better match.
#define OPARG_MIXED(Left, name, comparison)                                                                     \
    template <class Right,                                                                                      \
              oparg::traits::when<oparg::traits::integer<Right> && !oparg::traits::same<Left, Right>> = 0>      \
    OPARG_INLINE auto name(Left a, Right b) {                                                                   \
        const decltype(a + b) left = a, right = b;                                                              \
        return left comparison right ? left : right;                                                            \
    }
#define OPARG_SIGNS(Left)                                                 \
    OPARG_MIXED(signed Left, min, <) OPARG_MIXED(unsigned Left, min, <)   \
    OPARG_MIXED(signed Left, max, >) OPARG_MIXED(unsigned Left, max, >)
OPARG_SIGNS(char) OPARG_SIGNS(short) OPARG_SIGNS(int) OPARG_SIGNS(long) OPARG_SIGNS(long long)
OPARG_MIXED(char, min, <) OPARG_MIXED(char, max, >) OPARG_MIXED(bool, min, <) OPARG_MIXED(bool, max, >)
#undef OPARG_SIGNS
#undef OPARG_MIXED

OPARG_FALLBACK void __syncwarp(unsigned long long = ~0ull) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
    __builtin_amdgcn_wave_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}
OPARG_FALLBACK void __trap() { __builtin_trap(); }

#endif
