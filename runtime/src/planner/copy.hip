using oparg::Vector;
using oparg::View;

template <class T, int Width, int Rank, class Index>
__global__ void copy_strided(View<const T, Rank, Index> from, View<T, Rank, Index> to) {
    oparg::await_prior_kernels();
    for (Index i : oparg::indices(to.size())) {
        const auto at = to.position(i);
        oparg::store(&to[at], oparg::load<Width>(&from[at]));
    }
}

template <class T, int Width, int Rank, class Index>
__global__ void fill_zero(View<T, Rank, Index> to) {
    oparg::await_prior_kernels();
    for (Index i : oparg::indices(to.size())) oparg::store(&to[i], Vector<T, Width>{});
}

// `to` is contiguous along its last dim, and `from` along the one before. Each thread turns a square
// of Width by Width in its registers, so both sides move whole vectors with no shared memory.
template <class T, int Width, int Rank, class Index>
__global__ void copy_transposed(View<const T, Rank, Index> from, View<T, Rank, Index> to) {
    oparg::await_prior_kernels();
    constexpr int row = Rank - 2, column = Rank - 1, side = 16 * Width;
    auto tiles = to;
    tiles.dims[row] = (to.dims[row] + side - 1) / side;
    tiles.dims[column] = (to.dims[column] + side - 1) / side;
    for (Index i : oparg::indices(tiles.size() * 256)) {
        // 32 neighbours take 4 by 8 squares, which fills whole memory sectors both ways.
        const Index lane = i % 256;
        auto at = tiles.position(i / 256);
        at[row] = at[row] * side + (lane / 8 % 4 + lane / 64 * 4) * Width;
        at[column] = at[column] * side + (lane % 8 + lane / 32 % 2 * 8) * Width;
        if (at[row] >= to.dims[row] || at[column] >= to.dims[column]) continue;

        Vector<T, Width> square[Width];
#pragma unroll
        for (int c = 0; c < Width; ++c) square[c] = oparg::load<Width>(&from[at] + c * from.strides[column]);
#pragma unroll
        for (int r = 0; r < Width; ++r) {
            Vector<T, Width> line;
#pragma unroll
            for (int c = 0; c < Width; ++c) line[c] = square[c][r];
            oparg::store(&to[at] + r * to.strides[row], line);
        }
    }
}
