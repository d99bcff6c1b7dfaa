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

__global__ void count_paged_rows(PagedLengths lengths, long long* counts, unsigned batch) {
    oparg::await_prior_kernels();
    for (unsigned entry : oparg::indices(batch)) counts[entry] = lengths(entry);
}

// The last dim is in vectors of `Width`. Without `starts`, `from` is paged. What a sequence lacks becomes zero.
template <class Bits, int Width, int Rank, class Index>
__global__ void gather_rows(oparg::View<const Bits, Rank, Index> from, const long long* starts, const long long* counts,
                            PageTable table, oparg::View<Bits, Rank, Index> dense) {
    oparg::await_prior_kernels();
    for (Index index : oparg::indices<Index>(dense.size() / Width)) {
        const auto at = dense.position(index * Width);
        auto source = at;
        oparg::Vector<Bits, Width> bits{};
        if ((long long)at[1] < counts[at[0]]) {
            const int entry = starts ? 0 : table.page_at(at[0], at[1]);
            source[0] = entry;
            source[1] = starts ? starts[at[0]] + at[1] : table.size.remainder(at[1]);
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
