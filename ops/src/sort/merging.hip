// A merge sort of rows of entries. `sort_tiles` sorts runs that fit in shared memory, and each `merge_runs` doubles
// their length. Every worker finds its own part of a merge by a search, so all have equal work whatever the data.
#include "sorting.h"

// The entries that a worker takes. A thread is one worker on a GPU, and all of its block's on `host`.
constexpr unsigned items = TILE / WORKERS;

// Entries in shared memory. The gaps put the entries of neighbouring workers in different banks.
template <class Word> struct Tile {
    Entry<Word> cells[TILE + TILE / 16];

    OPARG_INLINE Entry<Word>& operator[](unsigned at) { return cells[at + at / 16]; }
};

// How many of the first `count` entries of a merge come from the run that starts at `first`. The other run starts at
// `second` and ends before `end`. With Lanes > 1 a whole warp calls it, and tries that many places at once.
template <int Lanes, class Index, class Entries>
OPARG_INLINE Index taken_from_first(Entries& entries, Index first, Index second, Index end, Index count) {
    Index low = count - min(count, end - second), high = min(count, second - first);
    while (low < high) {
        const auto place = [low, high](unsigned lane) { return low + (high - low) * (lane + 1) / (Lanes + 1); };
        const Index own = place(threadIdx.x % Lanes);
        unsigned taken = !(entries[second + count - 1 - own] < entries[first + own]);
        if constexpr (Lanes > 1) taken = __popcll(__ballot(taken));
        if (taken > 0) low = place(taken - 1) + 1;
        if (taken < Lanes) high = place(taken);
    }
    return low;
}

// Writes one worker's entries of the merge of two neighbouring runs, from `start` on.
template <class Word>
OPARG_INLINE void merge(Tile<Word>& from, Tile<Word>& to, unsigned first, unsigned second, unsigned end,
                        unsigned start) {
    unsigned left = first + taken_from_first<1>(from, first, second, end, start - first), right = second + start - left;
    auto left_entry = from[min(left, end - 1)], right_entry = from[min(right, end - 1)];
#pragma unroll
    for (unsigned item = 0; item < items; ++item) {
        const bool takes_left = right >= end || (left < second && !(right_entry < left_entry));
        to[start + item] = pick(takes_left, left_entry, right_entry);
        const auto next = from[min(takes_left ? ++left : ++right, end - 1)];
        left_entry = pick(takes_left, next, left_entry);
        right_entry = pick(takes_left, right_entry, next);
    }
}

// Sorts a worker's own entries, by odd-even transposition.
template <class Word> OPARG_INLINE void sort_own(Tile<Word>& tile, unsigned start) {
    Entry<Word> own[items];
#pragma unroll
    for (unsigned item = 0; item < items; ++item) own[item] = tile[start + item];
#pragma unroll
    for (unsigned sweep = 0; sweep < items; ++sweep) {
#pragma unroll
        for (unsigned item = sweep % 2; item + 1 < items; item += 2) {
            const Entry<Word> a = own[item], b = own[item + 1];
            own[item] = pick(b < a, b, a);
            own[item + 1] = pick(b < a, a, b);
        }
    }
#pragma unroll
    for (unsigned item = 0; item < items; ++item) tile[start + item] = own[item];
}

// Sorts runs of 2^run_bits entries: a tile of one row, or several short rows that are padded to that length. The
// entries are `given`, or else those of `input`.
template <class T, class Word>
__global__ void __launch_bounds__(WORKERS)
sort_tiles(Rows<const T> input, const void* given, Rows<T> values, Rows<long long> indices, void* sorted, Size rows,
           Size length, unsigned run_bits, bool is_descending) {
    oparg::await_prior_kernels();
    __shared__ Tile<Word> tiles[2];
    const unsigned run = 1u << run_bits, tiles_in_row = (length + TILE - 1) / TILE;
    const Size first_row = Size(blockIdx.x / tiles_in_row) * (TILE >> run_bits);
    const Size first_column = Size(blockIdx.x % tiles_in_row) * TILE;
    const unsigned count = min(Size(TILE >> run_bits), rows - first_row) << run_bits;
#pragma unroll 4
    for (unsigned at = threadIdx.x; at < count; at += blockDim.x) {
        const Size row = first_row + (at >> run_bits), column = first_column + (at & (run - 1));
        // Past the end it loads the last again, so that no load waits for a branch.
        const auto entry = row_of<Word>(input, given, row, length, is_descending).at(min(column, length - 1));
        tiles[0][at] = pick(column < length, entry, Entry<Word>::last());
    }
    __syncthreads();
    const unsigned own_start = threadIdx.x * items, step = blockDim.x * items;
    for (unsigned start = own_start; start < count; start += step) sort_own(tiles[0], start);
    __syncthreads();

    int side = 0;
    for (unsigned width = items; width < run; width *= 2, side ^= 1) {
        for (unsigned start = own_start; start < count; start += step) {
            const unsigned first = start & ~(2 * width - 1);
            merge(tiles[side], tiles[side ^ 1], first, first + width, first + 2 * width, start);
        }
        __syncthreads();
    }

    const Results<T, Word> results{input, values, indices, static_cast<Entry<Word>*>(sorted), length};
    for (unsigned at = threadIdx.x; at < count; at += blockDim.x) {
        const Size column = first_column + (at & (run - 1));
        if (column < length) results.put(first_row + (at >> run_bits), column, tiles[side][at]);
    }
}

// Merges each pair of sorted runs of `run` entries, a power of two. A block makes one tile of the result.
template <class T, class Word>
__global__ void __launch_bounds__(WORKERS)
merge_runs(Rows<const T> input, const void* given, Rows<T> values, Rows<long long> indices, void* merged, Size length,
           Size run) {
    oparg::await_prior_kernels();
    __shared__ Tile<Word> tiles[2];
    // How many entries the first run gives before this tile, and up to its end.
    __shared__ Size taken[2];
    const unsigned tiles_in_row = (length + TILE - 1) / TILE;
    const Size row = blockIdx.x / tiles_in_row, start = Size(blockIdx.x % tiles_in_row) * TILE;
    const Size first = start & ~(2 * run - 1), second = min(first + run, length), end = min(second + run, length);
    const unsigned count = min(Size(TILE), length - start);
    const Entry<Word>* entries = static_cast<const Entry<Word>*>(given) + row * length;
    for (unsigned edge = threadIdx.x / oparg::warp_size; edge < 2; edge += blockDim.x / oparg::warp_size) {
        const Size own = taken_from_first<oparg::warp_size>(entries, first, second, end, start - first + edge * count);
        if (threadIdx.x % oparg::warp_size == 0) taken[edge] = own;
    }
    __syncthreads();

    // The limits matter only if another stream has written the workspace.
    const unsigned from_first = min(taken[1] - taken[0], Size(count));
    const Size left = first + taken[0], right = second + start - left;
#pragma unroll 4
    for (unsigned at = threadIdx.x; at < count; at += blockDim.x) {
        tiles[0][at] = entries[min(at < from_first ? left + at : right + (at - from_first), length - 1)];
    }
    __syncthreads();
    for (unsigned at = threadIdx.x * items; at < count; at += blockDim.x * items) {
        merge(tiles[0], tiles[1], 0, from_first, count, at);
    }
    __syncthreads();

    const Results<T, Word> results{input, values, indices, static_cast<Entry<Word>*>(merged), length};
    for (unsigned at = threadIdx.x; at < count; at += blockDim.x) results.put(row, start + at, tiles[1][at]);
}
