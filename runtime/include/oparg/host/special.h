// The special functions of a GPU's math library. Each float form computes in double.
#ifndef OPARG_HOST_SPECIAL_H
#define OPARG_HOST_SPECIAL_H

#include <oparg/host/math.h>

namespace oparg::host {

constexpr double pi = 3.14159265358979323846, root_pi = 1.77245385090551602730, root_two = 1.41421356237309504880;

inline double scaled_erfc(double x) {
    if (!(x > 25)) return exp(x * x) * erfc(x);
    // The asymptotic series, where `erfc` is about to underflow.
    double sum = 1, term = 1;
    for (int odd = 1; odd < 16; odd += 2) sum += term *= -odd / (2 * x * x);
    return sum / (x * root_pi);
}

// Newton's method on `erf`, for a value in [-1/2, 1/2].
inline double inverse_erf_near_zero(double value) {
    double x = value;
    for (int step = 0; step < 6; ++step) x -= (erf(x) - value) * exp(x * x) * root_pi / 2;
    return x;
}

inline double inverse_erfc(double value) {
    if (value > 1.5) return -inverse_erfc(2 - value);
    if (value > 0.5) return inverse_erf_near_zero(1 - value);
    if (value == 0) return INFINITY;
    // Newton's method on the logarithm of `erfc`, which is nearly a parabola.
    double x = sqrt(-log(value));
    for (int step = 0; step < 7; ++step) {
        const double scaled = scaled_erfc(x);
        x += (log(scaled) - x * x - log(value)) * scaled * root_pi / 2;
    }
    return x;
}

inline double inverse_erf(double value) {
    return fabs(value) <= 0.5 ? inverse_erf_near_zero(value) : copysign(inverse_erfc(1 - fabs(value)), value);
}

// The argument is reduced exactly, so that whole numbers give zero.
inline double sine_of_half_turns(double x) {
    const double turned = remainder(x, 2.0);
    return sin(pi * (fabs(turned) > 0.5 ? copysign(1.0, turned) - turned : turned));
}
inline double cosine_of_half_turns(double x) { return sine_of_half_turns(0.5 - fabs(remainder(x, 2.0))); }

}  // namespace oparg::host

// A float argument chooses the float form, and any other the double form.
#define OPARG_UNARY(name, result)                                                       \
    OPARG_FALLBACK float name##f(float narrow) {                                        \
        const double x = narrow;                                                        \
        return float(result);                                                           \
    }                                                                                   \
    OPARG_FALLBACK double name(double x) { return result; }                             \
    template <class Real, oparg::traits::when<oparg::traits::same<Real, float>> = 0>    \
    OPARG_INLINE float name(Real x) { return name##f(x); }
OPARG_UNARY(erfinv, oparg::host::inverse_erf(x))
OPARG_UNARY(erfcinv, oparg::host::inverse_erfc(x))
OPARG_UNARY(erfcx, oparg::host::scaled_erfc(x))
OPARG_UNARY(normcdfinv, -oparg::host::root_two * oparg::host::inverse_erfc(2 * x))
OPARG_UNARY(sinpi, oparg::host::sine_of_half_turns(x))
OPARG_UNARY(cospi, oparg::host::cosine_of_half_turns(x))
OPARG_UNARY(rcbrt, 1 / cbrt(x))
#undef OPARG_UNARY

#define OPARG_EACH_FLOAT(Real, suffix)                                                                          \
    OPARG_FALLBACK void sincospi##suffix(Real x, Real* sine, Real* cosine) { *sine = sinpi(x), *cosine = cospi(x); } \
    OPARG_FALLBACK Real rhypot##suffix(Real x, Real y) { return 1 / hypot(x, y); }                              \
    OPARG_FALLBACK Real norm3d##suffix(Real x, Real y, Real z) { return hypot(hypot(x, y), z); }                \
    OPARG_FALLBACK Real norm4d##suffix(Real x, Real y, Real z, Real w) { return hypot(hypot(x, y), hypot(z, w)); } \
    OPARG_FALLBACK Real rnorm3d##suffix(Real x, Real y, Real z) { return 1 / norm3d##suffix(x, y, z); }         \
    OPARG_FALLBACK Real rnorm4d##suffix(Real x, Real y, Real z, Real w) { return 1 / norm4d##suffix(x, y, z, w); } \
    OPARG_FALLBACK Real remquo##suffix(Real x, Real y, int* quotient) {                                         \
        return __builtin_remquo##suffix(x, y, quotient);                                                        \
    }                                                                                                           \
    OPARG_FALLBACK Real nan##suffix(const char*) { return NAN; }
OPARG_EACH_FLOAT(float, f)
OPARG_EACH_FLOAT(double, )
#undef OPARG_EACH_FLOAT

#endif
