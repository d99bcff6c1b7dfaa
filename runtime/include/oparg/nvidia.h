// What NVRTC lacks of HIP.
#ifndef OPARG_NVIDIA_H
#define OPARG_NVIDIA_H

// CUDA 13 deprecates `double4` and its like, which HIP has no other name for.
#pragma nv_diag_suppress 1444

#include <oparg/base.h>
#include <oparg/math_overloads.h>
#include <oparg/vector_operators.h>

#define OPARG_SHUFFLE(name, Lane)                                                      \
    template <class Value, oparg::traits::when<__is_class(Value)> = 0>                 \
    OPARG_INLINE Value name(unsigned mask, Value value, Lane lane, int width = 32) {   \
        using namespace oparg::traits;                                                 \
        return bytes_as<Value>(name(mask, bytes_as<word<Value>>(value), lane, width)); \
    }
OPARG_SHUFFLE(__shfl_sync, int)
OPARG_SHUFFLE(__shfl_up_sync, unsigned)
OPARG_SHUFFLE(__shfl_down_sync, unsigned)
OPARG_SHUFFLE(__shfl_xor_sync, int)
#undef OPARG_SHUFFLE

// Macros, because NVRTC still declares some of these names for instructions that sm_70 dropped.
#define __shfl(...) __shfl_sync(0xffffffffu, __VA_ARGS__)
#define __shfl_up(...) __shfl_up_sync(0xffffffffu, __VA_ARGS__)
#define __shfl_down(...) __shfl_down_sync(0xffffffffu, __VA_ARGS__)
#define __shfl_xor(...) __shfl_xor_sync(0xffffffffu, __VA_ARGS__)
#define __ballot(...) ((unsigned long long)__ballot_sync(0xffffffffu, __VA_ARGS__))
#define __any(...) __any_sync(0xffffffffu, __VA_ARGS__)
#define __all(...) __all_sync(0xffffffffu, __VA_ARGS__)

OPARG_INLINE unsigned __lane_id() {
    unsigned lane;
    asm("mov.u32 %0, %%laneid;" : "=r"(lane));
    return lane;
}

OPARG_INLINE void abort() { __trap(); }

// HIP has atomics for more types. These are templates, so that CUDA's own and a kernel's own are preferred.
#define OPARG_ATOMIC(name, result)                                                                      \
    template <class Value, oparg::traits::when<oparg::traits::number<Value> && sizeof(Value) >= 4> = 0> \
    OPARG_INLINE Value name(Value* address, oparg::traits::like<Value> value) {                         \
        using namespace oparg::traits;                                                                  \
        word<Value> seen = *(volatile word<Value>*)address, expected;                                   \
        Value old;                                                                                      \
        do {                                                                                            \
            expected = seen;                                                                            \
            old = bytes_as<Value>(seen);                                                                \
            seen = atomicCAS((word<Value>*)address, expected, bytes_as<word<Value>>(Value(result)));    \
        } while (seen != expected);                                                                     \
        return old;                                                                                     \
    }
OPARG_ATOMIC(atomicAdd, old + value)
OPARG_ATOMIC(atomicSub, old - value)
OPARG_ATOMIC(atomicExch, value)
OPARG_ATOMIC(atomicMin, value < old ? value : old)
OPARG_ATOMIC(atomicMax, value > old ? value : old)
OPARG_ATOMIC(atomicAnd, old & value)
OPARG_ATOMIC(atomicOr, old | value)
OPARG_ATOMIC(atomicXor, old ^ value)
#undef OPARG_ATOMIC

template <class Value, oparg::traits::when<oparg::traits::number<Value> && sizeof(Value) >= 4> = 0>
OPARG_INLINE Value atomicCAS(Value* address, oparg::traits::like<Value> expected, oparg::traits::like<Value> value) {
    using namespace oparg::traits;
    using Bits = word<Value>;
    return bytes_as<Value>(atomicCAS((Bits*)address, bytes_as<Bits>(expected), bytes_as<Bits>(value)));
}

template <class Value> OPARG_INLINE Value unsafeAtomicAdd(Value* address, oparg::traits::like<Value> value) {
    return atomicAdd(address, value);
}

#endif
