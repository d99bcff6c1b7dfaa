// The forward pass in f32 arithmetic, for any device.
#include "scoring.h"
#include "serial.h"

// A block is `groups` groups of `lanes` threads. A group shares some queries, and its lanes divide keys and columns.
constexpr int groups = GROUPS, lanes = LANES, threads = groups * lanes;
// Keys in a tile, and columns in a chunk. Each lane has four of either.
constexpr int side = 4 * lanes;

// The padding puts the same column of neighbouring rows in different banks.
using TileRow = float[side + 4];

// Copies `Rows` positions and `side` columns to shared memory, with zeros for those that the head lacks.
template <int Rows, template <class, int, class> class AnyHead, class T, int Width, class Index>
OPARG_INLINE void stage(TileRow* tile, const AnyHead<const T, Width, Index>& head, Index first, Index first_column) {
    constexpr int across = side / Width, down = threads / across, passes = Rows / down;
    constexpr int in_flight = passes < 4 ? passes : 4;
    const unsigned own_column = threadIdx.x % across * Width;
    const Index column = first_column + own_column;
#pragma unroll 1
    for (unsigned top = threadIdx.x / across; top < Rows; top += in_flight * down) {
        oparg::Vector<T, Width> loaded[in_flight];
#pragma unroll
        for (int pass = 0; pass < in_flight; ++pass) {
            // Past an end it loads an element that exists, since a branch would delay the loads.
            const Index position = lesser<Index>(first + top + pass * down, head.positions - 1);
            loaded[pass] = oparg::load<Width>(head.at(position, column < head.columns ? column : 0));
        }
#pragma unroll
        for (int pass = 0; pass < in_flight; ++pass) {
            const bool exists = first + top + pass * down < head.positions && column < head.columns;
            oparg::Vector<float, Width> values;
#pragma unroll
            for (int at = 0; at < Width; ++at) values[at] = exists ? float(loaded[pass][at]) : 0;
            oparg::store(&tile[top + pass * down][own_column], values);
        }
    }
}

// Adds to this thread's scores the products of its queries and keys over the first `columns` of a chunk.
template <int Rows>
OPARG_INLINE void add_products(float (&scores)[Rows][4], const TileRow* queries, const TileRow* keys,
                               unsigned columns) {
    const unsigned group = threadIdx.x / lanes, lane = threadIdx.x % lanes;
#pragma unroll 2
    for (unsigned column = 0; column < columns; column += 4) {
        oparg::Vector<float, 4> key[4];
#pragma unroll
        for (int own = 0; own < 4; ++own) key[own] = oparg::load<4>(&keys[lane + own * lanes][column]);
#pragma unroll
        for (int row = 0; row < Rows; ++row) {
            const auto query = oparg::load<4>(&queries[group + row * groups][column]);
#pragma unroll
            for (int at = 0; at < 16; ++at) scores[row][at % 4] += query[at / 4] * key[at % 4][at / 4];
        }
    }
}

// Adds a tile's weighted values to this thread's four columns of a chunk, as one term, so that long sums drift less.
template <class Total, int Rows>
OPARG_INLINE void add_values(Total (&sums)[Rows][4], const TileRow* weights, const TileRow* values) {
    float own[Rows][4] = {};
    const unsigned group = threadIdx.x / lanes, lane = threadIdx.x % lanes;
#pragma unroll 2
    for (unsigned position = 0; position < side; position += 4) {
        oparg::Vector<float, 4> value[4];
#pragma unroll
        for (int next = 0; next < 4; ++next) value[next] = oparg::load<4>(&values[position + next][4 * lane]);
#pragma unroll
        for (int row = 0; row < Rows; ++row) {
            const auto weight = oparg::load<4>(&weights[group + row * groups][position]);
#pragma unroll
            for (int at = 0; at < 16; ++at) own[row][at % 4] += weight[at / 4] * value[at / 4][at % 4];
        }
    }
#pragma unroll
    for (int at = 0; at < Rows * 4; ++at) sums[at / 4][at % 4] += own[at / 4][at % 4];
}

