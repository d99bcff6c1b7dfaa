// Kernels that pass over each row several times. The threads along x share a row; `rows.rs` plans them.
#pragma once

#define ROWS_BOUNDS(items) __launch_bounds__(items ? 512 : 1024)

template <class T> using Rows = oparg::View<T, 2, unsigned long long>;

// Calls `visit(row, active)` for this thread's rows. An inactive thread only takes part in reductions.
template <class Visit> OPARG_INLINE void for_each_row(unsigned long long rows, Visit visit) {
    if constexpr (oparg::warp_size == 1) {
        for (auto row : oparg::indices(rows)) visit(row, true);
    } else {
        const unsigned long long step = (unsigned long long)gridDim.x * blockDim.y;
        for (auto first = (unsigned long long)blockIdx.x * blockDim.y; first < rows; first += step) {
            visit(first + threadIdx.y, first + threadIdx.y < rows);
        }
    }
}

// This thread's vectors of one row: held in registers if Items > 0, and else loaded again on each pass.
// `load(column)` gives the vector that starts there.
template <int Width, int Items, class Load> struct Row {
    Load load;
    unsigned long long columns;
    decltype(load(0)) held[Items ? Items : 1];

    OPARG_INLINE Row(unsigned long long row_length, bool active, Load load)
        : load(load), columns(active ? row_length : 0) {
        if (!active) return;
#pragma unroll
        for (int item = 0; item < Items; ++item) {
            // Past the end it loads the first vector again, so that no load waits for a branch.
            held[item] = load(column(item) < columns ? column(item) : 0);
        }
    }

    static OPARG_INLINE unsigned column(int item) { return (threadIdx.x + item * blockDim.x) * Width; }

    // Calls `visit(column, vector)` for each.
    template <class Visit> OPARG_INLINE void each(Visit visit) {
        if constexpr (Items > 0) {
#pragma unroll
            for (int item = 0; item < Items; ++item) {
                if (column(item) < unsigned(columns)) visit(column(item), held[item]);
            }
        } else if constexpr (oparg::warp_size == 1) {
            for (unsigned long long at = 0; at < columns; at += Width) {
                auto values = load(at);
                visit(at, values);
            }
        } else {
#pragma unroll 4
            for (unsigned long long at = column(0); at < columns; at += blockDim.x * Width) {
                auto values = load(at);
                visit(at, values);
            }
        }
    }

    // Combines `map(element)` over the whole row, and gives every thread the result.
    template <class T, class Map, class Combine> OPARG_INLINE T reduce(T identity, Map map, Combine combine) {
        // One total for each lane lets a CPU use its vector units, and keeps long sums accurate.
        constexpr int lanes = Items ? 1 : Width;
        T totals[lanes];
#pragma unroll
        for (int lane = 0; lane < lanes; ++lane) totals[lane] = identity;
        const auto absorb = [&](T* into, const auto& values) {
#pragma unroll
            for (int lane = 0; lane < Width; ++lane) {
                into[lane % lanes] = combine(into[lane % lanes], map(values[lane]));
            }
        };
        if constexpr (oparg::warp_size == 1) {
            // One thread has the whole row, so it sums short runs first: a large total would swallow small terms.
            for (unsigned long long at = 0; at < columns;) {
                const unsigned long long end = min(at + 256 * Width, columns);
                T run[lanes];
                for (T& total : run) total = identity;
                for (; at < end; at += Width) absorb(run, load(at));
                for (int lane = 0; lane < lanes; ++lane) totals[lane] = combine(totals[lane], run[lane]);
            }
        } else {
            each([&](auto, const auto& values) { absorb(totals, values); });
        }
#pragma unroll
        for (int lane = 1; lane < lanes; ++lane) totals[0] = combine(totals[0], totals[lane]);
        return oparg::warp_size == 1 ? totals[0] : oparg::block_reduce(totals[0], combine);
    }
};

template <int Width, int Items, class Load>
OPARG_INLINE Row<Width, Items, Load> load_row(unsigned long long columns, bool active, Load load) {
    return {columns, active, load};
}
