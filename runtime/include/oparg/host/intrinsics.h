// Bit casts, integer intrinsics, `min` and `max`.
#ifndef OPARG_HOST_INTRINSICS_H
#define OPARG_HOST_INTRINSICS_H

#include <oparg/host/language.h>

template <class Value> inline Value __ldg(const Value* address) { return *address; }
inline void __trap() { __builtin_trap(); }

#define OPARG_BIT_CAST(name, To, From) \
    OPARG_INLINE To name(From x) { union { From from; To to; } both = {x}; return both.to; }
OPARG_BIT_CAST(__float_as_int, int, float)
OPARG_BIT_CAST(__float_as_uint, unsigned, float)
OPARG_BIT_CAST(__int_as_float, float, int)
OPARG_BIT_CAST(__uint_as_float, float, unsigned)
OPARG_BIT_CAST(__double_as_longlong, long long, double)
OPARG_BIT_CAST(__longlong_as_double, double, long long)
#undef OPARG_BIT_CAST

inline int __double2hiint(double x) { return int(__double_as_longlong(x) >> 32); }
inline int __double2loint(double x) { return int(__double_as_longlong(x)); }
inline double __hiloint2double(int high, int low) { return __longlong_as_double(uint64_t(high) << 32 | unsigned(low)); }

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(uint64_t x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }

inline unsigned __brev(unsigned x) {
    x = (x & 0x55555555u) << 1 | (x >> 1 & 0x55555555u);
    x = (x & 0x33333333u) << 2 | (x >> 2 & 0x33333333u);
    return __builtin_bswap32((x & 0x0f0f0f0fu) << 4 | (x >> 4 & 0x0f0f0f0fu));
}
inline uint64_t __brevll(uint64_t x) { return uint64_t(__brev(unsigned(x))) << 32 | __brev(unsigned(x >> 32)); }

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
    const uint64_t bytes = uint64_t(high) << 32 | low;
    unsigned picked = 0;
    for (int i = 0; i < 4; ++i) picked |= unsigned(bytes >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
    return picked;
}
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
    return unsigned((uint64_t(high) << 32 | low) << (shift & 31) >> 32);
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
    return unsigned((uint64_t(high) << 32 | low) >> (shift & 31));
}

// Not with the rare built-ins: without it, the arguments would convert to halves.
OPARG_FALLBACK int __hadd(int a, int b) { return int((int64_t(a) + b) >> 1); }
inline int __mulhi(int a, int b) { return int(int64_t(a) * b >> 32); }
inline unsigned __umulhi(unsigned a, unsigned b) { return unsigned(uint64_t(a) * b >> 32); }
inline int64_t __mul64hi(int64_t a, int64_t b) { return int64_t(__int128(a) * b >> 64); }
inline uint64_t __umul64hi(uint64_t a, uint64_t b) { return uint64_t((unsigned __int128)a * b >> 64); }
inline int __mul24(int a, int b) { return int(int64_t(int(unsigned(a) << 8) >> 8) * (int(unsigned(b) << 8) >> 8)); }
inline unsigned __umul24(unsigned a, unsigned b) { return (a & 0xffffff) * (b & 0xffffff); }

// As on a GPU, arguments of two types are allowed, and a NaN loses to a number.
template <class Left, class Right> OPARG_INLINE constexpr auto min(Left a, Right b) -> decltype(a + b) {
    const decltype(a + b) x = a, y = b;
    return ((x < y) | (y != y)) ? x : y;
}
template <class Left, class Right> OPARG_INLINE constexpr auto max(Left a, Right b) -> decltype(a + b) {
    const decltype(a + b) x = a, y = b;
    return ((x > y) | (y != y)) ? x : y;
}

#endif
