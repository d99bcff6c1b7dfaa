// Products of tiles: on matrix cores where the device has them for the type, and else by plain arithmetic.
#ifndef OPARG_TILE_PRODUCT_H
#define OPARG_TILE_PRODUCT_H

#include <oparg/tile/registers.h>
#include <oparg/tile/shared.h>

namespace oparg::tile {
namespace detail {

template <class Tile> constexpr bool in_registers = false;
template <class T, int Rows, int Columns> constexpr bool in_registers<Registers<T, Rows, Columns>> = true;

// `Width` neighbouring elements of a row of a part.
template <int Width, class Part> OPARG_INLINE auto read(const Part& part, unsigned row, unsigned column) {
    constexpr int together = lesser<Width, decltype(part(0, 0))::width>;
    Vector<typename Part::Element, Width> values;
    OPARG_UNROLL
    for (int first = 0; first < Width; first += together) {
        const auto some = oparg::load<together>(part(row, column + first).address);
        OPARG_UNROLL
        for (int next = 0; next < together; ++next) values[first + next] = some[next];
    }
    return values;
}

}  // namespace detail
}  // namespace oparg::tile

// Each defines `has_instruction<T>`, `multiply_on_cores(sums, left, right)`, which takes `right` transposed, and
// `multiply_computed_on_cores<T, Depth>(sums, left, right)`.
#if OPARG_TILE_LIKE_NVIDIA
#include <oparg/tile/nvidia.h>
#else
#include <oparg/tile/amd.h>
#endif

namespace oparg::tile {
namespace detail {

// Adds the terms of one step along the inner dim. `left(row)` gives that step of a lane's row.
template <class Sums, class Left, class Right>
OPARG_INLINE void add_terms(Lane lane, Sums& sums, Left left, const Right& right, unsigned step) {
    using Sum = typename Sums::Element;
    Sum factors[Sums::own_columns_];
    OPARG_UNROLL
    for (int column = 0; column < sums.own_columns_; ++column) {
        factors[column] = Sum(*right(lane.column(column), step).address);
    }
    OPARG_UNROLL
    for (int row = 0; row < sums.own_rows_; ++row) {
        const Sum factor = Sum(left(row));
        OPARG_UNROLL
        for (int column = 0; column < sums.own_columns_; ++column) sums.own_(row, column) += factor * factors[column];
    }
}

template <class Sums, class Left, class Right>
OPARG_INLINE void multiply_plainly(Sums& sums, const Left& left, const Right& right) {
    const Lane lane = Lane::own();
    if constexpr (in_registers<Left>) {
#pragma unroll 1
        for (unsigned other = 0; other < lanes_across; ++other) {
            const Left share = shuffle_xor(left, other * step_across);
            const Lane holder{lane.down, lane.across ^ other};
            OPARG_UNROLL
            for (int own = 0; own < left.own_columns_; ++own) {
                add_terms(lane, sums, [&](int row) { return share.repeated_(row, own); }, right, holder.column(own));
            }
        }
    } else {
#pragma unroll 1
        for (unsigned step = 0; step < Left::columns; ++step) {
            add_terms(lane, sums, [&](int row) { return *left(lane.row(row), step).address; }, right, step);
        }
    }
}

template <int Depth, class Sums, class Left, class Right>
OPARG_ROUTINE void multiply_computed_plainly(Sums& sums, const Left& left, const Right& right) {
    using Sum = typename Sums::Element;
    const Lane lane = Lane::own();
#pragma unroll 1
    for (unsigned step = 0; step < Depth; step += 8) {
        Vector<Sum, 8> rows[Sums::own_rows_];
        OPARG_UNROLL
        for (int row = 0; row < sums.own_rows_; ++row) rows[row] = oparg::convert<Sum>(left(lane.row(row), step));
        OPARG_UNROLL
        for (int column = 0; column < sums.own_columns_; ++column) {
            const auto factors = oparg::convert<Sum>(right(lane.column(column), step));
            OPARG_UNROLL
            for (int at = 0; at < 8 * sums.own_rows_; ++at) {
                sums.own_(at / 8, column) += rows[at / 8][at % 8] * factors[at % 8];
            }
        }
    }
}

template <class T, class Sum> OPARG_INLINE void check_types() {
    constexpr bool is_float = traits::one_of<T, f16, bf16, float, f8e4m3, f8e5m2, f8e4m3fnuz, f8e5m2fnuz>;
    static_assert((is_float && traits::same<Sum, float>) || (traits::same<T, int8_t> && traits::same<Sum, int>),
                  "factors of f16, bf16, fp8 or float add up in float, and those of int8_t in int");
}

// `LeftRows` is how many rows the left factor should have.
template <int LeftRows, class Sums, class Left, class Right> OPARG_INLINE void check_factors() {
    using T = typename Left::Element;
    using Sum = typename Sums::Element;
    static_assert(traits::same<T, typename Right::Element>, "both factors must have one type");
    check_types<T, Sum>();
    static_assert(Left::rows == LeftRows && Right::rows == Sums::columns && Left::columns == Right::columns,
                  "the sums must be m by n, the left factor m by k, and the right one k by n");
    static_assert(Sums::rows > 1 && Left::columns % 32 == 0, "m must be a multiple of 16, and k of 32");
}

template <class Sums, class Left, class Right>
OPARG_INLINE void multiply(Sums& sums, const Left& left, const Right& right) {
    check_factors<Sums::rows, Sums, Left, Right>();
    if constexpr (has_instruction<typename Left::Element>) multiply_on_cores(sums, left, right);
    else multiply_plainly(sums, left, right);
}

}  // namespace detail

// `sums += left · right`, for one warp. Each factor is a shared tile or a part of one; `left` may also be in registers.
template <class Sum, int Rows, int Columns, class Left, class Right>
OPARG_INLINE void add_product(Registers<Sum, Rows, Columns>& sums, const Left& left, const Right& right) {
    if constexpr (detail::in_registers<Left>) detail::multiply(sums, left, transposed(right));
    else detail::multiply(sums, detail::part_of(left), transposed(right));
}

// As `add_product`, for factors that are worked out on their way to the matrix cores, as packed ones are. The inner dim
// is `Depth`. `left(row, first)` and `right(column, first)` each give the 8 terms from `first` on as a `Vector` of T,
// in any order that both keep.
template <class T, int Depth, class Sum, int Rows, int Columns, class Left, class Right>
OPARG_INLINE void add_computed_product(Registers<Sum, Rows, Columns>& sums, const Left& left, const Right& right) {
    static_assert(traits::same<decltype(left(0u, 0u)), Vector<T, 8>> &&
                      traits::same<decltype(right(0u, 0u)), Vector<T, 8>>,
                  "both factors must give vectors of 8 terms of T");
    static_assert(Rows > 1 && Columns > 1 && Depth % 32 == 0, "m must be a multiple of 16, and n and k of 32");
    detail::check_types<T, Sum>();
    if constexpr (detail::has_instruction<T>) detail::multiply_computed_on_cores<T, Depth>(sums, left, right);
    else detail::multiply_computed_plainly<Depth>(sums, left, right);
}

}  // namespace oparg::tile

#endif
