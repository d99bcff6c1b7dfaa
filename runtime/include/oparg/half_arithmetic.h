// Arithmetic on a 16-bit float or a pair of them. NVIDIA has instructions for both; elsewhere each element is computed
// in a wider type and rounded back, which gives the same bits.
#ifndef OPARG_HALF_ARITHMETIC_H
#define OPARG_HALF_ARITHMETIC_H

#include <oparg/encodings.h>

namespace oparg::halves {

template <class Type> OPARG_INLINE unsigned bits_of(Type x) { return traits::bytes_as<unsigned>(x); }

template <class Type> OPARG_INLINE Type negate(Type x) { return traits::bytes_as<Type>(bits_of(x) ^ 0x80008000); }
template <class Type> OPARG_INLINE Type magnitude(Type x) { return traits::bytes_as<Type>(bits_of(x) & 0x7fff7fff); }

template <class Encoding, class Type, class Function, class... Operands>
OPARG_INLINE Type in_float(Function function, Operands... operands) {
    const float low = function(Encoding::decode(uint16_t(bits_of(operands)))...);
    if constexpr (sizeof(Type) == 2) {
        return traits::bytes_as<Type>(Encoding::encode(low));
    } else {
        const float high = function(Encoding::decode(uint16_t(bits_of(operands) >> 16))...);
        return traits::bytes_as<Type>(Encoding::encode_pair(low, high));
    }
}

// Returns from the function if the GPU has the instruction, which it does for each format from the architecture given.
#ifdef OPARG_NVIDIA
#define OPARG_INSTRUCTION(text, Bits, place, operands)                                  \
    {                                                                                   \
        Bits result;                                                                    \
        asm(text : "=" place(result) : operands(place, Bits));                          \
        return traits::bytes_as<Type>(result);                                          \
    }
#define OPARG_TRY_FORMAT(Format, since, opcode, places, operands)                       \
    if constexpr (traits::same<Encoding, encoding::Format> && __CUDA_ARCH__ >= since) { \
        if constexpr (sizeof(Type) == 2) OPARG_INSTRUCTION(opcode places, uint16_t, "h", operands) \
        else OPARG_INSTRUCTION(opcode "x2" places, unsigned, "r", operands)             \
    } else
#define OPARG_TRY(opcode, half_since, bfloat_since, places, operands)                   \
    OPARG_TRY_FORMAT(Half, half_since, opcode ".f16", places, operands)                 \
    OPARG_TRY_FORMAT(Bfloat, bfloat_since, opcode ".bf16", places, operands)
#define OPARG_TWO(place, Bits) place(traits::bytes_as<Bits>(a)), place(traits::bytes_as<Bits>(b))
#define OPARG_THREE(place, Bits) OPARG_TWO(place, Bits), place(traits::bytes_as<Bits>(c))
#else
#define OPARG_TRY(opcode, half_since, bfloat_since, places, operands)
#endif

template <class Encoding, class Type> OPARG_INLINE Type fused(Type a, Type b, Type c) {
    OPARG_TRY("fma.rn", 530, 800, " %0, %1, %2, %3;", OPARG_THREE)
    return in_float<Encoding, Type>([](float x, float y, float z) {
#ifdef OPARG_HOST
        // Rounding the sum to a float first could move it onto a tie.
        return encoding::to_odd_float(double(x) * y + z);
#else
        return fmaf(x, y, z);
#endif
    }, a, b, c);
}

// Before sm_90, the only arithmetic on bfloat16 is the fused one.
#if defined(OPARG_NVIDIA) && __CUDA_ARCH__ >= 800
#define OPARG_TRY_FUSED(...) \
    if constexpr (traits::same<Encoding, encoding::Bfloat>) return fused<Encoding>(__VA_ARGS__); else
#else
#define OPARG_TRY_FUSED(...)
#endif

#define OPARG_BINARY(name, result, native)                                              \
    template <class Encoding, class Type> OPARG_INLINE Type name(Type a, Type b) {      \
        native return in_float<Encoding, Type>([](float x, float y) { return result; }, a, b); \
    }
#define OPARG_NATIVE(opcode, half_since, bfloat_since) \
    OPARG_TRY(opcode, half_since, bfloat_since, " %0, %1, %2;", OPARG_TWO)
// The constants are pairs of 1, -1 and -0.
OPARG_BINARY(add, x + y,
             OPARG_NATIVE("add.rn", 530, 900) OPARG_TRY_FUSED(a, traits::bytes_as<Type>(0x3f803f80), b))
OPARG_BINARY(subtract, x - y,
             OPARG_NATIVE("sub.rn", 530, 900) OPARG_TRY_FUSED(b, traits::bytes_as<Type>(0xbf80bf80), a))
OPARG_BINARY(multiply, x * y,
             OPARG_NATIVE("mul.rn", 530, 900) OPARG_TRY_FUSED(a, b, traits::bytes_as<Type>(0x80008000)))
OPARG_BINARY(larger, fmaxf(x, y), OPARG_NATIVE("max", 800, 800))
OPARG_BINARY(smaller, fminf(x, y), OPARG_NATIVE("min", 800, 800))
OPARG_BINARY(divide, x / y, )

#undef OPARG_NATIVE
#undef OPARG_BINARY
#undef OPARG_TRY_FUSED
#undef OPARG_THREE
#undef OPARG_TWO
#undef OPARG_TRY
#undef OPARG_TRY_FORMAT
#undef OPARG_INSTRUCTION

}  // namespace oparg::halves

#endif
