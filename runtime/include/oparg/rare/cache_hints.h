// Loads and stores with a hint for the caches, of any plain type.
#ifndef OPARG_RARE_CACHE_HINTS_H
#define OPARG_RARE_CACHE_HINTS_H

#include <oparg/dialect.h>

namespace oparg::hints {

// The widest type that the instructions take and that an alignment allows.
template <size_t Alignment> struct Piece {
#ifdef OPARG_AMD
    using type = unsigned __attribute__((ext_vector_type(4)));
#else
    using type = uint4;
#endif
};
template <> struct Piece<1> { using type = unsigned char; };
template <> struct Piece<2> { using type = unsigned short; };
template <> struct Piece<4> { using type = unsigned; };
template <> struct Piece<8> { using type = unsigned long long; };

template <class Value, class Load> OPARG_INLINE Value load(const Value* address, Load load_piece) {
    using Part = typename Piece<alignof(Value)>::type;
    struct { Part at[sizeof(Value) / sizeof(Part)]; } parts;
#pragma unroll
    for (size_t index = 0; index < sizeof(Value) / sizeof(Part); ++index) {
        parts.at[index] = load_piece((const Part*)address + index);
    }
    return traits::bytes_as<Value>(parts);
}

template <class Value, class Store> OPARG_INLINE void store(Value* address, Value value, Store store_piece) {
    using Part = typename Piece<alignof(Value)>::type;
    struct Parts { Part at[sizeof(Value) / sizeof(Part)]; };
    const Parts parts = traits::bytes_as<Parts>(value);
#pragma unroll
    for (size_t index = 0; index < sizeof(Value) / sizeof(Part); ++index) {
        store_piece((Part*)address + index, parts.at[index]);
    }
}

}  // namespace oparg::hints

// `amd` is what an AMD GPU does with each `piece`. NVIDIA's instruction has the function's own name.
#if defined(OPARG_HOST)
// The fence makes a loop that waits for another block read again.
#define OPARG_LOAD(name, amd) \
    template <class Value> OPARG_INLINE Value name(const Value* address) { return __threadfence_block(), *address; }
#define OPARG_STORE(name, amd) \
    template <class Value>     \
    OPARG_INLINE void name(Value* address, oparg::traits::like<Value> value) { *address = value; }
#else
#ifdef OPARG_AMD
#define OPARG_CHOOSE(nvidia, amd) amd
#else
#define OPARG_CHOOSE(nvidia, amd) nvidia
#endif
#define OPARG_LOAD(name, amd)                                                                              \
    template <class Value> OPARG_INLINE Value name(const Value* address) {                                 \
        return oparg::hints::load(address, [](auto* piece) { return OPARG_CHOOSE(name(piece), amd); });    \
    }
#define OPARG_STORE(name, amd)                                                                             \
    template <class Value> OPARG_INLINE void name(Value* address, oparg::traits::like<Value> value) {      \
        oparg::hints::store(address, value, [](auto* piece, auto bits) { OPARG_CHOOSE(name(piece, bits), amd); }); \
    }
OPARG_LOAD(__ldg, *piece)
#endif

// On AMD a volatile access passes the nearest cache.
#define OPARG_VOLATILE(piece) (*(volatile __typeof__(*piece)*)piece)
OPARG_LOAD(__ldca, *piece)
OPARG_LOAD(__ldcg, OPARG_VOLATILE(piece))
OPARG_LOAD(__ldcv, OPARG_VOLATILE(piece))
OPARG_LOAD(__ldcs, __builtin_nontemporal_load(piece))
OPARG_LOAD(__ldlu, __builtin_nontemporal_load(piece))
OPARG_STORE(__stwb, *piece = bits)
OPARG_STORE(__stcg, *piece = bits)
OPARG_STORE(__stwt, OPARG_VOLATILE(piece) = bits)
OPARG_STORE(__stcs, __builtin_nontemporal_store(bits, piece))
#undef OPARG_VOLATILE
#undef OPARG_CHOOSE
#undef OPARG_STORE
#undef OPARG_LOAD

#ifndef __clang__
#define __builtin_nontemporal_load(address) __ldcs(address)
#define __builtin_nontemporal_store(value, address) __stcs(address, value)
#endif

#endif