// Stores four columns, or as many as the head has.
template <class T, int Width, class Index, class Total>
OPARG_INLINE void store_four(const Head<T, Width, Index>& out, Index position, Index column, const Total (&sums)[4],
                             Total factor) {
    constexpr int step = Width > 1 ? 4 : 1;
#pragma unroll
    for (int first = 0; first < 4; first += step) {
        oparg::Vector<float, step> values;
#pragma unroll
        for (int at = 0; at < step; ++at) values[at] = sums[first + at] * factor;
        if (column + first < out.columns) oparg::store(out.at(position, column + first), oparg::convert<T>(values));
    }
}

// A block takes `groups * Rows` queries of one head through the keys that they see, a tile at a time. A value has at
// most `Chunks * side` columns.
template <class T, class Mask, class Index, class Total, int Width, int Rows, int Chunks>
__global__ void __launch_bounds__(threads)
attend_in_tiles(Heads<const T, Index> query, Heads<const Stored<T>, Index> key, Heads<const Stored<T>, Index> value,
                Heads<Result<T>, Index> out, Statistic<float, Index> logsumexp, Statistic<float, Index> max_score,
                SCORING_PARAMETERS(float)) {
    oparg::await_prior_kernels();
    constexpr int height = groups * Rows;
    // `left` holds queries and then weights; `right` holds keys and then values.
    __shared__ __attribute__((aligned(16))) TileRow left[height], right[side];

    // Under a causal mask the last queries see the most keys, so they start first.
    const auto [batch, head, first_query] = PLACEMENT.query_tile(query, height);
    if (batch >= PLACEMENT.as_dense(query).dims[0]) return;
    const Sequence sequence = PLACEMENT.enter(batch, band);
    const unsigned group = threadIdx.x / lanes, lane = threadIdx.x % lanes;
    const auto score_of = SCORER(batch, head);
    const auto seen = score_of.window.keys_of(first_query, height);
    const auto queries = head_of<Width>(sequence.queries(query), batch, head);
    const auto keys = shared_head<Width>(sequence.keys(key), batch, head, query.dims[1], seen.end);
    const auto values = shared_head<Width>(sequence.values(value), batch, head, query.dims[1], seen.end);

    // `totals` are of this lane's keys only, until the end.
    Total sums[Chunks][Rows][4] = {}, totals[Rows] = {};
    float highest[Rows];
#pragma unroll
    for (int row = 0; row < Rows; ++row) {
        const auto start = score_of.modifiers.start(first_query + group + row * groups);
        highest[row] = start.highest;
        if (lane == 0) totals[row] = start.total;
    }

    for (Index first_key = seen.first; first_key < seen.end; first_key += side) {
        if (score_of.modifiers.hides(first_query, first_key, side, seen.end)) continue;
        float scores[Rows][4] = {};
        for (Index column = 0; column < keys.columns; column += side) {
            stage<height>(left, queries, first_query, column);
            stage<side>(right, keys, first_key, column);
            __syncthreads();
            add_products(scores, left, right, lesser<Index>(side, keys.columns - column));
            __syncthreads();
        }

#pragma unroll
        for (int row = 0; row < Rows; ++row) {
            const Index position = first_query + group + row * groups;
            float peak = highest[row];
#pragma unroll
            for (int own = 0; own < 4; ++own) {
                scores[row][own] = score_of(scores[row][own], position, first_key + lane + own * lanes);
                peak = fmaxf(peak, scores[row][own]);
            }
            peak = oparg::warp_reduce(peak, Greater(), lanes);
            const float shrink = weight_of(highest[row], peak);
            highest[row] = peak;
            float own_total = 0;
#pragma unroll
            for (int at = 0; at < 4 * Chunks; ++at) sums[at / 4][row][at % 4] *= shrink;
#pragma unroll
            for (int own = 0; own < 4; ++own) {
                const float weight = weight_of(scores[row][own], peak);
                own_total += weight;
                const unsigned column = lane + own * lanes;
                left[group + row * groups][column] = score_of.modifiers.applied(weight, position, first_key + column);
            }
            totals[row] = totals[row] * shrink + own_total;
        }

#pragma unroll
        for (int chunk = 0; chunk < Chunks; ++chunk) {
            if (Index(chunk * side) < values.columns) {
                stage<side>(right, values, first_key, Index(chunk * side));
                __syncthreads();
                add_values(sums[chunk], left, right);
                __syncthreads();
            }
        }
    }

    const auto results = head_of<Width>(sequence.results(out), batch, head);
#pragma unroll
    for (int row = 0; row < Rows; ++row) {
        const Index position = first_query + group + row * groups;
        const Total total = oparg::warp_reduce(totals[row], oparg::Sum(), lanes);
        const Total factor = score_of.modifiers.for_results(normalizer(total));
        if (position < results.positions) {
            if (lane == 0) {
                store_statistics(sequence.statistics(logsumexp), sequence.statistics(max_score),
                                 {batch, head, position}, highest[row], total);
            }
#pragma unroll
            for (int chunk = 0; chunk < Chunks; ++chunk) {
                store_four(results, position, Index(chunk * side + 4 * lane), sums[chunk][row], factor);
            }
        }
    }
}

