// A product of halves with at most `height` rows, on matrix cores, whose operands both run along k. It takes as long
// as reading the right operand does.
//
// The columns are cut into panels of up to `width`, which the blocks take in turn. A panel streams through a ring of
// shared tiles, `depth` terms at a time, and each warp multiplies its own part of those terms.
#include <oparg/tile.h>

#include "activations.h"
#include "prefetch.h"

namespace tile = oparg::tile;
using oparg::use_here;

constexpr int height = HEIGHT, width = WIDTH, depth = DEPTH, stages = STAGES;
constexpr int warps = WARPS, threads = warps * oparg::warp_size, own_depth = depth / warps;

template <class T, class Index> using Matrix = oparg::View<T, 2, Index>;

template <class T> struct Tiles {
    tile::Shared<T, height, depth> lefts[stages];
    tile::Shared<T, width, depth> rights[stages];
    // Each warp's share of a panel's sums.
    float shares[warps][height][width];
};

// A source of up to `rows` rows from a corner. It takes fewer instructions for each vector than `tile::Matrix` does.
template <class T, class Index>
OPARG_INLINE auto rows_from(const Matrix<T, Index>& matrix, Index top, Index left, unsigned rows) {
    return [=, &matrix](unsigned row, unsigned column) {
        const bool exists = (row < rows) & (top + row < matrix.dims[0]) & (left + column < matrix.dims[1]);
        return tile::Place<T, 8>{matrix.data + ((top + row) * matrix.strides[0] + left + column), exists};
    };
}

// Asks for the first terms of a panel, so that memory stays busy while the kernel ahead ends.
template <class Source> OPARG_INLINE void prefetch_start(Source panel) {
    constexpr unsigned line = 64, lines = 8;
    for (unsigned index = threadIdx.x; index < width * lines; index += threads) {
        const auto place = panel(index / lines, index % lines * line);
        if (place.exists) prefetch(place.address);
    }
}

template <class T, class Index>
__global__ void __launch_bounds__(threads, 1)
multiply_few_rows(Matrix<const T, Index> left, Matrix<const T, Index> right, Matrix<const T, Index> bias,
                  Matrix<T, Index> out, unsigned panel) {
    auto& shared = tile::shared_memory<Tiles<T>>();
    const Index n = right.dims[0], k = right.dims[1];
    const Index first_column = Index(blockIdx.x) * panel, jump = Index(gridDim.x) * panel;
    prefetch_start(rows_from(right, first_column, Index(0), panel));
    oparg::await_prior_kernels();

    // Asks for one more stage, and waits until the oldest has arrived. That is then the one to fill next.
    Index next_column = first_column, next_term = 0;
    unsigned stage = 0;
    const auto fetch_next = [&] {
        if (next_column < n) {
            const auto lefts = rows_from(left, Index(0), next_term, height);
            const auto rights = rows_from(right, next_column, next_term, panel);
            const auto left_copy = tile::start_copy<warps>(shared.lefts[stage], lefts);
            tile::finish_copies<stages - 1>(left_copy, tile::start_copy<warps>(shared.rights[stage], rights));
        } else {
            tile::finish_copies<stages - 1>();
        }
        stage = stage + 1 == stages ? 0 : stage + 1;
        next_term += depth;
        if (next_term < k) return;
        next_column += jump;
        next_term = 0;
    };
#pragma unroll 1
    for (int count = 1; count < stages; ++count) fetch_next();

    // Each thread finishes a few results of a panel, in one column.
    constexpr int rows_apart = threads / width, results = height / rows_apart;
    const unsigned warp = tile::warp_index(), own_row = threadIdx.x / width, own_column = threadIdx.x % width;
    for (Index column = first_column; column < n; column += jump) {
        // Loaded now and converted last, so that their latency hides behind the operands'.
        T biases[results];
#pragma unroll
        for (int at = 0; at < results; ++at) {
            const auto place = tile::matrix(use_here(bias))(own_row + at * rows_apart, column + own_column);
            biases[at] = place.exists ? *place.address : T();
        }

        tile::Registers<float, height, width> sums;
#pragma unroll 1
        for (Index term = 0; term < k; term += depth) {
            fetch_next();
            tile::add_product(sums, tile::columns<own_depth>(shared.lefts[stage], warp),
                              tile::transposed(tile::columns<own_depth>(shared.rights[stage], warp)));
            __syncthreads();
        }
        tile::store(tile::Matrix<float, 2, unsigned>{shared.shares[warp][0], height, width, width, 1}, sums);
        __syncthreads();

#pragma unroll
        for (int at = 0; at < results; ++at) {
            const unsigned row = own_row + at * rows_apart;
            float sum = 0;
#pragma unroll
            for (int from = 0; from < warps; ++from) sum += shared.shares[from][row][own_column];
            const auto place = tile::matrix(use_here(out))(row, column + own_column);
            if (place.exists && own_column < panel) *place.address = T(ACTIVATION(sum + float(biases[at])));
        }
    }
}
