// Pooling in patches. Each row of inputs is pooled across first, and the results are then pooled down.
#include "patches.h"

// Stages this block's inputs, and calls `pool(tile, patch, reader)` if the thread has a patch.
template <Padding Kind, class T, class Out, class Pool>
OPARG_INLINE Tile pool_tile(const Images<const T>& input, const Images<Out>& out, const Tiling& tiling, Pool pool) {
    int place = blockIdx.x;
    const int group = tiling.groups.take_digit(place);
    const Tile tile = tiling.outputs(group, place, out), inputs = tiling.read_inputs(tile, input);
    const Patch patch(tiling, tile);
    oparg::await_prior_kernels();
    Loose<T> loose{};
    const auto staged = stage<INPUT_WIDTH, Kind>(0, input, inputs, loose);
    finish_staging(loose);
    if (patch.exists) pool(tile, patch, input_reader<Kind>(staged, inputs, patch));
    return tile;
}

// Combines an output's taps in a line. It takes the pairs at even places first, as neighbouring outputs share those.
template <class Combine> OPARG_INLINE float combine_across(const Line& line, int column, Combine combine) {
    const int first = Across::input(column, 0), end = first + Across::taps, even = first + first % 2;
    if (Across::taps <= 2) return Across::taps == 1 ? line[first] : combine(line[first], line[end - 1]);
    float result = combine(line[even], line[even + 1]);
    UNROLL
    for (int pair = 1; pair < Across::taps / 2; ++pair) {
        const int at = even + 2 * pair;
        if (at + 1 < end) result = combine(result, combine(line[at], line[at + 1]));
    }
    if (first % 2) result = combine(result, line[first]);
    return end % 2 ? combine(result, line[end - 1]) : result;
}

// Calls `finish(row, results)` with what `combine` makes of each window.
template <class Reader, class Combine, class Finish>
OPARG_INLINE void combine_windows(const Patch& patch, const Reader& reader, Combine combine, Finish finish) {
    using Results = Row<float, COLUMNS>;
    const auto read = [&](int row) {
        const auto line = reader.read(row);
        Results results;
        UNROLL
        for (int column = 0; column < COLUMNS; ++column) results[column] = combine_across(line, column, combine);
        return results;
    };
    const auto add = [&](Results& results, const Results& line, int tap) {
        UNROLL
        for (int column = 0; column < COLUMNS; ++column) {
            results[column] = tap == 0 ? line[column] : combine(results[column], line[column]);
        }
    };
    walk_down(patch, [](int) { return Results{}; }, read, add, finish);
}

// It keeps a NaN.
OPARG_INLINE float larger(float a, float b) {
#if defined(OPARG_NVIDIA) && __CUDA_ARCH__ >= 800
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
#else
    return oparg::Max()(a, b);
#endif
}

// Every window has an input.
template <class T>
__global__ __launch_bounds__(MAX_THREADS) void max_pool_patches(Images<const T> input, Images<T> out, Tiling tiling) {
    const auto pool = [&](const Tile& tile, const Patch& patch, const auto& reader) {
        const Writer<T> writer(tiling.output_byte, out, tile, patch);
        const auto combine = [](float a, float b) { return larger(a, b); };
        combine_windows(patch, reader, combine, [&](int row, const auto& best) { writer.write(row, best); });
    };
    const Tile tile = pool_tile<Padding::lowest>(input, out, tiling, pool);
    write_results(tiling.output_byte, out, tile);
}

// The first maxima or the last NaNs of a row of windows, and their row-major offsets in the image.
struct Maxima {
    Row<float, COLUMNS> values;
    Row<int, COLUMNS> offsets;

    OPARG_INLINE void offer(int column, float value, int offset) {
        const bool wins = (value > values[column]) | (value != value);
        values[column] = wins ? value : values[column];
        offsets[column] = wins ? offset : offsets[column];
    }
};

