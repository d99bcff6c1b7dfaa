// Storage types for the narrow floats, and a `cast` that means the same on every target.
#ifndef OPARG_NUMBERS_H
#define OPARG_NUMBERS_H

#include <oparg/encodings.h>

namespace oparg {

// Arithmetic happens in float, through the conversions.
#define OPARG_NARROW_FLOAT(name, Encoding)                                                       \
    Encoding::Bits bits;                                                                         \
    name() = default;                                                                            \
    OPARG_INLINE name(float x) : bits(Encoding::encode(x)) {}                                    \
    template <class Number, traits::when<traits::number<Number>> = 0>                            \
    OPARG_INLINE name(Number x) : bits(Encoding::encode(encoding::to_odd_float(x))) {}           \
    OPARG_INLINE operator float() const { return Encoding::decode(bits); }                       \
    static OPARG_INLINE name from_bits(Encoding::Bits bits) {                                    \
        name x;                                                                                  \
        x.bits = bits;                                                                           \
        return x;                                                                                \
    }
#define OPARG_ASSIGNMENTS(name)                                                                  \
    OPARG_INLINE name& operator+=(float x) { return *this = float(*this) + x; }                  \
    OPARG_INLINE name& operator-=(float x) { return *this = float(*this) - x; }                  \
    OPARG_INLINE name& operator*=(float x) { return *this = float(*this) * x; }                  \
    OPARG_INLINE name& operator/=(float x) { return *this = float(*this) / x; }

struct f16 { OPARG_NARROW_FLOAT(f16, encoding::Half) OPARG_ASSIGNMENTS(f16) };
struct bf16 { OPARG_NARROW_FLOAT(bf16, encoding::Bfloat) OPARG_ASSIGNMENTS(bf16) };
struct f8e4m3 { OPARG_NARROW_FLOAT(f8e4m3, encoding::E4m3) };
struct f8e5m2 { OPARG_NARROW_FLOAT(f8e5m2, encoding::E5m2) };
struct f8e4m3fnuz { OPARG_NARROW_FLOAT(f8e4m3fnuz, encoding::E4m3Fnuz) };
struct f8e5m2fnuz { OPARG_NARROW_FLOAT(f8e5m2fnuz, encoding::E5m2Fnuz) };
struct f8e8m0 { OPARG_NARROW_FLOAT(f8e8m0, encoding::E8m0) };

#undef OPARG_NARROW_FLOAT
#undef OPARG_ASSIGNMENTS

// Converts among bool, the integers, float, double and the types above.
// A float becomes an integer by truncating and saturating, with NaN as 0. An integer wraps to a narrower one.
template <class To, class From> OPARG_INLINE To cast(From x) {
    if constexpr (traits::same<To, From>) {
        return x;
    } else if constexpr (__is_class(From)) {
        return cast<To>(float(x));
    } else if constexpr (traits::same<To, bool>) {
        return x != 0;
    } else if constexpr (traits::integer<To> && !traits::integer<From>) {
        constexpr bool has_sign = To(-1) < To(1);
        constexpr To highest = To(~0ull >> (64 - 8 * sizeof(To) + has_sign));
        constexpr From low = From(To(~highest)), beyond = From(highest / 2 + 1) * 2;
        const To inside = To(x != x || x >= beyond ? 0 : x < low ? low : x);
        return x >= beyond ? highest : inside;
    } else {
        return To(x);
    }
}

// A tensor's bool may be any byte, though the compiler assumes 0 or 1 of a `bool` that it loads.
template <class To> OPARG_INLINE To cast(const bool& x) {
    return cast<To, bool>(reinterpret_cast<const unsigned char&>(x) != 0);
}

// Converts two values to `out[0]` and `out[1]`, with one instruction where there is one.
template <class To> OPARG_INLINE void cast2(float first, float second, To* out) {
#ifdef OPARG_NVIDIA
    if constexpr (traits::one_of<To, f16, bf16>) {
        const unsigned pair = traits::same<To, f16> ? encoding::Half::encode_pair(first, second)
                                                    : encoding::Bfloat::encode_pair(first, second);
        // The assembler cancels this against a later packing, which it does not do with a shift.
        asm("mov.b32 {%0, %1}, %2;" : "=h"(out[0].bits), "=h"(out[1].bits) : "r"(pair));
    } else
#endif
    {
        out[0] = cast<To>(first);
        out[1] = cast<To>(second);
    }
}

}  // namespace oparg

#endif
