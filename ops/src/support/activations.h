// Activation functions of a float or a double. NaN gives NaN.
#ifndef OPARG_OPS_ACTIVATIONS_H
#define OPARG_OPS_ACTIVATIONS_H

template <class Real> OPARG_INLINE Real relu(Real x) { return x < Real(0) ? Real(0) : x; }

template <class Real> OPARG_INLINE Real sigmoid(Real x) { return 1 / (1 + exp(-x)); }

template <class Real> OPARG_INLINE Real silu(Real x) { return x / (1 + exp(-x)); }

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

// `Fast` is for a result that will be rounded to f16 or bf16, where `erf` would take longer than the memory does.
template <bool Fast, class Real> OPARG_INLINE Real gelu_erf(Real x) {
    if constexpr (Fast && sizeof(Real) == 4) {
        const float tail = normal_tail(fabsf(x));
        return x * (x < 0 ? tail : 1 - tail);
    } else {
        return Real(0.5) * x * (1 + erf(x * Real(0.70710678118654752440)));
    }
}

// x (1 + tanh(u)) / 2 for u = sqrt(2 / pi) (x + 0.044715 x^3), written with `exp` so that nothing cancels.
template <class Real> OPARG_INLINE Real gelu_tanh(Real x) {
    constexpr double scale = -2 * 0.79788456080286535588;
    return x / (1 + exp(x * (Real(scale) + Real(scale * 0.044715) * x * x)));
}

#endif
