// What the attention kernels for Hopper share. They are for halves in aligned vectors and head sizes of up to `Size`.
//
// A block stays for many jobs. In each it owns some positions of one head, 64 for each group of consumers, while the
// other side streams past in tiles. So no score reaches memory, and each sum has one owner and a fixed order.
#pragma once

#include <oparg/tile.h>

#include "scoring.h"

namespace tile = oparg::tile;
using tile::Registers;

constexpr int groups = GROUPS, warps = groups * tile::group_warps, height = 16 * warps;
// The positions in a tile that streams past, and how many such tiles are in flight.
constexpr int side = SIDE, stages = STAGES;

#define BOUNDS __launch_bounds__((warps + tile::group_warps) * oparg::warp_size, 1)
#define MAP(T) const __grid_constant__ tile::TensorMap<T, 4>

using Scores = Registers<float, 16, side>;

// All that the consumers need to know of a job.
struct Job {
    unsigned batch, head, position;
    // The tiles that stream past. There is at least one.
    int first, steps;
    // Its first position sees from `low` to `high` of the other side. Each side has so many live positions.
    int low, high, own_length, other_length;

    // The tiles end where the keys do, so that no padding is loaded.
    template <class Index> OPARG_INLINE void see_keys(const Window<Index>& window) {
        const auto span = window.keys_of(position, height);
        cover(span, span.end);
        low = position + int(window.low), high = position + int(window.high);
        own_length = window.queries, other_length = window.keys;
    }

    // The tiles start at a whole vector of the queries' statistics. With padding they end before it, and the statistics
    // are shifted to suit.
    template <class Index> OPARG_INLINE void see_queries(const Window<Index>& window, bool is_padded) {
        const auto span = window.queries_of(position, height);
        const unsigned start = span.first / 4 * 4, whole_tiles = (unsigned(span.end) - start + side - 1) / side * side;
        cover(span, is_padded ? window.queries - (window.queries - span.end) / 4 * 4 : start + whole_tiles);
        low = position - int(window.high), high = position - int(window.low);
        own_length = window.keys, other_length = window.queries;
    }

    // What lies before position 0 reads as zero.
    template <class Index> OPARG_INLINE void cover(Span<Index> span, unsigned end) {
        const bool is_empty = span.first >= span.end;
        steps = is_empty ? 1 : (end - unsigned(span.first) + side - 1) / side;
        first = (is_empty ? 0 : int(end)) - steps * side;
    }

    OPARG_INLINE int at(int step) const { return first + step * side; }
};

// What `Jobs` in `schedule.rs` passes.
//
// Under a causal mask their lengths differ. So they go up and down from section to section and end at the shortest, and
// are dealt to the blocks back and forth, which gives each about as much.
struct Jobs {
    // Each of `heads` heads of each of `batch` entries has `tiles` jobs. Heads come in sections that fit in the cache.
    unsigned batch, heads, tiles, section;

    OPARG_INLINE unsigned number(unsigned round) const {
        return round * gridDim.x + (round % 2 ? gridDim.x - 1 - blockIdx.x : blockIdx.x);
    }

    OPARG_INLINE bool has(unsigned round) const { return number(round) < batch * heads * tiles; }

    // Where this block's job of a round is.
    OPARG_INLINE Job locate(unsigned round, bool is_last_longest) const {
        const unsigned own_section = number(round) / (section * tiles), first = own_section * section;
        const unsigned within = number(round) - first * tiles, count = min(section, batch * heads - first);
        const unsigned head = first + within % count, rank = within / count;
        const bool is_reversed = ((batch * heads - 1) / section - own_section) % 2 != is_last_longest;
        return {head / heads, head % heads, (is_reversed ? tiles - 1 - rank : rank) * height};
    }
};

// Tells the compiler that the lanes agree, so that it keeps what follows from this in the warp's own registers.
OPARG_INLINE int uniform(int value) { return __shfl(value, 0); }

// What a warp's 16 positions see of the other side.
struct Sight {
    unsigned position;
    // The first sees from `low` to `high`, of 0 to `length`. So many of them are live.
    int low, high, length, live;

    OPARG_INLINE Sight(const Job& job, int warp)
        : position(job.position + 16 * warp), low(job.low + 16 * warp), high(job.high + 16 * warp),
          length(job.other_length), live(job.own_length - int(position)) {}

    // These two are for the tile at `first`.
    OPARG_INLINE bool covers(int first) const { return first >= max(low + 15, 0) && first + side <= min(high + 1, length); }

    OPARG_INLINE Scores mask(const Scores& scores, int first, float unseen) const {
        const Registers<int, 16, 1> rows;
        const auto begin = tile::map_at([&](int row, unsigned, int) { return max(low + row, 0) - first; }, rows);
        const auto end = tile::map_at([&](int row, unsigned, int) { return min(high + row + 1, length) - first; }, rows);
        return tile::keep_columns(scores, begin, end, unseen);
    }

    // A position past its length may hold anything. This gives its row another value.
    template <class Tile> OPARG_INLINE Tile only_live(const Tile& values, float other) const {
        return tile::map_at([&](int row, unsigned, float value) { return row < live ? value : other; }, values);
    }
};
