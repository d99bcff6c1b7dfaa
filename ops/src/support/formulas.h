// What the built-in ops call in their elementwise code.
#pragma once

#include <type_traits>

#include "activations.h"

// `x` in a type whose arithmetic wraps. A signed integer's is undefined on overflow, and narrow ones promote to int.
template <class T> OPARG_INLINE auto wrapping(T x) {
    using Unsigned = std::conditional_t<(sizeof(T) > 4), unsigned long long, unsigned>;
    if constexpr (std::is_integral_v<T>) return Unsigned(x); else return x;
}

// Unlike `fmax` and `fmin`, these give NaN if either is NaN.
template <class T> OPARG_INLINE T larger(T a, T b) { return a != a || a > b ? a : b; }
template <class T> OPARG_INLINE T smaller(T a, T b) { return a != a || a < b ? a : b; }

template <class T> OPARG_INLINE T magnitude(T x) {
    if constexpr (std::is_integral_v<T>) return x > 0 ? x : T(-wrapping(x)); else return fabs(x);
}

OPARG_INLINE float inverse_sqrt(float x) { return rsqrtf(x); }
OPARG_INLINE double inverse_sqrt(double x) { return rsqrt(x); }

template <class T> OPARG_INLINE T power(T base, T exponent) {
    if constexpr (std::is_integral_v<T>) {
        auto result = wrapping(T(1)), square = wrapping(base);
        // A negative power truncates to 0, but for the bases 1 and -1, where only its lowest bit counts.
        if (T(-1) < T(0) && (long long)exponent < 0 && base != 1 && base != T(-1)) return 0;
        for (auto bits = wrapping(exponent); bits != 0; bits >>= 1, square *= square) {
            if (bits & 1) result *= square;
        }
        return T(result);
    } else {
        return pow(base, exponent);
    }
}

// `x` as it would be after a store as `Stored`. NVIDIA converts a pair to halves faster than it does one value.
template <class Stored, class T> OPARG_INLINE auto as_stored(T x) {
#if defined(OPARG_NVIDIA) && __CUDA_ARCH__ >= 800
    if constexpr (std::is_same_v<T, float> && std::is_same_v<Stored, oparg::bf16>) {
        // With zero as its lower half, the pair is already the float.
        unsigned pair;
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(x), "f"(0.f));
        return __uint_as_float(pair);
    } else if constexpr (std::is_same_v<T, float> && std::is_same_v<Stored, oparg::f16>) {
        return float(oparg::convert<Stored>(oparg::Vector<float, 2>{x, 0})[0]);
    } else
#endif
    return oparg::cast<Stored>(x);
}

// With `Fast`, floats get the GPU's approximations, whose relative error stays under 1e-5.
template <bool Fast, class Real> OPARG_INLINE Real exponential(Real x) {
    if constexpr (Fast && sizeof(Real) == 4) return exp2f(x * 1.44269504f); else return exp(x);
}
template <bool Fast, class Real> OPARG_INLINE Real logistic(Real x) {
#ifdef OPARG_NVIDIA
    if constexpr (Fast && sizeof(Real) == 4) {
        // Flushing results below 2^-126 to zero halves the instructions.
        float power = x * -1.44269504f, result;
        asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(power));
        asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(1 + power));
        return result;
    } else
#endif
    return sigmoid(x);
}
template <bool Fast, class Real> OPARG_INLINE Real hyperbolic_tangent(Real x) {
    if constexpr (Fast && sizeof(Real) == 4) {
        // Near 0 the second form cancels.
        return fabsf(x) < 0.06f ? x * (1 - x * x * (1.f / 3)) : 2 * logistic<true>(2 * x) - 1;
    } else {
        return tanh(x);
    }
}

// The derivatives of the two forms of gelu.
template <class Real> OPARG_INLINE Real gelu_erf_slope(Real x) {
    const Real density = exp(Real(-0.5) * x * x) * Real(0.39894228040143267794);
    return Real(0.5) * erfc(x * Real(-0.70710678118654752440)) + x * density;
}
template <class Real> OPARG_INLINE Real gelu_tanh_slope(Real x) {
    constexpr double scale = 2 * 0.79788456080286535588;
    const Real inner = x * (Real(scale) + Real(scale * 0.044715) * x * x);
    const Real tail = sigmoid(-inner) * sigmoid(inner);
    return sigmoid(inner) + (tail == 0 ? tail : tail * x * (Real(scale) + Real(3 * scale * 0.044715) * x * x));
}

// For an exponent that all threads share, so that a branch to the common ones is nearly free.
template <class Real> OPARG_INLINE Real uniform_power(Real base, Real exponent) {
    if (exponent == 2) return base * base;
    if (exponent == 3) return base * base * base;
    if (exponent == Real(0.5)) return sqrt(base);
    return pow(base, exponent);
}
