// How a block's scale is rounded.
#pragma once

// The least value of T that is at least `peak / reach`, or else `largest`, which is its own.
template <class T, class Real> OPARG_INLINE T quotient_rounded_up(Real peak, Real reach, Real largest) {
    T result = oparg::cast<T>(fmin(peak / reach, largest));
    const double nearest = oparg::cast<double>(result);
    if (nearest < largest && fma(nearest, double(reach), -double(peak)) < 0) {
        // The bits of floats that are not negative count up with their values.
        unsigned long long bits = 0;
        memcpy(&bits, &result, sizeof(T));
        ++bits;
        memcpy((void*)&result, &bits, sizeof(T));
    }
    return result;
}
