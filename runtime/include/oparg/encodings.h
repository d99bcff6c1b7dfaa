// Conversions between float and the bits of each narrow format. All round to nearest, ties to even, and keep NaN.
//
// The software forms select among values and never branch, so that g++ vectorises the loops that use them.
#ifndef OPARG_ENCODINGS_H
#define OPARG_ENCODINGS_H

#include <oparg/dialect.h>

namespace oparg::encoding {

// The exponent and mantissa fields of |x|, with no upper limit on the exponent.
template <int Mantissa, int Bias> OPARG_INLINE int encode_magnitude(float x) {
    constexpr int dropped = 23 - Mantissa, rebias = (127 - Bias) << 23;
    const int bits = __float_as_int(x) & 0x7fffffff;
    const int normal = (bits - rebias + (1 << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
    // Adding a number whose last place is the smallest subnormal makes the hardware round.
    constexpr int anchor = rebias + ((dropped + 1) << 23);
    const int subnormal = __float_as_int(__int_as_float(bits) + __int_as_float(anchor)) - anchor;
    return bits < rebias + (1 << 23) ? subnormal : normal;
}

// The float bits of those fields, taken as a finite number.
template <int Mantissa, int Bias> OPARG_INLINE unsigned decode_magnitude(int fields) {
    const int normal = (fields << (23 - Mantissa)) + ((127 - Bias) << 23);
    const int subnormal = __float_as_int(float(fields) * __int_as_float((128 - Bias - Mantissa) << 23));
    return fields < 1 << Mantissa ? subnormal : normal;
}

OPARG_INLINE int at_most(int fields, int limit) { return fields < limit ? fields : limit; }

struct Half {
    using Bits = uint16_t;
    static OPARG_INLINE Bits encode(float x) {
#if defined(OPARG_NVIDIA)
        Bits bits;
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
        return bits;
#elif defined(OPARG_AMD)
        return __builtin_bit_cast(Bits, _Float16(x));
#else
        const int fields = at_most(encode_magnitude<10, 15>(x), 0x7c00) | (x != x ? 0x200 : 0);
        return Bits(fields | (__float_as_uint(x) >> 16 & 0x8000));
#endif
    }
    static OPARG_INLINE float decode(Bits bits) {
#if defined(OPARG_NVIDIA)
        float x;
        asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
        return x;
#elif defined(OPARG_AMD)
        return __builtin_bit_cast(_Float16, bits);
#else
        const int fields = bits & 0x7fff;
        const unsigned special = fields >= 0x7c00 ? 0x7f800000 : 0;
        return __uint_as_float(decode_magnitude<10, 15>(fields) | special | (bits & 0x8000u) << 16);
#endif
    }
    // `low` goes to the low 16 bits.
    static OPARG_INLINE unsigned encode_pair(float low, float high) {
#if defined(OPARG_NVIDIA) && __CUDA_ARCH__ >= 800
        unsigned pair;
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
        return pair;
#else
        return encode(low) | unsigned(encode(high)) << 16;
#endif
    }
};

struct Bfloat {
    using Bits = uint16_t;
    static OPARG_INLINE Bits encode(float x) {
#if defined(OPARG_NVIDIA) && __CUDA_ARCH__ >= 800
        Bits bits;
        asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
        return bits;
#else
        const unsigned bits = __float_as_uint(x);
        // Both come first, or clang would branch.
        const unsigned quiet = bits | 0x400000, rounded = bits + 0x7fff + (bits >> 16 & 1);
        return Bits((x != x ? quiet : rounded) >> 16);
#endif
    }
    static OPARG_INLINE float decode(Bits bits) { return __uint_as_float(unsigned(bits) << 16); }
    static OPARG_INLINE unsigned encode_pair(float low, float high) {
#if defined(OPARG_NVIDIA) && __CUDA_ARCH__ >= 800
        unsigned pair;
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
        return pair;
#else
        return encode(low) | unsigned(encode(high)) << 16;
#endif
    }
};

// The 8-bit formats are in software everywhere, so that each overflows as it does in PyTorch 2.13.

// No infinity: it and whatever is too large become 448.
struct E4m3 {
    using Bits = uint8_t;
    static OPARG_INLINE Bits encode(float x) {
        const int fields = at_most(encode_magnitude<3, 7>(x), 0x7e) | (x != x ? 1 : 0);
        return Bits(fields | (__float_as_uint(x) >> 24 & 0x80));
    }
    static OPARG_INLINE float decode(Bits bits) {
        const int fields = bits & 0x7f;
        return __uint_as_float((fields == 0x7f ? 0x7fc00000 : decode_magnitude<3, 7>(fields)) | (bits & 0x80u) << 24);
    }
};

// The high byte of a half.
struct E5m2 {
    using Bits = uint8_t;
    static OPARG_INLINE Bits encode(float x) {
        const int fields = at_most(encode_magnitude<2, 15>(x), 0x7c) | (x != x ? 3 : 0);
        return Bits(fields | (__float_as_uint(x) >> 24 & 0x80));
    }
    static OPARG_INLINE float decode(Bits bits) { return Half::decode(uint16_t(bits << 8)); }
};

// No infinity and no negative zero: 0x80 is the one NaN, and overflow gives it.
template <int Mantissa, int Bias> struct Fnuz {
    using Bits = uint8_t;
    static OPARG_INLINE Bits encode(float x) {
        const int fields = at_most(encode_magnitude<Mantissa, Bias>(x), 0x80);
        return Bits(fields == 0 ? 0 : fields | (__float_as_uint(x) >> 24 & 0x80));
    }
    static OPARG_INLINE float decode(Bits bits) {
        const unsigned finite = decode_magnitude<Mantissa, Bias>(bits & 0x7f) | (bits & 0x80u) << 24;
        return __uint_as_float(bits == 0x80 ? 0x7fc00000 : finite);
    }
};
using E4m3Fnuz = Fnuz<3, 8>;
using E5m2Fnuz = Fnuz<2, 16>;

// A power of two, or NaN. As in PyTorch the sign is dropped, zero becomes 2^-127, and ties round up.
struct E8m0 {
    using Bits = uint8_t;
    static OPARG_INLINE Bits encode(float x) {
        const unsigned bits = __float_as_uint(x) & 0x7fffffff;
        return Bits(bits == 0x400000 ? 0 : at_most((bits + 0x400000) >> 23, 0xff));
    }
    static OPARG_INLINE float decode(Bits bits) {
        return __uint_as_float(unsigned(bits) << 23 | (bits == 0 || bits == 0xff ? 0x400000 : 0));
    }
};

// A float that rounds to any of these formats as `x` itself would. What does not fit is cut off and recorded in
// the last bit, since rounding to nearest twice can land on the wrong side of a tie.
template <class Number> OPARG_INLINE float to_odd_float(Number x) {
    if constexpr (traits::same<Number, double>) {
        const float nearest = float(x);
        const double back = nearest;
        return __uint_as_float((__float_as_uint(nearest) - (fabs(back) > fabs(x))) | (back < x || back > x));
    } else if constexpr (traits::same<Number, float> || sizeof(Number) <= 2) {
        return float(x);
    } else if constexpr (sizeof(Number) == 4) {
        return to_odd_float(double(x));
    } else {
        const Number cut = (x & ~Number(0x7ff)) | (x & 0x7ff ? 0x800 : 0);
        return to_odd_float(double(fabs(double(x)) < 0x1p53 ? x : cut));
    }
}

}  // namespace oparg::encoding

#endif
