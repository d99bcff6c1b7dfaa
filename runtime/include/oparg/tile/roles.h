// Warps of one block that run different code, and the barriers by which they wait for each other.
//
// Hopper has instructions for these. Elsewhere a barrier is a counter, and a warp that must wait goes through the
// block's own barrier until that is high enough. The block's barrier does not ask where its warps are, nor wait for
// those that have ended, so some warp can always go on.
#ifndef OPARG_TILE_ROLES_H
#define OPARG_TILE_ROLES_H

#include <oparg/tile/layout.h>

namespace oparg::tile {

constexpr int group_warps = 4;

// The number of this warp's group: the four that multiply and store together.
OPARG_INLINE unsigned group_index() {
#if OPARG_TILE_HOPPER
    // The shuffle tells the compiler that the lanes agree.
    return __shfl_sync(0xffffffff, threadIdx.x / (group_warps * warp_size), 0);
#else
    return warp_index() / group_warps;
#endif
}

namespace detail {

constexpr int max_groups = 3;

#if OPARG_TILE_HOPPER

OPARG_INLINE unsigned shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// True for one lane of the warp, and always the same.
OPARG_INLINE bool is_elected() {
    unsigned elected;
    asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
    return elected;
}

OPARG_INLINE void sync_group() {
    asm volatile("bar.sync %0, 128;" ::"r"(1 + group_index()) : "memory");
}

#else

// Calls `update` in one lane, once the warp's earlier accesses are done, and gives all lanes its result.
template <class Update> OPARG_INLINE unsigned for_the_warp(Update update) {
    __threadfence_block();
    __syncwarp();
    return __shfl(threadIdx.x % warp_size == 0 ? update() : 0, 0);
}

// Gives the count before.
OPARG_INLINE unsigned count_warp(unsigned& count) { return for_the_warp([&] { return atomicAdd(&count, 1u); }); }

// The swap changes nothing, but reads atomically.
OPARG_INLINE unsigned read_count(unsigned& count) { return for_the_warp([&] { return atomicCAS(&count, 0u, 0u); }); }

OPARG_INLINE void await_count(unsigned& count, unsigned wanted) {
    while (read_count(count) < wanted) __syncthreads();
    __syncthreads();
}

OPARG_INLINE unsigned& group_count(unsigned group) {
    __shared__ unsigned counts[max_groups];
    return counts[group];
}

OPARG_INLINE void sync_group() {
    unsigned& count = group_count(group_index());
    await_count(count, (count_warp(count) / group_warps + 1) * group_warps);
}

#endif

// On Hopper one warp keeps the copy engine busy. Elsewhere a whole group moves the elements itself.
constexpr int producer_warps = OPARG_TILE_HOPPER ? 1 : group_warps;

}  // namespace detail

// It lives in shared memory, and goes through rounds 0, 1, 2 and so on. A round ends once enough warps have arrived.
class Barrier {
public:
    // One thread calls this before `specialize`.
    OPARG_INLINE void open(unsigned warps) {
#if OPARG_TILE_HOPPER
        asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(detail::shared_address(this)), "r"(warps) : "memory");
#else
        arrivals = 0;
        each_round = warps;
#endif
    }

    // Counts this warp, which goes on at once.
    OPARG_ROUTINE void arrive() {
#if OPARG_TILE_HOPPER
        __syncwarp();
        if (detail::is_elected()) {
            asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(detail::shared_address(this)) : "memory");
        }
#else
        detail::count_warp(arrivals);
#endif
    }

    // Waits until so many rounds have ended. Hopper keeps only whether the count is odd, so it must be that or one less.
    OPARG_ROUTINE void await(unsigned rounds) {
#if OPARG_TILE_HOPPER
        asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again; }"
                     ::"r"(detail::shared_address(this)), "r"(~rounds & 1) : "memory");
#else
        expect_ended(rounds - (rounds > 0), rounds);
        detail::await_count(arrivals, rounds * each_round);
        expect_ended(rounds, rounds);
#endif
    }

private:
    alignas(8) unsigned arrivals;
    unsigned each_round;

    OPARG_INLINE void expect_ended([[maybe_unused]] unsigned least, [[maybe_unused]] unsigned most) {
#ifdef OPARG_HOST
        const unsigned ended = detail::read_count(arrivals) / each_round;
        detail::expect(least <= ended && ended <= most, "a warp waits for the round under way, or for the one before");
#endif
    }
};

// Waits until this warp's or group's stores have read their shared tiles. Each warp of it calls this.
OPARG_INLINE void finish_stores() {
#if OPARG_TILE_HOPPER
    asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
#endif
}

// The block has `Groups + 1` groups along x. Once all have come here, the first `Groups` call `consume()`, and the last
// calls `produce()` to fill their queues. Neither may use the block's barrier, and the kernel must then end.
template <int Groups, class Produce, class Consume> OPARG_INLINE void specialize(Produce produce, Consume consume) {
    static_assert(Groups >= 1 && Groups <= detail::max_groups, "one to three groups consume");
    detail::expect(blockDim.x == (Groups + 1) * group_warps * warp_size && blockDim.y * blockDim.z == 1,
                   "the block has one more group than `specialize` was told of, along x");
#if OPARG_TILE_HOPPER
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncthreads();
    // The producer gives the consumers most of its registers.
    if (group_index() == Groups) {
        if constexpr (Groups > 1) asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Groups == 2 ? 40 : 32));
        if (__shfl_sync(0xffffffff, warp_index(), 0) % group_warps == 0) produce();
    } else {
        if constexpr (Groups > 1) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Groups == 2 ? 232 : 160));
        consume();
        finish_stores();
    }
#else
    if (threadIdx.x < Groups) detail::group_count(threadIdx.x) = 0;
    __syncthreads();
    if (group_index() == Groups) produce();
    else consume();
#endif
}

}  // namespace oparg::tile

#endif
