// Attention over spans of the keys, and how those are put together.
#pragma once

#include "attention.h"

// Attention over some of the keys is a row of floats: the highest score, the total weight, and the weighted sums.
constexpr int highest_at = 0, total_at = 1, sums_at = SUMS_AT;

// `Width` columns of such a row.
template <int Width> struct Merged {
    float highest = -INFINITY, total = 0;
    oparg::Vector<float, Width> sums{};

    // Makes the weights relative to a score that is no lower.
    OPARG_INLINE void raise_to(float peak) {
        const float shrink = weight_of(highest, peak);
        highest = peak;
        total *= shrink;
#pragma unroll
        for (int at = 0; at < Width; ++at) sums[at] *= shrink;
    }

    OPARG_INLINE void add(const float* row, unsigned column) {
        const auto added = oparg::load<Width>(row + sums_at + column);
        raise_to(fmaxf(highest, row[highest_at]));
        const float weight = weight_of(row[highest_at], highest);
        total += weight * row[total_at];
#pragma unroll
        for (int at = 0; at < Width; ++at) sums[at] += weight * added[at];
    }

    OPARG_INLINE void store_row(float* row, unsigned column) const {
        oparg::store(row + sums_at + column, sums);
        if (column != 0) return;
        row[highest_at] = highest;
        row[total_at] = total;
    }

    template <class T> OPARG_INLINE void store_result(T* address) const {
        auto results = sums;
#pragma unroll
        for (int at = 0; at < Width; ++at) results[at] *= normalizer(total);
        oparg::store(address, oparg::convert<T>(results));
    }
};

// Merges some columns of `count` rows, which start `stride` apart.
template <int Width> OPARG_INLINE auto merge(const float* rows, unsigned count, unsigned stride, unsigned column) {
    Merged<Width> merged;
#pragma unroll 4
    for (unsigned row = 0; row < count; ++row) merged.add(rows + size_t(row) * stride, column);
    return merged;
}
