// For correlations in which each channel is a group of its own.
#pragma once

#include "patches.h"

constexpr int taps = Down::taps * Across::taps;
// Two blocks are worth the limit on registers, while the taps leave room for the rest.
#define DEPTHWISE_BOUNDS __launch_bounds__(MAX_THREADS, taps <= FEW_WEIGHTS ? 2 : 1)

// Calls `visit(row, column)` for each of a patch's outputs. This and the next are for the rare sums that are worked out
// term by term.
template <class Visit> OPARG_INLINE void each_output(const Patch& patch, Visit visit) {
#pragma unroll 1
    for (int at = 0; patch.exists && at < patch.rows.count * COLUMNS; ++at) {
        if (at % COLUMNS < patch.columns.count) visit(at / COLUMNS, at % COLUMNS);
    }
}

// The input that a tap of one of a patch's outputs reads, or null if it reads none.
template <class T>
OPARG_INLINE T* input_of(const Images<T>& input, const Tile& tile, const Patch& patch, int row, int column, int tap) {
    const int down = Down::input(row, tap / Across::taps), across = Across::input(column, tap % Across::taps);
    const unsigned input_row = Down::first_input(patch.rows.first) + down;
    const unsigned input_column = Across::first_input(patch.columns.first) + across;
    if (down < 0 || across < 0 || input_row >= input.dims[1] || input_column >= input.dims[2]) return nullptr;
    return &input(tile.image, input_row, input_column, tile.channels.first + patch.channel);
}

// ROCm 6 loses sight of where those point, and would use the slower instructions that also reach shared memory.
template <class T> OPARG_INLINE float global_value(const T* address) {
#ifdef OPARG_AMD
    address = (const T*)(const __attribute__((address_space(1))) T*)uintptr_t(address);
#endif
    return *address;
}
