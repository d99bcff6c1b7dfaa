// Conversions and arithmetic whose names give a rounding mode.
#ifndef OPARG_HOST_ROUNDING_H
#define OPARG_HOST_ROUNDING_H

#include <oparg/numbers.h>

namespace oparg::host {

// `direction` is 1 for up, -1 for down and 0 for towards zero. A long double holds every 64-bit integer.
template <class Real> OPARG_INLINE Real round_towards(long double exact, int direction) {
    const Real nearest = Real(exact);
    if (direction == 0) direction = exact < 0 ? 1 : -1;
    const bool is_wrong_side = direction > 0 ? nearest < exact : nearest > exact;
    return is_wrong_side ? nextafter(nearest, Real(direction * INFINITY)) : nearest;
}

}  // namespace oparg::host

#define OPARG_TO_REAL(from, From, Real)                                                                 \
    OPARG_FALLBACK Real __##from##2##Real##_rn(From x) { return Real(x); }                              \
    OPARG_FALLBACK Real __##from##2##Real##_rz(From x) { return oparg::host::round_towards<Real>(x, 0); } \
    OPARG_FALLBACK Real __##from##2##Real##_ru(From x) { return oparg::host::round_towards<Real>(x, 1); } \
    OPARG_FALLBACK Real __##from##2##Real##_rd(From x) { return oparg::host::round_towards<Real>(x, -1); }
OPARG_TO_REAL(int, int, float) OPARG_TO_REAL(uint, unsigned, float)
OPARG_TO_REAL(ll, int64_t, float) OPARG_TO_REAL(ull, uint64_t, float)
OPARG_TO_REAL(ll, int64_t, double) OPARG_TO_REAL(ull, uint64_t, double) OPARG_TO_REAL(double, double, float)
#undef OPARG_TO_REAL

OPARG_FALLBACK double __int2double_rn(int x) { return x; }
OPARG_FALLBACK double __uint2double_rn(unsigned x) { return x; }
OPARG_FALLBACK double __dadd_rn(double x, double y) { return x + y; }
OPARG_FALLBACK double __dsub_rn(double x, double y) { return x - y; }
// As `__fmul_rn`, it cannot be fused with a later addition.
OPARG_FALLBACK double __dmul_rn(double x, double y) { return fma(x, y, -0.0); }
OPARG_FALLBACK double __ddiv_rn(double x, double y) { return x / y; }
OPARG_FALLBACK double __drcp_rn(double x) { return 1 / x; }
OPARG_FALLBACK double __dsqrt_rn(double x) { return sqrt(x); }
OPARG_FALLBACK double __fma_rn(double x, double y, double z) { return fma(x, y, z); }

#endif
