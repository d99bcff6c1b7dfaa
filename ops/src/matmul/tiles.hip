// A product of any sizes and strides. A block of `side` by `side` threads makes one square tile of it at a time.
#include "product.h"

constexpr int side = TILE_THREADS, tile = TILE, each = tile / side, depth = side;

// This thread's part of `tile` rows by `depth` of an operand, on its way to shared memory.
template <class T, class Wide> struct Slice {
    // The padding spreads a column over the banks, and keeps vectors aligned.
    using Shared = oparg::Vector<Wide, each>[depth][side + 1];

    const Matrices<const T>& operand;
    Index batch, first_row;
    T held[each];

    // Neighbouring threads read along the dim with the smaller stride.
    OPARG_INLINE bool runs_along_k() const { return operand.strides[2] <= operand.strides[1]; }
    OPARG_INLINE int row(int item) const { return item * side + (runs_along_k() ? threadIdx.y : threadIdx.x); }
    OPARG_INLINE int step() const { return runs_along_k() ? threadIdx.x : threadIdx.y; }

    OPARG_INLINE void read(Index first_step) {
#pragma unroll
        for (int item = 0; item < each; ++item) {
            const Index at_row = first_row + row(item), at_step = first_step + step();
            held[item] = at_row < operand.dims[1] && at_step < operand.dims[2] ? operand(batch, at_row, at_step) : T();
        }
    }

    OPARG_INLINE void share(Shared& shared) const {
#pragma unroll
        for (int item = 0; item < each; ++item) {
            shared[step()][row(item) / each][row(item) % each] = oparg::cast<Wide>(held[item]);
        }
    }
};

// The products of each slice add up in Wide, and the slices in Total.
template <class T, class Wide, class Total>
__global__ void __launch_bounds__(side * side)
    tiles(Matrices<const T> left, Matrices<const T> right, Matrices<const T> bias, Matrices<T> out) {
    oparg::await_prior_kernels();
    __shared__ typename Slice<T, Wide>::Shared lefts, rights;
    const Index m = out.dims[1], n = out.dims[2], k = left.dims[2];
    const Index across = (n + tile - 1) / tile, per_batch = (m + tile - 1) / tile * across;
    for (Index index = blockIdx.x; index < out.dims[0] * per_batch; index += gridDim.x) {
        const Index batch = batch_of(index, per_batch), place = index - batch * per_batch;
        Slice<T, Wide> rows{left, batch, place / across * tile}, columns{right, batch, place % across * tile};
        Total sums[each][each] = {};
        rows.read(0);
        columns.read(0);
        for (Index first = 0; first < k; first += depth) {
            rows.share(lefts);
            columns.share(rights);
            __syncthreads();
            // The next slices load while this one is multiplied.
            rows.read(first + depth);
            columns.read(first + depth);
            Wide own[each][each] = {};
#pragma unroll 4
            for (int step = 0; step < depth; ++step) {
                const auto down = lefts[step][threadIdx.y], along = rights[step][threadIdx.x];
#pragma unroll
                for (int i = 0; i < each; ++i) {
#pragma unroll
                    for (int j = 0; j < each; ++j) own[i][j] += down[i] * along[j];
                }
            }
#pragma unroll
            for (int at = 0; at < each * each; ++at) sums[at / each][at % each] += own[at / each][at % each];
            __syncthreads();
        }
#pragma unroll
        for (int i = 0; i < each; ++i) {
#pragma unroll
            for (int j = 0; j < each; ++j) {
                const Index row = rows.first_row + threadIdx.y * each + i;
                const Index column = columns.first_row + threadIdx.x * each + j;
                if (row >= m || column >= n) continue;
                out(batch, row, column) = finish(sums[i][j], bias_at(bias, batch, row, column));
            }
        }
    }
}
