// The rest of the functions on half and bfloat16. On AMD they fill the gaps in hiprtc's own.
#ifndef OPARG_RARE_HALVES_H
#define OPARG_RARE_HALVES_H

#include <oparg/half_arithmetic.h>
#include <oparg/numbers.h>
#ifdef OPARG_AMD
#include <oparg/rare/amd_half_corrections.h>
#endif

namespace oparg::halves {

// `direction` is 1 for up, -1 for down and 0 for towards zero.
template <class Encoding, class Scalar, class Number> OPARG_INLINE Scalar round_towards(Number number, int direction) {
    const float exact = encoding::to_odd_float(number);
    const uint16_t bits = Encoding::encode(exact);
    const float excess = fabsf(Encoding::decode(bits)) - fabsf(exact);
    // Neighbouring magnitudes have neighbouring bits.
    const bool is_outwards = direction != 0 && (direction > 0) == (exact > 0);
    return traits::bytes_as<Scalar>(uint16_t(is_outwards ? bits + (excess < 0) : bits - (excess > 0)));
}

}  // namespace oparg::halves

#define OPARG_HALF_FROM(name, Scalar, Encoding, From)                                                        \
    OPARG_FALLBACK Scalar name##_rn(From x) { return Scalar(oparg::encoding::to_odd_float(x)); }             \
    OPARG_FALLBACK Scalar name##_rz(From x) { return oparg::halves::round_towards<Encoding, Scalar>(x, 0); } \
    OPARG_FALLBACK Scalar name##_ru(From x) { return oparg::halves::round_towards<Encoding, Scalar>(x, 1); } \
    OPARG_FALLBACK Scalar name##_rd(From x) { return oparg::halves::round_towards<Encoding, Scalar>(x, -1); }

