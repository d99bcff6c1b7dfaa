// Which keys a query sees, and how their product becomes a score.
#pragma once

#include "attention.h"
#include "modifiers.h"
#include "placement.h"

// What `Scoring` in `scoring.rs` passes as `packed_band`.
struct Band {
    long long queries, keys, left, right, is_bottom_right;
};

// The last parameters of a kernel, as `Scoring::launch` passes them. Each pointer may be null.
#define SCALE_PARAMETERS(Wide) const Wide *scale_tensor, Wide scale_number
#define SCORING_PARAMETERS(Wide) \
    Heads<const Mask, Index> mask, const long long *query_lengths, const long long *key_lengths, Band band, \
        SCALE_PARAMETERS(Wide) MODIFIERS_PARAMETER(Wide) PLACEMENT_PARAMETER
#define SCALE (scale_tensor ? *scale_tensor : scale_number)
#define SCORER(batch, head) \
    Scorer<Mask, decltype(scale_number), Index> { \
        Window<Index>(band, query_lengths, key_lengths, batch), head_of<1, const Mask, Index>(mask, batch, head), \
            MODIFIERS.scaled(SCALE, batch, head) \
    }.with(MODIFIERS, batch, head)

OPARG_INLINE long long clamped(long long value, long long low, long long high) {
    return value < low ? low : value > high ? high : value;
}

OPARG_INLINE long long live_length(const long long* lengths, size_t batch, long long capacity) {
    return lengths ? clamped(lengths[batch], 0, capacity) : capacity;
}

// A range of positions. It is empty unless `first < end`.
template <class Index> struct Span {
    Index first, end;
};

// In one batch entry, a live query sees a live key if `key - query` is from `low` to `high`.
template <class Index> struct Window {
    using Offset = typename Signed<Index>::type;

    Index queries, keys;
    Offset low, high;

    OPARG_INLINE Window(const Band& band, const long long* query_lengths, const long long* key_lengths, Index batch) {
        const long long rows = live_length(query_lengths, batch, band.queries);
        const long long columns = live_length(key_lengths, batch, band.keys);
        const long long diagonal = band.is_bottom_right ? columns - rows : 0;
        queries = rows;
        keys = columns;
        low = clamped(diagonal - band.left, -rows, columns);
        high = clamped(diagonal + band.right, -rows, columns);
    }

    OPARG_INLINE bool sees(Index query, Index key) const {
        return (query < queries) & (key < keys) & (low <= Offset(key - query)) & (Offset(key - query) <= high);
    }

    // Whether each of `rows` queries from `query` sees each of `columns` keys from `key`.
    OPARG_INLINE bool sees_all(Index query, Index rows, Index key, Index columns) const {
        return sees(query, key + columns - 1) & sees(query + rows - 1, key);
    }

    // The keys that any of `count` queries from `first` sees.
    OPARG_INLINE Span<Index> keys_of(Index first, Index count) const {
        return shifted(first, lesser<Index>(first + count, queries), low, high, keys);
    }

    // The queries that see any of `count` keys from `first`.
    OPARG_INLINE Span<Index> queries_of(Index first, Index count) const {
        return shifted(first, lesser<Index>(first + count, keys), -high, -low, queries);
    }

    static OPARG_INLINE Span<Index> shifted(long long first, long long end, Offset least, Offset most, Index limit) {
        if (first >= end) return {0, 0};
        return {Index(clamped(first + least, 0, limit)), Index(clamped(end + most, 0, limit))};
    }
};

// Makes the scores of one head.
template <class Mask, class Wide, class Index> struct Scorer {
    Window<Index> window;
    Head<const Mask, 1, Index> mask;
    Wide scale;
    HeadModifiers<Wide, Index> modifiers;

    OPARG_INLINE Scorer with(const Modifiers<Wide, Index>& all, Index batch, Index head) const {
        return {window, mask, scale, all.of(batch, head, window)};
    }

    // For a query that sees the key.
    OPARG_INLINE Wide within(Wide product, Index query, Index key) const {
        const auto score = [&] { return modifiers.biased(modifiers.capped(product * scale), query, key); };
        return mask.data ? masked(score(), oparg::load<1>(mask.at(query, key))[0]) : score();
    }

    // What the soft cap multiplies the gradient of this product's score by.
    OPARG_INLINE Wide cap_slope(Wide product) const { return modifiers.cap_slope(product * scale); }

    // For any positions. Past the ends it reads the mask's first element, since a branch would delay the load.
    OPARG_INLINE Wide operator()(Wide product, Index query, Index key) const {
        const bool is_seen = window.sees(query, key);
        return masked(within(product, is_seen ? query : 0, is_seen ? key : 0), is_seen);
    }
};

// The head of a key or value that `head` of `heads` reads, cut off at `end` so that no padding is ever loaded.
template <int Width, class T, class Index>
OPARG_INLINE Head<T, Width, Index> shared_head(const Heads<T, Index>& view, Index batch, Index head, Index heads,
                                               Index end) {
    auto found = head_of<Width>(view, batch, head / (heads / view.dims[1]));
    found.positions = end;
    return found;
}

// One number for each query: batch, head, position.
template <class T, class Index> using Statistic = oparg::View<T, 3, Index>;

// Statistics as heads of one column.
template <class T, class Index> OPARG_INLINE Heads<T, Index> as_heads(const Statistic<T, Index>& view) {
    return {view.data,
            {view.dims[0], view.dims[1], view.dims[2], 1},
            {view.strides[0], view.strides[1], view.strides[2], 0}};
}

// Either view may be absent.
template <class Wide, class Total, class Index>
OPARG_INLINE void store_statistics(const Statistic<Wide, Index>& logsumexp, const Statistic<Wide, Index>& max_score,
                                   QueryAt<Index> at, Wide highest, Total total) {
    if (logsumexp.data) logsumexp(at.batch, at.head, at.position) = highest + log(total);
    if (max_score.data) max_score(at.batch, at.head, at.position) = highest;
}
