#include "scoring.h"
#include "splits.h"

using oparg::use_here;

// `partials` has `splits` rows for each query.
template <class T, class Index>
__global__ void merge_with_statistics(const float* partials, Heads<T, Index> out, Statistic<float, Index> logsumexp,
                                      Statistic<float, Index> max_score, unsigned splits) {
    oparg::await_prior_kernels();
    const unsigned columns = out.dims[3], stride = sums_at + columns;
    for (Index index : oparg::indices(out.size())) {
        const Index query = index / columns, column = index % columns;
        const Merged merged = merge(partials + size_t(query) * splits * stride, splits, stride, column);
        const auto at = query_at(out, query);
        out(at.batch, at.head, at.position, column) = T(merged.sum * normalizer(merged.total));
        if (column > 0) continue;
        store_statistics(use_here(logsumexp), use_here(max_score), at, merged.highest, merged.total);
    }
}
