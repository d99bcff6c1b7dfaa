// Attention and its gradients on the tile header, for halves in aligned vectors and head sizes of up to `Size`.
//
// A block owns some positions, and the other side streams past in tiles. So no score reaches memory, and each sum has one
// owner and a fixed order. Each warp has a strip of those positions, and a part of the result's columns.
#include <oparg/tile.h>

#include "scoring.h"

namespace tile = oparg::tile;
using oparg::use_here;
using tile::Registers;

constexpr int strips = STRIPS, strip_rows = STRIP_ROWS, parts = PARTS;
constexpr int warps = strips * parts, height = strips * strip_rows;
// The positions in a tile that streams past.
constexpr int side = SIDE;

using Scores = Registers<float, strip_rows, side>;

extern __shared__ uint4 tile_memory[];

constexpr float log2_e = 1.44269504f;

OPARG_INLINE float power_of_two(float exponent) {
#if defined(OPARG_NVIDIA)
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(exponent));
    return exponent;
#elif defined(OPARG_AMD)
    return __builtin_amdgcn_exp2f(exponent);
#else
    return exp2f(exponent);
#endif
}

template <class T, class Index> OPARG_INLINE tile::Matrix<T, 8, Index> as_matrix(const Head<T, 8, Index>& head) {
    return {head.data, head.positions, head.columns, head.position_stride, 1};
}

// Starts to copy the positions of a head from `first` to `end`, so that no padding is ever loaded.
template <class Tile, class T, class Index>
OPARG_INLINE auto fetch(Tile& target, const Heads<T, Index>& view, Index batch, Index head, Index first, Index end) {
    auto source = head_of<8>(use_here(view), batch, head);
    source.positions = end;
    return tile::start_copy<warps>(target, as_matrix(source).from(first, 0));
}

// The statistics of the first `count` queries of a head, as a row or as a column.
template <bool AsRow, class T, class Index>
OPARG_INLINE tile::Matrix<T, 1, Index> as_line(const Statistic<T, Index>& view, Index batch, Index head, Index count) {
    return {&view(batch, head, 0), AsRow ? 1 : count, AsRow ? count : 1, view.strides[2], view.strides[2]};
}

// An edge tile scores each product on its own, and keeps the weights' precision. Rounding a weight matters only in a
// sum of few, or where padding leaves few results that are not zero, so the other tiles of a long span do neither.
template <class Index> OPARG_INLINE bool is_short(Span<Index> span) { return span.end <= span.first + 128; }

// Adds `weights · terms`. The weights are rounded to T; at an edge, a second product adds what that loses.
template <class T, class Sums, class Terms>
OPARG_INLINE void add_weighted(Sums& sums, const Scores& weights, const Terms& terms, bool is_edge) {
    const auto rounded = tile::convert<T>(weights);
    tile::add_product(sums, rounded, terms);
    if (!is_edge) return;
    const auto lost = tile::map([](float weight, T kept) { return weight - kept; }, weights, rounded);
    tile::add_product(sums, tile::convert<T>(lost), terms);
}

// The softmax of a warp's queries so far, and their weighted sums. Scores count in units of `unit`.
template <int Columns> struct RunningSoftmax {
    Registers<float, strip_rows, Columns> sums;
    Registers<float, strip_rows, 1> highest{-INFINITY}, totals;

    // Takes in a tile's scores, and gives their weights.
    OPARG_INLINE Scores weigh(const Scores& scores, float unit) {
        const auto peak = tile::map(Greater(), highest, tile::reduce_rows(scores, Greater()));
        const auto base = tile::map([](float peak) { return peak == -INFINITY ? 0 : peak; }, peak);
        const auto weight_of = [&](float score, float base) { return power_of_two((score - base) * (unit * log2_e)); };
        const auto shrink = tile::map(weight_of, highest, base);
        const Scores weights = tile::map(weight_of, scores, base);
        highest = peak;
        sums = tile::map([](float sum, float shrink) { return sum * shrink; }, sums, shrink);
        totals = tile::map([](float total, float shrink, float added) { return total * shrink + added; }, totals, shrink,
                           tile::reduce_rows(weights, oparg::Sum()));
        return weights;
    }
};

