// Tiles in shared memory, and parts of them.
#ifndef OPARG_TILE_SHARED_H
#define OPARG_TILE_SHARED_H

#include <oparg/tile/place.h>

extern __shared__ __align__(OPARG_TILE_LIKE_NVIDIA ? 1024 : 16) unsigned char oparg_tile_memory[];

namespace oparg::tile {
namespace detail {

template <class T, int Columns> constexpr int panel_columns = lesser<Columns & -Columns, 128 / sizeof(T)>;

// Hopper swizzles by the bits of an address, so a tile starts where its pattern does.
template <class T, int Columns> constexpr int tile_alignment = like_nvidia ? 8 * panel_columns<T, Columns> * sizeof(T) : 16;

}  // namespace detail

// It takes exactly the bytes of its elements, in an order that spreads a column over the banks.
//
// The columns are cut into panels of up to 128 bytes, which are stored one after another. Within a panel, the number of
// each 16 bytes of a row is combined by exclusive or with the number of its line of 128 bytes.
template <class T, int Rows, int Columns> struct alignas(detail::tile_alignment<T, Columns>) Shared {
    static_assert(Rows > 0 && Rows % 16 == 0, "a tile's rows are a multiple of 16");
    static_assert(Columns > 0 && Columns % 32 == 0, "a tile's columns are a multiple of 32");
    using Element = T;
    static constexpr int rows = Rows, columns = Columns;

    OPARG_INLINE Place<T, detail::at_once<T, 16>> operator()(unsigned row, unsigned column) {
        return {elements_ + offset(row, column), true};
    }
    OPARG_INLINE Place<const T, detail::at_once<T, 16>> operator()(unsigned row, unsigned column) const {
        return {elements_ + offset(row, column), true};
    }

private:
    T elements_[Rows * Columns];

    static OPARG_INLINE unsigned offset(unsigned row, unsigned column) {
        constexpr unsigned vector = 16 / sizeof(T), line = 128 / sizeof(T);
        constexpr unsigned panel = detail::panel_columns<T, Columns>;
        unsigned swizzle = row / (line / panel) % (panel / vector) * vector;
        // AMD's products read rows that are 8 apart at once.
        if (!detail::like_nvidia) swizzle ^= row / 8 % 2 * (panel / 2);
        return column / panel * (Rows * panel) + row * panel + (column % panel ^ swizzle);
    }
};

namespace detail {

// Some rows and columns of a shared tile, from a corner that counts in the part's own directions.
template <class Whole, int Rows, int Columns, bool Transposed> struct Part {
    using Element = typename Whole::Element;
    static constexpr int rows = Rows, columns = Columns;
    static constexpr bool is_transposed = Transposed;

    Whole* whole;
    unsigned top, left;

    OPARG_INLINE auto operator()(unsigned row, unsigned column) const {
        if constexpr (Transposed) return alone((*whole)(left + column, top + row).address);
        else return (*whole)(top + row, left + column);
    }

    template <int Count> OPARG_INLINE Part<Whole, Count, Columns, Transposed> band(unsigned index) const {
        static_assert(Count > 0 && Count % 16 == 0 && Rows % Count == 0,
                      "a band is a multiple of 16 that divides the tile");
        return {whole, top + index * Count, left};
    }

    OPARG_INLINE Part<Whole, Columns, Rows, !Transposed> transposed() const { return {whole, left, top}; }

private:
    template <class T> static OPARG_INLINE Place<T> alone(T* address) { return {address, true}; }
};

template <class T, int Rows, int Columns> OPARG_INLINE auto part_of(Shared<T, Rows, Columns>& whole) {
    return Part<Shared<T, Rows, Columns>, Rows, Columns, false>{&whole, 0, 0};
}
template <class T, int Rows, int Columns> OPARG_INLINE auto part_of(const Shared<T, Rows, Columns>& whole) {
    return Part<const Shared<T, Rows, Columns>, Rows, Columns, false>{&whole, 0, 0};
}
template <class Whole, int Rows, int Columns, bool Transposed>
OPARG_INLINE auto part_of(Part<Whole, Rows, Columns, Transposed> part) {
    return part;
}

}  // namespace detail

// The block's dynamic shared memory, aligned for any tile.
template <class Contents> OPARG_INLINE Contents& shared_memory() {
    return *reinterpret_cast<Contents*>(oparg_tile_memory);
}

// These take a shared tile or a part of one, and give a part. They move no element.

template <class Tile> OPARG_INLINE auto transposed(Tile&& tile) { return detail::part_of(tile).transposed(); }

// The rows from `index * Count` on.
template <int Count, class Tile> OPARG_INLINE auto rows(Tile&& tile, unsigned index) {
    return detail::part_of(tile).template band<Count>(index);
}

// The rows from `first` on, which may be any row.
template <int Count, class T, int Rows, int Columns>
OPARG_INLINE auto rows_from(const Shared<T, Rows, Columns>& tile, unsigned first) {
    detail::expect(first + Count <= Rows, "a band lies within its tile");
    return detail::Part<const Shared<T, Rows, Columns>, Count, Columns, false>{&tile, first, 0};
}

template <int Count, class Tile> OPARG_INLINE auto columns(Tile&& tile, unsigned index) {
    return transposed(rows<Count>(transposed(tile), index));
}

}  // namespace oparg::tile

#endif
