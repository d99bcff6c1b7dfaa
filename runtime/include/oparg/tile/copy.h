// Copies from global memory to a shared tile, which go on while the block computes.
//
// NVIDIA has an instruction for that, from sm_80 and for vectors of 16 bytes. Elsewhere the elements wait in registers.
#ifndef OPARG_TILE_COPY_H
#define OPARG_TILE_COPY_H

#include <oparg/tile/shared.h>

#if defined(OPARG_NVIDIA) && __CUDA_ARCH__ >= 800
#define OPARG_TILE_COPIES_DIRECTLY 1
#else
#define OPARG_TILE_COPIES_DIRECTLY 0
#endif

namespace oparg::tile {
namespace detail {

template <class T> OPARG_INLINE T element_at(const T* address) { return *address; }

template <int Width, class T> OPARG_INLINE Vector<T, Width> load_global(const T* address) {
#ifdef OPARG_AMD
    // Wherever the pointer came from, this avoids the slower instructions that also reach shared memory.
    address = (const T*)(const __attribute__((address_space(1))) T*)uintptr_t(address);
#endif
    return oparg::load<Width>(address);
}

template <int Threads, int Width, class Tile, class From> class Copy {
    using T = typename Tile::Element;
    static constexpr int across = Tile::columns / Width, count = Tile::rows * across;
    static constexpr int passes = (count + Threads - 1) / Threads;
    static constexpr bool is_direct = OPARG_TILE_COPIES_DIRECTLY && sizeof(T) * Width == 16 && traits::same<T, From>;

    Tile* tile;
    Vector<From, Width> held[is_direct ? 1 : passes];

    // Calls `visit(pass, row, column)` for this thread's vectors. Neighbouring threads take neighbouring ones.
    template <class Visit> static OPARG_INLINE void each(unsigned thread, Visit visit) {
        OPARG_UNROLL
        for (int pass = 0; pass < passes; ++pass) {
            const unsigned index = pass * Threads + thread;
            if (count % Threads != 0 && index >= count) break;
            // Spelled out, so that the compiler sees that the column stays.
            constexpr bool is_even = Threads % across == 0;
            const unsigned row = is_even ? thread / across + pass * (Threads / across) : index / across;
            visit(pass, row, (is_even ? thread : index) % across * Width);
        }
    }

public:
    template <class Source> OPARG_INLINE Copy(Tile& target, Source& source) : tile(&target) {
        expect(blockDim.x == Threads && blockDim.y * blockDim.z == 1,
               "the block has the warps that `start_copy` was told of, along x");
#if OPARG_TILE_COPIES_DIRECTLY
        if constexpr (is_direct) {
            // All places come first. A source may read shared memory, and no such read can pass a copy.
            decltype(source(0u, 0u)) places[passes];
            each(threadIdx.x, [&](int pass, unsigned row, unsigned column) { places[pass] = source(row, column); });
            each(threadIdx.x, [&](int pass, unsigned row, unsigned column) {
                const unsigned to = __cvta_generic_to_shared(target(row, column).address);
                asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(places[pass].address),
                             "r"(places[pass].exists ? 16 : 0)
                             : "memory");
            });
            return;
        }
#endif
        // What a source works out for a row or column that stays is worth keeping across a loop.
        each(threadIdx.x, [&](int pass, unsigned row, unsigned column) {
            const auto place = source(row, column);
            const From* const from = place.address;
#ifdef OPARG_HOST
            // A GPU may write at any time from now on. This makes a test fail if the tile is used meanwhile.
            memset((void*)target(row, column).address, 0xff, sizeof(T) * Width);
#endif
            held[pass] = {};
            if (place.exists) held[pass] = load_global<Width>(from);
        });
    }

    OPARG_INLINE void finish_() const {
        if constexpr (!is_direct) {
            each(thread_here(), [&](int pass, unsigned row, unsigned column) {
                if constexpr (traits::same<T, From>) oparg::store((*tile)(row, column).address, held[pass]);
                else oparg::store((*tile)(row, column).address, oparg::convert<T>(held[pass]));
            });
        }
    }
};

}  // namespace detail

// Starts to fill a tile from the top left of a source in global memory. The whole block, of `Warps` warps along x, must
// call it. Nothing may use the tile until the result has been given to `finish_copies`. Elements of another type are
// converted.
template <int Warps, class T, int Rows, int Columns, class Source>
[[nodiscard]] OPARG_INLINE auto start_copy(Shared<T, Rows, Columns>& tile, Source&& source) {
    constexpr int width = detail::at_once<T, decltype(source(0u, 0u))::width>;
    using From = decltype(detail::element_at(source(0u, 0u).address));
    return detail::Copy<Warps * warp_size, width, Shared<T, Rows, Columns>, From>(tile, source);
}

// Completes these copies and all earlier ones, and is a barrier for the block. But those that were given to the last
// `Pending` calls, of which this is one, may still be under way.
template <int Pending = 0, class... Copies> OPARG_INLINE void finish_copies(const Copies&... copies) {
    (copies.finish_(), ...);
#if OPARG_TILE_COPIES_DIRECTLY
    asm volatile("cp.async.commit_group; cp.async.wait_group %0;" ::"n"(Pending) : "memory");
#endif
    __syncthreads();
}

}  // namespace oparg::tile

#endif
