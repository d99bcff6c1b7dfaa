// Activation functions of a float or a double. NaN gives NaN.
#pragma once

template <class Real> OPARG_INLINE Real relu(Real x) { return x < Real(0) ? Real(0) : x; }

// `1 / x` for a moderate `x`. NVIDIA's division takes the same steps, but branches for the others.
template <class Real> OPARG_INLINE Real reciprocal_of_moderate(Real x) {
#ifdef OPARG_NVIDIA
    if constexpr (sizeof(Real) == 4) {
        float rough;
        asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(rough) : "f"(x));
        return fmaf(fmaf(-x, rough, 1), rough, rough);
    } else
#endif
    return 1 / x;
}

// The power is at most 1, since its overflow would make 0 of a small result.
template <class Real> OPARG_INLINE Real sigmoid(Real x) {
    const Real power = exp(-fabs(x));
    return (x < 0 ? power : 1) * reciprocal_of_moderate(1 + power);
}

template <class Real> OPARG_INLINE Real silu(Real x) { return x * sigmoid(x); }

// The chance that a standard normal value exceeds `x` >= 0, as 2 to a minimax polynomial. The relative error is 1e-5 up
// to 5.6, past which gelu underflows in f16, and 1e-4 up to 13.3, past which it does in bf16. From there it falls to 0.
OPARG_INLINE float rough_normal_tail(float x) {
    float power = -2.202636908e-9f;
    power = power * x + 1.571531726e-7f;
    power = power * x - 4.921828127e-6f;
    power = power * x + 8.969053784e-5f;
    power = power * x - 1.067109425e-3f;
    power = power * x + 8.872710793e-3f;
    power = power * x - 5.446985924e-2f;
    power = power * x - 4.581463573e-1f;
    power = power * x - 1.151303360f;
    return exp2f(power * x - 1);
}

// The same chance to within the rounding of floats, in half the instructions of `erfc`: the density's exponential times
// a minimax polynomial in 1 / (1 + 0.3 x), whose own relative error is 4e-8 (1 + x^2 / 8).
OPARG_INLINE float normal_tail(float x) {
    const float t = reciprocal_of_moderate(1 + 0.3f * fminf(x, 20));
    float factor = 3.678377581e-2f;
    factor = factor * t - 1.616067892e-1f;
    factor = factor * t + 2.135108682e-1f;
    factor = factor * t - 5.981127951e-2f;
    factor = factor * t + 1.315190987e-1f;
    factor = factor * t + 9.911814882e-2f;
    factor = factor * t + 1.208625753e-1f;
    factor = factor * t + 1.196236203e-1f;
    return factor * t * exp2f(x * x * -0.72134752f);
}

// `Fast` is for a result that will be rounded to f16 or bf16.
template <bool Fast, class Real> OPARG_INLINE Real gelu_erf(Real x) {
    if constexpr (sizeof(Real) == 4) {
        const float tail = Fast ? rough_normal_tail(fabsf(x)) : normal_tail(fabsf(x));
        return x * (x < 0 ? tail : 1 - tail);
    } else {
        return Real(0.5) * x * erfc(x * Real(-0.70710678118654752440));
    }
}

// x (1 + tanh(u)) / 2 for u = sqrt(2 / pi) (x + 0.044715 x^3), written with `sigmoid` so that nothing cancels.
template <class Real> OPARG_INLINE Real gelu_tanh(Real x) {
    constexpr double scale = 2 * 0.79788456080286535588;
    return x * sigmoid(x * (Real(scale) + Real(scale * 0.044715) * x * x));
}
