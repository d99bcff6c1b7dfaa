// How the producer copies tiles of keys and values that are packed or paged.
//
// A tile is made of pieces, each of which lies within one page. What lies around a sequence may hold anything. Its
// scores are masked, but even a weight of 0 would spread a NaN among the values. So a tile of values at an edge comes
// in bands, and the band that the edge cuts in single rows. Those that the sequence lacks are copied from outside the
// tensor, which gives zeros and reads nothing.
#pragma once

#include "jobs.h"

constexpr int piece_rows = PIECE_ROWS, piece_count = side / piece_rows, band_rows = BAND_ROWS;
// A batch entry or page that no tensor has.
constexpr int outside = -1;

// The keys or the values of a job. `start` is that of a packed sequence.
struct Side {
    const PageTable& table;
    unsigned start, head;

    OPARG_INLINE int row_of(int position) const { return has_pages ? table.size.remainder(position) : start + position; }
};

struct alignas(8) PiecePlace {
    int page, row;
};

// For each warp of the producer's group, in shared memory.
using PiecePlaces = PiecePlace[tile::group_warps][piece_count];

class Pieces {
    PiecePlace* places;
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
    template <class Index>
    OPARG_INLINE Pieces(Job& job, const Window<Index>& window, PiecePlaces& all)
        : places(all[tile::warp_index() % tile::group_warps]), batch(job.batch) {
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
        if constexpr (!has_pages) {
            queue.push(item, [&](auto& tile, auto& copy) {
                copy(tile, pieces, entry_of(source, top), source.head, source.row_of(top), 0);
            });
        } else {
            // A lane looks up each piece, before the wait for a stage. The producer has no registers to keep them in.
            const int lane = threadIdx.x % oparg::warp_size, position = top + lane * piece_rows;
            __syncwarp();
            if (lane < piece_count) places[lane] = {entry_of(source, position), source.row_of(position)};
            __syncwarp();
            queue.push(item, [&](auto& tile, auto& copy) {
#pragma unroll 2
                for (int piece = 0; piece < piece_count; ++piece) {
                    copy.to_row(piece * piece_rows, tile, pieces, places[piece].page, source.head, places[piece].row, 0);
                }
            });
        }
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
