#include "scoring.h"
#include "splits.h"

using oparg::use_here;

// `partials` has `splits` rows for each query. So many `lanes` share those, for `Width` columns of the result.
template <class T, class Index, int Width>
__global__ void merge_splits(const float* partials, Heads<T, Index> out, Statistic<float, Index> logsumexp,
                             Statistic<float, Index> max_score, unsigned splits, unsigned lanes) {
    const Index group = block_number<Index>() * (blockDim.x / lanes) + threadIdx.x / lanes;
    const unsigned lane = threadIdx.x % lanes, vectors = out.dims[3] / Width, stride = sums_at + out.dims[3];
    const Index query = group / vectors, column = group % vectors * Width;
    const auto at = query_at(out, query);
    const bool is_active = at.batch < out.dims[0];
    const unsigned count = is_active ? (splits + lanes - 1 - lane) / lanes : 0;
    oparg::await_prior_kernels();

    auto merged = merge<Width>(partials + (size_t(query) * splits + lane) * stride, count, lanes * stride, column);
    merged.raise_to(oparg::warp_reduce(merged.highest, Greater(), lanes));
    merged.total = oparg::warp_reduce(merged.total, oparg::Sum(), lanes);
#pragma unroll
    for (int next = 0; next < Width; ++next) {
        merged.sums[next] = oparg::warp_reduce(merged.sums[next], oparg::Sum(), lanes);
    }
    if (!is_active || lane > 0) return;
    merged.store_result(&out(at.batch, at.head, at.position, column));
    if (column == 0) store_statistics(use_here(logsumexp), use_here(max_score), at, merged.highest, merged.total);
}