// Calls `visit(keys, values, top, first, end)` for runs of the positions in `span`. The heads start at position `top`.
template <class T, class Index, class Visit>
OPARG_INLINE void each_run(const Head<T, 1, Index>& keys, const Head<T, 1, Index>& values, Span<Index> span, Visit visit) {
    visit(keys, values, Index(0), span.first, span.end);
}

#ifdef PLACED
template <class T, class Index, class Visit>
OPARG_INLINE void each_run(const PagedHead<T, 1, Index>& keys, const PagedHead<T, 1, Index>& values, Span<Index> span,
                           Visit visit) {
    for (Index first = span.first; first < span.end;) {
        const Index top = first - keys.table.size.remainder(first);
        const Index end = lesser<Index>(top + keys.table.size.value, span.end);
        visit(keys.page_at(first), values.page_at(first), top, first - top, end - top);
        first = end;
    }
}
#endif

// The same as `attend_in_tiles`, with whole queries for each thread.
template <class T, class Mask, class Index>
__global__ void attend_serially(Heads<const T, Index> query, Heads<const Stored<T>, Index> key,
                                Heads<const Stored<T>, Index> value, Heads<Result<T>, Index> out,
                                Statistic<float, Index> logsumexp, Statistic<float, Index> max_score,
                                SCORING_PARAMETERS(float)) {
    oparg::await_prior_kernels();
    const auto padded = PLACEMENT.as_dense(query);
    for (Index index : oparg::indices<Index>(padded.dims[0] * padded.dims[1] * padded.dims[2])) {
        const auto at = query_at(padded, index);
        const Sequence sequence = PLACEMENT.enter(at.batch, band);
        const auto results = head_of<1>(sequence.results(out), at.batch, at.head);
        if (at.position >= results.positions) continue;
        const auto scorer = SCORER(at.batch, at.head);
        const auto seen = scorer.window.keys_of(at.position, 1);
        const auto own = [&](const auto& view) {
            return shared_head<1>(view, at.batch, at.head, query.dims[1], seen.end);
        };
        SerialQuery<Stored<T>, Index> state(head_of<1>(sequence.queries(query), at.batch, at.head), at.position,
                                            value.dims[3]);
        const auto start = scorer.modifiers.start(at.position);
        state.highest = start.highest, state.total = start.total;
        const auto attend = [&](const auto& keys, const auto& values, Index top, Index first, Index end) {
            state.attend(
                keys, values, first, end,
                [&](float product, Index row) { return scorer.within(product, at.position, top + row); },
                [&](float weight, Index row) { return scorer.modifiers.applied(weight, at.position, top + row); });
        };
        each_run(own(sequence.keys(key)), own(sequence.values(value)), seen, attend);
        state.store(results, at.position, scorer.modifiers.for_results(1.0));
        store_statistics(sequence.statistics(logsumexp), sequence.statistics(max_score), at, state.highest, state.total);
    }
}
