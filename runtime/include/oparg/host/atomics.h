// Atomics and fences. They are real ones, because blocks run on several cores.
#ifndef OPARG_HOST_ATOMICS_H
#define OPARG_HOST_ATOMICS_H

#include <oparg/host/language.h>

inline void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
inline void __threadfence_system() { __threadfence(); }
inline void __threadfence_block() { __atomic_signal_fence(__ATOMIC_SEQ_CST); }

template <class Value>
inline Value atomicCAS(Value* address, oparg::traits::like<Value> expected, oparg::traits::like<Value> value) {
    __atomic_compare_exchange(address, &expected, &value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    return expected;
}

namespace oparg::host {

template <class Value, class Change> inline Value update(Value* address, Change change) {
    Value old, next;
    __atomic_load(address, &old, __ATOMIC_RELAXED);
    do {
        next = change(old);
    } while (!__atomic_compare_exchange(address, &old, &next, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
    return old;
}

template <class Value> inline Value fetch_add(Value* address, Value value) {
    if constexpr (traits::integer<Value>) return __atomic_fetch_add(address, value, __ATOMIC_RELAXED);
    else return update(address, [=](Value old) { return old + value; });
}

}  // namespace oparg::host

#define OPARG_ATOMIC(name, result) \
    template <class Value> inline Value name(Value* address, oparg::traits::like<Value> value) { return result; }
#define OPARG_UPDATE(name, next) OPARG_ATOMIC(name, oparg::host::update(address, [=](Value old) { return next; }))
OPARG_ATOMIC(atomicAdd, oparg::host::fetch_add(address, value))
OPARG_ATOMIC(unsafeAtomicAdd, oparg::host::fetch_add(address, value))
OPARG_ATOMIC(atomicSub, oparg::host::fetch_add(address, Value(-value)))
OPARG_ATOMIC(atomicAnd, __atomic_fetch_and(address, value, __ATOMIC_RELAXED))
OPARG_ATOMIC(atomicOr, __atomic_fetch_or(address, value, __ATOMIC_RELAXED))
OPARG_ATOMIC(atomicXor, __atomic_fetch_xor(address, value, __ATOMIC_RELAXED))
OPARG_ATOMIC(atomicExch, oparg::host::update(address, [=](Value) { return value; }))
OPARG_UPDATE(atomicMin, value < old ? value : old)
OPARG_UPDATE(atomicMax, value > old ? value : old)
OPARG_UPDATE(atomicInc, old >= value ? 0 : old + 1)
OPARG_UPDATE(atomicDec, old == 0 || old > value ? value : old - 1)
#undef OPARG_UPDATE
#undef OPARG_ATOMIC

#endif
