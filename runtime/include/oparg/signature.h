// Describes the parameters of OPARG_KERNEL in a table that the runtime reads from the binary.
// It follows the author's source, perhaps with a vendor's headers, so it includes nothing. An author's macro that
// the kernel's template arguments use is still defined here, so no name is a single letter.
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
namespace tile {
template <class, int> struct TensorMap;
}
}  // namespace oparg

namespace oparg_signature_of {

constexpr unsigned any_bytes = 254, no_dtype = 255;

// A type's number in Rust's `DataType`.
template <class Type, bool = __is_enum(Type)> struct Code { static constexpr unsigned value = no_dtype; };
template <class Type> struct Code<Type, true> : Code<__underlying_type(Type)> {};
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
template <class Type> struct Bare { using type = Type; };
template <class Type> struct Bare<const Type> : Bare<Type> {};
template <class Type> struct Bare<volatile Type> : Bare<Type> {};
template <class Type> struct Bare<const volatile Type> : Bare<Type> {};
template <class Type> struct Bare<Type* __restrict> { using type = Type*; };

template <class Type> constexpr unsigned is_const = 0;
template <class Type> constexpr unsigned is_const<const Type> = 1;

// An array of any rank, as a run of its innermost elements. `count` is 0 for what is no array.
template <class Type> struct Elements {
    using type = Type;
    static constexpr unsigned count = 0, outermost = 0;
};
template <class Type, decltype(sizeof(0)) Length> struct Elements<Type[Length]> {
    using type = typename Elements<Type>::type;
    static constexpr unsigned count = Length * (Elements<Type>::count ? Elements<Type>::count : 1), outermost = Length;
};

// Both are 0 for an incomplete type.
template <class Type, class = void> struct Layout { static constexpr unsigned size = 0, alignment = 0; };
template <class Type> struct Layout<Type, decltype(void(sizeof(Type)))> {
    static constexpr unsigned size = sizeof(Type), alignment = alignof(Type);
};

// A vector such as float4 or __half2 counts as the type of its member x.
template <class Type, class = void> struct Element : Code<Type> {};
template <class Type> struct Element<Type, decltype(void(Type::x), void(Type::y))> : Code<decltype(Type::x)> {};

// A struct is all of one dtype if its size is filled by initialisers that convert to that dtype alone.
template <unsigned Wanted> struct Only {
    template <class Type, class = typename When<Code<Type>::value == Wanted>::type> __device__ operator Type() const;
};
template <class... Items> struct List {};
template <class Item, unsigned Count, class... Items> struct Repeat : Repeat<Item, Count - 1, Item, Items...> {};
template <class Item, class... Items> struct Repeat<Item, 0, Items...> { using type = List<Items...>; };

template <class Type, class Items, class = void> constexpr bool is_made_of = false;
template <class Type, class... Items>
constexpr bool is_made_of<Type, List<Items...>, decltype(void(Type{Items()...}))> = true;

template <class Type, unsigned Wanted, unsigned Size> constexpr __device__ bool is_all() {
    if constexpr (sizeof(Type) % Size != 0 || sizeof(Type) / Size > 64) return false;
    else return is_made_of<Type, typename Repeat<Only<Wanted>, sizeof(Type) / Size>::type>;
}

// The dtype of all that a struct or one of the compiler's own vectors holds, if there is one.
template <class Type, class = void> struct Packed { static constexpr unsigned value = no_dtype; };
template <class Type> struct Packed<Type, typename When<!__is_class(Type) && sizeof((*(Type*)0)[0]) != 0>::type> {
    template <class Item> static __device__ Item item(Item);
    static constexpr unsigned value = Code<decltype(item((*(Type*)0)[0]))>::value;
};
template <class Type, bool = __is_aggregate(Type)> struct Members { static constexpr unsigned value = no_dtype; };
template <class Type> struct Members<Type, true> {
    static constexpr unsigned value = is_all<Type, 11, 4>()   ? 11
                                      : is_all<Type, 12, 8>() ? 12
                                      : is_all<Type, 9, 2>()  ? 9
                                      : is_all<Type, 10, 2>() ? 10
                                      : is_all<Type, 2, 2>()  ? 2
                                      : is_all<Type, 3, 4>()  ? 3
                                      : is_all<Type, 4, 8>()  ? 4
                                                           : no_dtype;
};
template <class Type>
struct Packed<Type, typename When<__is_class(Type) && sizeof(Type) != 0>::type> : Members<Type> {};

// What a pointer points to. Type has no qualifiers.
template <class Type> struct Target {
    static constexpr unsigned code = Element<Type>::value, alignment = Layout<Type>::alignment;
};
struct Bytes { static constexpr unsigned code = any_bytes, alignment = 1; };
template <> struct Target<void> : Bytes {};
template <> struct Target<char> : Bytes {};
template <> struct Target<unsigned char> : Bytes {};
template <class Type> using Innermost = typename Bare<typename Elements<Type>::type>::type;
template <class Type> struct Pointee : Target<Innermost<Type>> { static constexpr unsigned constant = is_const<Type>; };

template <unsigned Form, class To, unsigned Count = 0, unsigned Index = no_dtype> struct Is : To {
    static constexpr unsigned form = Form, count = Count, index = Index;
};
template <class Type> struct Plain { static constexpr unsigned code = Code<Type>::value, constant = 0, alignment = 0; };

// For a pointer to what is no dtype, `count` is the size of that, and `index` the dtype of all it holds.
template <unsigned Form, class Type, bool = Pointee<Type>::code == no_dtype>
struct Pointer : Is<Form, Pointee<Type>> {};
template <unsigned Form, class Type>
struct Pointer<Form, Type, true>
    : Is<Form, Pointee<Type>, Layout<Innermost<Type>>::size, Packed<Innermost<Type>>::value> {};

template <class Type, class = typename Bare<Type>::type> struct PointerOrTable : Pointer<1, Type> {};
template <class Type, class Inner> struct PointerOrTable<Type, Inner*> : Pointer<6, Inner> {};

template <class Type> struct Parameter : Is<2, Plain<Type>> {};
template <class Type> struct Parameter<Type*> : PointerOrTable<Type> {};
template <class Type, int Rank, class Index>
struct Parameter<oparg::View<Type, Rank, Index>> : Is<3, Pointee<Type>, Rank, Code<Index>::value> {};
template <class Type, int Length> struct Parameter<oparg::TensorList<Type, Length>> : Is<4, Pointee<Type>, Length> {};
template <class Type, int Length> struct Parameter<oparg::Array<Type, Length>> : Is<5, Plain<Type>, Length> {};
template <class Type, int Rank> struct Parameter<oparg::tile::TensorMap<Type, Rank>> : Is<7, Pointee<Type>, Rank> {};

// Stored bundles hold these rows, so their columns and the numbers of the forms stay as they are.
struct Row { unsigned form, size, alignment, code, constant, pointee_alignment, count, index; };
template <class Type> constexpr __device__ Row row_of() {
    using Traits = Parameter<typename Bare<Type>::type>;
    return {Traits::form, sizeof(Type), alignof(Type), Traits::code, Traits::constant,
            Traits::alignment, Traits::count, Traits::index};
}

template <int Rows> struct Table { Row rows[Rows]; };

template <int Index, class First, class... Rest> struct Nth : Nth<Index - 1, Rest...> {};
template <class First, class... Rest> struct Nth<0, First, Rest...> : Bare<First> {};

template <class> struct Function;
template <class... Types> struct Function<void (*)(Types...)> {
    using Rows = Table<sizeof...(Types) + 1>;
    static constexpr __device__ Rows describe() { return {{{1, 0, 0, 0, 0, 0, 0, 0}, row_of<Types>()...}}; }
    // Past the last parameter, it is a type that has no fields.
    template <int Index>
    using At = typename Nth<(Index < int(sizeof...(Types)) ? Index : sizeof...(Types)), Types..., Bytes>::type;
};
template <class... Types> struct Function<void (*)(Types...) noexcept> : Function<void (*)(Types...)> {};

// A field of a struct, or a variable or a part of one.
struct Member { unsigned offset, count, outermost, constant; Row element; };
template <class Type> struct MemberOf;
template <class Type> struct MemberOf<Type&> {
    static constexpr __device__ Member at(unsigned offset) {
        return {offset, Elements<Type>::count, Elements<Type>::outermost, is_const<Type>, row_of<Innermost<Type>>()};
    }
};

// Paths start from `whole`, so that one macro finds the offset in a struct or in an array.
template <class Type> struct Holder { Type whole; };
template <class Type> struct Subject { using type = Holder<Type>; };
template <class Type> struct Subject<Type*> { using type = Holder<typename Bare<Type>::type>; };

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
// Inside a device variable's initialiser, clang could not complete a holder of HIP's vectors.
#define OPARG_FIELD(number, path) \
    static_assert(sizeof(oparg_signature_of::Subject<oparg_kernel_type::At<number>>::type) > 0);
OPARG_FIELDS
#undef OPARG_FIELD
#define OPARG_FIELD(number, path) OPARG_MEMBER(oparg_signature_of::Subject<oparg_kernel_type::At<number>>::type, path)
extern "C" {
OPARG_TABLE oparg_signature_of::Member oparg_fields[] = {OPARG_FIELDS};
}
#endif

#ifdef OPARG_VARIABLES
#define OPARG_VARIABLE(name, path) static_assert(sizeof(oparg_signature_of::Holder<decltype(name)>) > 0);
OPARG_VARIABLES
#undef OPARG_VARIABLE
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
