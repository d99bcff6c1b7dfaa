// What the two kernels on boxes share. Their blocks stay for many items of work, and each has one producer and GROUPS
// groups of consumers.
#pragma once

#include <oparg/tile.h>

#include <type_traits>

#include "divisor.h"

namespace tile = oparg::tile;
template <class T, int Rank> using View = oparg::View<T, Rank, unsigned>;
template <class T, int Rank> using Map = tile::TensorMap<const T, Rank>;

constexpr int groups = GROUPS, warps = groups * tile::group_warps, columns = COLUMNS;
constexpr int threads = (warps + tile::group_warps) * oparg::warp_size;
// The terms of one step along the inner dim, and the rows of one group's product.
constexpr int depth = 64, group_rows = 64;
// Matrix cores round their sums towards zero. For pieces of f32, sums move to a total after a few steps.
constexpr bool is_exact = IS_EXACT;
constexpr int exact_steps = EXACT_STEPS;

using Sums = tile::Registers<float, 16, columns>;

// Calls `visit(item)` for this block's items. Every other round runs backwards, as the first items may be the longest.
template <class Visit> OPARG_INLINE void for_each_item(unsigned items, Visit visit) {
    unsigned own = blockIdx.x;
#pragma unroll 1
    for (unsigned first = 0; first + own < items; first += gridDim.x, own = gridDim.x - 1 - own) visit(first + own);
}

OPARG_INLINE unsigned lane() { return threadIdx.x % oparg::warp_size; }

// The offset of a row that is not stored.
constexpr unsigned nowhere = ~0u;

template <class Out> using Staging = tile::Shared<Out, 16, 128 / sizeof(Out)>;

// Where a warp's sums go. From `first_lane` on, each lane has the offset of one row.
template <class Out> struct Results {
    static constexpr unsigned band = Staging<Out>::columns, width = 16 / sizeof(Out);

    Out* data;
    unsigned own_offset, first_lane, column_step, count;

    // The whole warp calls this.
    OPARG_INLINE unsigned offset_of(unsigned row) const { return __shfl(own_offset, first_lane + row); }

    // Sums go by way of shared memory, a band of columns at a time, so that neighbouring lanes write neighbours.
    template <bool InVectors> OPARG_INLINE void store(Staging<Out>& staging, const Sums& sums) const {
#pragma unroll
        for (unsigned left = 0; left < columns; left += band) {
            const auto within_band = [&](unsigned row, unsigned column) {
                return tile::Place<Out, width>{staging(row, column % band).address, column / band == left / band};
            };
            tile::store(within_band, sums);
            __syncwarp();
            if constexpr (InVectors) write_rows(staging, left);
            else write_columns(staging, left);
            __syncwarp();
        }
    }

    OPARG_INLINE void write_rows(const Staging<Out>& staging, unsigned left) const {
        const unsigned down = lane() / 8, across = lane() % 8 * width;
        unsigned starts[4];
        uint4 vectors[4];
#pragma unroll
        for (int pass = 0; pass < 4; ++pass) {
            starts[pass] = offset_of(4 * pass + down);
            vectors[pass] = *(const uint4*)staging(4 * pass + down, across).address;
        }
#pragma unroll
        for (int pass = 0; pass < 4; ++pass) {
            const bool exists = (starts[pass] != nowhere) & (left + across < count);
            if (exists) *(uint4*)(data + (starts[pass] + across) + left) = vectors[pass];
        }
    }

    OPARG_INLINE void write_columns(const Staging<Out>& staging, unsigned left) const {
        const unsigned row = lane() % 16, start = offset_of(row), end = start == nowhere ? 0 : min(count, left + band);
#pragma unroll 1
        for (unsigned column = left + lane() / 16 * width; column < end; column += 2 * width) {
            const auto values = oparg::load<width>(staging(row, column - left).address);
            Out* target = data + (start + column * column_step);
            if (column + width <= end) {
#pragma unroll
                for (unsigned next = 0; next < width; ++next) target[next * column_step] = values[next];
                continue;
            }
#pragma unroll 1
            for (unsigned next = column; next < end; ++next, target += column_step) {
                *target = *staging(row, next - left).address;
            }
        }
    }

    OPARG_INLINE bool may_get_nan(const Sums& sums) const {
        bool found = false;
        const auto look = [&](unsigned row, unsigned, float sum) {
            return found |= isnan(sum) & (offset_of(row) != nowhere);
        };
        tile::map_at(look, tile::reduce_rows(sums, oparg::Sum()));
        return __any(found);
    }

    // Works out again each NaN that was stored, as `sum_at(row, column)`. A box brings stray terms, which have a zero
    // for one factor. They change no sum, unless the other is an infinity or a NaN.
    template <class SumAt> OPARG_INLINE void mend(SumAt sum_at) const {
#pragma unroll 1
        for (unsigned row = 0; row < 16; ++row) {
            __syncwarp();
            const unsigned offset = offset_of(row);
#pragma unroll 1
            for (unsigned column = lane(); offset != nowhere && column < count; column += oparg::warp_size) {
                Out& result = data[offset + column * column_step];
                if (isnan(float(result))) result = oparg::cast<Out>(float(sum_at(row, column)));
            }
        }
    }
};
