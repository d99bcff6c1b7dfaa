// Activation functions of a float or a double. NaN gives NaN.
#pragma once

template <class Real> OPARG_INLINE Real relu(Real x) { return x < Real(0) ? Real(0) : x; }

// The power is at most 1, since its overflow would make 0 of a small result.
template <class Real> OPARG_INLINE Real sigmoid(Real x) {
    const Real power = exp(-fabs(x));
    return (x < 0 ? power : 1) * (1 / (1 + power));
}

template <class Real> OPARG_INLINE Real silu(Real x) { return x * sigmoid(x); }

// The chance that a standard normal value exceeds `x` >= 0, as 2 to a minimax polynomial. The relative error is 1e-5 up
// to 5.6, past which gelu underflows in f16, and 1e-4 up to 13.3, past which it does in bf16. From there it falls to 0.
OPARG_INLINE float normal_tail(float x) {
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

// `Fast` is for a result that will be rounded to f16 or bf16, where `erfc` would take longer than the memory does.
template <bool Fast, class Real> OPARG_INLINE Real gelu_erf(Real x) {
    if constexpr (Fast && sizeof(Real) == 4) {
        const float tail = normal_tail(fabsf(x));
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
