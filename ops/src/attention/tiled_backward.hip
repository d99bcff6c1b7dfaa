#include "tiled.h"

// The gradients of some queries, or with `ForKeys` of some keys and values, which have equally many heads.
//
// On either side the "factors" are what makes scores (queries or keys), and the "terms" are what makes their gradients
// (the gradients of results, or values). `grad_terms` is absent for queries.
template <class T, class Mask, class Index, bool Masked, int Size, bool ForKeys>
__global__ void __launch_bounds__(warps * oparg::warp_size, 1)
differentiate_on_cores(Heads<const T, Index> grad_out, Heads<const T, Index> query, Heads<const T, Index> key,
                       Heads<const T, Index> value, Statistic<const float, Index> logsumexp,
                       Statistic<const float, Index> deltas, Heads<T, Index> grad_factors, Heads<T, Index> grad_terms,
                       SCORING_PARAMETERS(float)) {
    oparg::await_prior_kernels();
    constexpr int columns = Size / parts;
    struct Tiles {
        tile::Shared<T, height, Size> own_factors, own_terms;
        tile::Shared<T, side, Size> other_factors, other_terms;
    };
    Tiles& tiles = *(Tiles*)tile_memory;

    const auto at = own_tile(grad_factors, height, !ForKeys);
    if (at.batch >= query.dims[0]) return;
    // The other side's heads that meet this one.
    const Index group = query.dims[1] / key.dims[1];
    const Index first_head = ForKeys ? at.head * group : at.head / group, end_head = first_head + (ForKeys ? group : 1);
    const unsigned strip = own_strip(), part = own_part();
    const Index first_own = at.position + strip * strip_rows;

    auto score_of = SCORER(at.batch, at.head);
    if (!Masked) score_of.mask.data = nullptr;
    const auto& window = score_of.window;
    const auto span = ForKeys ? window.queries_of(at.position, height) : window.keys_of(at.position, height);
    const bool all_edges = Masked || is_modified || query_lengths || key_lengths || is_short(span);
    const Index own_end = ForKeys ? window.keys : window.queries;
    tile::finish_copies(
        fetch(tiles.own_factors, use_here(ForKeys ? key : query), at.batch, at.head, at.position, own_end));
    tile::finish_copies(
        fetch(tiles.own_terms, use_here(ForKeys ? value : grad_out), at.batch, at.head, at.position, own_end));

    Registers<float, strip_rows, columns> factor_sums, term_sums;
    for (Index head = first_head; head < end_head; ++head) {
        const Index query_head = ForKeys ? head : at.head;
        score_of.modifiers = MODIFIERS.of(at.batch, query_head, window);
        const auto fetch_factors = [&](Index first) {
            return fetch(tiles.other_factors, use_here(ForKeys ? query : key), at.batch, head, first, span.end);
        };
        const auto statistics = [&](const auto& view, Index first) {
            auto column = as_matrix(as_heads(use_here(view)), at.batch, query_head);
            column.rows = window.queries;
            const auto row = [&](unsigned, unsigned query) { return column(first + query, 0); };
            if constexpr (ForKeys) return tile::load<float, 1, side>(row);
            else return tile::load<float, strip_rows, 1>(column.from(first_own, 0));
        };
        tile::finish_copies(fetch_factors(span.first));

        for (Index first = span.first; first < span.end; first += side) {
            const auto these_terms =
                fetch(tiles.other_terms, use_here(ForKeys ? grad_out : value), at.batch, head, first, span.end);
            Scores scores, gradients;
            tile::add_product(scores, tile::rows<strip_rows>(tiles.own_factors, strip),
                              tile::transposed(tiles.other_factors));
            Scores cap_slopes;
            if constexpr (has_soft_cap) {
                cap_slopes = tile::map([&](float product) { return score_of.cap_slope(product); }, scores);
            }
            const bool is_edge = all_edges || !(ForKeys ? window.sees_all(first, side, first_own, strip_rows)
                                                        : window.sees_all(first_own, strip_rows, first, side));
            if (is_edge) {
                if (Masked) score_of.mask = head_of<1>(use_here(mask), at.batch, query_head);
                scores = tile::map_at([&](unsigned row, unsigned column, float product) {
                    const Index own = first_own + row, other = first + column;
                    return ForKeys ? score_of(product, other, own) : score_of(product, own, other);
                }, scores);
            }
            const float unit = is_edge ? 1 : score_of.scale;
            Scores weights = tile::map([&](float score, float logsumexp) {
                return power_of_two((score * unit - (logsumexp == -INFINITY ? 0 : logsumexp)) * log2_e);
            }, scores, statistics(logsumexp, first));
            tile::finish_copies(these_terms);

            tile::add_product(gradients, tile::rows<strip_rows>(tiles.own_terms, strip),
                              tile::transposed(tiles.other_terms));
            const auto times = [](float a, float b) { return a * b; };
            Scores kept;
            if constexpr (is_modified) {
                kept = tile::map_at([&](unsigned row, unsigned column, float) {
                    const Index own = first_own + row, other = first + column;
                    return ForKeys ? score_of.modifiers.kept(other, own) : score_of.modifiers.kept(own, other);
                }, kept);
                gradients = tile::map(times, gradients, kept);
            }
            gradients = tile::map([](float weight, float gradient, float delta) { return weight * (gradient - delta); },
                                  weights, gradients, statistics(deltas, first));
            if constexpr (has_soft_cap) gradients = tile::map(times, gradients, cap_slopes);
            if constexpr (is_modified) weights = tile::map(times, weights, kept);
            add_weighted<T>(factor_sums, gradients, tile::columns<columns>(tiles.other_factors, part), is_edge);
            __syncthreads();

            const auto next_factors = fetch_factors(first + side);
            if constexpr (ForKeys) {
                add_weighted<T>(term_sums, weights, tile::columns<columns>(tiles.other_terms, part), is_edge);
            }
            tile::finish_copies(next_factors);
        }
    }

    const auto store = [&](const Heads<T, Index>& view, const auto& sums) {
        tile::store(as_matrix(view, at.batch, at.head).from(first_own, part * columns), sums);
    };
    store(use_here(grad_factors), tile::map([&](float sum) { return sum * score_of.scale; }, factor_sums));
    if constexpr (ForKeys) store(use_here(grad_terms), term_sums);
}
