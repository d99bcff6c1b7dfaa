#include <oparg/tile.h>

namespace tile = oparg::tile;
template <class T, int Rank> using View = oparg::View<T, Rank, unsigned>;

// A block makes 128 by 128 results. Its 8 warps are 4 down and 2 across, and make 32 by 64 each.
constexpr int side = 128, depth = 32, warps = 8;

// out = silu(x · weightᵀ + bias). The rows of `x` and `weight` are aligned vectors of Width.
template <class T, int Width>
__global__ void __launch_bounds__(warps * oparg::warp_size)
linear_silu(View<const T, 2> x, View<const T, 2> weight, View<const T, 1> bias, View<T, 2> out) {
    __shared__ tile::Shared<T, side, depth> xs[2], weights[2];
    const unsigned top = blockIdx.x * side, left = blockIdx.y * side;
    const unsigned down = tile::warp_index() / 2, across = tile::warp_index() % 2;
    const auto fetch = [](auto& to, const View<const T, 2>& from, unsigned row, unsigned column) {
        return tile::start_copy<warps>(to, tile::matrix<Width>(from).from(row, column));
    };

    tile::finish(fetch(xs[0], x, top, 0), fetch(weights[0], weight, left, 0));
    tile::Registers<float, 32, 64> sums;
    for (unsigned step = 0, now = 0; step < x.dims[1]; step += depth, now ^= 1) {
        // The next tiles arrive while these are multiplied. Past the end they are zeros.
        const auto next_x = fetch(xs[now ^ 1], x, top, step + depth);
        const auto next_weight = fetch(weights[now ^ 1], weight, left, step + depth);
        tile::add_product(sums, tile::rows<32>(xs[now], down), tile::transposed(tile::rows<64>(weights[now], across)));
        tile::finish(next_x, next_weight);
    }

    const unsigned row = top + 32 * down, column = left + 64 * across;
    const auto biases = tile::load<float, 1, 64>(tile::matrix(bias).from(0, column));
    const auto silu = [](float sum, float bias) { return (sum + bias) / (1 + expf(-(sum + bias))); };
    tile::store(tile::matrix(out).from(row, column), tile::map(silu, sums, biases));
}
