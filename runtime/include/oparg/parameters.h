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

}  // namespace oparg

#endif
