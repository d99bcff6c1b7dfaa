// The math library, declared here because including the system's <cmath> would double the time to compile.
#ifndef OPARG_HOST_MATH_H
#define OPARG_HOST_MATH_H

#include <oparg/host/intrinsics.h>
#include <oparg/math_names.h>

// glibc announces its vector forms only under -ffast-math, though they handle NaN and infinity as the scalar ones do.
#if defined(__x86_64__) && !defined(__clang__) && defined(OPARG_GLIBC_MINOR)
#define OPARG_VECTOR_1(name) \
    __attribute__((simd("notinbranch"))) float name##f(float) noexcept; \
    __attribute__((simd("notinbranch"))) double name(double) noexcept;
#define OPARG_VECTOR_2(name) \
    __attribute__((simd("notinbranch"))) float name##f(float, float) noexcept; \
    __attribute__((simd("notinbranch"))) double name(double, double) noexcept;
extern "C" {
#if OPARG_GLIBC_MINOR >= 22
OPARG_VECTOR_1(exp) OPARG_VECTOR_1(log) OPARG_VECTOR_1(sin) OPARG_VECTOR_1(cos) OPARG_VECTOR_2(pow)
#endif
#if OPARG_GLIBC_MINOR >= 35
OPARG_VECTOR_1(tanh) OPARG_VECTOR_1(erf) OPARG_VECTOR_1(erfc) OPARG_VECTOR_1(exp2) OPARG_VECTOR_1(expm1)
OPARG_VECTOR_1(log2) OPARG_VECTOR_1(log10) OPARG_VECTOR_1(log1p) OPARG_VECTOR_1(tan) OPARG_VECTOR_1(atan)
#endif
}
#undef OPARG_VECTOR_1
#undef OPARG_VECTOR_2
#endif

