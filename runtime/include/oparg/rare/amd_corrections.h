// New names for the built-ins that hiprtc gets wrong, so that the other headers' forms are chosen. The runtime compiles
// a kernel with these if it has a name that is defined here or in `amd_half_corrections.h`.
#ifndef OPARG_RARE_AMD_CORRECTIONS_H
#define OPARG_RARE_AMD_CORRECTIONS_H

#include <oparg/base.h>

// Its averages take the wrong bit for the sign, and lose the carry.
OPARG_FALLBACK int oparg__hadd(int a, int b) { return int((int64_t(a) + b) >> 1); }
template <class A, class B, oparg::traits::when<__is_class(A) || __is_class(B)> = 0>
OPARG_INLINE auto oparg__hadd(A a, B b) -> decltype(__hadd(a, b)) {
    return __hadd(a, b);
}
#define __hadd(...) oparg__hadd(__VA_ARGS__)
#define __rhadd(...) oparg__rhadd(__VA_ARGS__)
#define __uhadd(...) oparg__uhadd(__VA_ARGS__)
#define __urhadd(...) oparg__urhadd(__VA_ARGS__)

// It leaves out the last lane, and the lanes that are not active.
#define __lanemask_gt(...) oparg__lanemask_gt(__VA_ARGS__)
#define __lanemask_lt(...) oparg__lanemask_lt(__VA_ARGS__)

// It keeps a NaN.
OPARG_FALLBACK float oparg__saturatef(float x) { return x > 0 ? (x < 1 ? x : 1) : 0; }
#define __saturatef(...) oparg__saturatef(__VA_ARGS__)

// These do not saturate, or not once the compiler has joined them with what follows.
#define __float2uint_rn(...) oparg__float2uint_rn(__VA_ARGS__)
#define __float2uint_rz(...) oparg__float2uint_rz(__VA_ARGS__)
#define __float2uint_ru(...) oparg__float2uint_ru(__VA_ARGS__)
#define __float2uint_rd(...) oparg__float2uint_rd(__VA_ARGS__)
#define __double2uint_rn(...) oparg__double2uint_rn(__VA_ARGS__)
#define __double2uint_rz(...) oparg__double2uint_rz(__VA_ARGS__)
#define __double2uint_ru(...) oparg__double2uint_ru(__VA_ARGS__)
#define __double2uint_rd(...) oparg__double2uint_rd(__VA_ARGS__)
#define __float2ll_rn(...) oparg__float2ll_rn(__VA_ARGS__)
#define __float2ll_rz(...) oparg__float2ll_rz(__VA_ARGS__)
#define __float2ll_ru(...) oparg__float2ll_ru(__VA_ARGS__)
#define __float2ll_rd(...) oparg__float2ll_rd(__VA_ARGS__)
#define __float2ull_rn(...) oparg__float2ull_rn(__VA_ARGS__)
#define __float2ull_rz(...) oparg__float2ull_rz(__VA_ARGS__)
#define __float2ull_ru(...) oparg__float2ull_ru(__VA_ARGS__)
#define __float2ull_rd(...) oparg__float2ull_rd(__VA_ARGS__)
#define __double2ll_rn(...) oparg__double2ll_rn(__VA_ARGS__)
#define __double2ll_rz(...) oparg__double2ll_rz(__VA_ARGS__)
#define __double2ll_ru(...) oparg__double2ll_ru(__VA_ARGS__)
#define __double2ll_rd(...) oparg__double2ll_rd(__VA_ARGS__)
#define __double2ull_rn(...) oparg__double2ull_rn(__VA_ARGS__)
#define __double2ull_rz(...) oparg__double2ull_rz(__VA_ARGS__)
#define __double2ull_ru(...) oparg__double2ull_ru(__VA_ARGS__)
#define __double2ull_rd(...) oparg__double2ull_rd(__VA_ARGS__)

#endif
