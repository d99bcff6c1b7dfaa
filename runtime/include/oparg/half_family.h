// What HIP's half and bfloat16 types have in common.
#ifndef OPARG_HALF_FAMILY_H
#define OPARG_HALF_FAMILY_H

#include <oparg/half_arithmetic.h>

#ifdef OPARG_RARE_BUILT_INS
#include <oparg/rare/halves.h>
#else
#define OPARG_RARE_HALF_FUNCTIONS(Scalar, Pair, Encoding, format)
#endif

// The members of `Scalar`, which keeps its bits in `__x`.
#define OPARG_HALF_MEMBERS(Scalar, Encoding)                                                   \
    using Format = Encoding;                                                                   \
    unsigned short __x;                                                                        \
    Scalar() = default;                                                                        \
    OPARG_INLINE Scalar(float x) : __x(Encoding::encode(x)) {}                                 \
    template <class Number, oparg::traits::when<oparg::traits::number<Number>> = 0>            \
    OPARG_INLINE Scalar(Number x) : Scalar(oparg::encoding::to_odd_float(x)) {}                \
    __device__ constexpr Scalar(Scalar##_raw raw) : __x(raw.x) {}                              \
    OPARG_INLINE operator Scalar##_raw() const { return {__x}; }                               \
    OPARG_INLINE operator float() const { return Encoding::decode(__x); }

#define OPARG_HALF_OPERATOR(Type, Encoding, op, operation)                                     \
    OPARG_INLINE Type operator op(Type a, Type b) { return oparg::halves::operation<Encoding>(a, b); } \
    OPARG_INLINE Type& operator op##=(Type& a, Type b) { return a = a op b; }

// For a scalar or a pair.
#define OPARG_HALF_ARITHMETIC(Type, Encoding)                                                  \
    OPARG_HALF_OPERATOR(Type, Encoding, +, add)                                                \
    OPARG_HALF_OPERATOR(Type, Encoding, -, subtract)                                           \
    OPARG_HALF_OPERATOR(Type, Encoding, *, multiply)                                           \
    OPARG_HALF_OPERATOR(Type, Encoding, /, divide)                                             \
    OPARG_INLINE Type operator+(Type a) { return a; }                                          \
    OPARG_INLINE Type operator-(Type a) { return oparg::halves::negate(a); }

// Comparisons need none: they go through float.
#define OPARG_HALF_OPERATORS(Scalar, Encoding)                                                 \
    OPARG_HALF_ARITHMETIC(Scalar, Encoding)                                                    \
    OPARG_INLINE Scalar& operator++(Scalar& a) { return a += Scalar(1.0f); }                   \
    OPARG_INLINE Scalar& operator--(Scalar& a) { return a -= Scalar(1.0f); }                   \
    OPARG_INLINE Scalar operator++(Scalar& a, int) { const Scalar old = a; ++a; return old; }  \
    OPARG_INLINE Scalar operator--(Scalar& a, int) { const Scalar old = a; --a; return old; }

#define OPARG_HALF_NAMED(Scalar, Pair, name, pair_name, op)                                    \
    OPARG_INLINE Scalar name(Scalar a, Scalar b) { return a op b; }                            \
    OPARG_INLINE Pair pair_name(Pair a, Pair b) { return a op b; }

#define OPARG_HALF_COMPARISON(Scalar, Pair, name, op)                                          \
    OPARG_INLINE bool __h##name(Scalar a, Scalar b) { return op; }                             \
    OPARG_INLINE Pair __h##name##2(Pair a, Pair b) { return {__h##name(a.x, b.x), __h##name(a.y, b.y)}; } \
    OPARG_INLINE bool __hb##name##2(Pair a, Pair b) { return __h##name(a.x, b.x) && __h##name(a.y, b.y); }

#define OPARG_HALF_MATH(Scalar, Pair, name)                                                    \
    OPARG_INLINE Scalar h##name(Scalar a) { return name##f(float(a)); }                        \
    OPARG_INLINE Pair h2##name(Pair a) { return {h##name(a.x), h##name(a.y)}; }

// The functions that have the same name for both formats.
#define OPARG_HALF_FUNCTIONS(Scalar, Pair)                                                     \
    OPARG_HALF_OPERATORS(Scalar, Scalar::Format)                                               \
    OPARG_HALF_ARITHMETIC(Pair, Scalar::Format)                                                \
    OPARG_HALF_NAMED(Scalar, Pair, __hadd, __hadd2, +)                                         \
    OPARG_HALF_NAMED(Scalar, Pair, __hsub, __hsub2, -)                                         \
    OPARG_HALF_NAMED(Scalar, Pair, __hmul, __hmul2, *)                                         \
    OPARG_HALF_NAMED(Scalar, Pair, __hdiv, __h2div, /)                                         \
    OPARG_HALF_COMPARISON(Scalar, Pair, eq, a == b)                                            \
    OPARG_HALF_COMPARISON(Scalar, Pair, ne, a < b || a > b)                                    \
    OPARG_HALF_COMPARISON(Scalar, Pair, lt, a < b)                                             \
    OPARG_HALF_COMPARISON(Scalar, Pair, le, a <= b)                                            \
    OPARG_HALF_COMPARISON(Scalar, Pair, gt, a > b)                                             \
    OPARG_HALF_COMPARISON(Scalar, Pair, ge, a >= b)                                            \
    OPARG_HALF_MATH(Scalar, Pair, ceil) OPARG_HALF_MATH(Scalar, Pair, floor)                   \
    OPARG_HALF_MATH(Scalar, Pair, rint) OPARG_HALF_MATH(Scalar, Pair, trunc)                   \
    OPARG_HALF_MATH(Scalar, Pair, sqrt) OPARG_HALF_MATH(Scalar, Pair, rsqrt)                   \
    OPARG_HALF_MATH(Scalar, Pair, sin) OPARG_HALF_MATH(Scalar, Pair, cos)                      \
    OPARG_HALF_MATH(Scalar, Pair, exp) OPARG_HALF_MATH(Scalar, Pair, exp2)                     \
    OPARG_HALF_MATH(Scalar, Pair, log) OPARG_HALF_MATH(Scalar, Pair, log2)                     \
    OPARG_HALF_MATH(Scalar, Pair, exp10) OPARG_HALF_MATH(Scalar, Pair, log10)                  \
    OPARG_INLINE Scalar hrcp(Scalar a) { return 1 / float(a); }                                \
    OPARG_INLINE Scalar __hneg(Scalar a) { return -a; }                                        \
    OPARG_INLINE Scalar __habs(Scalar a) { return oparg::halves::magnitude(a); }               \
    OPARG_INLINE Scalar __hmax(Scalar a, Scalar b) { return oparg::halves::larger<Scalar::Format>(a, b); } \
    OPARG_INLINE Scalar __hmin(Scalar a, Scalar b) { return oparg::halves::smaller<Scalar::Format>(a, b); } \
    OPARG_INLINE Scalar __hfma(Scalar a, Scalar b, Scalar c) { return oparg::halves::fused<Scalar::Format>(a, b, c); } \
    OPARG_INLINE bool __hisnan(Scalar a) { return a != a; }                                    \
    OPARG_INLINE int __hisinf(Scalar a) { return (float(a) == INFINITY) - (float(a) == -INFINITY); } \
    OPARG_INLINE Pair h2rcp(Pair a) { return {hrcp(a.x), hrcp(a.y)}; }                         \
    OPARG_INLINE Pair __hneg2(Pair a) { return -a; }                                           \
    OPARG_INLINE Pair __habs2(Pair a) { return oparg::halves::magnitude(a); }                  \
    OPARG_INLINE Pair __hfma2(Pair a, Pair b, Pair c) { return oparg::halves::fused<Scalar::Format>(a, b, c); } \
    OPARG_INLINE bool operator==(Pair a, Pair b) { return __hbeq2(a, b); }                     \
    OPARG_INLINE float __low2float(Pair a) { return a.x; }                                     \
    OPARG_INLINE float __high2float(Pair a) { return a.y; }                                    \
    OPARG_INLINE Pair __lowhigh2highlow(Pair a) { return {a.y, a.x}; }                         \
    OPARG_INLINE Scalar __ldg(const Scalar* address) { return *address; }                      \
    OPARG_INLINE Pair __ldg(const Pair* address) { return *address; }

// The conversions, whose names spell the format as `format`.
#define OPARG_HALF_CONVERSIONS(Scalar, Pair, Encoding, format)                                 \
    OPARG_INLINE Scalar __float2##format(float x) { return x; }                                \
    OPARG_INLINE Scalar __float2##format##_rn(float x) { return x; }                           \
    OPARG_INLINE Scalar __double2##format(double x) { return x; }                              \
    OPARG_INLINE Scalar __int2##format##_rn(int x) { return x; }                               \
    OPARG_INLINE Scalar __uint2##format##_rn(unsigned x) { return x; }                         \
    OPARG_INLINE Scalar __short2##format##_rn(short x) { return x; }                           \
    OPARG_INLINE Scalar __ushort2##format##_rn(unsigned short x) { return x; }                 \
    OPARG_INLINE Scalar __ll2##format##_rn(long long x) { return x; }                          \
    OPARG_INLINE Scalar __ushort_as_##format(unsigned short bits) { Scalar x; x.__x = bits; return x; } \
    OPARG_INLINE Scalar __short_as_##format(short bits) { return __ushort_as_##format(bits); } \
    OPARG_INLINE unsigned short __##format##_as_ushort(Scalar x) { return x.__x; }             \
    OPARG_INLINE short __##format##_as_short(Scalar x) { return short(x.__x); }                \
    OPARG_INLINE float __##format##2float(Scalar x) { return x; }                              \
    OPARG_INLINE int __##format##2int_rn(Scalar x) { return __float2int_rn(x); }               \
    OPARG_INLINE int __##format##2int_rz(Scalar x) { return __float2int_rz(x); }               \
    OPARG_INLINE Pair __floats2##format##2_rn(float low, float high) {                         \
        const unsigned pair = Encoding::encode_pair(low, high);                                \
        return {__ushort_as_##format(uint16_t(pair)), __ushort_as_##format(uint16_t(pair >> 16))}; \
    }                                                                                          \
    OPARG_INLINE Pair __float2##format##2_rn(float x) { return {x, x}; }                       \
    OPARG_INLINE Pair __float22##format##2_rn(float2 v) { return __floats2##format##2_rn(v.x, v.y); } \
    OPARG_INLINE float2 __##format##22float2(Pair a) { return make_float2(a.x, a.y); }         \
    OPARG_INLINE Pair __##format##2##format##2(Scalar x) { return {x, x}; }                    \
    OPARG_INLINE Pair __halves2##format##2(Scalar low, Scalar high) { return {low, high}; }    \
    OPARG_INLINE Pair make_##format##2(Scalar low, Scalar high) { return {low, high}; }        \
    OPARG_INLINE Scalar __low2##format(Pair a) { return a.x; }                                 \
    OPARG_INLINE Scalar __high2##format(Pair a) { return a.y; }                                \
    OPARG_INLINE Pair __low2##format##2(Pair a) { return {a.x, a.x}; }                         \
    OPARG_INLINE Pair __high2##format##2(Pair a) { return {a.y, a.y}; }                        \
    OPARG_INLINE Pair __lows2##format##2(Pair a, Pair b) { return {a.x, b.x}; }                \
    OPARG_INLINE Pair __highs2##format##2(Pair a, Pair b) { return {a.y, b.y}; }

// A 16-bit float type, its pair, and all their functions.
#define OPARG_HALF_FAMILY(Scalar, Pair, Encoding, format)                                      \
    struct alignas(2) Scalar##_raw { unsigned short x; };                                      \
    struct alignas(4) Pair##_raw { unsigned short x, y; };                                     \
    struct Scalar { OPARG_HALF_MEMBERS(Scalar, Encoding) };                                    \
    struct alignas(4) Pair {                                                                   \
        Scalar x, y;                                                                           \
        Pair() = default;                                                                      \
        OPARG_INLINE Pair(Scalar x, Scalar y) : x(x), y(y) {}                                  \
        OPARG_INLINE Pair(Pair##_raw raw) : x(Scalar##_raw{raw.x}), y(Scalar##_raw{raw.y}) {}  \
        OPARG_INLINE operator Pair##_raw() const { return {x.__x, y.__x}; }                    \
    };                                                                                         \
    OPARG_HALF_FUNCTIONS(Scalar, Pair)                                                         \
    OPARG_HALF_CONVERSIONS(Scalar, Pair, Encoding, format)

#endif
