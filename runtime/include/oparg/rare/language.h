// Qualifiers, types and compiler built-ins that only some of the compilers have.
#ifndef OPARG_RARE_LANGUAGE_H
#define OPARG_RARE_LANGUAGE_H

#include <oparg/dialect.h>

#ifndef OPARG_NVIDIA
#define __grid_constant__
#define __maxnreg__(registers)
OPARG_FALLBACK void __nanosleep(unsigned) {
#ifdef OPARG_AMD
    __builtin_amdgcn_s_sleep(1);
#else
    __threadfence_block();
#endif
}
#endif

#if defined(OPARG_HOST) && !defined(__clang__)
#define __builtin_assume(condition) ((void)0)
#endif

// NVRTC's `warpSize`, and hiprtc's from ROCm 7, is no constant. A new name lets a kernel still declare its own.
#ifndef OPARG_HOST
static constexpr int oparg_constant_warp_size = OPARG_WARP_SIZE;
#define warpSize oparg_constant_warp_size
#endif

#ifdef OPARG_NVIDIA
#include <oparg/numbers.h>

using _Float16 = oparg::f16;

#define __builtin_trap __trap
#define __builtin_memcpy memcpy
#define __builtin_memset memset
#define __builtin_popcount __popc
#define __builtin_popcountll __popcll
#define __builtin_clz __clz
#define __builtin_clzll __clzll
#define __builtin_ffs __ffs
#define __builtin_ffsll __ffsll
#define __builtin_ctz(bits) (__ffs(bits) - 1)
#define __builtin_ctzll(bits) (__ffsll(bits) - 1)
#define __builtin_bswap32(bits) __byte_perm(bits, 0, 0x0123)
#define __builtin_inff() INFINITY
#define __builtin_huge_valf() INFINITY
#define __builtin_inf() double(INFINITY)
#define __builtin_nanf(payload) NAN
#define __builtin_isnan isnan
#define __builtin_isinf isinf
#define __builtin_fabsf fabsf
#define __builtin_fmaf fmaf
#define __builtin_fmaxf fmaxf
#define __builtin_fminf fminf
#define __builtin_sqrtf sqrtf
#define __builtin_expf expf
#define __builtin_logf logf
#endif

#endif
