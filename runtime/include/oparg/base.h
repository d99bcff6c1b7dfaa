// Integer types, and the few templates that the other headers build on.
#ifndef OPARG_BASE_H
#define OPARG_BASE_H

// Spelled as hiprtc spells them, so that overloads resolve alike on every target.
typedef decltype(sizeof(0)) size_t;
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned int uint32_t;
typedef unsigned long long uint64_t;
typedef decltype((char*)0 - (char*)0) ptrdiff_t;
typedef ptrdiff_t intptr_t;
typedef size_t uintptr_t;
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;

#define OPARG_INLINE __device__ __forceinline__
// A template, so that it gives way where the compiler or the kernel has a function of its own.
#define OPARG_FALLBACK template <class = void> OPARG_INLINE

namespace oparg::traits {

template <bool Condition, class Type> struct When {};
template <class Type> struct When<true, Type> { using type = Type; };
template <bool Condition, class Type = int> using when = typename When<Condition, Type>::type;

// Keeps a parameter out of deduction, so that its argument converts instead.
template <class Type> using like = typename When<true, Type>::type;

template <class Left, class Right> constexpr bool same = false;
template <class Type> constexpr bool same<Type, Type> = true;

template <class Type, class... Choices> constexpr bool one_of = (same<Type, Choices> || ...);

template <class Type>
constexpr bool integer = one_of<Type, bool, char, signed char, unsigned char, short, unsigned short, int, unsigned,
                                long, unsigned long, long long, unsigned long long>;
template <class Type> constexpr bool number = integer<Type> || one_of<Type, float, double>;

// The bytes of `from` as another type. A wider one is padded with zeros, and a narrower one takes the first bytes.
template <class To, class From> OPARG_INLINE To bytes_as(From from) {
    To to{};
#ifdef OPARG_NVIDIA
    memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
#else
    __builtin_memcpy((void*)&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
#endif
    return to;
}

// The integer that carries a value through a shuffle or an atomic.
template <class Type, bool Wide = (sizeof(Type) > 4)> struct Word { using type = unsigned; };
template <class Type> struct Word<Type, true> {
    static_assert(sizeof(Type) <= 8, "shuffles and atomics take values of at most 8 bytes");
    using type = unsigned long long;
};
template <class Type> using word = typename Word<Type>::type;

}  // namespace oparg::traits

#endif
