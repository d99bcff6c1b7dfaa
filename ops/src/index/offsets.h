// Where an element of a strided tensor lies, from its row-major number. `offsets.rs` makes these.
#pragma once

using Size = unsigned long long;

// As `Divisor`, for numbers below 2^63.
struct LongDivisor {
    Size value, factor, shift;

    OPARG_INLINE Size quotient(Size number) const { return (__umul64hi(number, factor) + number) >> shift; }
};

struct Offsets {
    // From the innermost. The outermost needs no division, and is marked by a size of 0.
    struct Axis {
        LongDivisor size;
        Size stride;
    } axes[8];

    OPARG_INLINE Size of(Size number) const {
        Size offset = 0;
#pragma unroll
        for (int at = 0; at < 7; ++at) {
            const Axis& axis = oparg::use_here(*this).axes[at];
            if (axis.size.value == 0) return offset + number * axis.stride;
            const Size outer = axis.size.quotient(number);
            offset += (number - outer * axis.size.value) * axis.stride;
            number = outer;
        }
        return offset + number * axes[7].stride;
    }
};
