// Describes the parameters of OPARG_KERNEL in a table that the runtime reads from the binary.
// It follows the author's source, perhaps with a vendor's headers, so it includes nothing.
#ifndef OPARG_SIGNATURE_H
#define OPARG_SIGNATURE_H

struct __half;
// A file for one vendor may have the other's names as aliases.
#if defined(OPARG_TOOLKIT) && OPARG_NVIDIA
struct __nv_bfloat16;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;
#else
struct hip_bfloat16;
struct __hip_bfloat16;
#endif
#if defined(OPARG_TOOLKIT) && OPARG_AMD
struct __hip_fp8_e4m3;
struct __hip_fp8_e5m2;
struct __hip_fp8_e4m3_fnuz;
struct __hip_fp8_e5m2_fnuz;
#endif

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
#if defined(OPARG_TOOLKIT) && OPARG_NVIDIA
OPARG_CODE(__nv_bfloat16, 10)
#else
OPARG_CODE(hip_bfloat16, 10)
OPARG_CODE(__hip_bfloat16, 10)
#endif
#if defined(OPARG_TOOLKIT) && OPARG_NVIDIA || defined(OPARG_HIP_HIP_FP8_H)
OPARG_CODE(__nv_fp8_e4m3, 13)
OPARG_CODE(__nv_fp8_e5m2, 14)
#endif
#if defined(OPARG_TOOLKIT) && OPARG_AMD || defined(OPARG_HIP_HIP_FP8_H)
OPARG_CODE(__hip_fp8_e4m3, 13)
OPARG_CODE(__hip_fp8_e5m2, 14)
OPARG_CODE(__hip_fp8_e4m3_fnuz, 15)
OPARG_CODE(__hip_fp8_e5m2_fnuz, 16)
#endif
OPARG_CODE(float, 11)
OPARG_CODE(double, 12)
OPARG_CODE(oparg::f8e4m3, 13)
OPARG_CODE(oparg::f8e5m2, 14)
OPARG_CODE(oparg::f8e4m3fnuz, 15)
OPARG_CODE(oparg::f8e5m2fnuz, 16)
OPARG_CODE(oparg::f8e8m0, 17)
#undef OPARG_CODE

template <bool Condition> struct When {};
template <> struct When<true> { using type = void; };

// Without const, volatile and restrict.
template <class T> struct Bare { using type = T; };
template <class T> struct Bare<const T> : Bare<T> {};
template <class T> struct Bare<volatile T> : Bare<T> {};
template <class T> struct Bare<const volatile T> : Bare<T> {};
template <class T> struct Bare<T* __restrict> { using type = T*; };

template <class T> constexpr unsigned is_const = 0;
template <class T> constexpr unsigned is_const<const T> = 1;

// An array of any rank, as a run of its innermost elements. `count` is 0 for what is no array.
template <class T> struct Elements {
    using type = T;
    static constexpr unsigned count = 0, outermost = 0;
};
template <class T, decltype(sizeof(0)) N> struct Elements<T[N]> {
    using type = typename Elements<T>::type;
    static constexpr unsigned count = N * (Elements<T>::count ? Elements<T>::count : 1), outermost = N;
};

// Both are 0 for an incomplete type.
template <class T, class = void> struct Layout { static constexpr unsigned size = 0, alignment = 0; };
template <class T> struct Layout<T, decltype(void(sizeof(T)))> {
    static constexpr unsigned size = sizeof(T), alignment = alignof(T);
};

// A vector such as float4 or __half2 counts as the type of its member x.
template <class T, class = void> struct Element : Code<T> {};
template <class T> struct Element<T, decltype(void(T::x), void(T::y))> : Code<decltype(T::x)> {};

// A struct is all of one dtype if its size is filled by initialisers that convert to that dtype alone.
template <unsigned Wanted> struct Only {
    template <class T, class = typename When<Code<T>::value == Wanted>::type> __device__ operator T() const;
};
template <class... Items> struct List {};
template <class Item, unsigned Count, class... Items> struct Repeat : Repeat<Item, Count - 1, Item, Items...> {};
template <class Item, class... Items> struct Repeat<Item, 0, Items...> { using type = List<Items...>; };

