// The functions of <cmath> that have plain float and double forms.
#ifndef OPARG_MATH_NAMES_H
#define OPARG_MATH_NAMES_H

#define OPARG_UNARY_MATH(each)                                                                                  \
    each(acos) each(acosh) each(asin) each(asinh) each(atan) each(atanh) each(cbrt) each(ceil) each(cos)        \
    each(cosh) each(erf) each(erfc) each(exp) each(exp2) each(expm1) each(fabs) each(floor) each(lgamma)        \
    each(log) each(log10) each(log1p) each(log2) each(logb) each(nearbyint) each(rint) each(round) each(sin)    \
    each(sinh) each(sqrt) each(tan) each(tanh) each(tgamma) each(trunc)

#define OPARG_BINARY_MATH(each)                                                                                 \
    each(atan2) each(copysign) each(fdim) each(fmax) each(fmin) each(fmod) each(hypot) each(nextafter)          \
    each(pow) each(remainder)

#endif
