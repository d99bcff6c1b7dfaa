// Attention over spans of the keys, and how those are put together.
#pragma once

#include "attention.h"

// Attention over some of the keys is a row of floats: the highest score, the total weight, and the weighted sums.
constexpr int highest_at = 0, total_at = 1, sums_at = 2;

struct Merged {
    float highest, total, sum;
};

// Merges one column of `count` such rows, which start `stride` apart.
OPARG_INLINE Merged merge(const float* rows, unsigned count, unsigned stride, unsigned column) {
    Merged merged{-INFINITY, 0, 0};
#pragma unroll 8
    for (unsigned row = 0; row < count; ++row) merged.highest = fmaxf(merged.highest, rows[row * stride + highest_at]);
#pragma unroll 8
    for (unsigned row = 0; row < count; ++row) {
        const float weight = weight_of(rows[row * stride + highest_at], merged.highest);
        merged.total += weight * rows[row * stride + total_at];
        merged.sum += weight * rows[row * stride + sums_at + column];
    }
    return merged;
}
