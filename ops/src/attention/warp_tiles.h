// Tiles of halves in shared memory, and the products of them that one warp holds.
#pragma once

#include "attention.h"
#include "fragments.h"

constexpr int threads = THREADS, warps = threads / 32;
// The positions in a tile that streams past a block's own.
constexpr int side = SIDE;

// The padding puts the same columns of eight neighbouring rows in different banks.
template <class T, int Size> using TileRow = T[Size + 8];

// Starts to copy `Rows` positions to a tile, with zeros for the positions and columns that the head lacks.
template <int Rows, int Size, class T, class Index>
OPARG_INLINE void fetch(TileRow<T, Size>* tile, const Head<const T, 8, Index>& head, Index first) {
    constexpr int across = Size / 8, down = threads / across;
    const unsigned top = threadIdx.x / across, column = threadIdx.x % across * 8;
#pragma unroll
    for (int pass = 0; pass < Rows / down; ++pass) {
        const Index position = first + top + pass * down;
        const bool exists = position < head.positions && column < head.columns;
        start_copy(&tile[top + pass * down][column], head.at(exists ? position : 0, exists ? column : 0), exists);
    }
}

// A matrix of floats over one warp, of `Strips` strips of 16 rows. A lane has a quarter of two rows of each strip.
template <int Strips, int Columns> struct Sums {
    static constexpr int own_rows = 2 * Strips;

    float at[Strips][Columns / 8][4] = {};

    // Where the lane's row of this number is in the matrix.
    static OPARG_INLINE unsigned row_of(int own) { return 8 * own + own_row(); }

    // The lane's two elements of that row among 8 columns.
    OPARG_INLINE float* pair(int own, int eighth) { return &at[own / 2][eighth][own % 2 * 2]; }

    // Calls `visit(element, column)` for the lane's elements of that row.
    template <class Visit> OPARG_INLINE void each(int own, Visit visit) {
#pragma unroll
        for (int next = 0; next < Columns / 4; ++next) {
            visit(pair(own, next / 2)[next % 2], next / 2 * 8 + own_column() + next % 2);
        }
    }

    // Adds `left · rightᵀ`.
    template <int Size, class T>
    OPARG_INLINE void add_dots(const TileRow<T, Size>* left, const TileRow<T, Size>* right) {
        const unsigned lane = own_lane();
#pragma unroll
        for (int column = 0; column < Size; column += 16) {
            unsigned rows[Strips][4], others[4];
#pragma unroll
            for (int strip = 0; strip < Strips; ++strip) {
                load_fragments<false>(rows[strip], &left[16 * strip + lane % 16][column + lane / 16 * 8]);
            }
#pragma unroll
            for (int step = 0; step < Columns / 16; ++step) {
                load_fragments<false>(others, &right[16 * step + lane / 16 * 8 + lane % 8][column + (lane & 8)]);
                add_step<T>(step, rows, others);
            }
        }
    }

    // Adds `weights · tile`. The weights are rounded to T; if `Exact`, a second product adds what that loses.
    template <bool Exact, class T>
    OPARG_INLINE void add_weighted(Sums<Strips, side>& weights, const TileRow<T, Columns>* tile) {
        const unsigned lane = own_lane();
#pragma unroll
        for (int row = 0; row < side; row += 16) {
            unsigned rounded[Strips][4], lost[Strips][4], others[4];
#pragma unroll
            for (int next = 0; next < 4 * Strips; ++next) {
                const float* const two = weights.pair(next / 4 * 2 + next % 2, row / 8 + next % 4 / 2);
                const unsigned word = rounded[next / 4][next % 4] = as_word(narrowed<T>(two[0], two[1]));
                const auto rest = narrowed<T>(two[0] - half_of<T>(word, 0), two[1] - half_of<T>(word, 1));
                lost[next / 4][next % 4] = as_word(rest);
            }
#pragma unroll
            for (int step = 0; step < Columns / 16; ++step) {
                load_fragments<true>(others, &tile[row + lane % 16][16 * step + lane / 16 * 8]);
                add_step<T>(step, rounded, others);
                if constexpr (Exact) add_step<T>(step, lost, others);
            }
        }
    }

    // Stores the lane's share of a row times `factor`, as far as the head has room.
    template <class T, class Index>
    OPARG_INLINE void store(int own, float factor, const Head<T, 8, Index>& head, Index position) {
#pragma unroll
        for (int eighth = 0; eighth < Columns / 8; ++eighth) {
            const float* const two = pair(own, eighth);
            if (position < head.positions && Index(8 * eighth) < head.columns) {
                T* const to = head.at(position, 8 * eighth + own_column());
                oparg::store(to, narrowed<T>(two[0] * factor, two[1] * factor));
            }
        }
    }

private:
    template <class T> static OPARG_INLINE Pair<T> narrowed(float first, float second) {
        return oparg::convert<T>(Pair<float>{first, second});
    }

    // Adds to 16 columns.
    template <class T> OPARG_INLINE void add_step(int step, const unsigned (&left)[Strips][4], const unsigned* right) {
#pragma unroll
        for (int next = 0; next < 2 * Strips; ++next) {
            add_product<T>(at[next / 2][2 * step + next % 2], left[next / 2], right + next % 2 * 2);
        }
    }
};
