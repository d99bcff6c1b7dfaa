// Atomics for every type of up to 8 bytes, and under the names that give a scope.
#ifndef OPARG_RARE_ATOMICS_H
#define OPARG_RARE_ATOMICS_H

#include <oparg/dialect.h>

#ifndef OPARG_HOST
namespace oparg::atomics {

// Replaces a value with `change(value)`, and gives the old one. A small value is swapped with the word that holds it.
template <class Value, class Change> OPARG_INLINE Value update(Value* address, Change change) {
    using Word = traits::word<Value>;
    const unsigned offset = uintptr_t(address) % sizeof(Word), shift = 8 * offset;
    const Word own_bits = ~Word(0) >> 8 * (sizeof(Word) - sizeof(Value)) << shift;
    Word* const word = (Word*)((char*)address - offset);
    for (Word seen = *(volatile Word*)word;;) {
        const Word expected = seen;
        const Value old = traits::bytes_as<Value>(expected >> shift);
        const Word changed = traits::bytes_as<Word>(Value(change(old))) << shift;
        seen = atomicCAS(word, expected, (expected & ~own_bits) | changed);
        if (seen == expected) return old;
    }
}

// The types that `oparg/nvidia.h` does not already serve.
#ifdef OPARG_NVIDIA
template <class Value> using unserved = traits::when<!traits::number<Value> || sizeof(Value) < 4>;
#else
template <class Value> using unserved = int;
#endif

}  // namespace oparg::atomics

#define OPARG_ATOMIC(name, Condition, result)                                   \
    template <class Value, Condition = 0>                                       \
    OPARG_INLINE Value name(Value* address, oparg::traits::like<Value> value) { \
        return oparg::atomics::update(address, [=](Value old) { return result; }); \
    }
OPARG_ATOMIC(atomicAdd, oparg::atomics::unserved<Value>, old + value)
OPARG_ATOMIC(atomicSub, oparg::atomics::unserved<Value>, old - value)
OPARG_ATOMIC(atomicExch, oparg::atomics::unserved<Value>, ((void)old, value))
OPARG_ATOMIC(atomicMin, oparg::atomics::unserved<Value>, value < old ? value : old)
OPARG_ATOMIC(atomicMax, oparg::atomics::unserved<Value>, value > old ? value : old)
OPARG_ATOMIC(atomicAnd, oparg::atomics::unserved<Value>, old & value)
OPARG_ATOMIC(atomicOr, oparg::atomics::unserved<Value>, old | value)
OPARG_ATOMIC(atomicXor, oparg::atomics::unserved<Value>, old ^ value)
OPARG_ATOMIC(atomicInc, int, old >= value ? 0 : old + 1)
OPARG_ATOMIC(atomicDec, int, old == 0 || old > value ? value : old - 1)
#undef OPARG_ATOMIC

template <class Value, oparg::atomics::unserved<Value> = 0>
OPARG_INLINE Value atomicCAS(Value* address, oparg::traits::like<Value> expected, oparg::traits::like<Value> value) {
    using namespace oparg::traits;
    const auto wanted = bytes_as<word<Value>>(expected);
    const auto swap = [=](Value old) { return bytes_as<word<Value>>(old) == wanted ? value : old; };
    return oparg::atomics::update(address, swap);
}
#endif

// As on a GPU that has the instruction, only each element is atomic.
OPARG_FALLBACK float4 atomicAdd(float4* address, float4 value) {
    return make_float4(atomicAdd(&address->x, value.x), atomicAdd(&address->y, value.y),
                       atomicAdd(&address->z, value.z), atomicAdd(&address->w, value.w));
}

#define OPARG_ALIAS(alias, name)                                                     \
    template <class Value, class... Operands>                                        \
    OPARG_INLINE Value alias(Value* address, Operands... operands) {                 \
        return name(address, Value(operands)...);                                    \
    }
#define OPARG_SCOPES(name) OPARG_ALIAS(name##_block, name) OPARG_ALIAS(name##_system, name)
OPARG_SCOPES(atomicAdd) OPARG_SCOPES(atomicSub) OPARG_SCOPES(atomicExch) OPARG_SCOPES(atomicCAS)
OPARG_SCOPES(atomicMin) OPARG_SCOPES(atomicMax) OPARG_SCOPES(atomicInc) OPARG_SCOPES(atomicDec)
OPARG_SCOPES(atomicAnd) OPARG_SCOPES(atomicOr) OPARG_SCOPES(atomicXor)
OPARG_ALIAS(atomicAddNoRet, atomicAdd) OPARG_ALIAS(safeAtomicAdd, atomicAdd)
OPARG_ALIAS(unsafeAtomicMin, atomicMin) OPARG_ALIAS(safeAtomicMin, atomicMin)
OPARG_ALIAS(unsafeAtomicMax, atomicMax) OPARG_ALIAS(safeAtomicMax, atomicMax)
#ifdef OPARG_AMD
OPARG_ALIAS(unsafeAtomicAdd, atomicAdd)
#endif
#undef OPARG_SCOPES
#undef OPARG_ALIAS

#endif