template <class T, class Items, class = void> constexpr bool is_made_of = false;
template <class T, class... Items> constexpr bool is_made_of<T, List<Items...>, decltype(void(T{Items()...}))> = true;

template <class T, unsigned Wanted, unsigned Size> constexpr __device__ bool is_all() {
    if constexpr (sizeof(T) % Size != 0 || sizeof(T) / Size > 64) return false;
    else return is_made_of<T, typename Repeat<Only<Wanted>, sizeof(T) / Size>::type>;
}

// The dtype of all that a struct or one of the compiler's own vectors holds, if there is one.
template <class T, class = void> struct Packed { static constexpr unsigned value = no_dtype; };
template <class T> struct Packed<T, typename When<!__is_class(T) && sizeof((*(T*)0)[0]) != 0>::type> {
    template <class Item> static __device__ Item item(Item);
    static constexpr unsigned value = Code<decltype(item((*(T*)0)[0]))>::value;
};
template <class T, bool = __is_aggregate(T)> struct Members { static constexpr unsigned value = no_dtype; };
template <class T> struct Members<T, true> {
    static constexpr unsigned value = is_all<T, 11, 4>()   ? 11
                                      : is_all<T, 12, 8>() ? 12
                                      : is_all<T, 9, 2>()  ? 9
                                      : is_all<T, 10, 2>() ? 10
                                      : is_all<T, 2, 2>()  ? 2
                                      : is_all<T, 3, 4>()  ? 3
                                      : is_all<T, 4, 8>()  ? 4
                                                           : no_dtype;
};
template <class T> struct Packed<T, typename When<__is_class(T) && sizeof(T) != 0>::type> : Members<T> {};

// What a pointer points to. T has no qualifiers.
template <class T> struct Target {
    static constexpr unsigned code = Element<T>::value, alignment = Layout<T>::alignment;
};
struct Bytes { static constexpr unsigned code = any_bytes, alignment = 1; };
template <> struct Target<void> : Bytes {};
template <> struct Target<char> : Bytes {};
template <> struct Target<unsigned char> : Bytes {};
template <class T> using Innermost = typename Bare<typename Elements<T>::type>::type;
template <class T> struct Pointee : Target<Innermost<T>> { static constexpr unsigned constant = is_const<T>; };

template <unsigned Form, class To, unsigned Count = 0, unsigned Index = no_dtype> struct Is : To {
    static constexpr unsigned form = Form, count = Count, index = Index;
};
template <class T> struct Plain { static constexpr unsigned code = Code<T>::value, constant = 0, alignment = 0; };

// For a pointer to what is no dtype, `count` is the size of that, and `index` the dtype of all it holds.
template <unsigned Form, class T, bool = Pointee<T>::code == no_dtype> struct Pointer : Is<Form, Pointee<T>> {};
template <unsigned Form, class T>
struct Pointer<Form, T, true> : Is<Form, Pointee<T>, Layout<Innermost<T>>::size, Packed<Innermost<T>>::value> {};

template <class T, class = typename Bare<T>::type> struct PointerOrTable : Pointer<1, T> {};
template <class T, class Inner> struct PointerOrTable<T, Inner*> : Pointer<6, Inner> {};

template <class T> struct Parameter : Is<2, Plain<T>> {};
template <class T> struct Parameter<T*> : PointerOrTable<T> {};
template <class T, int Rank, class Index>
struct Parameter<oparg::View<T, Rank, Index>> : Is<3, Pointee<T>, Rank, Code<Index>::value> {};
template <class T, int N> struct Parameter<oparg::TensorList<T, N>> : Is<4, Pointee<T>, N> {};
template <class T, int N> struct Parameter<oparg::Array<T, N>> : Is<5, Plain<T>, N> {};

// Stored bundles hold these rows, so their columns and the numbers of the forms stay as they are.
struct Row { unsigned form, size, alignment, code, constant, pointee_alignment, count, index; };
template <class T> constexpr __device__ Row row_of() {
    using P = Parameter<typename Bare<T>::type>;
    return {P::form, sizeof(T), alignof(T), P::code, P::constant, P::alignment, P::count, P::index};
}

