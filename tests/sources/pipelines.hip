#include <oparg/tile.h>

namespace tile = oparg::tile;
template <class T, int Rank> using Map = tile::TensorMap<T, Rank>;

// `a · b` for 64 by `steps * Depth` and that by Columns, from factors in each form, of which bytes have only the first.
// The maps that end in `_turned` are of transposes. A queue of two stages goes round.
template <class T, class Sum, int Depth, int Columns>
__global__ void __launch_bounds__(2 * tile::group_warps * oparg::warp_size, 1)
group_products(const __grid_constant__ Map<const T, 2> a, const __grid_constant__ Map<const T, 2> a_turned,
               const __grid_constant__ Map<const T, 2> b, const __grid_constant__ Map<const T, 2> b_turned,
               const __grid_constant__ Map<Sum, 3> out, unsigned steps) {
    struct Stage {
        tile::Shared<T, 64, Depth> a;
        tile::Shared<T, Depth, 64> a_turned;
        tile::Shared<T, Depth, Columns> b;
        tile::Shared<T, Columns, Depth> b_turned;
    };
    struct Memory {
        tile::Shared<Sum, 64, 32> staging;
        tile::Queue<Stage, 2> queue;
    };
    constexpr unsigned forms = sizeof(T) == 1 ? 1 : 6;
    auto& memory = tile::shared_memory<Memory>();
    if (threadIdx.x == 0) memory.queue.open(tile::group_warps);

    const auto produce = [&] {
        for (unsigned item = 0; item < forms * steps; ++item) {
            memory.queue.push(item, [&, inner = item % steps * Depth](Stage& stage, auto& copy) {
                copy(stage.a, a, 0, inner);
                copy(stage.a_turned, a_turned, inner, 0);
                copy(stage.b, b, inner, 0);
                copy(stage.b_turned, b_turned, 0, inner);
            });
        }
    };
    const auto multiply = [&](unsigned form, auto left, auto right) {
        tile::Registers<Sum, 16, Columns> sums(1);
        for (unsigned step = 0; step < steps; ++step) {
            const Stage& stage = memory.queue.await(form * steps + step);
            tile::start_product(sums, left(stage), right(stage), step > 0);
            tile::finish_products(sums);
            memory.queue.release(form * steps + step);
        }
        tile::start_store(out, memory.staging, sums, form, 0, 0);
    };
    tile::specialize<1>(produce, [&] {
        const auto plain = [](const Stage& stage) { return tile::rows<64>(stage.a, 0); };
        const auto by_inner = [](const Stage& stage) { return tile::transposed(stage.b_turned); };
        multiply(0, plain, by_inner);
        if constexpr (forms > 1) {
            const auto turned = [](const Stage& stage) { return tile::transposed(stage.a_turned); };
            const auto held = [](const Stage& stage) {
                return tile::load<T, 16, Depth>(tile::rows<16>(stage.a, tile::warp_index()));
            };
            const auto by_columns = [](const Stage& stage) { return tile::rows<Depth>(stage.b, 0); };
            multiply(1, plain, by_columns);
            multiply(2, turned, by_inner);
            multiply(3, turned, by_columns);
            multiply(4, held, by_inner);
            multiply(5, held, by_columns);
        }
    });
}

// Takes a box of `x` from row -1 and column `left` on. The second group adds `shifts` to each row, and then the first
// writes them all.
__global__ void __launch_bounds__(3 * tile::group_warps * oparg::warp_size, 1)
boxes(const __grid_constant__ Map<const float, 3> x, const __grid_constant__ Map<const float, 1> shifts,
      const __grid_constant__ Map<float, 2> out, int left) {
    struct Stage {
        tile::Shared<float, 64, 32> x;
        alignas(128) float shifts[32];
    };
    struct Memory {
        tile::Shared<float, 16, 32> staging[tile::group_warps];
        tile::Queue<Stage, 1> queue;
        tile::Barrier changed;
    };
    auto& memory = tile::shared_memory<Memory>();
    if (threadIdx.x == 0) {
        memory.queue.open(2 * tile::group_warps);
        memory.changed.open(tile::group_warps);
    }
    const auto produce = [&] {
        memory.queue.push(0, [&](Stage& stage, auto& copy) {
            copy(stage.x, x, 0, -1, left);
            copy(stage.shifts, shifts, 0);
        });
    };
    tile::specialize<2>(produce, [&] {
        Stage& stage = memory.queue.await(0);
        const unsigned warp = tile::warp_index() % tile::group_warps;
        const auto own = tile::rows<16>(stage.x, warp);
        if (tile::group_index() == 1) {
            const auto shift = [&](unsigned, unsigned column, float value) { return value + stage.shifts[column]; };
            tile::store(own, tile::map_at(shift, tile::load<float, 16, 32>(own)));
            memory.changed.arrive();
        } else {
            memory.changed.await(1);
            tile::start_store(out, memory.staging[warp], tile::load<float, 16, 32>(own), 16 * warp, 0);
        }
    });
}
