// HIP's qualifiers, vector types and built-in variables, for an ordinary C++ compiler.
#ifndef OPARG_HOST_LANGUAGE_H
#define OPARG_HOST_LANGUAGE_H

#define __global__
#define __device__
#define __host__
#define __constant__
#define __managed__
#define __forceinline__ inline __attribute__((always_inline))
#define __noinline__ __attribute__((noinline))
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

// A core runs one block at a time, and all of that block's threads.
#define __shared__ thread_local

// clang would keep what it read through such a pointer across a barrier, where other threads write to it.
#ifdef __clang__
#define __restrict__
#endif

#include <oparg/base.h>

#define OPARG_VECTORS(name, Element)                                                                  \
    struct name##1 { Element x; };                                                                    \
    struct alignas(2 * sizeof(Element)) name##2 { Element x, y; };                                    \
    struct name##3 { Element x, y, z; };                                                              \
    struct alignas(sizeof(Element) < 4 ? 4 * sizeof(Element) : 16) name##4 { Element x, y, z, w; };   \
    inline name##1 make_##name##1(Element x) { return {x}; }                                          \
    inline name##2 make_##name##2(Element x, Element y) { return {x, y}; }                            \
    inline name##3 make_##name##3(Element x, Element y, Element z) { return {x, y, z}; }              \
    inline name##4 make_##name##4(Element x, Element y, Element z, Element w) { return {x, y, z, w}; }
OPARG_VECTORS(char, signed char)
OPARG_VECTORS(uchar, unsigned char)
OPARG_VECTORS(short, short)
OPARG_VECTORS(ushort, unsigned short)
OPARG_VECTORS(int, int)
OPARG_VECTORS(uint, unsigned)
OPARG_VECTORS(long, long)
OPARG_VECTORS(ulong, unsigned long)
OPARG_VECTORS(longlong, long long)
OPARG_VECTORS(ulonglong, unsigned long long)
OPARG_VECTORS(float, float)
OPARG_VECTORS(double, double)
#undef OPARG_VECTORS

#include <oparg/vector_operators.h>

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
    constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
    constexpr operator uint3() const { return {x, y, z}; }
};

// Static and never pointed to, so the compiler knows that a kernel's stores leave them alone.
static thread_local uint3 threadIdx, blockIdx;
static thread_local dim3 blockDim, gridDim;
static constexpr int warpSize = OPARG_WARP_SIZE;

extern "C" {
int printf(const char*, ...);
void* memcpy(void*, const void*, size_t) noexcept;
void* memset(void*, int, size_t) noexcept;
void abort() noexcept __attribute__((noreturn));
}

#endif
