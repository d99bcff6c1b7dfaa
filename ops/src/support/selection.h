// Finds an entry by its place in the sorted order, without sorting. Each pass over the entries fixes one more digit of
// the key and then of the index, until one entry is left. All sums are of integers, so their order does not matter.
#pragma once

#include "entries.h"
#include "scan.h"

constexpr int digit_bits = 11;
constexpr unsigned bins = 1 << digit_bits;

// The weight of the entries with each digit. A sum is kept in halves, since NVIDIA has no atomic sum of 64 bits for
// shared memory.
struct Histogram {
    unsigned lows[bins], highs[bins];
    // The position of the last entry among them.
    unsigned examples[bins];

    OPARG_INLINE void clear(unsigned bin) { lows[bin] = highs[bin] = examples[bin] = 0; }

    OPARG_INLINE void add(unsigned bin, Size weight) {
        const unsigned low = unsigned(weight), high = unsigned(weight >> 32) + (atomicAdd(&lows[bin], low) > ~low);
        if (high != 0) atomicAdd(&highs[bin], high);
    }

    OPARG_INLINE Size weight(unsigned bin) const { return Size(highs[bin]) << 32 | lows[bin]; }
};

// What a pass has found.
template <class Word> struct Finding {
    Entry<Word> entry;
    Size place_in_bin;
    unsigned bin;
    bool is_final;
};

// Lays the entries end to end in their order, each `weigh(entry)` long, and gives the one that covers the place
// `choose(total length)`. The whole block calls it, with at most `bins` threads, a power of two. The stretch has from 1
// to 2^32 - 1 entries, whose indices have `index_bits`, at least one.
template <class T, class Word, class Weigh, class Choose>
OPARG_INLINE Entry<Word> select_entry(const Stretch<T, Word>& stretch, int index_bits, Weigh weigh, Choose choose) {
    __shared__ Histogram histogram;
    __shared__ Finding<Word> finding;
    const unsigned share = bins / blockDim.x, own_first = threadIdx.x * share, own_end = own_first + share;
    // The entries still in question have the bits of `known` where `mask` has ones.
    Entry<Word> known{}, mask{};
    int key_bits = Keys<T>::bits;
    Size place = 0;
    for (bool is_first = true;; is_first = false) {
        const bool in_key = key_bits > 0;
        const int shift = max((in_key ? key_bits : index_bits) - digit_bits, 0);
        for (unsigned bin = own_first; bin < own_end; ++bin) histogram.clear(bin);
        __syncthreads();

        // This stands only if another stream changes the entries meanwhile.
        if (threadIdx.x == 0) finding = {Entry<Word>{}, 0, 0, true};
        stretch.each([&](Size position, Entry<Word> entry) {
            if ((entry.key & mask.key) != known.key || (entry.index & mask.index) != known.index) return;
            const Size weight = weigh(entry);
            if (weight == 0) return;
            const unsigned bin = unsigned((in_key ? entry.key : entry.index) >> shift) % bins;
            histogram.add(bin, weight);
            // The first pass adds every entry and seldom leaves only one, so it saves this atomic.
            if (!is_first) atomicMax(&histogram.examples[bin], unsigned(position));
        });
        __syncthreads();

        Size own = 0, total;
        for (unsigned bin = own_first; bin < own_end; ++bin) own += histogram.weight(bin);
        const Size before = sum_before_thread(own, total);
        if (is_first) place = choose(total);
        if (place >= before && place - before < own) {
            Finding<Word> found{Entry<Word>{}, place - before, own_first, false};
            for (; found.place_in_bin >= histogram.weight(found.bin); ++found.bin) {
                found.place_in_bin -= histogram.weight(found.bin);
            }
            if (!is_first) {
                found.entry = stretch.at(histogram.examples[found.bin]);
                found.is_final = weigh(found.entry) == histogram.weight(found.bin) || (!in_key && shift == 0);
            }
            finding = found;
        }
        __syncthreads();

        if (finding.is_final) return finding.entry;
        place = finding.place_in_bin;
        const Word digit = Word(finding.bin) << shift, ones = Word(bins - 1) << shift;
        if (in_key) {
            known.key |= digit;
            mask.key |= ones;
            key_bits = shift;
        } else {
            known.index |= digit;
            mask.index |= ones;
            index_bits = shift;
        }
    }
}
