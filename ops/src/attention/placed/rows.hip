// Moves sequences between a dense tensor and a packed or paged one. Dim 0 is the batch or the page, and dim 1 the row.
#include "indices.h"

// `starts` and `counts` have an element for each sequence.
__global__ void find_packed_rows(Offsets offsets, Integers lengths, long long* starts, long long* counts, unsigned batch) {
    oparg::await_prior_kernels();
    for (unsigned entry : oparg::indices(batch)) {
        const RowRange rows = offsets.find(entry, lengths);
        starts[entry] = rows.start, counts[entry] = rows.count;
    }
}

// A sequence's `firsts` is the first key that a query sees: `window` before the first query's, if the diagonal ends at
// the last key. It has `query_lengths`, or else `queries`.
__global__ void find_paged_rows(PagedLengths lengths, Integers query_lengths, long long queries, long long window,
                                long long* firsts, long long* counts, unsigned batch) {
    oparg::await_prior_kernels();
    for (unsigned entry : oparg::indices(batch)) {
        const long long live = query_lengths.data ? min(max(query_lengths(entry), 0ll), queries) : queries;
        counts[entry] = lengths(entry);
        firsts[entry] = counts[entry] - live - window;
    }
}

// The last dim is in vectors of `Width`. With a table, `from` is paged, and rows before `starts` are not read.
// What a sequence lacks becomes zero.
template <class Bits, int Width, int Rank, class Index>
__global__ void gather_rows(oparg::View<const Bits, Rank, Index> from, const long long* starts, const long long* counts,
                            PageTable table, oparg::View<Bits, Rank, Index> dense) {
    oparg::await_prior_kernels();
    for (Index index : oparg::indices<Index>(dense.size() / Width)) {
        const auto at = dense.position(index * Width);
        auto source = at;
        oparg::Vector<Bits, Width> bits{};
        const bool is_paged = table.numbers.data;
        if ((long long)at[1] < counts[at[0]] && (!is_paged || (long long)at[1] >= starts[at[0]])) {
            const int entry = is_paged ? table.page_at(at[0], at[1]) : 0;
            source[0] = entry;
            source[1] = is_paged ? table.size.remainder(at[1]) : starts[at[0]] + at[1];
            if (entry >= 0) bits = oparg::load<Width>(&from[source]);
        }
        oparg::store(&dense[at], bits);
    }
}

template <class Bits, int Width, int Rank, class Index>
__global__ void scatter_rows(oparg::View<const Bits, Rank, Index> dense, const long long* starts, const long long* counts,
                             oparg::View<Bits, Rank, Index> packed) {
    oparg::await_prior_kernels();
    for (Index index : oparg::indices<Index>(dense.size() / Width)) {
        const auto at = dense.position(index * Width);
        if ((long long)at[1] >= counts[at[0]]) continue;
        auto target = at;
        target[0] = 0;
        target[1] += starts[at[0]];
        oparg::store(&packed[target], oparg::load<Width>(&dense[at]));
    }
}
