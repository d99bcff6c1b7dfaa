// Tiles in the registers of one warp. The whole warp must make each call.
#ifndef OPARG_TILE_REGISTERS_H
#define OPARG_TILE_REGISTERS_H

#include <oparg/tile/place.h>

namespace oparg::tile {

// A tile of one row or one column repeats along that dim when it meets a larger one.
template <class T, int Rows, int Columns> struct Registers {
    static_assert(Rows == 1 || (Rows > 0 && Rows % 16 == 0), "a tile's rows are 1, or a multiple of 16");
    static_assert(Columns == 1 || (Columns > 0 && Columns % 32 == 0), "a tile's columns are 1, or a multiple of 32");
    using Element = T;
    static constexpr int rows = Rows, columns = Columns;

    OPARG_INLINE explicit Registers(traits::like<T> value = T()) {
        OPARG_UNROLL
        for (int at = 0; at < own_rows_ * own_columns_; ++at) own_(at / own_columns_, at % own_columns_) = value;
    }

    // The rest is this lane's share, and only for these headers.
    static constexpr int own_rows_ = Rows == 1 ? 1 : Rows / detail::lanes_down;
    static constexpr int own_columns_ = Columns == 1 ? 1 : Columns / detail::lanes_across;
    static constexpr int width_ = Columns == 1 ? 1 : detail::neighbours;

    Vector<T, width_> vectors_[own_rows_][own_columns_ / width_];

    OPARG_INLINE T& own_(int row, int column) { return vectors_[row][column / width_][column % width_]; }
    OPARG_INLINE T repeated_(int row, int column) const {
        return vectors_[row % own_rows_][column % own_columns_ / width_][column % width_];
    }
    // The lanes that repeat a single row or column count as its first.
    static OPARG_INLINE detail::Lane lane_(detail::Lane lane) {
        return {Rows == 1 ? 0 : lane.down, Columns == 1 ? 0 : lane.across};
    }
};

namespace detail {

template <class Function, class... Tiles>
OPARG_INLINE auto map_for(Lane lane, Function function, const Tiles&... tiles) {
    constexpr int rows = largest<Tiles::rows...>, columns = largest<Tiles::columns...>;
    static_assert(((Tiles::rows == rows || Tiles::rows == 1) && ...), "tiles must have equally many rows, or one");
    static_assert(((Tiles::columns == columns || Tiles::columns == 1) && ...),
                  "tiles must have equally many columns, or one");
    Registers<decltype(function(0u, 0u, tiles.repeated_(0, 0)...)), rows, columns> out;
    lane = out.lane_(lane);
    OPARG_UNROLL
    for (int row = 0; row < out.own_rows_; ++row) {
        OPARG_UNROLL
        for (int column = 0; column < out.own_columns_; ++column) {
            out.own_(row, column) = function(lane.row(row), lane.column(column), tiles.repeated_(row, column)...);
        }
    }
    return out;
}

}  // namespace detail

// The tile of `function(row, column, elements...)`.
template <class Function, class... Tiles> OPARG_INLINE auto map_at(Function function, const Tiles&... tiles) {
    return detail::map_for(detail::Lane::own(), function, tiles...);
}

// The tile of `function(elements...)`.
template <class Function, class... Tiles> OPARG_INLINE auto map(Function function, const Tiles&... tiles) {
    return detail::map_for({}, [&](unsigned, unsigned, auto... elements) { return function(elements...); }, tiles...);
}

// The tile with `other` in each row's columns before its `first`, and from its `end` on. Either may lie outside the tile.
template <class T, int Rows, int Columns>
OPARG_INLINE Registers<T, Rows, Columns> keep_columns(Registers<T, Rows, Columns> tile, const Registers<int, Rows, 1>& first,
                                                      const Registers<int, Rows, 1>& end, traits::like<T> other) {
    constexpr int width = tile.width_, period = width * detail::lanes_across;
    const int offset = tile.lane_(detail::Lane::own()).column(0);
    // A bit for each of 32 of the lane's columns that lies before `column`. Testing bits is cheaper than comparing.
    const auto before = [&](int column, int skipped) {
        const unsigned inside = min(max(column, 0), Columns);
        const int own = inside / period * width + min(max(int(inside % period) - offset, 0), width) - skipped;
        return own >= 32 ? ~0u : (1u << max(own, 0)) - 1;
    };
    OPARG_UNROLL
    for (int row = 0; row < tile.own_rows_; ++row) {
        unsigned kept = 0;
        OPARG_UNROLL
        for (int column = 0; column < tile.own_columns_; ++column) {
            if (column % 32 == 0) kept = before(end.repeated_(row, 0), column) & ~before(first.repeated_(row, 0), column);
            if (!(kept & 1u << column % 32)) tile.own_(row, column) = other;
        }
    }
    return tile;
}

// `cast` for each element.
template <class To, class From, int Rows, int Columns>
OPARG_ROUTINE Registers<To, Rows, Columns> convert(const Registers<From, Rows, Columns>& tile) {
    Registers<To, Rows, Columns> out;
    constexpr int across = out.own_columns_ / out.width_;
    OPARG_UNROLL
    for (int at = 0; at < out.own_rows_ * across; ++at) {
        out.vectors_[at / across][at % across] = oparg::convert<To>(tile.vectors_[at / across][at % across]);
    }
    return out;
}

namespace detail {

// Combines the values of `Count` lanes whose numbers are `Step` apart.
template <int Count, int Step, class T, class Combine> OPARG_INLINE T reduce_lanes(T value, Combine combine) {
    if constexpr (Step == 1) {
        return warp_reduce(value, combine, Count);
    } else {
        OPARG_UNROLL
        for (int distance = 1; distance < Count; distance *= 2) {
            value = combine(value, shuffle_xor(value, distance * Step));
        }
        return value;
    }
}

// Calls `visit(row, column, place)` with the first of each `Width` of a lane's elements.
template <int Width, class Tile, class Source, class Visit> OPARG_INLINE void each_place(Source& source, Visit visit) {
    const Lane lane = Tile::lane_(Lane::own());
    OPARG_UNROLL
    for (int row = 0; row < Tile::own_rows_; ++row) {
        OPARG_UNROLL
        for (int column = 0; column < Tile::own_columns_; column += Width) {
            visit(row, column, source(lane.row(row), lane.column(column)));
        }
    }
}

template <class To, class From, int Width>
OPARG_INLINE void store_converted(To* address, const Vector<From, Width>& values) {
    oparg::store(address, oparg::convert<To>(values));
}

}  // namespace detail

// A column with the result for each row. `combine` must be commutative, and the order is fixed.
template <class T, int Rows, int Columns, class Combine>
OPARG_INLINE Registers<T, Rows, 1> reduce_rows(const Registers<T, Rows, Columns>& tile, Combine combine) {
    Registers<T, Rows, 1> out;
    OPARG_UNROLL
    for (int row = 0; row < tile.own_rows_; ++row) {
        // Two chains, so that one step need not wait for the one before.
        T own = tile.repeated_(row, 0), odd = tile.repeated_(row, 1);
        OPARG_UNROLL
        for (int column = 2; column < tile.own_columns_; column += 2) {
            own = combine(own, tile.repeated_(row, column));
            odd = combine(odd, tile.repeated_(row, column + 1));
        }
        if (Columns > 1) own = combine(own, odd);
        constexpr int lanes = Columns == 1 ? 1 : detail::lanes_across;
        out.own_(row, 0) = detail::reduce_lanes<lanes, detail::step_across>(own, combine);
    }
    return out;
}

// A row with the result for each column.
template <class T, int Rows, int Columns, class Combine>
OPARG_INLINE Registers<T, 1, Columns> reduce_columns(const Registers<T, Rows, Columns>& tile, Combine combine) {
    Registers<T, 1, Columns> out;
    OPARG_UNROLL
    for (int column = 0; column < tile.own_columns_; ++column) {
        T own = tile.repeated_(0, column);
        OPARG_UNROLL
        for (int row = 1; row < tile.own_rows_; ++row) own = combine(own, tile.repeated_(row, column));
        constexpr int lanes = Rows == 1 ? 1 : detail::lanes_down;
        out.own_(0, column) = detail::reduce_lanes<lanes, detail::step_down>(own, combine);
    }
    return out;
}

// The top left of a source, converted to T.
template <class T, int Rows, int Columns, class Source> OPARG_INLINE Registers<T, Rows, Columns> load(Source&& source) {
    using Tile = Registers<T, Rows, Columns>;
    constexpr int width = detail::lesser<decltype(source(0u, 0u))::width, Tile::width_>;
    Tile tile;
    detail::each_place<width, Tile>(source, [&](int row, int column, auto place) {
        decltype(oparg::load<width>(place.address)) stored{};
        if (place.exists) stored = oparg::load<width>(place.address);
        const auto values = oparg::convert<T>(stored);
        OPARG_UNROLL
        for (int next = 0; next < width; ++next) tile.own_(row, column + next) = values[next];
    });
    return tile;
}

// Writes a tile to the top left of a source, converted to that one's type.
template <class Source, class T, int Rows, int Columns>
OPARG_INLINE void store(Source&& target, const Registers<T, Rows, Columns>& tile) {
    using Tile = Registers<T, Rows, Columns>;
    constexpr int width = detail::lesser<decltype(target(0u, 0u))::width, Tile::width_>;
    // Several lanes have each element of a single row or column.
    const auto lane = detail::Lane::own();
    const bool is_writer = (Rows > 1 || lane.down == 0) && (Columns > 1 || lane.across == 0);
    detail::each_place<width, Tile>(target, [&](int row, int column, auto place) {
        Vector<T, width> values;
        OPARG_UNROLL
        for (int next = 0; next < width; ++next) values[next] = tile.repeated_(row, column + next);
        if (is_writer && place.exists) detail::store_converted(place.address, values);
    });
}

}  // namespace oparg::tile

#endif
