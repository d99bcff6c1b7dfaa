// Turns 8 codes into the terms that matrix cores take. A half holds every code exactly.
#pragma once

#include "narrow.h"

template <int Dtype> constexpr bool is_i4 = std::is_same_v<typename Format<Dtype>::Type, Int4>;
template <int Dtype> constexpr bool is_fp4 = std::is_same_v<typename Format<Dtype>::Type, TinyFloat<2, 1>>;

// Whether two operands of this type are best multiplied as they are. NVIDIA's warps would add fp8 with too few bits.
template <class T> constexpr bool needs_no_decoding = std::is_same_v<T, int8_t>
#if defined(__gfx942__)
                                                      || std::is_same_v<T, oparg::f8e4m3fnuz> ||
                                                      std::is_same_v<T, oparg::f8e5m2fnuz>
#elif defined(__gfx950__) || defined(__GFX12__)
                                                      || std::is_same_v<T, oparg::f8e4m3> ||
                                                      std::is_same_v<T, oparg::f8e5m2>
#endif
    ;

template <class Half> constexpr bool is_bf16 = std::is_same_v<Half, oparg::bf16>;

// Four words, each with two halves.
using Pairs = oparg::Vector<unsigned, 4>;

// Of two floats that a half holds.
template <class Half> OPARG_INLINE unsigned exact_pair(float low, float high) {
    if constexpr (is_bf16<Half>) return __byte_perm(__float_as_uint(low), __float_as_uint(high), 0x7632);
    const auto halves = oparg::convert<Half>(oparg::Vector<float, 2>{{low, high}});
    return halves[0].bits | unsigned(halves[1].bits) << 16;
}

// `pair * factor + addend`, where the two constants are the bits of a half.
template <class Half, unsigned Factor, unsigned Addend> OPARG_INLINE unsigned multiply_add(unsigned pair) {
#if defined(OPARG_NVIDIA) && __CUDA_ARCH__ >= 800
    constexpr unsigned factors = Factor * 0x10001, addends = Addend * 0x10001;
    if constexpr (is_bf16<Half>) asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(pair) : "r"(factors), "r"(addends));
    else asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(pair) : "r"(factors), "r"(addends));
    return pair;
#else
    const float factor = Half::from_bits(Factor), addend = Half::from_bits(Addend);
    return exact_pair<Half>(Half::from_bits(pair) * factor + addend, Half::from_bits(pair >> 16) * factor + addend);
#endif
}

// `word & Mask ^ Flips`. NVIDIA's compiler would spend an instruction on each constant.
template <unsigned Mask, unsigned Flips> OPARG_INLINE unsigned mask_and_flip(unsigned word) {
#ifdef OPARG_NVIDIA
    asm("lop3.b32 %0, %0, %1, %2, 0x6a;" : "+r"(word) : "n"(Mask), "n"(Flips));
    return word;
#else
    return (word & Mask) ^ Flips;
#endif
}

// The codes of 4 bits at the bottom of each half of a word.
template <class Half, int Dtype> OPARG_INLINE unsigned decode_nibbles(unsigned word) {
    if constexpr (is_i4<Dtype>) {
        // The code plus 8 becomes the fraction of 128 or 1024, whose last place is 1. Then 136 or 1032 is taken away.
        if constexpr (is_bf16<Half>)
            return multiply_add<Half, 0x3f80, 0xc308>(mask_and_flip<0x000f000f, 0x43084308>(word));
        else return multiply_add<Half, 0x3c00, 0xe408>(mask_and_flip<0x000f000f, 0x64086408>(word));
    } else {
        // The fields go to the half's own, and 2^126 or 2^14 makes up for the exponent's bias.
        const unsigned pair = (word & 0x00070007) << (is_bf16<Half> ? 6 : 9) | (word & 0x00080008) << 12;
        return multiply_add<Half, is_bf16<Half> ? 0x7e80 : 0x7400, 0x8000>(pair);
    }
}

template <class T> OPARG_INLINE oparg::Vector<T, 8> as_terms(const Pairs& pairs) {
    oparg::Vector<T, 8> terms;
    memcpy((void*)&terms, &pairs, sizeof(terms));
    return terms;
}

// Codes of 4 bits unpack most cheaply in the order 0 4 1 5 2 6 3 7. If `Interleaved`, this gives halves that order.
template <bool Interleaved> OPARG_INLINE Pairs in_order(const Pairs& words) {
    if constexpr (!Interleaved) return words;
    return {{__byte_perm(words[0], words[2], 0x5410), __byte_perm(words[0], words[2], 0x7632),
             __byte_perm(words[1], words[3], 0x5410), __byte_perm(words[1], words[3], 0x7632)}};
}

// If `Interleaved`, codes of any size come in that order.
template <class T, int Dtype, bool Interleaved>
OPARG_INLINE oparg::Vector<T, 8> decode_terms(const unsigned char* codes) {
    using Code = typename Format<Dtype>::Type;
    const auto words = oparg::load<Format<Dtype>::bits / 4>(reinterpret_cast<const unsigned*>(codes));
    if constexpr (std::is_same_v<T, Code> && sizeof(T) == 2) {
        return as_terms<T>(in_order<Interleaved>(words));
    } else if constexpr (std::is_same_v<T, Code>) {
        oparg::Vector<T, 8> terms;
        memcpy((void*)&terms, &words, sizeof(terms));
        return terms;
    } else {
        Pairs pairs;
#pragma unroll
        for (int pair = 0; pair < 4; ++pair) {
            const int low = Interleaved ? pair : 2 * pair, high = Interleaved ? pair + 4 : low + 1;
            if constexpr (Format<Dtype>::bits == 4) {
                pairs[pair] = decode_nibbles<T, Dtype>(words[0] >> 4 * pair);
            } else if constexpr (std::is_integral_v<Code>) {
                // A byte becomes the fraction of 2^23, which is faster than converting it.
                constexpr unsigned offset = std::is_signed_v<Code> ? 128 : 0;
                const auto value = [&](int at) {
                    const unsigned bits = __byte_perm(words[at / 4] ^ offset * 0x01010101, 0x4b000000, 0x7650 + at % 4);
                    return __uint_as_float(bits) - (0x1p23f + offset);
                };
                pairs[pair] = exact_pair<T>(value(low), value(high));
            } else {
                const auto values = Codes<Dtype, 8>{words}.decode();
                pairs[pair] = exact_pair<T>(values[low], values[high]);
            }
        }
        return as_terms<T>(pairs);
    }
}
