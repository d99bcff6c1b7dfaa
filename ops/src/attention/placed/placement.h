// Where each sequence's rows are. `placement.rs` is the planner's side.
//
// A *dense* tensor has a batch entry for each sequence. A *packed* one has a single entry, in which the sequences
// follow each other. A *paged* one has an entry for each page. Only a call with some that are not dense defines PLACED.
#pragma once

#include "attention.h"

// For a kernel whose blocks each take `height` positions of one head. Those to spare get a `batch` that is too large.
template <class T, class Index>
OPARG_INLINE QueryAt<Index> own_tile(const Heads<T, Index>& view, int height, bool last_first) {
    const Index tiles = (view.dims[2] + height - 1) / height, block = block_number<Index>();
    const Index tile = last_first ? tiles - 1 - block % tiles : block % tiles;
    return {block / tiles / view.dims[1], block / tiles % view.dims[1], tile * height};
}

// What `locate_sequences` has found and checked, for the tensors that are packed.
struct SequenceRows {
    unsigned queries, query_start, out_start, keys, key_start, value_start;
};

#ifndef PLACED

#define PLACEMENT_PARAMETER
#define PLACEMENT Placement<Index>()

constexpr bool has_packed_queries = false, has_packed_keys = false, has_pages = false;

struct Sequence {
    SequenceRows rows;

    template <class View> static OPARG_INLINE const View& queries(const View& view) { return view; }
    template <class View> static OPARG_INLINE const View& results(const View& view) { return view; }
    template <class View> static OPARG_INLINE const View& statistics(const View& view) { return view; }
    template <class View> static OPARG_INLINE const View& keys(const View& view) { return view; }
    template <class View> static OPARG_INLINE const View& values(const View& view) { return view; }
};

template <class Index> struct Placement {
    template <class View> static OPARG_INLINE const View& as_dense(const View& view) { return view; }

    template <class View> static OPARG_INLINE QueryAt<Index> query_tile(const View& query, int height) {
        return own_tile(query, height, true);
    }

    template <class Band> static OPARG_INLINE Sequence enter(Index, Band&) { return {}; }
};

#else

#include "indices.h"

#define PLACEMENT_PARAMETER , Placement<Index> placement
#define PLACEMENT placement

constexpr bool has_packed_queries = PACKED_QUERIES, has_packed_keys = PACKED_KEYS, has_pages = PAGES;

struct QueryTile {
    unsigned batch, position;
};

// Keys or values in pages.
template <class View> struct Paged {
    View pool;
    PageTable table;
};

// One sequence. Each function gives a view in which its batch entry is found as in a dense one.
struct Sequence {
    SequenceRows rows;
    PageTable key_table, value_table;
    bool has_packed_statistics;

    template <class View> OPARG_INLINE View queries(const View& view) const {
        return has_packed_queries ? narrowed(view, rows.query_start, rows.queries) : view;
    }

    template <class View> OPARG_INLINE View results(const View& view) const {
        return has_packed_queries ? narrowed(view, rows.out_start, rows.queries) : view;
    }

    template <class View> OPARG_INLINE View statistics(const View& view) const {
        return has_packed_statistics && view.data ? results(view) : view;
    }

    template <class View> OPARG_INLINE auto keys(const View& view) const {
        if constexpr (has_pages) return Paged<View>{view, key_table};
        else return has_packed_keys ? narrowed(view, rows.key_start, rows.keys) : view;
    }

    template <class View> OPARG_INLINE auto values(const View& view) const {
        if constexpr (has_pages) return Paged<View>{view, value_table};
        else return has_packed_keys ? narrowed(view, rows.value_start, rows.keys) : view;
    }

    template <class View> static OPARG_INLINE View narrowed(View view, unsigned start, unsigned count) {
        view.data += start * view.strides[2];
        view.strides[0] = 0;
        view.dims[2] = count;
        return view;
    }
};

template <class Index> struct Placement {
    // The sequences, and the most queries of one that this launch takes.
    unsigned batch, most_queries;
    const SequenceRows* sequences;
    // The tiles of packed queries, from the least work to the most.
    const QueryTile* tiles;
    const unsigned* tile_count;
    bool has_packed_statistics;
    PagedLengths key_lengths;
    PageTable key_table, value_table;

    // Only for its dims: a view of the queries' side as if it were padded.
    template <class View> OPARG_INLINE View as_dense(View view) const {
        if (has_packed_queries) view.dims[0] = batch, view.dims[2] = most_queries;
        return view;
    }

    // As `own_tile`, with the most work first.
    template <class View> OPARG_INLINE QueryAt<Index> query_tile(const View& query, int height) const {
        if (!has_packed_queries) return own_tile(query, height, true);
        const Index block = block_number<Index>(), rank = block / query.dims[1];
        if (rank >= *tile_count) return {batch, 0, 0};
        const QueryTile tile = tiles[*tile_count - 1 - rank];
        return {tile.batch, block % query.dims[1], tile.position};
    }

    // Also gives `band` the lengths of those sides that are not dense.
    template <class Band> OPARG_INLINE Sequence enter(Index batch, Band& band) const {
        const SequenceRows rows = has_packed_queries || has_packed_keys ? sequences[batch] : SequenceRows{};
        if (has_packed_queries) band.queries = rows.queries;
        if (has_packed_keys) band.keys = rows.keys;
        if (has_pages) band.keys = key_lengths(batch);
        return {rows, key_table, value_table, has_packed_statistics};
    }
};

// What a page that does not exist reads as.
__device__ const oparg::Vector<float, 4> zeros{};

// As `Head`, for a sequence in pages.
template <class T, int Width, class Index> struct PagedHead {
    Head<T, Width, Index> first_page;
    Index positions, columns, page_stride, batch;
    PageTable table;

    // The page that holds `position`.
    OPARG_INLINE Head<T, Width, Index> page_at(Index position) const {
        const int page = table.page_at(batch, position);
        if (page < 0) return {(T*)&zeros, first_page.positions, columns, 0, 0};
        auto found = first_page;
        found.data += Index(page) * page_stride;
        return found;
    }

    OPARG_INLINE T* at(Index position, Index column) const {
        const auto page = page_at(position);
        return page.data == (T*)&zeros ? page.data : page.at(table.size.remainder(position), column);
    }
};

template <int Width, class T, class Index>
OPARG_INLINE PagedHead<T, Width, Index> shared_head(const Paged<Heads<T, Index>>& paged, Index batch, Index head,
                                                    Index heads, Index end) {
    const auto first_page = head_of<Width>(paged.pool, Index(0), head / (heads / paged.pool.dims[1]));
    return {first_page, end, first_page.columns, paged.pool.strides[0], batch, paged.table};
}

#endif
