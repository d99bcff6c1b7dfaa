// For threads that take a vector of outputs along a row, whose inputs are Step apart.
#pragma once

#include "window.h"

// The elements from `at` on along a row, whatever lies there. AMD's wide loads need no alignment, so only at the two
// ends of the view are elements read one by one.
template <int Count, class T, int Rank, class Index>
OPARG_INLINE Vector<T, Count> load_row(const View<const T, Rank, Index>& input, Position<Rank, Index> at) {
    Index offset = 0, span = 1;
#pragma unroll
    for (int axis = 0; axis < Rank; ++axis) {
        offset += at[axis] * input.strides[axis];
        span += (input.dims[axis] - 1) * input.strides[axis];
    }
    Vector<T, Count> row;
    if (offset < span && offset + Count <= span) {
        memcpy((void*)&row, input.data + offset, sizeof row);
    } else {
#pragma unroll
        for (int lane = 0; lane < Count; ++lane) row[lane] = input.data[min(Index(offset + lane), span - 1)];
    }
#ifdef OPARG_AMD
    // This keeps the loads from being cut up, and put off until their elements are used.
    auto words = __builtin_bit_cast(unsigned __attribute__((vector_size(sizeof row))), row);
    asm volatile("" : "+v"(words));
    row = __builtin_bit_cast(decltype(row), words);
#endif
    return row;
}

// What one tap reads for the outputs of a vector along a row. Padding gives zeros.
template <class Wide, int Width> struct RowTap {
    Vector<Wide, Width> values;
    bool is_inside[Width];
};

// `at` is where it reads for the first output.
template <class Wide, int Width, int Step, class T, int Rank, class Index>
OPARG_INLINE RowTap<Wide, Width> read_row(const View<const T, Rank, Index>& input, Position<Rank, Index> at) {
    Index length = input.dims[Rank - 2];
#pragma unroll
    for (int axis = 1; axis < Rank - 2; ++axis) length = at[axis] < input.dims[axis] ? length : 0;
    const auto row = load_row<Width * Step>(input, at);
    RowTap<Wide, Width> tap;
#pragma unroll
    for (int lane = 0; lane < Width; ++lane) {
        tap.is_inside[lane] = at[Rank - 2] + lane * Step < length;
        tap.values[lane] = tap.is_inside[lane] ? oparg::cast<Wide>(row[lane * Step]) : 0;
    }
    return tap;
}
