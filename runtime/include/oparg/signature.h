// Describes the parameters of OPARG_KERNEL in a table that the runtime reads from the binary.
// It follows the author's source, so it must work without the prelude.
#ifndef OPARG_SIGNATURE_H
#define OPARG_SIGNATURE_H

struct __half;
struct hip_bfloat16;
struct __hip_bfloat16;

namespace oparg {
struct f16;
struct bf16;
struct f8e4m3;
struct f8e5m2;
struct f8e4m3fnuz;
struct f8e5m2fnuz;
struct f8e8m0;
template <class, int, class> struct View;
template <class, int> struct TensorList;
template <class, int> struct Array;
}  // namespace oparg

namespace oparg_signature_of {

constexpr unsigned any_bytes = 254, no_dtype = 255;

// A type's number in Rust's `DataType`.
template <class T, bool = __is_enum(T)> struct Code { static constexpr unsigned value = no_dtype; };
template <class T> struct Code<T, true> : Code<__underlying_type(T)> {};
#define OPARG_CODE(type, code) \
    template <> struct Code<type, false> { static constexpr unsigned value = code; };
OPARG_CODE(bool, 0)
OPARG_CODE(char, 1)
OPARG_CODE(signed char, 1)
OPARG_CODE(short, 2)
OPARG_CODE(int, 3)
OPARG_CODE(long, 4)
OPARG_CODE(long long, 4)
OPARG_CODE(unsigned char, 5)
OPARG_CODE(unsigned short, 6)
OPARG_CODE(unsigned, 7)
OPARG_CODE(unsigned long, 8)
OPARG_CODE(unsigned long long, 8)
OPARG_CODE(oparg::f16, 9)
OPARG_CODE(__half, 9)
#if defined(__FLT16_MAX__) && !OPARG_NVIDIA
OPARG_CODE(_Float16, 9)
#endif
OPARG_CODE(oparg::bf16, 10)
OPARG_CODE(hip_bfloat16, 10)
OPARG_CODE(__hip_bfloat16, 10)
OPARG_CODE(float, 11)
OPARG_CODE(double, 12)
OPARG_CODE(oparg::f8e4m3, 13)
OPARG_CODE(oparg::f8e5m2, 14)
OPARG_CODE(oparg::f8e4m3fnuz, 15)
OPARG_CODE(oparg::f8e5m2fnuz, 16)
OPARG_CODE(oparg::f8e8m0, 17)
#undef OPARG_CODE

// A vector such as float4 or __half2 counts as the type of its member x.
template <class T, class = void> struct Element : Code<T> {};
template <class T> struct Element<T, decltype(void(T::x), void(T::y))> : Code<decltype(T::x)> {};

template <class T> struct Pointee {
    static constexpr unsigned code = Element<T>::value, constant = 0, alignment = alignof(T);
};
struct Bytes { static constexpr unsigned code = any_bytes, constant = 0, alignment = 1; };
template <> struct Pointee<void> : Bytes {};
template <> struct Pointee<char> : Bytes {};
template <> struct Pointee<unsigned char> : Bytes {};
template <class T> struct Pointee<const T> : Pointee<T> { static constexpr unsigned constant = 1; };
template <class T> struct Pointee<volatile T> : Pointee<T> {};
template <class T> struct Pointee<const volatile T> : Pointee<const T> {};

template <unsigned Form, class Target, unsigned Count = 0, unsigned Index = no_dtype> struct Is : Target {
    static constexpr unsigned form = Form, count = Count, index = Index;
};
template <class T> struct Plain { static constexpr unsigned code = Code<T>::value, constant = 0, alignment = 0; };

template <class T> struct Parameter : Is<2, Plain<T>> {};
template <class T> struct Parameter<T*> : Is<1, Pointee<T>> {};
template <class T> struct Parameter<T* __restrict__> : Is<1, Pointee<T>> {};
template <class T, int Rank, class Index>
struct Parameter<oparg::View<T, Rank, Index>> : Is<3, Pointee<T>, Rank, Code<Index>::value> {};
template <class T, int N> struct Parameter<oparg::TensorList<T, N>> : Is<4, Pointee<T>, N> {};
template <class T, int N> struct Parameter<oparg::Array<T, N>> : Is<5, Plain<T>, N> {};

template <int Rows> struct Table { unsigned rows[Rows][8]; };

template <class> struct Function;
template <class... P> struct Function<void (*)(P...)> {
    using Rows = Table<sizeof...(P) + 1>;
    static constexpr __device__ Rows describe() {
        return {{{1},
                 {Parameter<P>::form, sizeof(P), alignof(P), Parameter<P>::code, Parameter<P>::constant,
                  Parameter<P>::alignment, Parameter<P>::count, Parameter<P>::index}...}};
    }
};
template <class... P> struct Function<void (*)(P...) noexcept> : Function<void (*)(P...)> {};

using Kernel = Function<decltype(&OPARG_KERNEL)>;

}  // namespace oparg_signature_of

#if OPARG_HOST
#define OPARG_TABLE __attribute__((used, visibility("default")))
#elif OPARG_AMD
#define OPARG_TABLE __device__ __attribute__((used))
#else
#define OPARG_TABLE __device__
#endif

extern "C" {
OPARG_TABLE oparg_signature_of::Kernel::Rows oparg_signature = oparg_signature_of::Kernel::describe();
}

#endif
