#include "scoring.h"
#include "splits.h"

using oparg::use_here;

// `partials` has `splits` rows for each query. So many `lanes` share those, for `Width` columns of the result.
template <class T, class Index, int Width>
__global__ void merge_splits(const float* partials, Heads<T, Index> out, Statistic<float, Index> logsumexp,
                             Statistic<float, Index> max_score, unsigned splits, unsigned lanes PLACEMENT_PARAMETER) {
    const Index group = block_number<Index>() * (blockDim.x / lanes) + threadIdx.x / lanes;
    const unsigned lane = threadIdx.x % lanes, vectors = out.dims[3] / Width, stride = sums_at + out.dims[3];
    const Index query = group / vectors, column = group % vectors * Width;
    const auto padded = PLACEMENT.as_dense(out);
    const auto at = query_at(padded, query);
    bool is_active = at.batch < padded.dims[0];
    unsigned count = is_active ? (splits + lanes - 1 - lane) / lanes : 0;
    oparg::await_prior_kernels();
    Band band{};
    const Sequence sequence = PLACEMENT.enter(is_active ? at.batch : 0, band);
    // Another kernel takes the packed sequences that have more queries.
    if (has_packed_queries && (at.position >= band.queries || band.queries > padded.dims[2])) is_active = false, count = 0;

    auto merged = merge<Width>(partials + (size_t(query) * splits + lane) * stride, count, lanes * stride, column);
    merged.raise_to(oparg::warp_reduce(merged.highest, Greater(), lanes));
    merged.total = oparg::warp_reduce(merged.total, oparg::Sum(), lanes);
#pragma unroll
    for (int next = 0; next < Width; ++next) {
        merged.sums[next] = oparg::warp_reduce(merged.sums[next], oparg::Sum(), lanes);
    }
    if (!is_active || lane > 0) return;
    merged.store_result(&sequence.results(out)(at.batch, at.head, at.position, column));
    if (column != 0) return;
    store_statistics(sequence.statistics(use_here(logsumexp)), sequence.statistics(use_here(max_score)), at,
                     merged.highest, merged.total);
}
