// Special functions, conversions with a rounding mode, and overloads that only some of the compilers have.
#ifndef OPARG_RARE_MATH_H
#define OPARG_RARE_MATH_H

#include <oparg/dialect.h>
#include <oparg/math_names.h>
#ifndef OPARG_NVIDIA
#include <oparg/numbers.h>
#endif

OPARG_FALLBACK float __tanhf(float x) { return tanhf(x); }

#ifdef OPARG_HOST
#include <oparg/host/rounding.h>
#include <oparg/host/special.h>
#endif

#ifndef OPARG_NVIDIA
#define OPARG_TO_INTEGER(Real, to, Integer)                                                      \
    OPARG_FALLBACK Integer __##Real##2##to##_rn(Real x) { return oparg::cast<Integer>(rint(x)); }  \
    OPARG_FALLBACK Integer __##Real##2##to##_rz(Real x) { return oparg::cast<Integer>(x); }        \
    OPARG_FALLBACK Integer __##Real##2##to##_ru(Real x) { return oparg::cast<Integer>(ceil(x)); }  \
    OPARG_FALLBACK Integer __##Real##2##to##_rd(Real x) { return oparg::cast<Integer>(floor(x)); }
#define OPARG_INTEGER(name, Integer) OPARG_TO_INTEGER(float, name, Integer) OPARG_TO_INTEGER(double, name, Integer)
OPARG_INTEGER(int, int) OPARG_INTEGER(uint, unsigned) OPARG_INTEGER(ll, int64_t) OPARG_INTEGER(ull, uint64_t)
#undef OPARG_INTEGER
#undef OPARG_TO_INTEGER
#endif

#ifdef OPARG_NVIDIA
#define OPARG_MIXED(name)                                                                                  \
    template <class Left, class Right,                                                                     \
              oparg::traits::when<oparg::traits::number<Left> && oparg::traits::number<Right> &&           \
                                  !oparg::traits::same<Left, Right>> = 0>                                  \
    OPARG_INLINE auto name(Left a, Right b) { return name(decltype(a + b)(a), decltype(a + b)(b)); }
OPARG_MIXED(min) OPARG_MIXED(max)
#undef OPARG_MIXED
#endif

// hiprtc's `__half` converts to every number equally well, where the other targets take it as a float.
#ifdef OPARG_AMD
#define OPARG_AS_FLOAT(name) OPARG_FALLBACK auto name(__half x) { return name(float(x)); }
OPARG_UNARY_MATH(OPARG_AS_FLOAT)
OPARG_AS_FLOAT(abs) OPARG_AS_FLOAT(rsqrt) OPARG_AS_FLOAT(isnan) OPARG_AS_FLOAT(isinf) OPARG_AS_FLOAT(isfinite)
#undef OPARG_AS_FLOAT
// hiprtc's `min` and `max` look a type up here, and the lookup itself fails for `__half`.
template <> struct __hip::__numeric_type<__half> { static constexpr bool value = false; };
OPARG_FALLBACK __half min(__half a, __half b) { return __hmin(a, b); }
OPARG_FALLBACK __half max(__half a, __half b) { return __hmax(a, b); }

#define OPARG_COMPARISON(op)                                                              \
    template <class Number, oparg::traits::when<oparg::traits::number<Number>> = 0>       \
    OPARG_INLINE bool operator op(__half a, Number b) { return float(a) op b; }           \
    template <class Number, oparg::traits::when<oparg::traits::number<Number>> = 0>       \
    OPARG_INLINE bool operator op(Number a, __half b) { return a op float(b); }
OPARG_COMPARISON(==) OPARG_COMPARISON(!=) OPARG_COMPARISON(<) OPARG_COMPARISON(<=) OPARG_COMPARISON(>)
OPARG_COMPARISON(>=)
#undef OPARG_COMPARISON

#define OPARG_ASSIGNMENT(op)                                                              \
    template <class Number, oparg::traits::when<oparg::traits::number<Number>> = 0>       \
    OPARG_INLINE Number& operator op(Number& a, __half b) { return a op float(b); }
OPARG_ASSIGNMENT(+=) OPARG_ASSIGNMENT(-=) OPARG_ASSIGNMENT(*=) OPARG_ASSIGNMENT(/=)
#undef OPARG_ASSIGNMENT
#endif

#endif
