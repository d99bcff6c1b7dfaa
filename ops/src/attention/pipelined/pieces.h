// How the producer copies tiles of keys and values that are packed or paged.
//
// A tile is made of pieces, each of which lies within one page. What lies around a sequence may hold anything. Its
// scores are masked, but even a weight of 0 would spread a NaN among the values. So a tile of values at an edge comes
// in bands, and the band that the edge cuts in single rows. Those that the sequence lacks are copied from outside the
// tensor, which gives zeros and reads nothing.
#pragma once

#include "jobs.h"

constexpr int piece_rows = PIECE_ROWS, band_rows = BAND_ROWS;
// A batch entry or page that no tensor has.
constexpr int outside = -1;

// The keys or the values of a job. `start` is that of a packed sequence.
struct Side {
    const PageTable& table;
    unsigned start, head;

    OPARG_INLINE int row_of(int position) const { return has_pages ? table.size.remainder(position) : start + position; }
};

class Pieces {
    // The positions that may be read. Pages before a window may be gone.
    int first, end;
    unsigned batch;

    OPARG_INLINE bool has(int position) const { return position >= first && position < end; }

    // The batch entry or page that holds a position.
    OPARG_INLINE int entry_of(const Side& source, int position) const {
        if constexpr (has_pages) return has(position) ? source.table.page_at(batch, position) : outside;
        else return has_packed_keys ? 0 : batch;
    }

public:
    // Also gives the job its tiles.
    template <class Index> OPARG_INLINE Pieces(Job& job, const Window<Index>& window) : batch(job.batch) {
        job.see_keys(window);
        first = 0, end = window.keys;
        if constexpr (has_pages) {
            const auto span = window.keys_of(job.position, height);
            first = span.first / piece_rows * piece_rows;
            job.cover(span, (span.end + piece_rows - 1) / piece_rows * piece_rows);
        }
    }

    // Whether the tile at `top` has only values of the sequence, and zeros.
    OPARG_INLINE bool is_whole(int top) const { return (!has_packed_keys || top >= 0) && top + side <= end; }

    template <class Queue, class Map>
    OPARG_INLINE void push(Queue& queue, unsigned item, const Side& source, int top, const Map& pieces) const {
        // All are asked for at once, and before the wait for a stage.
        int entries[side / piece_rows];
        OPARG_UNROLL
        for (int piece = 0; piece < side / piece_rows; ++piece) {
            const int position = top + piece * piece_rows;
            if constexpr (has_pages) entries[piece] = source.table.peek(batch, position, has(position));
            else entries[piece] = entry_of(source, position);
        }
        queue.push(item, [&](auto& tile, auto& copy) {
            OPARG_UNROLL
            for (int piece = 0; piece < side / piece_rows; ++piece) {
                const int position = top + piece * piece_rows;
                const bool is_known = !has_pages || unsigned(entries[piece]) < source.table.count;
                const int entry = is_known ? entries[piece] : entry_of(source, position);
                copy.to_row(piece * piece_rows, tile, pieces, entry, source.head, source.row_of(position), 0);
            }
        });
    }

    template <class Queue, class Map>
    OPARG_INLINE void push_edge(Queue& queue, unsigned item, const Side& source, int top, const Map& bands,
                                const Map& rows) const {
        queue.push(item, [&](auto& tile, auto& copy) {
#pragma unroll 1
            for (int band = 0; band < side; band += band_rows) {
                const int position = top + band, row = source.row_of(position);
                const int live = min(end, position + band_rows) - max(first, position);
                const int entry = live > 0 ? entry_of(source, position) : outside;
                if (live <= 0 || live == band_rows) {
                    copy.to_row(band, tile, bands, entry, source.head, row, 0);
                    continue;
                }
#pragma unroll 1
                for (int next = 0; next < band_rows; ++next) {
                    copy.to_row(band + next, tile, rows, has(position + next) ? entry : outside, source.head, row + next, 0);
                }
            }
        });
    }
};
