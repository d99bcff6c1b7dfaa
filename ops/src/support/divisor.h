// Division by a number that the planner knows, in three instructions. `divisor.rs` makes it.
#pragma once

struct Divisor {
    unsigned value, factor, shift;

    // For a number below 2^31.
    OPARG_INLINE unsigned quotient(unsigned number) const { return (__umulhi(number, factor) + number) >> shift; }

    OPARG_INLINE unsigned remainder(unsigned number) const { return number - quotient(number) * value; }

    // Takes the last digit from a number in this base.
    template <class Number> OPARG_INLINE Number take_digit(Number& number) const {
        const Number rest = quotient(number), digit = number - rest * value;
        number = rest;
        return digit;
    }
};
