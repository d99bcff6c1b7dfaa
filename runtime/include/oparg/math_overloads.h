// Integer and mixed arguments compute in double, as in `sqrt(64)` and `pow(x, 0.5)`. hiprtc has this built in.
#ifndef OPARG_MATH_OVERLOADS_H
#define OPARG_MATH_OVERLOADS_H

#include <oparg/base.h>
#include <oparg/math_names.h>

#define OPARG_PROMOTE(name)                                                                \
    template <class Value, oparg::traits::when<oparg::traits::integer<Value>> = 0>         \
    OPARG_INLINE double name(Value x) { return name(double(x)); }
OPARG_UNARY_MATH(OPARG_PROMOTE)
#undef OPARG_PROMOTE

#define OPARG_PROMOTE(name)                                                                \
    template <class Left, class Right,                                                     \
              oparg::traits::when<oparg::traits::number<Left> && oparg::traits::number<Right>> = 0> \
    OPARG_INLINE double name(Left x, Right y) { return name(double(x), double(y)); }
OPARG_BINARY_MATH(OPARG_PROMOTE)
#undef OPARG_PROMOTE

#endif
