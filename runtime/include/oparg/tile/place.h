// How tiles find their elements in memory. A *source* is anything that gives a `Place` for a row and a column.
#ifndef OPARG_TILE_PLACE_H
#define OPARG_TILE_PLACE_H

#include <oparg/tile/layout.h>

namespace oparg::tile {

// An element that does not exist reads as zero, and is not written. A `Width` over 1 promises that each group of so
// many columns is an aligned vector, which exists as a whole or not at all.
template <class T, int Width = 1> struct Place {
    static_assert(Width > 0 && (Width & (Width - 1)) == 0, "a width is a power of two");
    static constexpr int width = Width;

    T* address;
    bool exists;
};

// A source with strides.
template <class T, int Width, class Index> struct Matrix {
    T* data;
    Index rows, columns, row_stride, column_stride;

    OPARG_INLINE Place<T, Width> operator()(Index row, Index column) const {
        detail::expect(Width == 1 || rows == 0 || columns == 0 || is_in_vectors_(),
                       "a matrix's rows are whole, aligned vectors of its width");
        const Index offset = row * row_stride + (Width > 1 ? column : column * column_stride);
        return {data + offset, bool((row < rows) & (column < columns))};
    }

    // What lies below and to the right of this element, which may be nothing.
    OPARG_INLINE Matrix from(Index top, Index left) const {
        return {(*this)(top, left).address, top < rows ? rows - top : 0, left < columns ? columns - left : 0,
                row_stride, column_stride};
    }

    OPARG_INLINE bool is_in_vectors_() const {
        const bool is_aligned = uintptr_t(data) % alignof(Vector<T, Width>) == 0;
        return is_aligned && (rows == 1 || row_stride % Width == 0) && column_stride == 1 && columns % Width == 0;
    }
};

// The last two dims of a view, given an index for each dim before them. A view of one dim is a row.
template <int Width = 1, class T, int Rank, class Index, class... Leading>
OPARG_INLINE Matrix<T, Width, Index> matrix(const View<T, Rank, Index>& view, Leading... leading) {
    if constexpr (Rank == 1) {
        static_assert(sizeof...(Leading) == 0, "give one index for each dim before the last two");
        return {view.data, 1, view.dims[0], 0, view.strides[0]};
    } else {
        constexpr int down = Rank - 2, across = Rank - 1;
        return {&view(leading..., 0, 0), view.dims[down], view.dims[across], view.strides[down], view.strides[across]};
    }
}

}  // namespace oparg::tile

#endif
