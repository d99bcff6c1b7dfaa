// Votes and shuffles among an exact set of a warp's lanes, which mean the same on every target.
#ifndef OPARG_LANES_H
#define OPARG_LANES_H

#include <oparg/dialect.h>

namespace oparg::lanes {

using Mask = unsigned long long;

// `host` has warps of one lane, but it runs 32 threads together, so that they can form a cooperative group.
constexpr unsigned together = OPARG_WARP_SIZE < 32 ? 32 : OPARG_WARP_SIZE;

OPARG_INLINE unsigned rank_in_block() { return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x; }

OPARG_INLINE unsigned own() {
#ifdef OPARG_HOST
    return rank_in_block() % together;
#else
    return __lane_id();
#endif
}

OPARG_INLINE constexpr Mask lowest(unsigned count) { return count < 64 ? (1ull << count) - 1 : ~0ull; }

OPARG_INLINE Mask ballot(Mask members, bool vote) {
#if defined(OPARG_HOST)
    return host::oparg_host_wait(host::ballot, members, vote, 0);
#elif defined(OPARG_AMD)
    return __ballot(vote) & members;
#else
    return __ballot_sync(unsigned(members), vote) & members;
#endif
}

OPARG_INLINE void sync(Mask members) {
#if defined(OPARG_HOST)
    ballot(members, true);
#else
    __syncwarp(members);
#endif
}

// The value of any plain type that lane `source` has.
template <class Value> OPARG_INLINE Value shuffle(Mask members, Value value, unsigned source) {
    struct Words { unsigned at[(sizeof(Value) + 3) / 4]; };
    Words words = traits::bytes_as<Words>(value);
#pragma unroll
    for (unsigned& word : words.at) {
#if defined(OPARG_HOST)
        word = unsigned(host::oparg_host_wait(host::shuffle, members, word, source));
#else
        word = __shfl_sync(members, word, int(source));
#endif
    }
    memcpy((void*)&value, &words, sizeof(Value));
    return value;
}

// The members whose value has the same bits as this lane's.
template <class Value> OPARG_INLINE Mask matching(Mask members, Value value) {
    const auto bits = traits::bytes_as<traits::word<Value>>(value);
    Mask peers = 0;
    for (Mask left = members; left != 0;) {
        const bool is_same = shuffle(members, bits, __ffsll((long long)left) - 1) == bits;
        const Mask same = ballot(members, is_same);
        if (is_same) peers = same;
        left &= ~same;
    }
    return peers;
}

}  // namespace oparg::lanes

#endif
