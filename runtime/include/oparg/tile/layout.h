// Which elements of a tile each lane of a warp holds.
//
// The lanes form a grid that repeats over the tile, and each has a vector of neighbouring columns wherever it falls:
//
//     like NVIDIA: 8 down, 4 across          like AMD: 16 down, 4 or 2 across
//     column  0 2 4 6   8 ...                column  0  8  16 24   32 ...
//     row 0   0 1 2 3   0                    row 0   0  16 32 48   0
//     row 1   4 5 6 7   4                    row 1   1  17 33 49   1
//
// Matrix instructions take their left operand and leave their sums in this form, so one product can feed the next.
#ifndef OPARG_TILE_LAYOUT_H
#define OPARG_TILE_LAYOUT_H

#include <oparg/reduce.h>
#include <oparg/vector.h>
#ifdef OPARG_HOST
#include <cassert>
#endif

// A GPU keeps an array in registers only if its loops are unrolled. On the host that would only slow the compiler,
// as would a copy of a long routine for each call.
#ifdef OPARG_HOST
#define OPARG_UNROLL
#define OPARG_ROUTINE __noinline__ inline
#else
#define OPARG_ROUTINE OPARG_INLINE
#define OPARG_UNROLL _Pragma("unroll")
#endif

#if defined(OPARG_NVIDIA) || (defined(OPARG_HOST) && OPARG_WARP_SIZE == 32)
#define OPARG_TILE_LIKE_NVIDIA 1
#else
#define OPARG_TILE_LIKE_NVIDIA 0
#endif

// Only this architecture has `wgmma`. Those after it have the copy engine, but are not told apart from those before.
#if defined(OPARG_NVIDIA) && defined(__CUDA_ARCH_FEAT_SM90_ALL)
#define OPARG_TILE_HOPPER 1
#else
#define OPARG_TILE_HOPPER 0
#endif

namespace oparg::tile {

// This warp's number in a block along x.
OPARG_INLINE unsigned warp_index() {
#ifdef OPARG_AMD
    // So that what follows from it is worked out once for the wave.
    return __builtin_amdgcn_readfirstlane(threadIdx.x / warp_size);
#else
    return threadIdx.x / warp_size;
#endif
}

namespace detail {

// Host devices check what the caller promises, where a GPU would give wrong results.
OPARG_INLINE void expect([[maybe_unused]] bool holds, [[maybe_unused]] const char* promise) {
#ifdef OPARG_HOST
    if (!holds) assertion_failed("oparg/tile.h", __LINE__, promise);
#endif
}

constexpr bool like_nvidia = OPARG_TILE_LIKE_NVIDIA;
constexpr int lanes_down = warp_size == 1 ? 1 : like_nvidia ? 8 : 16, lanes_across = warp_size / lanes_down;
constexpr int neighbours = like_nvidia ? 2 : 8;

// How far apart the numbers of neighbouring lanes are.
constexpr int step_down = like_nvidia ? lanes_across : 1, step_across = like_nvidia ? 1 : lanes_down;

// AMD's compiler would work out all that follows from a thread's number ahead of a loop, and then spill it. This gives
// the number in a way that it cannot see through.
OPARG_INLINE unsigned thread_here() {
    unsigned thread = threadIdx.x;
#ifdef OPARG_AMD
    asm volatile("" : "+v"(thread));
#endif
    return thread;
}

struct Lane {
    unsigned down, across;

    static OPARG_INLINE Lane own() {
        const unsigned lane = thread_here() % warp_size;
        return {lane / step_down % lanes_down, lane / step_across % lanes_across};
    }

    // Where the lane's row or column of this number is in a tile.
    OPARG_INLINE unsigned row(int own) const { return own * lanes_down + down; }
    OPARG_INLINE unsigned column(int own) const {
        return (own / neighbours * lanes_across + across) * neighbours + own % neighbours;
    }
};

template <int First, int... Rest> constexpr int largest = First;
template <int First, int Second, int... Rest>
constexpr int largest<First, Second, Rest...> = largest<(First > Second ? First : Second), Rest...>;

template <int First, int Second> constexpr int lesser = First < Second ? First : Second;

// The elements that one instruction moves, of `Width` that are neighbours.
template <class T, int Width> constexpr int at_once = lesser<Width, 16 / sizeof(T)>;

}  // namespace detail
}  // namespace oparg::tile

#endif