#define OPARG_UNARY(name)                        \
    extern "C" float name##f(float) noexcept;    \
    extern "C" double name(double) noexcept;     \
    OPARG_INLINE float name(float x) { return name##f(x); }
OPARG_UNARY_MATH(OPARG_UNARY)
#undef OPARG_UNARY

#define OPARG_BINARY(name)                            \
    extern "C" float name##f(float, float) noexcept;  \
    extern "C" double name(double, double) noexcept;  \
    OPARG_INLINE float name(float x, float y) { return name##f(x, y); }
OPARG_BINARY(atan2) OPARG_BINARY(copysign) OPARG_BINARY(fdim) OPARG_BINARY(fmod) OPARG_BINARY(hypot)
OPARG_BINARY(nextafter) OPARG_BINARY(pow) OPARG_BINARY(remainder)
#undef OPARG_BINARY

// Inline, because a call to libm's would keep a loop from being vectorised.
static OPARG_INLINE float fmaxf(float x, float y) { return max(x, y); }
static OPARG_INLINE float fminf(float x, float y) { return min(x, y); }

#define OPARG_EACH_FLOAT(Real, f)                                                                     \
    extern "C" {                                                                                      \
    Real fma##f(Real, Real, Real) noexcept;                                                           \
    Real ldexp##f(Real, int) noexcept;                                                                \
    Real scalbn##f(Real, int) noexcept;                                                               \
    Real frexp##f(Real, int*) noexcept;                                                               \
    Real modf##f(Real, Real*) noexcept;                                                               \
    int ilogb##f(Real) noexcept;                                                                      \
    long lrint##f(Real) noexcept;                                                                     \
    long lround##f(Real) noexcept;                                                                    \
    long long llrint##f(Real) noexcept;                                                               \
    long long llround##f(Real) noexcept;                                                              \
    }                                                                                                 \
    static OPARG_INLINE Real fmax(Real x, Real y) { return max(x, y); }                               \
    static OPARG_INLINE Real fmin(Real x, Real y) { return min(x, y); }                               \
    static OPARG_INLINE Real abs(Real x) { return fabs(x); }                                          \
    static OPARG_INLINE bool isnan(Real x) { return x != x; }                                         \
    static OPARG_INLINE bool isinf(Real x) { return fabs(x) == __builtin_inf##f(); }                  \
    static OPARG_INLINE bool isfinite(Real x) { return fabs(x) < __builtin_inf##f(); }                \
    static OPARG_INLINE bool signbit(Real x) { return copysign(Real(1), x) < 0; }                     \
    static OPARG_INLINE Real rsqrt##f(Real x) { return 1 / sqrt(x); }                                 \
    static OPARG_INLINE Real exp10##f(Real x) { return pow(Real(10), x); }                            \
    static OPARG_INLINE Real normcdf##f(Real x) { return erfc(x * Real(-0.70710678118654752440)) / 2; } \
    static OPARG_INLINE void sincos##f(Real x, Real* sine, Real* cosine) { *sine = sin(x), *cosine = cos(x); }
OPARG_EACH_FLOAT(float, f)
OPARG_EACH_FLOAT(double, )
#undef OPARG_EACH_FLOAT

static OPARG_INLINE float fma(float x, float y, float z) { return fmaf(x, y, z); }
static OPARG_INLINE float pow(float x, int y) { return powf(x, float(y)); }
static OPARG_INLINE float ldexp(float x, int exponent) { return ldexpf(x, exponent); }
static OPARG_INLINE float scalbn(float x, int exponent) { return scalbnf(x, exponent); }
static OPARG_INLINE float frexp(float x, int* exponent) { return frexpf(x, exponent); }
static OPARG_INLINE float modf(float x, float* whole) { return modff(x, whole); }
static OPARG_INLINE float rsqrt(float x) { return rsqrtf(x); }
static OPARG_INLINE void sincos(float x, float* sine, float* cosine) { sincosf(x, sine, cosine); }
static OPARG_INLINE int abs(int x) { return x < 0 ? 0u - x : x; }
static OPARG_INLINE long abs(long x) { return x < 0 ? 0ul - x : x; }
static OPARG_INLINE long long abs(long long x) { return x < 0 ? 0ull - x : x; }
static OPARG_INLINE long labs(long x) { return abs(x); }
static OPARG_INLINE long long llabs(long long x) { return abs(x); }

#include <oparg/math_overloads.h>

// A GPU's fast approximations are the accurate functions here.
#define OPARG_FAST(name, result) static OPARG_INLINE float name(float x) { return result; }
OPARG_FAST(__expf, expf(x)) OPARG_FAST(__exp10f, exp10f(x)) OPARG_FAST(__logf, logf(x)) OPARG_FAST(__log2f, log2f(x))
OPARG_FAST(__log10f, log10f(x)) OPARG_FAST(__sinf, sinf(x)) OPARG_FAST(__cosf, cosf(x)) OPARG_FAST(__tanf, tanf(x))
OPARG_FAST(__frcp_rn, 1 / x) OPARG_FAST(__fsqrt_rn, sqrtf(x)) OPARG_FAST(__frsqrt_rn, rsqrtf(x))
OPARG_FAST(__saturatef, min(max(x, 0.0f), 1.0f))
#undef OPARG_FAST
static OPARG_INLINE float __powf(float x, float y) { return powf(x, y); }
static OPARG_INLINE float __fdividef(float x, float y) { return x / y; }
static OPARG_INLINE float fdividef(float x, float y) { return x / y; }
static OPARG_INLINE void __sincosf(float x, float* sine, float* cosine) { sincosf(x, sine, cosine); }
static OPARG_INLINE float __fadd_rn(float x, float y) { return x + y; }
static OPARG_INLINE float __fsub_rn(float x, float y) { return x - y; }
static OPARG_INLINE float __fdiv_rn(float x, float y) { return x / y; }
static OPARG_INLINE float __fmaf_rn(float x, float y, float z) { return fmaf(x, y, z); }
// Written as a fused multiply-add that changes nothing, so that it cannot be fused with a later addition.
static OPARG_INLINE float __fmul_rn(float x, float y) { return fmaf(x, y, -0.0f); }

static OPARG_INLINE int __float2int_rz(float x) {
    return x != x ? 0 : x >= 0x1p31f ? 0x7fffffff : int(max(x, -0x1p31f));
}
static OPARG_INLINE int __float2int_rn(float x) { return __float2int_rz(rintf(x)); }
static OPARG_INLINE int __float2int_rd(float x) { return __float2int_rz(floorf(x)); }
static OPARG_INLINE int __float2int_ru(float x) { return __float2int_rz(ceilf(x)); }
static OPARG_INLINE unsigned __float2uint_rz(float x) { return x >= 0x1p32f ? ~0u : unsigned(max(x, 0.0f)); }
static OPARG_INLINE unsigned __float2uint_rn(float x) { return __float2uint_rz(rintf(x)); }
static OPARG_INLINE float __int2float_rn(int x) { return float(x); }
static OPARG_INLINE float __uint2float_rn(unsigned x) { return float(x); }
static OPARG_INLINE float __double2float_rn(double x) { return float(x); }

#endif
