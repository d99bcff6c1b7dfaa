// One block's tile of a matrix product, on matrix cores. `block_product.rs` is the planner's side.
#pragma once

#include <oparg/tile.h>

#include <type_traits>

namespace tile = oparg::tile;

constexpr int block_rows = BLOCK_ROWS, block_columns = BLOCK_COLUMNS, depth = DEPTH;
constexpr int warps = WARPS, warps_across = 2, threads = warps * oparg::warp_size;
constexpr int warp_rows = block_rows / (warps / warps_across), warp_columns = block_columns / warps_across;

using Sums = tile::Registers<float, warp_rows, warp_columns>;

// A batch of products of `rows` by `inner` and `inner` by `columns`. The inner dim is cut into `splits` spans, each of
// which gives a result of its own.
struct Products {
    unsigned long long batch, rows, columns, inner, splits, span;
};

// What this block computes. In a grid with blocks to spare, `split` may be too large.
template <class Index> struct Share {
    Index split, batch, top, left;

    Share() = default;
    OPARG_INLINE explicit Share(const Products& products) {
        const Index down = (Index(products.rows) + block_rows - 1) / block_rows;
        const Index across = (Index(products.columns) + block_columns - 1) / block_columns;
        const Index block = Index(blockIdx.y) * gridDim.x + blockIdx.x;
        const Index matrix = block / (down * across), within = block % (down * across);
        split = matrix / Index(products.batch);
        batch = matrix % Index(products.batch);
        // Blocks go down a band and then across, so those that run together read few rows and few columns.
        constexpr Index band = 8;
        const Index first = within / (band * across) * band;
        const Index height = min(down - first, band), rest = within - first * across;
        top = (first + rest % height) * block_rows;
        left = rest / height * block_columns;
    }

    OPARG_INLINE Index warp_top() const { return top + tile::warp_index() / warps_across * warp_rows; }
    OPARG_INLINE Index warp_left() const { return left + tile::warp_index() % warps_across * warp_columns; }
};

// Two steps of an operand: one is multiplied while the other arrives. If `AlongInner`, the columns of its source are
// the inner dim; otherwise its rows are.
template <class T, int Side, bool AlongInner> struct Stages {
    std::conditional_t<AlongInner, tile::Shared<T, Side, depth>, tile::Shared<T, depth, Side>> tiles[2];

    template <class Source, class Index>
    OPARG_INLINE auto start(int stage, const Source& source, Index first, Index step) {
        return tile::start_copy<warps>(tiles[stage], [&](unsigned row, unsigned column) {
            return AlongInner ? source(first + row, step + column) : source(step + row, first + column);
        });
    }

    // A warp's rows, by the inner dim.
    template <int Count> OPARG_INLINE auto band(int stage, unsigned index) const {
        if constexpr (AlongInner) return tile::rows<Count>(tiles[stage], index);
        else return tile::rows<Count>(tile::transposed(tiles[stage]), index);
    }
};

// This warp's sums. The right operand is given transposed.
template <class T, bool LeftAlongInner, bool RightAlongInner, class Index, class Left, class Right>
OPARG_INLINE Sums block_product(const Products& products, const Share<Index>& share, const Left& left,
                                const Right& right) {
    __shared__ Stages<T, block_rows, LeftAlongInner> lefts;
    __shared__ Stages<T, block_columns, RightAlongInner> rights;
    const Index first = share.split * Index(products.span);
    const Index end = min(first + Index(products.span), Index(products.inner));
    const unsigned down = tile::warp_index() / warps_across, across = tile::warp_index() % warps_across;

    tile::finish_copies(lefts.start(0, left, share.top, first), rights.start(0, right, share.left, first));
    Sums sums;
    int stage = 0;
#pragma unroll 1
    for (Index step = first; step < end; step += depth, stage ^= 1) {
        const auto next_left = lefts.start(stage ^ 1, left, share.top, Index(step + depth));
        const auto next_right = rights.start(stage ^ 1, right, share.left, Index(step + depth));
        tile::add_product(sums, lefts.template band<warp_rows>(stage, down),
                          tile::transposed(rights.template band<warp_columns>(stage, across)));
        tile::finish_copies(next_left, next_right);
    }
    return sums;
}
