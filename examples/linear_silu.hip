#include <oparg/tile.h>

namespace tile = oparg::tile;
template <class T> using Map = tile::TensorMap<T, 2>;

// A block makes 128 by 256 results at a time. Each of its two groups of consumers makes 64 rows, and each warp 16.
constexpr int groups = 2, warps = groups * tile::group_warps, height = 16 * warps, width = 256;

template <class T, int Depth> struct Stage {
    tile::Shared<T, height, Depth> x;
    tile::Shared<T, width, Depth> weight;
};

template <class T, int Depth, int Stages> struct Memory {
    tile::Shared<T, 16, Depth> staging[warps];
    tile::Queue<Stage<T, Depth>, Stages> queue;
};

// out = silu(x · weightᵀ + bias), where `out` is `m` by `n`, and the inner dim `k` is not 0.
template <class T, int Depth, int Stages>
__global__ void __launch_bounds__((warps + tile::group_warps) * oparg::warp_size, 1)
linear_silu(const __grid_constant__ Map<const T> x, const __grid_constant__ Map<const T> weight,
            const T* bias, const __grid_constant__ Map<T> out, unsigned m, unsigned n, unsigned k) {
    auto& memory = tile::shared_memory<Memory<T, Depth, Stages>>();
    auto& queue = memory.queue;
    if (threadIdx.x == 0) queue.open(warps);
    const unsigned across = (n + width - 1) / width, jobs = (m + height - 1) / height * across;

    const auto produce = [&] {
        for (unsigned job = blockIdx.x, item = 0; job < jobs; job += gridDim.x) {
            for (unsigned step = 0; step < k; step += Depth) {
                queue.push(item++, [&](auto& stage, auto& copy) {
                    copy(stage.x, x, job / across * height, step);
                    copy(stage.weight, weight, job % across * width, step);
                });
            }
        }
    };
    const auto consume = [&] {
        const unsigned group = tile::group_index(), warp = tile::warp_index();
        const tile::Matrix<const T, 1, unsigned> bias_row{bias, 1, n, 0, 1};
        tile::Registers<float, 16, width> sums;
        for (unsigned job = blockIdx.x, item = 0; job < jobs; job += gridDim.x) {
            for (unsigned step = 0; step < k; step += Depth, ++item) {
                const auto& stage = queue.await(item);
                tile::start_product(sums, tile::rows<64>(stage.x, group), tile::transposed(stage.weight), step > 0);
                // This product stays under way while the stage before it is handed back.
                tile::finish_products<1>();
                if (step > 0) queue.release(item - 1);
            }
            const unsigned top = job / across * height + 16 * warp, left = job % across * width;
            const auto biases = tile::load<T, 1, width>(bias_row.from(0, left));
            tile::finish_products(sums);
            queue.release(item - 1);

            const auto silu = [](float sum, float bias) { return __fdividef(sum + bias, 1 + __expf(-(sum + bias))); };
            tile::start_store(out, memory.staging[warp], tile::map(silu, sums, biases), top, left);
        }
    };
    tile::specialize<groups>(produce, consume);
}
