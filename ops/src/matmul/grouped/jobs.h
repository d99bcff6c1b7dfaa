// The tiles of a grouped product's result. `kernels.rs` is the planner's side.
//
//     out[matrix, row, column] = Σ left[row, term] · right[expert, column, term]
//
// Groups cut either the rows, and each then has its own expert; or the terms, and each then has its own matrix of
// results.
#pragma once

#include "bands.h"
#include "row_tile.h"

constexpr int height = HEIGHT, width = WIDTH;
constexpr bool groups_terms = GROUPS_TERMS;

using Size = unsigned long long;
template <class T> using Matrices = oparg::View<T, 3, Size>;

struct Job {
    unsigned expert, matrix, top, end_row, left, first_term, end_term;
};

struct Jobs {
    // What `find_groups` wrote.
    const unsigned* bounds;
    const RowTile* tiles;
    unsigned groups, experts, rows, columns, terms;

    OPARG_INLINE unsigned down() const { return groups_terms ? (rows + height - 1) / height : bounds[groups + 1]; }
    OPARG_INLINE unsigned across() const { return (columns + width - 1) / width; }
    OPARG_INLINE unsigned count() const { return (groups_terms ? groups : 1) * down() * across(); }

    OPARG_INLINE Job at(unsigned number) const {
        if constexpr (groups_terms) {
            const unsigned each = down() * across(), group = number / each;
            const TilePlace place = in_bands(number % each, down(), across());
            return {0, group, place.row * height, rows, place.column * width, bounds[group], bounds[group + 1]};
        } else {
            const TilePlace place = in_bands(number, down(), across());
            const RowTile own = tiles[place.row];
            return {unsigned(own.group) % experts, 0, own.top, own.end, place.column * width, 0,
                    own.group < 0 ? 0 : terms};
        }
    }
};