// Every window has an input. A search starts at the first, so that padding never wins. `row_length` is 0 where the
// rows are images of their own.
template <class T, class Id>
__global__ __launch_bounds__(MAX_THREADS) void max_pool_patches_indexed(Images<const T> input, Images<T> out,
                                                                        Images<Id> indices, Tiling tiling,
                                                                        int row_length) {
    const auto pool = [&](const Tile& tile, const Patch& patch, const auto& reader) {
        const Writer<T> writer(tiling.output_byte, out, tile, patch);
        const Writer<Id> index_writer(tiling.extra_byte, indices, tile, patch);
        const int top = Down::first_input(patch.rows.first), left = Across::first_input(patch.columns.first);
        const auto start_at = [&](int row) {
            Maxima best;
            UNROLL
            for (int column = 0; column < COLUMNS; ++column) {
                best.values[column] = -INFINITY;
                best.offsets[column] = row * row_length + max(left + Across::input(column, 0), 0);
            }
            return best;
        };
        const auto read = [&](int row) {
            const auto line = reader.read(row);
            const int offset = (top + row) * row_length + left;
            Maxima best = start_at(top + row);
            UNROLL
            for (int column = 0; column < COLUMNS; ++column) {
                const int first = Across::input(column, 0);
                best.values[column] = line[first];
                UNROLL
                for (int at = first + 1; at < first + Across::taps; ++at) best.offer(column, line[at], offset + at);
            }
            return best;
        };
        const auto add = [](Maxima& best, const Maxima& line, int) {
            UNROLL
            for (int column = 0; column < COLUMNS; ++column) {
                best.offer(column, line.values[column], line.offsets[column]);
            }
        };
        const auto start = [&](int row) { return start_at(max(top + Down::input(row, 0), 0)); };
        walk_down(patch, start, read, add, [&](int row, const Maxima& best) {
            writer.write(row, best.values);
            index_writer.write(row, best.offsets);
        });
    };
    const Tile tile = pool_tile<Padding::lowest>(input, out, tiling, pool);
    write_results(tiling.output_byte, out, tile);
    write_results(tiling.extra_byte, indices, tile);
}

// How many of an output's taps fall in `counted`.
template <class Along> OPARG_INLINE float counted_taps(int output, Span counted) {
    return clipped(Along::first_input(output) - counted.first, Along::taps, counted.count).count;
}

// A mean is over the taps in `rows` and `columns`, unless `divisor` is positive.
template <class T, class Out>
__global__ __launch_bounds__(MAX_THREADS) void avg_pool_patches(Images<const T> input, Images<Out> out, Tiling tiling,
                                                                Span rows, Span columns, float divisor) {
    const auto pool = [&](const Tile& tile, const Patch& patch, const auto& reader) {
        const Writer<Out> writer(tiling.output_byte, out, tile, patch);
        // Halves are too coarse to show the error of multiplying by a reciprocal.
        constexpr bool divides = sizeof(Out) > 2;
        const auto term_of = [](float count) { return divides ? count : __fdividef(1, count); };
        Row<float, COLUMNS> across;
        UNROLL
        for (int column = 0; column < COLUMNS; ++column) {
            across[column] = divisor > 0 ? 1 : term_of(counted_taps<Across>(patch.columns.first + column, columns));
        }
        combine_windows(patch, reader, oparg::Sum(), [&](int row, Row<float, COLUMNS> sums) {
            const float down = term_of(divisor > 0 ? divisor : counted_taps<Down>(patch.rows.first + row, rows));
            UNROLL
            for (int column = 0; column < COLUMNS; ++column) {
                sums[column] = divides ? sums[column] / (down * across[column]) : sums[column] * down * across[column];
            }
            writer.write(row, sums);
        });
    };
    const Tile tile = pool_tile<Padding::zero>(input, out, tiling, pool);
    write_results(tiling.output_byte, out, tile);
}
