// Sorts in one launch, for so few entries that each can be compared with all the others of its row: its place is the
// number of those that come before it. A warp places `OWN` entries.
#include "sorting.h"

template <class T, class Word>
__global__ void sort_by_counting(Rows<const T> input, const void* given, Rows<T> values, Rows<long long> indices,
                                 void* sorted, unsigned rows, unsigned length, bool is_descending) {
    const unsigned warp = (blockIdx.x * blockDim.x + threadIdx.x) / oparg::warp_size;
    const unsigned lane = threadIdx.x % oparg::warp_size, warps_in_row = (length + OWN - 1) / OWN;
    const unsigned row = warp / warps_in_row, first = warp % warps_in_row * OWN;
    oparg::await_prior_kernels();
    if (row >= rows) return;
    const auto entries = row_of<Word>(input, given, row, length, is_descending);
    Entry<Word> own[OWN];
    unsigned before[OWN] = {};
#pragma unroll
    for (int at = 0; at < OWN; ++at) own[at] = entries.at(min(first + at, length - 1));

    constexpr int held = 16;
    for (unsigned start = lane; start < length; start += held * oparg::warp_size) {
        Entry<Word> others[held];
        entries.load(others, start, oparg::warp_size);
#pragma unroll
        for (int at = 0; at < held * OWN; ++at) before[at % OWN] += others[at / OWN] < own[at % OWN];
    }

    Entry<Word> entry = own[0];
    unsigned place = 0;
#pragma unroll
    for (int at = 0; at < OWN; ++at) {
        const unsigned total = oparg::warp_reduce(before[at], oparg::Sum());
        entry = pick(lane == at, own[at], entry);
        place = lane == at ? total : place;
    }
    const Results<T, Word> results{input, values, indices, static_cast<Entry<Word>*>(sorted), length};
    if (lane < OWN && first + lane < length) results.put(row, min(place, length - 1), entry);
}
