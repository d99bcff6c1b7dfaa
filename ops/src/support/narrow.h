// Vectors of the dtypes that values are quantized to.
#pragma once

#include <type_traits>

#include "any_dtype.h"

template <class T> using Matrix = oparg::View<T, 2, unsigned>;

// NVIDIA converts pairs of these with one instruction.
template <class T>
constexpr bool has_pair_conversions =
#if defined(OPARG_NVIDIA) && __CUDA_ARCH__ >= 890
    std::is_same_v<T, oparg::f8e4m3> || std::is_same_v<T, oparg::f8e5m2>;
#else
    false;
#endif

// Width elements as they lie in memory. `Dtype` has 4 or 8 bits.
template <int Dtype, int Width> struct Codes {
    using T = typename Format<Dtype>::Type;
    static constexpr int bits = Format<Dtype>::bits, per_word = 32 / bits;
    oparg::Vector<unsigned, Width / per_word> words;

    // Rounds finite values to the nearest, after clamping them.
    static OPARG_INLINE Codes encode(const oparg::Vector<float, Width>& values, float lowest, float largest) {
        Codes codes = {};
#pragma unroll
        for (int lane = 0; lane < Width; lane += 2) {
            unsigned short pair;
            if constexpr (!has_pair_conversions<T>) {
                pair = encode_one(values[lane], lowest, largest);
                pair |= encode_one(values[lane + 1], lowest, largest) << bits;
            }
#ifdef OPARG_NVIDIA
            else if constexpr (std::is_same_v<T, oparg::f8e4m3>) {
                asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(values[lane + 1]), "f"(values[lane]));
            } else {
                asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(values[lane + 1]), "f"(values[lane]));
            }
#endif
            codes.words[lane / per_word] |= unsigned(pair) << lane % per_word * bits;
        }
        return codes;
    }

    OPARG_INLINE oparg::Vector<float, Width> decode() const {
        oparg::Vector<float, Width> values;
#pragma unroll
        for (int lane = 0; lane < Width; lane += 2) {
            const unsigned short pair = words[lane / per_word] >> lane % per_word * bits;
            if constexpr (!has_pair_conversions<T>) {
                values[lane] = decode_one(pair);
                values[lane + 1] = decode_one(pair >> bits);
            }
#ifdef OPARG_NVIDIA
            else {
                unsigned halves;
                if constexpr (std::is_same_v<T, oparg::f8e4m3>) {
                    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(pair));
                } else {
                    asm("cvt.rn.f16x2.e5m2x2 %0, %1;" : "=r"(halves) : "h"(pair));
                }
                values[lane] = oparg::f16::from_bits(halves);
                values[lane + 1] = oparg::f16::from_bits(halves >> 16);
            }
#endif
        }
        return values;
    }

private:
    static OPARG_INLINE unsigned encode_one(float value, float lowest, float largest) {
        value = fminf(fmaxf(value, lowest), largest);
        if constexpr (std::is_integral_v<T> || std::is_same_v<T, Int4>) {
            // So large a sum is rounded to an integer, and its low bits are the value's.
            return __float_as_uint(value + 0x1.8p23f) & ((1 << bits) - 1);
        } else {
            return T(value).bits;
        }
    }

    static OPARG_INLINE float decode_one(unsigned low_bits) {
        const unsigned char byte = low_bits & ((1 << bits) - 1);
        T code;
        memcpy((void*)&code, &byte, 1);
        return float(code);
    }
};