template <int Rows> struct Table { Row rows[Rows]; };

template <int Index, class First, class... Rest> struct Nth : Nth<Index - 1, Rest...> {};
template <class First, class... Rest> struct Nth<0, First, Rest...> : Bare<First> {};

template <class> struct Function;
template <class... P> struct Function<void (*)(P...)> {
    using Rows = Table<sizeof...(P) + 1>;
    static constexpr __device__ Rows describe() { return {{{1, 0, 0, 0, 0, 0, 0, 0}, row_of<P>()...}}; }
    // Past the last parameter, it is a type that has no fields.
    template <int Index> using At = typename Nth<(Index < int(sizeof...(P)) ? Index : sizeof...(P)), P..., Bytes>::type;
};
template <class... P> struct Function<void (*)(P...) noexcept> : Function<void (*)(P...)> {};

// A field of a struct, or a variable or a part of one.
struct Member { unsigned offset, count, outermost, constant; Row element; };
template <class T> struct MemberOf;
template <class T> struct MemberOf<T&> {
    static constexpr __device__ Member at(unsigned offset) {
        return {offset, Elements<T>::count, Elements<T>::outermost, is_const<T>, row_of<Innermost<T>>()};
    }
};

// Paths start from `whole`, so that one macro finds the offset in a struct or in an array.
template <class T> struct Holder { T whole; };
template <class T> struct Subject { using type = Holder<T>; };
template <class T> struct Subject<T*> { using type = Holder<typename Bare<T>::type>; };

}  // namespace oparg_signature_of

// Named at global scope, where nothing of ours can hide the kernel.
using oparg_kernel_type = oparg_signature_of::Function<decltype(&OPARG_KERNEL)>;

#if OPARG_HOST
#define OPARG_TABLE __attribute__((used, visibility("default")))
#elif OPARG_AMD
#define OPARG_TABLE __device__ __attribute__((used))
#else
#define OPARG_TABLE __device__
#endif

extern "C" {
OPARG_TABLE oparg_kernel_type::Rows oparg_signature = oparg_kernel_type::describe();
}

// The runtime defines OPARG_FIELDS as a run of OPARG_FIELD(parameter's number, path), and OPARG_VARIABLES as a run of
// OPARG_VARIABLE(name, path), for what a launch sets.
#if defined(OPARG_FIELDS) || defined(OPARG_VARIABLES)
#ifdef __CUDACC_RTC__
#define OPARG_OFFSET(holder, path) __INTADDR__(&((holder*)0)->path)
#else
#pragma GCC diagnostic ignored "-Winvalid-offsetof"
#define OPARG_OFFSET(holder, path) __builtin_offsetof(holder, path)
#endif
#define OPARG_MEMBER(holder, path) \
    oparg_signature_of::MemberOf<decltype((((holder*)0)->path))>::at(OPARG_OFFSET(holder, path)),
#endif

#ifdef OPARG_FIELDS
#define OPARG_FIELD(number, path) OPARG_MEMBER(oparg_signature_of::Subject<oparg_kernel_type::At<number>>::type, path)
extern "C" {
OPARG_TABLE oparg_signature_of::Member oparg_fields[] = {OPARG_FIELDS};
}
#endif

#ifdef OPARG_VARIABLES
#define OPARG_VARIABLE(name, path) OPARG_MEMBER(oparg_signature_of::Holder<decltype(name)>, path)
extern "C" {
OPARG_TABLE oparg_signature_of::Member oparg_variables[] = {OPARG_VARIABLES};
#if OPARG_HOST
// This also keeps the compiler from taking a variable that no kernel writes for a constant.
#undef OPARG_VARIABLE
#define OPARG_VARIABLE(name, path) (const void*)__builtin_addressof(name),
OPARG_TABLE const void* oparg_variable_addresses[] = {OPARG_VARIABLES};
#endif
}
#endif

#endif
