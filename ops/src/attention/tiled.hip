// The forward pass on the tile header, for many queries of one head.
#include "tiled.h"

// Takes a warp's queries through the keys in `span`, of a batch entry and a key head and value head.
// `is_edge(first_key)` says whether a tile's products must go through `score_of(row, key, product)`.
template <int Size, class T, class Index, class Source, class IsEdge, class Score>
OPARG_INLINE auto attend(Source query_source, const Heads<const T, Index>& key, const Heads<const T, Index>& value,
                         Index batch, Index key_head, Index value_head, Span<Index> span, float unit, IsEdge is_edge,
                         Score score_of) {
    const auto key_tile = (tile::Shared<T, side, Size>*)tile_memory, value_tile = key_tile + 1;
    const auto first_keys = fetch(*key_tile, key, batch, key_head, span.first, span.end);
    const auto queries = tile::load<T, strip_rows, Size>(query_source);
    tile::finish(first_keys);

    RunningSoftmax<Size / parts> softmax;
    for (Index first = span.first; first < span.end; first += side) {
        const auto these_values = fetch(*value_tile, value, batch, value_head, first, span.end);
        Scores scores;
        tile::add_product(scores, queries, tile::transposed(*key_tile));
        tile::finish(these_values);

        const auto next_keys = fetch(*key_tile, key, batch, key_head, first + side, span.end);
        const bool at_edge = is_edge(first);
        if (at_edge) {
            const auto score = [&](unsigned row, unsigned column, float product) {
                return score_of(row, first + column, product);
            };
            scores = tile::map_at(score, scores);
        }
        const Scores weights = softmax.weigh(scores, unit);
        add_weighted<T>(softmax.sums, weights, tile::columns<Size / parts>(*value_tile, own_part()), at_edge);
        tile::finish(next_keys);
    }
    return softmax;
}

// `rows(view, left)` gives the warp's rows of a view, from a column on, as a source.
template <int Columns, class T, class Index, class Rows>
OPARG_INLINE void store_results(const RunningSoftmax<Columns>& softmax, float unit, const Heads<T, Index>& out,
                                const Statistic<float, Index>& logsumexp, const Statistic<float, Index>& max_score,
                                Rows rows) {
    const auto factors = tile::map([](float total) { return normalizer(total); }, softmax.totals);
    tile::store(rows(use_here(out), own_part() * Columns),
                tile::map([](float sum, float factor) { return sum * factor; }, softmax.sums, factors));
    const auto store_statistic = [&](const Statistic<float, Index>& view, auto function) {
        if (view.data && own_part() == 0) {
            tile::store(rows(as_heads(view), 0), tile::map(function, softmax.highest, softmax.totals));
        }
    };
    store_statistic(use_here(logsumexp), [&](float highest, float total) { return highest * unit + logf(total); });
    store_statistic(use_here(max_score), [&](float highest, float) { return highest * unit; });
}

template <class T, class Mask, class Index, bool Masked, int Size>
__global__ void __launch_bounds__(warps * oparg::warp_size, 1)
attend_on_cores(Heads<const T, Index> query, Heads<const T, Index> key, Heads<const T, Index> value,
                Heads<T, Index> out, Statistic<float, Index> logsumexp, Statistic<float, Index> max_score,
                SCORING_PARAMETERS(float)) {
    oparg::await_prior_kernels();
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
    const Index first_query = at.position + own_strip() * strip_rows;
    const bool all_edges = !scales_late || query_lengths || key_lengths || is_short(seen);
    const auto rows = [&](const auto& view, Index left) {
        return as_matrix(view, at.batch, at.head).from(first_query, left);
    };
    const auto shared = [&](const auto& view) { return at.head / (query.dims[1] / view.dims[1]); };
    const auto softmax = attend<Size>(
        rows(query, 0), key, value, at.batch, shared(key), shared(value), seen, unit,
        [&](Index first_key) {
            return all_edges || !score_of.window.sees_all(first_query, strip_rows, first_key, side);
        },
        [&](unsigned row, Index key, float product) { return score_of(product, first_query + row, key); });
    store_results(softmax, unit, out, logsumexp, max_score, rows);
}
