// A radix sort of long rows. Each round orders the entries by one digit of their keys, from the lowest, and keeps the
// order of equals. A row is cut into tiles. A round counts each tile's digits, adds the counts, and moves entries.
#include "scan.h"
#include "sorting.h"

// A block has a thread for each digit.
constexpr unsigned digits = 1 << DIGIT_BITS, warps = digits / oparg::warp_size, items = TILE / digits;

// A block's tile. Each warp has a stretch of it, through which its lanes go side by side.
template <class Word> struct Tile {
    unsigned tiles, row, number, first, count, own_first, shift;
    Entry<Word> own[items];

    template <class T>
    OPARG_INLINE Tile(const Rows<const T>& input, const void* given, unsigned length, unsigned shift,
                      bool is_descending)
        : tiles((length + TILE - 1) / TILE), row(blockIdx.x / tiles), number(blockIdx.x % tiles), first(number * TILE),
          count(min(length - first, unsigned(TILE))),
          own_first(threadIdx.x / oparg::warp_size * items * oparg::warp_size + threadIdx.x % oparg::warp_size),
          shift(shift) {
        row_of<Word>(input, given, row, length, is_descending).load(own, first + own_first, oparg::warp_size);
    }

    // Entries past the row's end have the highest digit, and so stay at the tile's end.
    OPARG_INLINE unsigned digit_of(const Entry<Word>& entry) const { return entry.key >> shift & (digits - 1); }

    // Where this thread's digit is counted, among dims of [rows, digits, tiles].
    OPARG_INLINE Size own_count() const { return (Size(row) * digits + threadIdx.x) * tiles + number; }
};

template <class T, class Word>
__global__ void __launch_bounds__(digits)
count_digits(Rows<const T> input, const void* given, unsigned* counts, unsigned length, unsigned shift,
             bool is_descending) {
    __shared__ unsigned found[digits];
    found[threadIdx.x] = 0;
    oparg::await_prior_kernels();
    const Tile<Word> tile(input, given, length, shift, is_descending);
    __syncthreads();
#pragma unroll
    for (unsigned item = 0; item < items; ++item) {
        if (tile.own_first + item * oparg::warp_size < tile.count) atomicAdd(&found[tile.digit_of(tile.own[item])], 1u);
    }
    __syncthreads();
    counts[tile.own_count()] = found[threadIdx.x];
}

// A block turns one digit's counts in a row into the sums over earlier tiles, and writes the sum over all to `totals`.
__global__ void __launch_bounds__(digits) add_counts(unsigned* counts, unsigned* totals, unsigned tiles) {
    constexpr unsigned held = 8;
    oparg::await_prior_kernels();
    counts += Size(blockIdx.x) * tiles;
    unsigned carry = 0;
    for (unsigned start = 0; start < tiles; start += held * digits) {
        const unsigned first = start + held * threadIdx.x;
        unsigned own[held], sum = 0, total;
#pragma unroll
        for (unsigned at = 0; at < held; ++at) sum += own[at] = first + at < tiles ? counts[first + at] : 0;
        unsigned before = carry + sum_before_thread(sum, total);
#pragma unroll
        for (unsigned at = 0; at < held; before += own[at++]) {
            if (first + at < tiles) counts[first + at] = before;
        }
        carry += total;
        __syncthreads();
    }
    if (threadIdx.x == 0) totals[blockIdx.x] = carry;
}

using Lanes = std::conditional_t<oparg::warp_size == 64, unsigned long long, unsigned>;

OPARG_INLINE Lanes lanes_with(unsigned digit) {
    Lanes lanes = ~Lanes(0);
#pragma unroll
    for (int bit = 0; bit < DIGIT_BITS; ++bit) {
        const bool is_set = digit >> bit & 1;
        lanes &= Lanes(__ballot(is_set)) ^ (is_set ? 0 : ~Lanes(0));
    }
    return lanes;
}

// It orders its tile in shared memory first, so that neighbouring threads write neighbouring entries.
template <class T, class Word>
__global__ void __launch_bounds__(digits)
move_by_digit(Rows<const T> input, const void* given, const unsigned* counts, const unsigned* totals, Rows<T> values,
              Rows<long long> indices, void* moved, unsigned length, unsigned shift, bool is_descending) {
    __shared__ Entry<Word> ordered[TILE];
    // First how many of each digit a warp has, and then where those go in the tile.
    __shared__ unsigned of_warps[warps][digits];
    // How much further each digit's entries go in the row than in the tile.
    __shared__ unsigned offsets[digits];
    for (unsigned warp = 0; warp < warps; ++warp) of_warps[warp][threadIdx.x] = 0;
    oparg::await_prior_kernels();
    const Tile<Word> tile(input, given, length, shift, is_descending);
    const unsigned in_earlier_tiles = counts[tile.own_count()];
    unsigned unused;
    const unsigned of_lower_digits = sum_before_thread(totals[Size(tile.row) * digits + threadIdx.x], unused);

    unsigned* const own_counts = of_warps[threadIdx.x / oparg::warp_size];
    const Lanes lower_lanes = (Lanes(1) << threadIdx.x % oparg::warp_size) - 1;
    unsigned ranks[items];
#pragma unroll
    for (unsigned item = 0; item < items; ++item) {
        const unsigned digit = tile.digit_of(tile.own[item]), so_far = own_counts[digit];
        const Lanes equals = lanes_with(digit);
        ranks[item] = so_far + __popcll(equals & lower_lanes);
        __syncwarp();
        if ((equals & lower_lanes) == 0) own_counts[digit] = so_far + __popcll(equals);
        __syncwarp();
    }
    __syncthreads();

    unsigned count = 0;
    for (unsigned warp = 0; warp < warps; ++warp) count += of_warps[warp][threadIdx.x];
    unsigned place = sum_before_thread(count, unused);
    offsets[threadIdx.x] = of_lower_digits + in_earlier_tiles - place;
    for (unsigned warp = 0; warp < warps; ++warp) {
        const unsigned own = of_warps[warp][threadIdx.x];
        of_warps[warp][threadIdx.x] = place;
        place += own;
    }
    __syncthreads();
#pragma unroll
    for (unsigned item = 0; item < items; ++item) {
        ordered[own_counts[tile.digit_of(tile.own[item])] + ranks[item]] = tile.own[item];
    }
    __syncthreads();

    const Results<T, Word> results{input, values, indices, static_cast<Entry<Word>*>(moved), length};
#pragma unroll 4
    for (unsigned at = threadIdx.x; at < tile.count; at += digits) {
        // The limit matters only if another stream has written the input or the workspace.
        results.put(tile.row, min(at + offsets[tile.digit_of(ordered[at])], length - 1), ordered[at]);
    }
}
