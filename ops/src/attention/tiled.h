// What the attention kernels on the tile header share. They are for halves in aligned vectors and head sizes of up to
// `Size`.
//
// A block owns some positions, and the other side streams past in tiles. So no score reaches memory, and each sum has
// one owner and a fixed order. Each warp has a strip of those positions, and a part of the result's columns.
#pragma once

#include <oparg/tile.h>

#include "scoring.h"

namespace tile = oparg::tile;
using oparg::use_here;
using tile::Registers;

constexpr int strips = STRIPS, strip_rows = STRIP_ROWS, parts = PARTS, bands = BANDS;
constexpr int warps = strips * bands * parts, height = strips * strip_rows;
// A tile that streams past has `bands` bands of so many positions. Each goes to other warps, with sums of their own.
constexpr int side = SIDE;

using Scores = Registers<float, strip_rows, side>;

extern __shared__ uint4 tile_memory[];

OPARG_INLINE unsigned own_strip() { return tile::warp_index() / (bands * parts); }
OPARG_INLINE unsigned own_band() { return tile::warp_index() / parts % bands; }
OPARG_INLINE unsigned own_part() { return tile::warp_index() % parts; }

// One head. Halves and bytes are in vectors, and floats are not.
template <class T, class Index> OPARG_INLINE auto as_matrix(const Heads<T, Index>& view, Index batch, Index head) {
    return tile::matrix<sizeof(T) <= 2 ? 8 : 1>(view, batch, head);
}

// Starts to copy the positions of a head from `first` to `end`, so that no padding is ever loaded.
template <class Tile, class T, class Index>
OPARG_INLINE auto fetch(Tile& target, const Heads<T, Index>& view, Index batch, Index head, Index first, Index end) {
    auto source = as_matrix(view, batch, head);
    source.rows = end;
    return tile::start_copy<warps>(target, source.from(first, 0));
}

#ifdef PLACED
template <class Tile, class T, class Index>
OPARG_INLINE auto fetch(Tile& target, const Paged<Heads<T, Index>>& paged, Index batch, Index head, Index first,
                        Index end) {
    return tile::start_copy<warps>(target, [&](unsigned row, unsigned column) {
        const int page = first + row < end ? paged.table.page_at(batch, first + row) : -1;
        const auto place = as_matrix(paged.pool, Index(max(page, 0)), head)(paged.table.size.remainder(first + row), column);
        return tile::Place<T, 8>{place.address, place.exists && page >= 0};
    });
}
#endif

// An edge tile scores each product on its own, and keeps the weights' precision. Rounding a weight matters only in a
// sum of few, or where padding leaves few results that are not zero, so the other tiles of a long span do neither.
template <class Index> OPARG_INLINE bool is_short(Span<Index> span) { return span.end <= span.first + 128; }

// Adds `weights · terms`. The weights are rounded to T; at an edge, a second product adds what that loses.
template <class T, class Sums, class Terms>
OPARG_INLINE void add_weighted(Sums& sums, const Scores& weights, const Terms& terms, bool is_edge) {
    const auto rounded = tile::convert<T>(weights);
    tile::add_product(sums, rounded, terms);
    if (!is_edge) return;
    const auto lost = tile::map([](float weight, T kept) { return weight - kept; }, weights, rounded);
    tile::add_product(sums, tile::convert<T>(lost), terms);
}

// The softmax of a warp's queries so far, and their weighted sums. Scores count in units of `unit`.
template <int Columns> struct RunningSoftmax {
    Registers<float, strip_rows, Columns> sums;
    Registers<float, strip_rows, 1> highest{-INFINITY}, totals;

    // Takes in a tile's scores, and gives their weights.
    OPARG_INLINE Scores weigh(const Scores& scores, float unit) {
        const auto peak = tile::map(Greater(), highest, tile::reduce_rows(scores, Greater()));
        const auto base = tile::map([](float peak) { return peak == -INFINITY ? 0 : peak; }, peak);
        const auto weight_of = [&](float score, float base) { return power_of_two((score - base) * (unit * log2_e)); };
        const auto shrink = tile::map(weight_of, highest, base);
        const Scores weights = tile::map(weight_of, scores, base);
        highest = peak;
        sums = tile::map([](float sum, float shrink) { return sum * shrink; }, sums, shrink);
        totals = tile::map([](float total, float shrink, float added) { return total * shrink + added; }, totals,
                           shrink, tile::reduce_rows(weights, oparg::Sum()));
        return weights;
    }
};
