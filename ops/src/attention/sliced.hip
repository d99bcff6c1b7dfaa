// The steps around the matrix products of `sliced.rs`.
#include "scoring.h"

// Copies each head to all that share it, with zeros for the positions past a length.
template <class T, class Wide, class Index>
__global__ void widen_heads(Heads<const T, Index> from, const long long* lengths, Heads<Wide, Index> to) {
    oparg::await_prior_kernels();
    for (Index index : oparg::indices(to.size())) {
        const auto at = to.position(index);
        const bool is_live = (long long)at[2] < live_length(lengths, at[0], to.dims[2]);
        to[at] = is_live ? Wide(from(at[0], at[1] / (to.dims[1] / from.dims[1]), at[2], at[3])) : 0;
    }
}

// Sums the heads that share one, and scales them.
template <class T, class Wide, class Index>
__global__ void fold_heads(Heads<const Wide, Index> from, Heads<T, Index> to, SCALE_PARAMETERS(Wide)) {
    oparg::await_prior_kernels();
    const Index group = from.dims[1] / to.dims[1];
    for (Index index : oparg::indices(to.size())) {
        const auto at = to.position(index);
        Wide sum = 0;
        for (Index member = 0; member < group; ++member) sum += from(at[0], at[1] * group + member, at[2], at[3]);
        to[at] = T(sum * SCALE);
    }
}

// The batch entry, head, query and key of a slice's first score.
template <class Index> using Corner = oparg::Array<Index, 4>;

// Gives each row of a contiguous slice to a block. `visit` takes its offset, and its query in the whole.
template <class Wide, class Index, class Visit>
OPARG_INLINE void each_row(const Heads<Wide, Index>& slice, const Corner<Index>& corner, Visit visit) {
    for (Index row = blockIdx.x; row < slice.dims[0] * slice.dims[1] * slice.dims[2]; row += gridDim.x) {
        const auto at = query_at(slice, row);
        visit(row * slice.dims[3], QueryAt<Index>{corner[0] + at.batch, corner[1] + at.head, corner[2] + at.position});
    }
}

// Turns products into softmax weights. A block is one warp.
template <class Mask, class Wide, class Index>
__global__ void weigh_rows(Heads<Wide, Index> products, Statistic<Wide, Index> logsumexp,
                           Statistic<Wide, Index> max_score, Corner<Index> corner, SCORING_PARAMETERS(Wide)) {
    oparg::await_prior_kernels();
    each_row(products, corner, [&](Index offset, QueryAt<Index> at) {
        const auto score_of = SCORER(at.batch, at.head);
        Wide* const row = products.data + offset;
        const auto start = score_of.modifiers.start(at.position);
        Wide highest = start.highest;
        for (Index key = threadIdx.x; key < products.dims[3]; key += blockDim.x) {
            row[key] = score_of(row[key], at.position, corner[3] + key);
            highest = Greater()(highest, row[key]);
        }
        highest = oparg::warp_reduce(highest, Greater());
        double total = is_modified && threadIdx.x == 0 ? start.total * weight_of(start.highest, highest) : 0;
        for (Index key = threadIdx.x; key < products.dims[3]; key += blockDim.x) {
            row[key] = weight_of(row[key], highest);
            total += row[key];
        }
        total = oparg::warp_reduce(total, oparg::Sum());
        const Wide factor = score_of.modifiers.for_results(normalizer(total));
        for (Index key = threadIdx.x; key < products.dims[3]; key += blockDim.x) {
            row[key] = score_of.modifiers.applied(row[key], at.position, corner[3] + key) * factor;
        }
        if (threadIdx.x == 0) store_statistics(logsumexp, max_score, at, highest, total);
    });
}

// Turns products into softmax weights, and the weights' gradients into those of the products, but for the scale.
// Under a soft cap those of a mask differ, and go to `mask_gradients` if that is present.
template <class Mask, class Wide, class Index>
__global__ void differentiate_rows(Statistic<const Wide, Index> logsumexp, Statistic<const Wide, Index> deltas,
                                   Heads<Wide, Index> products, Wide* gradients, Wide* mask_gradients,
                                   Corner<Index> corner, SCORING_PARAMETERS(Wide)) {
    oparg::await_prior_kernels();
    each_row(products, corner, [&](Index offset, QueryAt<Index> at) {
        const auto score_of = SCORER(at.batch, at.head);
        const Wide normal = at.position < score_of.window.queries ? logsumexp(at.batch, at.head, at.position) : 0;
        const Wide delta = oparg::use_here(deltas)(at.batch, at.head, at.position);
        for (Index key = threadIdx.x; key < products.dims[3]; key += blockDim.x) {
            Wide &weight = products.data[offset + key], &gradient = gradients[offset + key];
            const Wide product = weight, kept = score_of.modifiers.kept(at.position, corner[3] + key);
            weight = weight_of(score_of(product, at.position, corner[3] + key), normal);
            gradient = weight * (gradient * kept - delta);
            if (has_soft_cap && mask_gradients) mask_gradients[offset + key] = gradient;
            gradient *= score_of.cap_slope(product);
            weight *= kept;
        }
    });
}
