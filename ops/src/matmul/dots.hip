// A product of at most Height rows whose operands both run along k. The threads along x share a column.
#include "prefetch.h"
#include "product.h"
#include "rows.h"

// Where one of this thread's vectors starts, within a pass over k.
template <int Width> OPARG_INLINE unsigned place_of(int item) { return (threadIdx.x + item * blockDim.x) * Width; }

// Asks for this thread's first vectors while the kernel ahead still runs.
template <int Width, int Items, class T> OPARG_INLINE void prefetch_start(const T* column, Index k) {
    // Later blocks start when the wait is long over.
    if (blockIdx.x >= 1024) return;
#pragma unroll
    for (int item = 0; item < Items; ++item) {
        const unsigned at = place_of<Width>(item);
        prefetch(column + (at < k ? at : 0));
    }
}

// Many independent totals let the compiler keep a CPU's vector units busy.
template <class T, class Wide, int Height>
OPARG_INLINE void sum_alone(const T* const (&rows)[Height], const T* column, Index k, Wide (&sums)[Height]) {
    constexpr int lanes = HOST_LANES;
    Wide totals[Height][lanes] = {};
    const auto term = [&](int row, Index at) {
        return oparg::cast<Wide>(rows[row][at]) * oparg::cast<Wide>(column[at]);
    };
    const Index whole = k - k % lanes;
    for (Index first = 0; first < whole; first += lanes) {
        for (int lane = 0; lane < lanes; ++lane) {
            for (int row = 0; row < Height; ++row) totals[row][lane] += term(row, first + lane);
        }
    }
    for (int row = 0; row < Height; ++row) {
        for (int lane = 0; lane < lanes / 2; ++lane) totals[row][lane] += totals[row][lane + lanes / 2];
        for (int lane = 0; lane < lanes / 4; ++lane) totals[row][lane] += totals[row][lane + lanes / 4];
        for (int lane = 0; lane < lanes / 4; ++lane) sums[row] += totals[row][lane];
        for (Index at = whole; at < k; ++at) sums[row] += term(row, at);
    }
}

template <int Width, int Items, class T, class Wide, int Height>
OPARG_INLINE void sum_together(const T* const (&rows)[Height], const T* column, Index k, Wide (&sums)[Height]) {
    const unsigned pass = Items * blockDim.x * Width;
#pragma unroll 1
    for (Index first = 0; first < k; first += pass) {
        const unsigned count = k - first < pass ? k - first : pass;
        oparg::Vector<T, Width> weights[Items], values[Items][Height];
#pragma unroll
        for (int item = 0; item < Items; ++item) {
            // Past the end it loads the first vector again, so that no load waits for a branch.
            const unsigned at = place_of<Width>(item) < count ? place_of<Width>(item) : 0;
            weights[item] = oparg::load<Width>(column + first + at);
#pragma unroll
            for (int row = 0; row < Height; ++row) values[item][row] = oparg::load<Width>(rows[row] + first + at);
        }
#pragma unroll
        for (int item = 0; item < Items; ++item) {
            const auto weight = oparg::convert<Wide>(weights[item]);
#pragma unroll
            for (int row = 0; row < Height; ++row) {
                const auto value = oparg::convert<Wide>(values[item][row]);
                Wide part = 0;
#pragma unroll
                for (int lane = 0; lane < Width; ++lane) part += value[lane] * weight[lane];
                sums[row] += place_of<Width>(item) < count ? part : Wide(0);
            }
        }
    }
#pragma unroll
    for (int row = 0; row < Height; ++row) sums[row] = oparg::block_reduce(sums[row], oparg::Sum());
}

template <class T, class Wide, int Height, int Width, int Items>
__global__ void FEW_ROWS_BOUNDS
    dots(Matrices<const T> left, Matrices<const T> right, Matrices<const T> bias, Matrices<T> out) {
    const Index n = out.dims[2], k = left.dims[2];
    for_each_row(out.dims[0] * n, [&](Index index, bool active) {
        const Index batch = active ? batch_of(index, n) : 0, column = active ? index - batch * n : 0;
        const T *weights = &right(batch, column, 0), *rows[Height];
#pragma unroll
        for (int row = 0; row < Height; ++row) rows[row] = &left(batch, row_or_first(left, row), 0);
        prefetch_start<Width, Items>(weights, k);
        // Every thread of a GPU gets here, and none has read or written memory yet.
        oparg::await_prior_kernels();

        // Loaded now and converted last, so that its latency hides behind the operands'.
        T shifts[Height];
#pragma unroll
        for (int row = 0; row < Height; ++row) shifts[row] = bias_at(bias, batch, row_or_first(left, row), column);
        Wide sums[Height] = {};
        if constexpr (oparg::warp_size == 1) {
            sum_alone(rows, weights, k, sums);
        } else {
            sum_together<Width, Items>(rows, weights, k, sums);
        }
#pragma unroll
        for (int row = 0; row < Height; ++row) {
            if (active && threadIdx.x == 0 && row < out.dims[1]) {
                out(batch, row, column) = finish(sums[row], shifts[row]);
            }
        }
    });
}
