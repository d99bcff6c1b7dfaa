// A product of any sizes and strides. A block of `side` by `side` threads makes one square tile of it at a time.
#include "product.h"

// An operand is read in vectors of `width`, along the dim with the smaller stride.
constexpr int side = TILE_THREADS, tile = TILE, each = tile / side, width = WIDTH;
constexpr int depth = width > each ? 2 * side : side;

// This thread's part of `tile` rows by `depth` of an operand, on its way to shared memory.
template <class T, class Wide> struct Slice {
    // The padding spreads a column over the banks, and keeps vectors aligned.
    using Shared = oparg::Vector<Wide, each>[depth][side + 1];
    static constexpr int items = each * depth / side / width;

    const Matrices<const T>& operand;
    Index batch, first_row;
    oparg::Vector<T, width> held[items];

    // Neighbouring threads read neighbouring vectors.
    OPARG_INLINE bool runs_along_k() const { return operand.strides[2] <= operand.strides[1]; }
    OPARG_INLINE unsigned start(int item) const { return ((item * side + threadIdx.y) * side + threadIdx.x) * width; }
    OPARG_INLINE int row(int item) const {
        if constexpr (width == 1) return item * side + (runs_along_k() ? threadIdx.y : threadIdx.x);
        else return runs_along_k() ? start(item) / depth : start(item) % tile;
    }
    OPARG_INLINE int step(int item) const {
        if constexpr (width == 1) return runs_along_k() ? threadIdx.x : threadIdx.y;
        else return runs_along_k() ? start(item) % depth : start(item) / tile;
    }

    OPARG_INLINE void read(Index first_step) {
#pragma unroll
        for (int item = 0; item < items; ++item) {
            const Index at_row = first_row + row(item), at_step = first_step + step(item);
            const bool exists = at_row < operand.dims[1] && at_step < operand.dims[2];
            held[item] = exists ? oparg::load<width>(&operand(batch, at_row, at_step)) : oparg::Vector<T, width>{};
        }
    }

    OPARG_INLINE void share(Shared& shared) const {
#pragma unroll
        for (int at = 0; at < items * width; ++at) {
            const int item = at / width, lane = at % width;
            const int along_k = runs_along_k() ? lane : 0, own_row = row(item) + lane - along_k;
            shared[step(item) + along_k][own_row / each][own_row % each] = oparg::cast<Wide>(held[item][lane]);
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
