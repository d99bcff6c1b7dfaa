// Vectors of floats that stay in whole words until they are used.
//
// NVRTC gives each element of a vector of halves a register of its own wherever the vector crosses a branch or a loop.
// The unpacking then waits for each load as soon as it is made, so that no two overlap.
#pragma once

#include <type_traits>

template <class T, int Width> struct Packed {
    static constexpr bool has_pairs = sizeof(T) == 2 && Width > 1, is_bf16 = std::is_same_v<T, oparg::bf16>;
    static constexpr int count = has_pairs ? Width / 2 : Width;
    using Word = std::conditional_t<sizeof(T) == 2, unsigned, T>;
    oparg::Vector<Word, count> words;

    static OPARG_INLINE Packed load(const T* address) {
        if constexpr (sizeof(T) * Width == 2) return {{address->bits}};
        else return {oparg::load<count>(reinterpret_cast<const Word*>(address))};
    }

    template <class Wide = float> OPARG_INLINE oparg::Vector<Wide, Width> unpack() const {
        oparg::Vector<Wide, Width> values;
#pragma unroll
        for (int lane = 0; lane < Width; ++lane) {
            if constexpr (sizeof(T) > 2) {
                values[lane] = words[lane];
            } else if constexpr (is_bf16) {
                values[lane] = __uint_as_float(lane % 2 ? words[lane / 2] & 0xffff0000 : words[lane / 2] << 16);
            } else {
                values[lane] = T::from_bits(words[lane / 2] >> lane % 2 * 16);
            }
        }
        return values;
    }

    // Rounds the values and writes them.
    template <class Wide> static OPARG_INLINE void store(T* address, const oparg::Vector<Wide, Width>& values) {
#if defined(OPARG_NVIDIA) && __CUDA_ARCH__ >= 800
        if constexpr (has_pairs && sizeof(Wide) == 4) {
            oparg::Vector<Word, count> pairs;
#pragma unroll
            for (int at = 0; at < count; ++at) {
                const float low = values[2 * at], high = values[2 * at + 1];
                if constexpr (is_bf16) asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pairs[at]) : "f"(high), "f"(low));
                else asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pairs[at]) : "f"(high), "f"(low));
            }
            oparg::store(reinterpret_cast<Word*>(address), pairs);
        } else
#endif
        oparg::store(address, oparg::convert<T>(values));
    }
};
