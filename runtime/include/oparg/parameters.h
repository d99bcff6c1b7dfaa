// Structs that the runtime fills from an argument. Their layouts are fixed.
#ifndef OPARG_PARAMETERS_H
#define OPARG_PARAMETERS_H

#include <oparg/dialect.h>

namespace oparg {

// One index for each dim of a view.
template <int Rank, class Index> struct Position {
    Index along[Rank];
    OPARG_INLINE Index& operator[](int axis) { return along[axis]; }
    OPARG_INLINE Index operator[](int axis) const { return along[axis]; }
};

// A tensor with its dims and strides. One of lower rank gets leading dims of size 1.
template <class T, int Rank, class Index = long long> struct View {
    T* data;
    Index dims[Rank];
    Index strides[Rank];

    OPARG_INLINE Index size() const {
        Index size = 1;
#pragma unroll
        for (int axis = 0; axis < Rank; ++axis) size *= dims[axis];
        return size;
    }

    // Where the element with this row-major index is. Views of equal dims can share the result.
    OPARG_INLINE Position<Rank, Index> position(Index index) const {
        Position<Rank, Index> at;
#pragma unroll
        for (int axis = Rank - 1; axis > 0; --axis) {
            at[axis] = index % dims[axis];
            index /= dims[axis];
        }
        at[0] = index;
        return at;
    }

    OPARG_INLINE T& operator[](const Position<Rank, Index>& at) const {
        Index offset = 0;
#pragma unroll
        for (int axis = 0; axis < Rank; ++axis) offset += at[axis] * strides[axis];
        return data[offset];
    }

    OPARG_INLINE T& operator[](Index index) const { return (*this)[position(index)]; }

    template <class... Along> OPARG_INLINE T& operator()(Along... along) const {
        static_assert(sizeof...(Along) == Rank, "give one index for each dim");
        return (*this)[Position<Rank, Index>{{Index(along)...}}];
    }
};

// The pointers of up to Capacity tensors. A hole is null.
template <class T, int Capacity> struct TensorList {
    T* data[Capacity];
    int size;
    OPARG_INLINE T* operator[](int index) const { return data[index]; }
};

// An int, float or bool list of up to Capacity values.
template <class T, int Capacity> struct Array {
    T data[Capacity];
    int size;
    OPARG_INLINE T operator[](int index) const { return data[index]; }
};

// These give their argument, but keep AMD's compiler from reading it any earlier. It otherwise reads every parameter at
// the kernel's start, works out all that it can ahead of each loop, and spills what overflows its 100 scalar registers.

// For a number of 32 bits that the whole warp agrees on.
template <class Int, traits::when<traits::one_of<Int, int, unsigned>> = 0> OPARG_INLINE Int use_here(Int value) {
#ifdef OPARG_AMD
    value = __builtin_amdgcn_readfirstlane(value);
    asm volatile("" : "+s"(value));
#endif
    return value;
}

// For a struct that is one of the kernel's parameters.
template <class Struct, traits::when<__is_class(Struct)> = 0>
OPARG_INLINE const Struct& use_here(const Struct& parameter) {
    return (&parameter)[use_here(0u)];
}

#ifdef OPARG_AMD
// ROCm 6 would lose sight of where `data` points, and use the slower instructions that also reach shared memory.
template <class T, int Rank, class Index> OPARG_INLINE auto use_here(const View<T, Rank, Index>& parameter) {
    auto view = (&parameter)[use_here(0u)];
    view.data = (T*)(__attribute__((address_space(1))) T*)uintptr_t(view.data);
    return view;
}
#endif

}  // namespace oparg

#endif