#define OPARG_HALF_INTEGER(Scalar, Encoding, format, name, Integer)                                          \
    OPARG_HALF_FROM(__##name##2##format, Scalar, Encoding, Integer)                                          \
    OPARG_FALLBACK Integer __##format##2##name##_rn(Scalar x) { return oparg::cast<Integer>(rintf(x)); }     \
    OPARG_FALLBACK Integer __##format##2##name##_rz(Scalar x) { return oparg::cast<Integer>(float(x)); }     \
    OPARG_FALLBACK Integer __##format##2##name##_ru(Scalar x) { return oparg::cast<Integer>(ceilf(x)); }     \
    OPARG_FALLBACK Integer __##format##2##name##_rd(Scalar x) { return oparg::cast<Integer>(floorf(x)); }

#define OPARG_HALF_MASK(Scalar, Pair, name)                                                                  \
    OPARG_FALLBACK unsigned __h##name##2_mask(Pair a, Pair b) {                                              \
        return (__h##name(a.x, b.x) ? 0xffffu : 0) | (__h##name(a.y, b.y) ? 0xffff0000u : 0);                \
    }

// The form that ends in `u` is also true for a NaN.
#define OPARG_HALF_UNORDERED(Scalar, Pair, name)                                                             \
    OPARG_FALLBACK bool __h##name##u(Scalar a, Scalar b) { return __hisnan(a) || __hisnan(b) || __h##name(a, b); } \
    OPARG_FALLBACK Pair __h##name##u2(Pair a, Pair b) {                                                      \
        return Pair(Scalar(__h##name##u(a.x, b.x)), Scalar(__h##name##u(a.y, b.y)));                         \
    }                                                                                                        \
    OPARG_FALLBACK bool __hb##name##u2(Pair a, Pair b) { return __h##name##u(a.x, b.x) && __h##name##u(a.y, b.y); } \
    OPARG_HALF_MASK(Scalar, Pair, name)                                                                      \
    OPARG_HALF_MASK(Scalar, Pair, name##u)

#define OPARG_HALF_VARIANTS(Scalar, Pair, name)                                                              \
    OPARG_FALLBACK Scalar name##_rn(Scalar a, Scalar b) { return name(a, b); }                               \
    OPARG_FALLBACK Pair name##2_rn(Pair a, Pair b) { return name##2(a, b); }                                 \
    OPARG_FALLBACK Scalar name##_sat(Scalar a, Scalar b) { return Scalar(__saturatef(name(a, b))); }         \
    OPARG_FALLBACK Pair name##2_sat(Pair a, Pair b) { return Pair(name##_sat(a.x, b.x), name##_sat(a.y, b.y)); }

#define OPARG_HALF_EXTREME(Scalar, Pair, Encoding, name, operation)                                          \
    OPARG_FALLBACK Pair name##2(Pair a, Pair b) { return oparg::halves::operation<Encoding>(a, b); }         \
    OPARG_FALLBACK Scalar name##_nan(Scalar a, Scalar b) { return __hisnan(a) ? a : __hisnan(b) ? b : name(a, b); } \
    OPARG_FALLBACK Pair name##2_nan(Pair a, Pair b) { return Pair(name##_nan(a.x, b.x), name##_nan(a.y, b.y)); }

#define OPARG_HALF_FUSED(Scalar, Pair, suffix, result)                                                       \
    OPARG_FALLBACK Scalar __hfma##suffix(Scalar a, Scalar b, Scalar c) {                                     \
        const float sum = __hfma(a, b, c);                                                                   \
        return Scalar(result);                                                                               \
    }                                                                                                        \
    OPARG_FALLBACK Pair __hfma2##suffix(Pair a, Pair b, Pair c) {                                            \
        return Pair(__hfma##suffix(a.x, b.x, c.x), __hfma##suffix(a.y, b.y, c.y));                           \
    }

#define OPARG_HALF_ORDER(Pair, op) \
    OPARG_FALLBACK bool operator op(Pair a, Pair b) { return float(a.x) op float(b.x) && float(a.y) op float(b.y); }

#ifdef OPARG_NVIDIA
#define OPARG_HALF_ATOMIC(Type, Bits, place, since, instruction)                                             \
    OPARG_FALLBACK Type atomicAdd(Type* address, Type value) {                                               \
        if constexpr (__CUDA_ARCH__ < since) {                                                               \
            return oparg::atomics::update(address, [=](Type old) { return old + value; });                   \
        } else {                                                                                             \
            Bits old;                                                                                        \
            asm volatile("atom.add.noftz." instruction " %0, [%1], %2;"                                      \
                         : "=" place(old) : "l"(address), place(oparg::traits::bytes_as<Bits>(value)) : "memory"); \
            return oparg::traits::bytes_as<Type>(old);                                                       \
        }                                                                                                    \
    }
#define OPARG_ATOMICS_OF_half(Scalar, Pair) \
    OPARG_HALF_ATOMIC(Scalar, uint16_t, "h", 700, "f16") OPARG_HALF_ATOMIC(Pair, unsigned, "r", 600, "f16x2")
#define OPARG_ATOMICS_OF_bfloat16(Scalar, Pair) \
    OPARG_HALF_ATOMIC(Scalar, uint16_t, "h", 900, "bf16") OPARG_HALF_ATOMIC(Pair, unsigned, "r", 900, "bf16x2")
#else
#define OPARG_ATOMICS_OF_half(Scalar, Pair)
#define OPARG_ATOMICS_OF_bfloat16(Scalar, Pair)
#endif

#define OPARG_RARE_HALF_FUNCTIONS(Scalar, Pair, Encoding, format)                                            \
    OPARG_HALF_FROM(__float2##format, Scalar, Encoding, float)                                               \
    OPARG_HALF_INTEGER(Scalar, Encoding, format, short, short)                                               \
    OPARG_HALF_INTEGER(Scalar, Encoding, format, ushort, unsigned short)                                     \
    OPARG_HALF_INTEGER(Scalar, Encoding, format, int, int)                                                   \
    OPARG_HALF_INTEGER(Scalar, Encoding, format, uint, unsigned)                                             \
    OPARG_HALF_INTEGER(Scalar, Encoding, format, ll, long long)                                              \
    OPARG_HALF_INTEGER(Scalar, Encoding, format, ull, unsigned long long)                                    \
    OPARG_HALF_UNORDERED(Scalar, Pair, eq) OPARG_HALF_UNORDERED(Scalar, Pair, ne)                            \
    OPARG_HALF_UNORDERED(Scalar, Pair, lt) OPARG_HALF_UNORDERED(Scalar, Pair, le)                            \
    OPARG_HALF_UNORDERED(Scalar, Pair, gt) OPARG_HALF_UNORDERED(Scalar, Pair, ge)                            \
    OPARG_HALF_VARIANTS(Scalar, Pair, __hadd)                                                                \
    OPARG_HALF_VARIANTS(Scalar, Pair, __hsub)                                                                \
    OPARG_HALF_VARIANTS(Scalar, Pair, __hmul)                                                                \
    OPARG_HALF_EXTREME(Scalar, Pair, Encoding, __hmax, larger)                                               \
    OPARG_HALF_EXTREME(Scalar, Pair, Encoding, __hmin, smaller)                                              \
    OPARG_HALF_FUSED(Scalar, Pair, _sat, __saturatef(sum))                                                   \
    OPARG_HALF_FUSED(Scalar, Pair, _relu, sum < 0 ? 0.0f : sum)                                              \
    OPARG_HALF_ORDER(Pair, <) OPARG_HALF_ORDER(Pair, <=) OPARG_HALF_ORDER(Pair, >) OPARG_HALF_ORDER(Pair, >=) \
    OPARG_ATOMICS_OF_##format(Scalar, Pair)                                                                  \
    OPARG_FALLBACK bool operator!=(Pair a, Pair b) { return !(a == b); }                                     \
    OPARG_FALLBACK Scalar __double2##format(double x) { return Scalar(oparg::encoding::to_odd_float(x)); }   \
    OPARG_FALLBACK Scalar htanh(Scalar a) { return Scalar(tanhf(a)); }                                       \
    OPARG_FALLBACK Pair h2tanh(Pair a) { return Pair(htanh(a.x), htanh(a.y)); }                              \
    OPARG_FALLBACK Pair __hisnan2(Pair a) { return Pair(Scalar(__hisnan(a.x)), Scalar(__hisnan(a.y))); }

#endif
