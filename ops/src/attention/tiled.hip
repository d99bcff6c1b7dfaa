// The forward pass on the tile header, for many queries of one head.
#include "tiled.h"

// Takes a warp's queries, from `first_query` on, through the keys in `span`. `fetch_keys(tile, first)` and
// `fetch_values` start their copies. `is_edge(first_key)` says whether a tile's products must go through `score_of`.
template <int Size, class T, class Index, class Source, class FetchKeys, class FetchValues, class IsEdge, class Scorer>
OPARG_INLINE auto attend(Source query_source, FetchKeys fetch_keys, FetchValues fetch_values, Index first_query,
                         Span<Index> span, float unit, IsEdge is_edge, const Scorer& score_of) {
    const auto& modifiers = score_of.modifiers;
    // All the block's queries share their bits of a block mask.
    const auto first_seen = [&](Index first) {
        const Index query = first_query / height * height;
        while (is_modified && first < span.end && modifiers.hides(query, first, side, span.end)) first += side;
        return first;
    };
    span.first = first_seen(span.first);
    const auto key_tile = (tile::Shared<T, side, Size>*)tile_memory, value_tile = key_tile + 1;
    const auto first_keys = fetch_keys(*key_tile, span.first);
    const auto queries = tile::load<T, strip_rows, Size>(query_source);
    tile::finish_copies(first_keys);

    RunningSoftmax<Size / parts> softmax;
    if constexpr (is_modified) {
        const auto start = [&](unsigned row) { return modifiers.start(first_query + row); };
        softmax.highest = tile::map_at([&](unsigned row, unsigned, float) { return start(row).highest / unit; }, softmax.totals);
        softmax.totals = tile::map_at([&](unsigned row, unsigned, float) { return start(row).total; }, softmax.totals);
    }
    for (Index first = span.first; first < span.end; first = first_seen(first + side)) {
        const auto these_values = fetch_values(*value_tile, first);
        Scores scores;
        tile::add_product(scores, queries, tile::transposed(*key_tile));
        tile::finish_copies(these_values);

        const auto next_keys = fetch_keys(*key_tile, first_seen(first + side));
        const bool at_edge = is_edge(first);
        if (at_edge) {
            const auto score = [&](unsigned row, unsigned column, float product) {
                return score_of(product, first_query + row, first + column);
            };
            scores = tile::map_at(score, scores);
        }
        const auto apply = [&](unsigned row, unsigned column, float weight) {
            return modifiers.applied(weight, first_query + row, first + column);
        };
        Scores weights = softmax.weigh(scores, unit);
        if constexpr (is_modified) weights = tile::map_at(apply, weights);
        add_weighted<T>(softmax.sums, weights, tile::columns<Size / parts>(*value_tile, own_part()), at_edge);
        tile::finish_copies(next_keys);
    }
    return softmax;
}

// `rows(view, left)` gives the warp's rows of a view, from a column on, as a source.
template <int Columns, class T, class Index, class Rows>
OPARG_INLINE void store_results(const RunningSoftmax<Columns>& softmax, float unit, const Heads<T, Index>& out,
                                const Statistic<float, Index>& logsumexp, const Statistic<float, Index>& max_score,
                                const Sequence& sequence, const HeadModifiers<float, Index>& modifiers, Rows rows) {
    const auto factors = tile::map([&](float total) { return modifiers.for_results(normalizer(total)); }, softmax.totals);
    tile::store(rows(sequence.results(use_here(out)), own_part() * Columns),
                tile::map([](float sum, float factor) { return sum * factor; }, softmax.sums, factors));
    const auto store_statistic = [&](const Statistic<float, Index>& view, auto function) {
        if (view.data && own_part() == 0) {
            tile::store(rows(as_heads(sequence.statistics(view)), 0),
                        tile::map(function, softmax.highest, softmax.totals));
        }
    };
    store_statistic(use_here(logsumexp), [&](float highest, float total) { return highest * unit + logf(total); });
    store_statistic(use_here(max_score), [&](float highest, float) { return highest * unit; });
}

template <class T, class Mask, class Index, bool Masked, int Size>
__global__ void __launch_bounds__(warps * oparg::warp_size, 1)
attend_on_cores(Heads<const T, Index> query, Heads<const Stored<T>, Index> key, Heads<const Stored<T>, Index> value,
                Heads<Result<T>, Index> out, Statistic<float, Index> logsumexp, Statistic<float, Index> max_score,
                SCORING_PARAMETERS(float)) {
    oparg::await_prior_kernels();
    // Under a causal mask the last queries see the most keys, so they start first.
    const auto at = PLACEMENT.query_tile(query, height);
    if (at.batch >= PLACEMENT.as_dense(query).dims[0]) return;
    const Sequence sequence = PLACEMENT.enter(at.batch, band);
    auto score_of = SCORER(at.batch, at.head);
    if (!Masked) score_of.mask.data = nullptr;
    // A positive scale keeps the order of the products, so it can wait for the exponential.
    const bool scales_late = !Masked && !modifies_scores && score_of.scale > 0;
    const float unit = scales_late ? score_of.scale : 1;
    if (scales_late) score_of.scale = 1;

    const auto seen = score_of.window.keys_of(at.position, height);
    const Index first_query = at.position + own_strip() * strip_rows;
    const bool all_edges = !scales_late || sizeof(Result<T>) > sizeof(T) || query_lengths || key_lengths || is_short(seen);
    const auto rows = [&](const auto& view, Index left) {
        return as_matrix(view, at.batch, at.head).from(first_query, left);
    };
    const auto shared = [&](const auto& view) { return at.head / (query.dims[1] / view.dims[1]); };
    const Index key_head = shared(key), value_head = shared(value);
    const auto softmax = attend<Size, T>(
        rows(sequence.queries(query), 0),
        [&](auto& tile, Index first) {
            return fetch(tile, sequence.keys(use_here(key)), at.batch, key_head, first, seen.end);
        },
        [&](auto& tile, Index first) {
            return fetch(tile, sequence.values(use_here(value)), at.batch, value_head, first, seen.end);
        },
        first_query, seen, unit,
        [&](Index first_key) {
            return all_edges || !score_of.window.sees_all(first_query, strip_rows, first_key, side);
        },
        score_of);
    store_results(softmax, unit, out, logsumexp, max_score, sequence, score_of.modifiers, rows);
}
