// A ring of stages in shared memory, which the producer of `specialize` fills and its consumers read.
#ifndef OPARG_TILE_QUEUE_H
#define OPARG_TILE_QUEUE_H

#include <oparg/tile/tensor_map.h>

namespace oparg::tile {
namespace detail {

// What `Queue::push` hands to its function.
struct Copier {
    Barrier& filled;
    unsigned bytes;

    template <class Tile, class T, int Rank, class... Corner>
    OPARG_INLINE void operator()(Tile& tile, const TensorMap<const T, Rank>& map, Corner... corner) {
        to_row(0, tile, map, corner...);
    }

    // Fills the rows of a tile from `top` on, which starts a multiple of 128 bytes into a panel.
    template <class Tile, class T, int Rank, class... Corner>
    OPARG_INLINE void to_row(unsigned top, Tile& tile, const TensorMap<const T, Rank>& map, Corner... corner) {
        static_assert(traits::same<T, typename Panels<Tile>::Element>, "a map and its tile must have one type");
        static_assert(sizeof...(Corner) == Rank, "give one index for each dim");
        const int at[Rank] = {int(corner)...};
#if OPARG_TILE_HOPPER
        move_boxes<true>(tile, map, at, shared_address(&filled), top);
        bytes += Panels<Tile>::count * map.box_bytes_;
#else
        move_boxes<true, producer_warps>(tile, map, at, top);
#endif
    }
};

}  // namespace detail

// Items are numbered from 0, and each consumer takes every one in turn.
template <class Stage, int Count> class Queue {
    Stage stages[Count];
    Barrier filled[Count], emptied[Count];

public:
    // One thread calls this before `specialize`, with the number of warps that release each item.
    OPARG_INLINE void open(unsigned warps) {
        for (int slot = 0; slot < Count; ++slot) {
            filled[slot].open(detail::producer_warps);
            emptied[slot].open(warps);
        }
    }

    // Waits for a free stage, and calls `fill(stage, copy)`. That calls `copy(tile, map, corner...)`, and may store values
    // that every thread agrees on. One thread runs it, or several.
    template <class Fill> OPARG_INLINE void push(unsigned item, Fill fill) {
        const unsigned slot = item % Count;
        detail::Copier copy{filled[slot], 0};
        emptied[slot].await(item / Count);
#if OPARG_TILE_HOPPER
        if (!detail::is_elected()) return;
        fill(stages[slot], copy);
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
                     ::"r"(detail::shared_address(&filled[slot])), "r"(copy.bytes) : "memory");
#else
        fill(stages[slot], copy);
        filled[slot].arrive();
#endif
    }

    OPARG_INLINE Stage& await(unsigned item) {
        filled[item % Count].await(item / Count + 1);
        return stages[item % Count];
    }

    // Says that this warp, and each product that it started, has done with an item.
    OPARG_INLINE void release(unsigned item) { emptied[item % Count].arrive(); }
};

}  // namespace oparg::tile

#endif
