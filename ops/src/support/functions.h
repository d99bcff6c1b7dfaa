// The elementwise functions that C++ lacks, or whose integer forms it leaves undefined somewhere.
#pragma once

#include <type_traits>

#include "formulas.h"

template <class T> constexpr bool is_whole = std::is_integral_v<T>;
template <class T> constexpr bool has_sign = T(-1) < T(0);

template <class T> OPARG_INLINE bool is_negative(T x) {
    if constexpr (has_sign<T>) return x < 0; else return false;
}

// The remainder with the sign of `x`. An integer divided by 0 leaves 0.
template <class T> OPARG_INLINE T truncated_remainder(T x, T divisor) {
    if constexpr (is_whole<T>) return divisor == 0 || (has_sign<T> && divisor == T(-1)) ? 0 : x % divisor;
    else return fmod(x, divisor);
}

// Whether a quotient that left `rest` was rounded up by truncating it.
template <class T> OPARG_INLINE bool was_rounded_up(T rest, T divisor) {
    return rest != 0 && is_negative(rest) != is_negative(divisor);
}

// The remainder with the sign of `divisor`.
template <class T> OPARG_INLINE T floored_remainder(T x, T divisor) {
    const T rest = truncated_remainder(x, divisor);
    return was_rounded_up(rest, divisor) ? rest + divisor : rest;
}

// An integer divided by 0 gives 0.
template <class T> OPARG_INLINE T floored_quotient(T x, T divisor) {
    const T rest = truncated_remainder(x, divisor);
    if constexpr (is_whole<T>) {
        if (has_sign<T> && divisor == T(-1)) return -wrapping(x);
        return divisor == 0 ? 0 : x / divisor - was_rounded_up(rest, divisor);
    } else {
        // `x / divisor` may round up to a whole number. Without the remainder, it can only be near the right one.
        const T near = (x - rest) / divisor - was_rounded_up(rest, divisor), below = floor(near);
        if (divisor == 0) return x / divisor;
        return near == 0 ? copysign(T(0), x / divisor) : near - below > T(0.5) ? below + 1 : below;
    }
}

// A count that is negative, or not below the width, shifts all the bits out.
template <class T> OPARG_INLINE bool shifts_all_out(T count) { return (unsigned long long)count >= 8 * sizeof(T); }
template <class T> OPARG_INLINE T shifted_left(T x, T count) {
    return shifts_all_out(count) ? 0 : wrapping(x) << count;
}
template <class T> OPARG_INLINE T shifted_right(T x, T count) {
    return shifts_all_out(count) ? -is_negative(x) : x >> count;
}

template <class T> OPARG_INLINE T inverted(T x) {
    if constexpr (std::is_same_v<T, bool>) return !x; else return ~x;
}

template <class Real> OPARG_INLINE Real log_add_exp(Real a, Real b) {
    // The difference of equal infinities would be NaN.
    return larger(a, b) + log1p(exp(a == b ? 0 : -fabs(a - b)));
}