template <class T, class Mask, class Index, bool Masked, int Size>
__global__ void __launch_bounds__(warps * oparg::warp_size, 1)
attend_on_cores(Heads<const T, Index> query, Heads<const T, Index> key, Heads<const T, Index> value, Heads<T, Index> out,
                Statistic<float, Index> logsumexp, Statistic<float, Index> max_score, SCORING_PARAMETERS(float)) {
    oparg::await_prior_kernels();
    constexpr int columns = Size / parts;
    // Keys, and then values.
    const auto tiles = (tile::Shared<T, side, Size>*)tile_memory;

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
    const Index key_head = at.head / (query.dims[1] / key.dims[1]), value_head = at.head / (query.dims[1] / value.dims[1]);
    const auto fetch_keys = [&](Index first) { return fetch(tiles[0], key, at.batch, key_head, first, seen.end); };
    const auto fetch_values = [&](Index first) { return fetch(tiles[1], value, at.batch, value_head, first, seen.end); };
    const unsigned part = tile::warp_index() % parts;
    const Index first_query = at.position + tile::warp_index() / parts * strip_rows;
    const bool all_edges = !scales_late || query_lengths || key_lengths || is_short(seen);

    const auto first_keys = fetch_keys(seen.first);
    const auto queries = tile::load<T, strip_rows, Size>(as_matrix(head_of<8>(query, at.batch, at.head)).from(first_query, 0));
    tile::finish(first_keys);

    RunningSoftmax<columns> softmax;
    for (Index first_key = seen.first; first_key < seen.end; first_key += side) {
        const auto these_values = fetch_values(first_key);
        Scores scores;
        tile::add_product(scores, queries, tile::transposed(tiles[0]));
        tile::finish(these_values);

        const auto next_keys = fetch_keys(first_key + side);
        const bool is_edge = all_edges || !score_of.window.sees_all(first_query, strip_rows, first_key, side);
        if (is_edge) {
            scores = tile::map_at([&](unsigned row, unsigned column, float product) {
                return score_of(product, first_query + row, first_key + column);
            }, scores);
        }
        const Scores weights = softmax.weigh(scores, unit);
        add_weighted<T>(softmax.sums, weights, tile::columns<columns>(tiles[1], part), is_edge);
        tile::finish(next_keys);
    }

    const auto factors = tile::map([](float total) { return normalizer(total); }, softmax.totals);
    tile::store(as_matrix(head_of<8>(use_here(out), at.batch, at.head)).from(first_query, part * columns),
                tile::map([](float sum, float factor) { return sum * factor; }, softmax.sums, factors));
    const auto store_statistic = [&](const Statistic<float, Index>& view, auto function) {
        if (!view.data || part > 0) return;
        tile::store(as_line<false>(view, at.batch, at.head, view.dims[2]).from(first_query, 0),
                    tile::map(function, softmax.highest, softmax.totals));
    };
    store_statistic(use_here(logsumexp), [&](float highest, float total) { return highest * unit + logf(total); });
    store_statistic(use_here(max_score), [&](float highest, float) { return highest * unit; });
}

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
    const unsigned strip = tile::warp_index() / parts, part = tile::warp_index() % parts;
    const Index first_own = at.position + strip * strip_rows;

    auto score_of = SCORER(at.batch, at.head);
    if (!Masked) score_of.mask.data = nullptr;
    const auto& window = score_of.window;
    const auto span = ForKeys ? window.queries_of(at.position, height) : window.keys_of(at.position, height);
    const bool all_edges = Masked || query_lengths || key_lengths || is_short(span);
    const Index own_end = ForKeys ? window.keys : window.queries;
    tile::finish(fetch(tiles.own_factors, ForKeys ? key : query, at.batch, at.head, at.position, own_end));
    tile::finish(fetch(tiles.own_terms, ForKeys ? value : grad_out, at.batch, at.head, at.position, own_end));

    Registers<float, strip_rows, columns> factor_sums, term_sums;
    for (Index head = first_head; head < end_head; ++head) {
        const Index query_head = ForKeys ? head : at.head;
        const auto fetch_factors = [&](Index first) {
            return fetch(tiles.other_factors, ForKeys ? query : key, at.batch, head, first, span.end);
        };
        const auto statistics = [&](const auto& view, Index first) {
            const auto line = as_line<ForKeys>(use_here(view), at.batch, query_head, window.queries);
            if constexpr (ForKeys) return tile::load<float, 1, side>(line.from(0, first));
            else return tile::load<float, strip_rows, 1>(line.from(first_own, 0));
        };
        tile::finish(fetch_factors(span.first));

        for (Index first = span.first; first < span.end; first += side) {
            const auto these_terms = fetch(tiles.other_terms, ForKeys ? grad_out : value, at.batch, head, first, span.end);
            Scores scores, gradients;
            tile::add_product(scores, tile::rows<strip_rows>(tiles.own_factors, strip), tile::transposed(tiles.other_factors));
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
            const Scores weights = tile::map([&](float score, float logsumexp) {
                return power_of_two((score * unit - (logsumexp == -INFINITY ? 0 : logsumexp)) * log2_e);
            }, scores, statistics(logsumexp, first));
            tile::finish(these_terms);

            tile::add_product(gradients, tile::rows<strip_rows>(tiles.own_terms, strip), tile::transposed(tiles.other_terms));
            gradients = tile::map([](float weight, float gradient, float delta) { return weight * (gradient - delta); }, weights,
                                  gradients, statistics(deltas, first));
            add_weighted<T>(factor_sums, gradients, tile::columns<columns>(tiles.other_factors, part), is_edge);
            __syncthreads();

            const auto next_factors = fetch_factors(first + side);
            if constexpr (ForKeys) add_weighted<T>(term_sums, weights, tile::columns<columns>(tiles.other_terms, part), is_edge);
            tile::finish(next_factors);
        }
    }

    const auto store = [&](const Heads<T, Index>& view, const auto& sums) {
        tile::store(as_matrix(head_of<8>(view, at.batch, at.head)).from(first_own, part * columns), sums);
    };
    store(use_here(grad_factors), tile::map([&](float sum) { return sum * score_of.scale; }, factor_sums));
    if constexpr (ForKeys) store(use_here(grad_terms), term_sums);
}
