// Moves between the lanes of an AMD wave that are operands of an instruction (DPP). A shuffle goes through the unit
// that serves shared memory, and is waited for.
#ifndef OPARG_AMD_LANES_H
#define OPARG_AMD_LANES_H

#include <oparg/dialect.h>

namespace oparg::dpp {

// Which lane is read. A quad has 4 lanes and a row 16.
enum Pattern {
    swap_neighbours = 0xb1,
    swap_pairs = 0x4e,
    mirror_half_row = 0x141,
    mirror_row = 0x140,
    // Only before gfx10.
    last_of_previous_row = 0x142,
    last_of_first_half = 0x143,
};

// Passes each 32 bits of a value through `move`.
template <class T, class Move> OPARG_INLINE T by_words(T value, Move move) {
    int words[(sizeof(T) + 3) / 4] = {};
    __builtin_memcpy(words, &value, sizeof(T));
#pragma unroll
    for (int& word : words) word = move(word);
    __builtin_memcpy((void*)&value, words, sizeof(T));
    return value;
}

// A lane for which the pattern names none gets zeros.
template <Pattern From, class T> OPARG_INLINE T read(T value) {
    return by_words(value, [](int word) { return __builtin_amdgcn_update_dpp(0, word, From, 0xf, 0xf, true); });
}

template <int Lane, class T> OPARG_INLINE T read_lane(T value) {
    return by_words(value, [](int word) { return __builtin_amdgcn_readlane(word, Lane); });
}

#if OPARG_WARP_SIZE == 32
// From the lane at the same place in a wave's other row.
OPARG_INLINE int from_other_row(int word) {
    word = __builtin_amdgcn_permlanex16(word, word, 0x76543210, 0xfedcba98, false, false);
    // ROCm 6.3 would move it into a later branch that only some lanes take, where the other row is switched off.
    asm volatile("" : "+v"(word));
    return word;
}
#endif

// As `warp_reduce`. After each step a group's lanes agree, so any lane of the neighbouring group will do for the next.
template <class T, class Combine> OPARG_INLINE T reduce(T value, Combine combine, int lanes) {
    if (lanes > 1) value = combine(value, read<swap_neighbours>(value));
    if (lanes > 2) value = combine(value, read<swap_pairs>(value));
    if (lanes > 4) value = combine(value, read<mirror_half_row>(value));
    if (lanes > 8) value = combine(value, read<mirror_row>(value));
    if (lanes <= 16) return value;
#if OPARG_WARP_SIZE == 32
    return combine(value, by_words(value, [](int word) { return from_other_row(word); }));
#else
    // From here on only the last lanes are right.
    value = combine(value, read<last_of_previous_row>(value));
    if (lanes > 32) return read_lane<63>(combine(value, read<last_of_first_half>(value)));
    return by_words(value, [](int word) {
        const int first = __builtin_amdgcn_readlane(word, 31), second = __builtin_amdgcn_readlane(word, 63);
        return __lane_id() < 32 ? first : second;
    });
#endif
}

}  // namespace oparg::dpp

#endif
