// What the kernels of softmax share.
#pragma once

// 2^x, where NVIDIA makes 0 of a subnormal result and so saves three instructions.
OPARG_INLINE float quick_exp2(float x) {
#ifdef OPARG_NVIDIA
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
#else
    return exp2f(x);
#endif
}

// `exp(x)` as a term of a sum. A result that is rounded to 16 bits does not need the accurate function.
template <class Out, class Wide> OPARG_INLINE Wide exp_for(Wide x) {
    if constexpr (sizeof(Out) == 2) return quick_exp2(x * 1.44269504f);
    else return exp(x);
}

// `exp(x)` times a constant that keeps it from being subnormal, for when only ratios count.
template <class Out> constexpr float boost = sizeof(Out) == 2 ? 0x1p16f : 1;
template <class Out, class Wide> OPARG_INLINE Wide boosted_exp(Wide x) {
    if constexpr (sizeof(Out) == 2) return quick_exp2(x * 1.44269504f + 16);
    else return exp(x);
}

// What to subtract before `exp`. Elements that are all -inf must sum to 0, as others in their row may be finite.
template <class Wide> OPARG_INLINE Wide shift_for(Wide largest) { return largest == -INFINITY ? 0 : largest; }
