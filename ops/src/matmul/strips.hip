// A product of at most Height rows whose right operand runs along n.
// A block sums a strip of Across vectors down all of k.
#include "product.h"

template <class T, class Wide, int Height, int Width, int Across>
__global__ void FEW_ROWS_BOUNDS
    strips(Matrices<const T> left, Matrices<const T> right, Matrices<const T> bias, Matrices<T> out) {
    oparg::await_prior_kernels();
    constexpr int columns = Across * Width, warp = oparg::warp_size;
    const Index m = out.dims[1], n = out.dims[2], k = left.dims[2], per_batch = (n + columns - 1) / columns;
    for (Index strip = blockIdx.x; strip < out.dims[0] * per_batch; strip += gridDim.x) {
        const Index batch = batch_of(strip, per_batch), first = (strip - batch * per_batch) * columns;
        const int count = n - first < columns ? n - first : columns;
        const auto factor = [&](int row, Index at) { return left(batch, row_or_first(left, row), at); };
        const auto write = [&](int row, int column, Wide sum) {
            use_here(out)(batch, row, first + column) = finish(sum, bias_at(use_here(bias), batch, row, first + column));
        };

        if constexpr (warp == 1) {
            Wide sums[Height][columns] = {};
            for (Index at = 0; at < k; ++at) {
                const T* weights = &right(batch, first, at);
                for (int row = 0; row < Height; ++row) {
                    const Wide value = oparg::cast<Wide>(factor(row, at));
                    for (int column = 0; column < count; ++column) {
                        sums[row][column] += value * oparg::cast<Wide>(weights[column]);
                    }
                }
            }
            for (int row = 0; row < m; ++row) {
                for (int column = 0; column < count; ++column) write(row, column, sums[row][column]);
            }
        } else {
            const int own = threadIdx.x % Across * Width;
            const Index read = first + (own < count ? own : 0);
            Wide sums[Height][Width] = {};
            constexpr int items = Height == 1 ? 8 : 4;
            const auto& matrices = use_here(right);
            const unsigned step = use_here(blockDim.x / Across);
#pragma unroll 1
            for (Index top = threadIdx.x / Across; top < k; top += items * step) {
                oparg::Vector<T, Width> weights[items];
                T values[items][Height];
#pragma unroll
                for (int item = 0; item < items; ++item) {
                    // Past the end it loads the first again, so that no load waits for a branch.
                    const Index at = top + item * step < k ? top + item * step : top;
                    weights[item] = oparg::load<Width>(&matrices(batch, read, at));
#pragma unroll
                    for (int row = 0; row < Height; ++row) values[item][row] = factor(row, at);
                }
#pragma unroll
                for (int item = 0; item < items; ++item) {
                    const auto weight = oparg::convert<Wide>(weights[item]);
#pragma unroll
                    for (int row = 0; row < Height; ++row) {
                        const Wide value = oparg::cast<Wide>(values[item][row]);
#pragma unroll
                        for (int lane = 0; lane < Width; ++lane) {
                            sums[row][lane] = top + item * step < k ? sums[row][lane] + value * weight[lane]
                                                                    : sums[row][lane];
                        }
                    }
                }
            }

            __shared__ Wide partials[MAX_THREADS / warp][Height][columns];
#pragma unroll
            for (int row = 0; row < Height; ++row) {
#pragma unroll
                for (int lane = 0; lane < Width; ++lane) {
                    Wide sum = sums[row][lane];
#pragma unroll
                    for (int distance = warp / 2; distance >= Across; distance /= 2) {
                        sum += oparg::shuffle_xor(sum, distance);
                    }
                    if (threadIdx.x % warp < Across) partials[threadIdx.x / warp][row][own + lane] = sum;
                }
            }
            __syncthreads();
            const unsigned threads = use_here(unsigned(blockDim.x));
            for (int index = threadIdx.x; index < m * columns; index += threads) {
                const int row = index / columns, column = index % columns;
                Wide sum = 0;
                for (unsigned from = 0; from < threads / warp; ++from) sum += partials[from][row][column];
                if (column < count) write(row, column, sum);
            }
            // The next strip uses the same array.
            __syncthreads();
        }
    }
}
