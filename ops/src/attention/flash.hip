// Attention on tensor cores, for halves in aligned vectors and head sizes of up to `Size`. No score reaches memory.
#include "scoring.h"
#include "warp_tiles.h"

extern __shared__ uint4 tile_memory[];

// An edge tile scores each product on its own, and keeps the weights' precision. Rounding a weight matters only in a
// sum of few, or where padding leaves few results that are not zero, so the other tiles of a long span do neither.
template <bool Masked, class Index> OPARG_INLINE bool is_all_edges(Span<Index> span, bool is_padded) {
    return Masked || is_padded || span.end <= span.first + 2 * side;
}

// The softmax of a warp's queries so far, and their weighted sums. Scores count in units of `unit`.
template <class T, int Size, int Strips> struct RunningSoftmax {
    Sums<Strips, Size> sums;
    // `totals` are of this lane's keys only.
    float highest[2 * Strips], totals[2 * Strips] = {};

    OPARG_INLINE RunningSoftmax() {
#pragma unroll
        for (float& score : highest) score = -INFINITY;
    }

    // Turns a tile's scores into weights.
    OPARG_INLINE void weigh(Sums<Strips, side>& scores, float unit) {
        const float factor = unit * log2_e;
#pragma unroll
        for (int own = 0; own < 2 * Strips; ++own) {
            float peak = highest[own];
            scores.each(own, [&](float score, unsigned) { peak = fmaxf(peak, score); });
            peak = oparg::warp_reduce(peak, Greater(), 4);
            const float base = peak == -INFINITY ? 0 : peak, shrink = power_of_two((highest[own] - base) * factor);
            highest[own] = peak;
            totals[own] *= shrink;
            sums.each(own, [&](float& sum, unsigned) { sum *= shrink; });
            scores.each(own, [&](float& score, unsigned) {
                score = power_of_two((score - base) * factor);
                totals[own] += score;
            });
        }
    }
};

// Each warp takes `Strips` strips of queries through the keys that the block's queries see.
template <class T, class Mask, class Index, bool Masked, int Size, int Strips>
__global__ void __launch_bounds__(threads)
flash_forward(Heads<const T, Index> query, Heads<const T, Index> key, Heads<const T, Index> value, Heads<T, Index> out,
              Statistic<float, Index> logsumexp, Statistic<float, Index> max_score, SCORING_PARAMETERS(float)) {
    oparg::await_prior_kernels();
    constexpr int share = 16 * Strips, height = warps * share;
    const auto query_tile = (TileRow<T, Size>*)tile_memory;
    const auto key_tile = query_tile + height, value_tile = key_tile + side;

    // Under a causal mask the last queries see the most keys, so they start first.
    const auto at = own_tile(query, height, true);
    if (at.batch >= query.dims[0]) return;
    auto score_of = SCORER(at.batch, at.head);
    if (!Masked) score_of.mask.data = nullptr;
    // A positive scale keeps the order of the products, so it can wait for the exponential.
    const bool scales_late = !Masked && score_of.scale > 0;
    const float unit = scales_late ? score_of.scale : 1;
    if (scales_late) score_of.scale = 1;

    const auto seen = score_of.window.keys_of(at.position, height);
    const auto keys = shared_head<8>(key, at.batch, at.head, query.dims[1], seen.end);
    const auto values = shared_head<8>(value, at.batch, at.head, query.dims[1], seen.end);
    const unsigned top = threadIdx.x / 32 * share;
    const Index first_query = at.position + top;
    const bool all_edges = is_all_edges<Masked>(seen, query_lengths || key_lengths) || !scales_late;
    if (seen.first < seen.end) {
        fetch<height, Size>(query_tile, head_of<8>(query, at.batch, at.head), at.position);
        fetch<side, Size>(key_tile, keys, seen.first);
    }

    RunningSoftmax<T, Size, Strips> softmax;
    for (Index first_key = seen.first; first_key < seen.end; first_key += side) {
        await_copies();
        fetch<side, Size>(value_tile, values, first_key);
        Sums<Strips, side> scores;
        scores.template add_dots<Size, T>(query_tile + top, key_tile);
        await_copies();
        if (first_key + side < seen.end) fetch<side, Size>(key_tile, keys, first_key + side);

        if (all_edges || !score_of.window.sees_all(first_query, share, first_key, side)) {
#pragma unroll
            for (int own = 0; own < scores.own_rows; ++own) {
                scores.each(own, [&](float& score, unsigned column) {
                    score = score_of(score, first_query + scores.row_of(own), first_key + column);
                });
            }
            softmax.weigh(scores, unit);
            softmax.sums.template add_weighted<true, T>(scores, value_tile);
        } else {
            softmax.weigh(scores, unit);
            softmax.sums.template add_weighted<false, T>(scores, value_tile);
        }
    }

#pragma unroll
    for (int own = 0; own < 2 * Strips; ++own) {
        const Index position = first_query + softmax.sums.row_of(own);
        const float total = oparg::warp_reduce(softmax.totals[own], oparg::Sum(), 4);
        softmax.sums.store(own, normalizer(total), head_of<8>(out, at.batch, at.head), position);
        if (own_column() == 0 && position < out.dims[2]) {
            store_statistics(logsumexp, max_score, {at.batch, at.head, position}, softmax.highest[own] * unit, total);
        }
    }
}

