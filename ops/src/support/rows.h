// Kernels that pass over each row several times. The threads along x share a row; `rows.rs` plans them.
#pragma once

using oparg::use_here;

using Size = unsigned long long;
template <class T> using Rows = oparg::View<T, 2, Size>;

template <class Real> OPARG_INLINE Real finite_or_zero(Real x) { return isfinite(x) ? x : 0; }

// Calls `visit(row, active)` for this thread's rows. An inactive thread only takes part in reductions.
template <class Visit> OPARG_INLINE void for_each_row(Size rows, Visit visit) {
    if constexpr (oparg::warp_size == 1) {
        for (auto row : oparg::indices(rows)) visit(row, true);
    } else {
        const Size step = Size(gridDim.x) * blockDim.y;
        for (auto first = Size(blockIdx.x) * blockDim.y; first < rows; first += step) {
            visit(first + threadIdx.y, first + threadIdx.y < rows);
        }
    }
}

// This thread's vectors of one row: held in registers if Items > 0, and else loaded again on each pass.
// `load(column)` gives the vector that starts there.
template <int Width, int Items, class Load> struct Row {
    Load load;
    Size columns;
    unsigned threads = use_here(unsigned(blockDim.x));
    decltype(load(0)) held[Items ? Items : 1];

    OPARG_INLINE Row(Size row_length, bool active, Load load)
        : load(load), columns(active ? row_length : 0) {
        if (!active) return;
#pragma unroll
        for (int item = 0; item < Items; ++item) {
            // Past the end it loads the first vector again, so that no load waits for a branch.
            held[item] = load(column(item) < columns ? column(item) : 0);
        }
    }

    OPARG_INLINE unsigned column(int item) const { return (threadIdx.x + item * threads) * Width; }

    // Calls `visit(column, vector)` for each.
    template <class Visit> OPARG_INLINE void each(Visit visit) {
        if constexpr (Items > 0) {
#pragma unroll
            for (int item = 0; item < Items; ++item) {
                if (column(item) < unsigned(columns)) visit(column(item), held[item]);
            }
        } else if constexpr (oparg::warp_size == 1) {
            for (Size at = 0; at < columns; at += Width) {
                auto values = load(at);
                visit(at, values);
            }
        } else {
#pragma unroll 4
            for (Size at = column(0); at < columns; at += threads * Width) {
                auto values = load(at);
                visit(at, values);
            }
        }
    }

    // Adds up `map(element)` over the whole row, and gives every thread the result.
    template <class Map> OPARG_INLINE auto sum(Map map) {
        using T = decltype(map(held[0][0]));
        T total = 0;
        if constexpr (Items > 0) {
            each([&](auto, const auto& values) {
#pragma unroll
                for (int lane = 0; lane < Width; ++lane) total += map(values[lane]);
            });
        } else {
            // A float would drift along a long row, so short stretches of it are added to a double.
            constexpr int stretch = 64;
            const Size step = oparg::warp_size == 1 ? Width : threads * Width;
            double long_total = 0;
            for (Size at = column(0); at < columns;) {
                T totals[Width] = {};
#pragma unroll 4
                for (const Size end = min(at + stretch * step, columns); at < end; at += step) {
                    const auto values = load(at);
#pragma unroll
                    for (int lane = 0; lane < Width; ++lane) totals[lane] += map(values[lane]);
                }
#pragma unroll
                for (int lane = 0; lane < Width; ++lane) long_total += totals[lane];
            }
            total = long_total;
        }
        return oparg::warp_size == 1 ? total : oparg::block_reduce(total, oparg::Sum());
    }
};

template <int Width, int Items, class Load>
OPARG_INLINE Row<Width, Items, Load> load_row(Size columns, bool active, Load load) {
    return {columns, active, load};
}
