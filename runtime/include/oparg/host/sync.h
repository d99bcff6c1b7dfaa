// Barriers, shuffles and votes: everything for which a thread waits on others.
#ifndef OPARG_HOST_SYNC_H
#define OPARG_HOST_SYNC_H

#include <oparg/host/language.h>

// For the functions that `oparg/host/watch.h` calls, which must not call it in turn.
#if defined(__clang__) && __clang_major__ >= 14
#define OPARG_UNWATCHED __attribute__((noinline, disable_sanitizer_instrumentation))
#else
#define OPARG_UNWATCHED __attribute__((noinline, no_sanitize("thread")))
#endif

namespace oparg::host {

enum Wait : uint32_t {
    barrier = 0,  // the sum of `value` over the block
    shuffle = 1,  // `value` of lane `lane`, or the caller's own if that lane takes no part
    ballot = 2,   // the lanes whose `value` is not zero
    access = 3,   // no wait: `value` bytes at the address `mask` are touched, as `oparg/host/watch.h` reports
};
using WaitFn = uint64_t (*)(void* fiber, uint32_t op, uint64_t mask, uint64_t value, uint32_t lane);

static thread_local WaitFn current_wait;
static thread_local void* current_fiber;

// The runtime gives a kernel fibers exactly when this name is in its symbol table.
static __attribute__((unused)) OPARG_UNWATCHED
uint64_t oparg_host_wait(Wait op, uint64_t mask, uint64_t value, uint32_t lane) {
    void* const fiber = current_fiber;
    if (!fiber) return op == ballot ? value != 0 : value;
    const unsigned x = threadIdx.x, y = threadIdx.y, z = threadIdx.z;
    const uint64_t answer = current_wait(fiber, op, mask, value, lane);
    threadIdx = {x, y, z};
    current_fiber = fiber;
    return answer;
}

constexpr uint64_t all_lanes = ~0ull;

// Kernels written for 32 lanes say "every lane" with 0xffffffff; it means the same on a wider warp.
static inline uint64_t widen(uint64_t mask, size_t mask_size) {
    return mask_size == 4 && uint32_t(mask) == 0xffffffffu ? all_lanes : mask;
}

static inline uint64_t block_sum(uint64_t value) { return oparg_host_wait(barrier, all_lanes, value, 0); }

template <class Mask> static inline uint64_t vote(Mask mask, bool yes) {
    if constexpr (warpSize == 1) return yes;
    else return oparg_host_wait(ballot, widen(mask, sizeof mask), yes, 0);
}

template <class Mask, class Value> static inline Value value_of_lane(Mask mask, Value value, unsigned lane) {
    using namespace traits;
    const uint64_t bits = bytes_as<word<Value>>(value);
    if constexpr (warpSize == 1) return value;
    else return bytes_as<Value>(oparg_host_wait(shuffle, widen(mask, sizeof mask), bits, lane % warpSize));
}

}  // namespace oparg::host

static inline void __syncthreads() { oparg::host::block_sum(0); }
static inline int __syncthreads_count(int vote) { return int(oparg::host::block_sum(vote != 0)); }
static inline int __syncthreads_and(int vote) { return oparg::host::block_sum(vote == 0) == 0; }
static inline int __syncthreads_or(int vote) { return oparg::host::block_sum(vote != 0) != 0; }

static inline unsigned __lane_id() {
    return ((threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x) % warpSize;
}

template <class Mask>
static inline uint64_t __ballot_sync(Mask mask, int vote) { return oparg::host::vote(mask, vote); }
template <class Mask> static inline int __any_sync(Mask mask, int vote) { return __ballot_sync(mask, vote) != 0; }
template <class Mask> static inline int __all_sync(Mask mask, int vote) { return __ballot_sync(mask, !vote) == 0; }
template <class Mask> static inline void __syncwarp(Mask mask) { __ballot_sync(mask, 1); }
static inline uint64_t __ballot(int vote) { return __ballot_sync(oparg::host::all_lanes, vote); }
static inline int __any(int vote) { return __ballot(vote) != 0; }
static inline int __all(int vote) { return __ballot(!vote) == 0; }
static inline uint64_t __activemask() { return __ballot(1); }
static inline void __syncwarp() { __ballot(1); }

// `width` cuts the warp into groups. `self` is this lane, and `first` the first lane of its group.
#define OPARG_SHUFFLE(name, source)                                                                   \
    template <class Mask, class Value>                                                                \
    static inline Value name##_sync(Mask mask, Value value, unsigned lane, int width = warpSize) {    \
        const unsigned size = width < warpSize ? width : warpSize;                                    \
        const unsigned self = __lane_id(), first = self & ~(size - 1);                                \
        return oparg::host::value_of_lane(mask, value, source);                                       \
    }                                                                                                 \
    template <class Value> static inline Value name(Value value, unsigned lane, int width = warpSize) { \
        return name##_sync(oparg::host::all_lanes, value, lane, width);                               \
    }
OPARG_SHUFFLE(__shfl, first + (lane & (size - 1)))
OPARG_SHUFFLE(__shfl_up, lane <= self - first ? self - lane : self)
OPARG_SHUFFLE(__shfl_down, lane < first + size - self ? self + lane : self)
OPARG_SHUFFLE(__shfl_xor, (self ^ lane) < first + size ? self ^ lane : self)
#undef OPARG_SHUFFLE

#endif