// The gradients of one tile of queries, or with `ForKeys` of one tile of keys and values. The other side streams past,
// so each sum has one owner and a fixed order. Key and value have equally many heads.
//
// On either side the "factors" are what makes scores (queries or keys), and the "terms" are what makes their gradients
// (the gradients of results, or values). `grad_terms` is absent for queries.
template <class T, class Mask, class Index, bool Masked, int Size, bool ForKeys>
__global__ void __launch_bounds__(threads)
flash_backward(Heads<const T, Index> grad_out, Heads<const T, Index> query, Heads<const T, Index> key,
               Heads<const T, Index> value, Statistic<const float, Index> logsumexp,
               Statistic<const float, Index> deltas, Heads<T, Index> grad_factors, Heads<T, Index> grad_terms,
               SCORING_PARAMETERS(float)) {
    oparg::await_prior_kernels();
    static_assert(side == 16 * warps, "each warp has one strip");
    const auto own_factors = (TileRow<T, Size>*)tile_memory, own_terms = own_factors + side;
    const auto other_factors = own_terms + side, other_terms = other_factors + side;
    // For each query of a tile, its log-sum-exp and its delta.
    const auto statistics = (Pair<float>*)(other_terms + side);

    const auto at = own_tile(grad_factors, side, !ForKeys);
    if (at.batch >= query.dims[0]) return;
    const Index heads = query.dims[1], group = ForKeys ? heads / key.dims[1] : 1;
    const unsigned top = threadIdx.x / 32 * 16;
    Sums<1, Size> factor_sums, term_sums;

    for (Index head = at.head * group; head < (at.head + 1) * group; ++head) {
        auto score_of = SCORER(at.batch, head);
        if (!Masked) score_of.mask.data = nullptr;
        const auto& window = score_of.window;
        const auto span = ForKeys ? window.queries_of(at.position, side) : window.keys_of(at.position, side);
        if (span.first >= span.end) break;
        const auto live = [&](const auto& view, Index end) { return shared_head<8>(view, at.batch, head, heads, end); };
        const auto factors = live(ForKeys ? query : key, span.end), terms = live(ForKeys ? grad_out : value, span.end);
        const auto fetch_statistics = [&](Index first) {
            const Index position = first + threadIdx.x;
            if (threadIdx.x >= side) return;
            Pair<float> both{};
            if (position < window.queries) {
                both = {logsumexp(at.batch, head, position), deltas(at.batch, head, position)};
            }
            if (both[0] == -INFINITY) both[0] = 0;
            statistics[threadIdx.x] = both;
        };
        if (head == at.head * group) {
            const Index end = ForKeys ? window.keys : window.queries;
            fetch<side, Size>(own_factors, live(ForKeys ? key : query, end), at.position);
            fetch<side, Size>(own_terms, live(ForKeys ? value : grad_out, end), at.position);
            if (!ForKeys) fetch_statistics(at.position);
        }
        fetch<side, Size>(other_factors, factors, span.first);

        for (Index first = span.first; first < span.end; first += side) {
            await_copies();
            fetch<side, Size>(other_terms, terms, first);
            if (ForKeys) fetch_statistics(first);
            Sums<1, side> weights, gradients;
            weights.add_dots<Size, T>(own_factors + top, other_factors);
            await_copies();
            gradients.add_dots<Size, T>(own_terms + top, other_terms);

            const Index first_own = at.position + top;
            const bool is_edge = is_all_edges<Masked>(span, query_lengths || key_lengths) ||
                                 !(ForKeys ? window.sees_all(first, side, first_own, 16)
                                           : window.sees_all(first_own, 16, first, side));
            const auto differentiate = [&](auto score) {
#pragma unroll
                for (int next = 0; next < side / 2; ++next) {
                    const int own = next % 4 / 2, eighth = next / 4;
                    const unsigned row = weights.row_of(own), column = 8 * eighth + own_column() + next % 2;
                    const Pair<float> both = statistics[ForKeys ? column : top + row];
                    float& weight = weights.pair(own, eighth)[next % 2];
                    float& gradient = gradients.pair(own, eighth)[next % 2];
                    weight = power_of_two((score(weight, first_own + row, first + column) - both[0]) * log2_e);
                    gradient = weight * (gradient - both[1]);
                }
            };
            if (is_edge) {
                differentiate([&](float product, Index own, Index other) {
                    return ForKeys ? score_of(product, other, own) : score_of(product, own, other);
                });
                factor_sums.template add_weighted<true, T>(gradients, other_factors);
            } else {
                differentiate([&](float product, Index, Index) { return product * score_of.scale; });
                factor_sums.template add_weighted<false, T>(gradients, other_factors);
            }
            __syncthreads();
            if (first + side < span.end) fetch<side, Size>(other_factors, factors, first + side);
            if (ForKeys && is_edge) term_sums.template add_weighted<true, T>(weights, other_terms);
            if (ForKeys && !is_edge) term_sums.template add_weighted<false, T>(weights, other_terms);
        }
    }

#pragma unroll
    for (int own = 0; own < 2; ++own) {
        const Index position = at.position + top + factor_sums.row_of(own);
        factor_sums.store(own, SCALE, head_of<8>(grad_factors, at.batch, at.head), position);
        if (ForKeys) term_sums.store(own, 1, head_of<8>(grad_terms, at.batch, at.head), position);
    }
}
