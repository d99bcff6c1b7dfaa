// For kernels whose threads each take a patch of one channel's outputs: COLUMNS wide, and some rows high. A thread
// walks down its patch, so it reads and converts each input once, for all the outputs that it meets.
#pragma once

#include "staging.h"

// A window along one dim. It slides over inputs that are set Spread apart, as for the gradient of a strided window.
// A patch's first window meets its first input after Skip places, and that input is at Origin for the first patch.
template <int Taps, int Dilation, int Stride, int Spread, int Skip, int Origin> struct Axis {
    static constexpr int taps = Taps, stride = Stride, spread = Spread;

    // Which of a patch's inputs this tap of this output reads, or -1 if it falls between two.
    static OPARG_INLINE constexpr int input(int output, int tap) {
        const int at = output * Stride + tap * Dilation - Skip;
        return at >= 0 && at % Spread == 0 ? at / Spread : -1;
    }
    static OPARG_INLINE constexpr int inputs(int outputs) {
        return ((outputs - 1) * Stride + (Taps - 1) * Dilation - Skip) / Spread + 1;
    }
    static OPARG_INLINE constexpr int first_input(unsigned output) { return int(output / Spread) * Stride + Origin; }
};
using Down = DOWN;
using Across = ACROSS;

// The vectors that rows are read and written in.
constexpr int input_width = is_planar ? INPUT_WIDTH : 1, output_width = is_planar ? OUTPUT_WIDTH : 1;
// The inputs in a row of a patch, and how far into a vector they start.
constexpr int line_length = Across::inputs(COLUMNS), line_lead = Across::first_input(0) & (input_width - 1);

struct Tiling {
    // How many tiles there are along each dim of an image.
    Divisor groups, tiles_across, tiles_down;
    // A tile's patches and channels, and a patch's rows.
    Divisor across, down;
    int channels, rows;
    // The input is at the start of shared memory. Then come the output, and the filter or the indices.
    int output_byte, extra_byte;

    // `place` counts the tiles of all images.
    template <class T> OPARG_INLINE Tile outputs(int group, int place, const Images<T>& images) const {
        const int tile_columns = across.value * COLUMNS, tile_rows = down.value * rows;
        const int left = tiles_across.take_digit(place) * tile_columns, top = tiles_down.take_digit(place) * tile_rows;
        const int first = group * channels;
        return {place,
                {top, min(tile_rows, int(images.dims[1]) - top)},
                {left, min(tile_columns, int(images.dims[2]) - left)},
                {first, min(channels, int(images.dims[3]) - first)}};
    }

    // What the patches of a tile read of the outputs. Only a planar tile ends where the images do.
    OPARG_INLINE Tile read_outputs(const Tile& tile) const {
        if (is_planar) return tile;
        const int height = down.value * rows, width = across.value * COLUMNS;
        return {tile.image, {tile.rows.first, height}, {tile.columns.first, width}, tile.channels};
    }

    // And of the inputs, in whole vectors.
    template <class T> OPARG_INLINE Tile read_inputs(const Tile& tile, const Images<T>& images) const {
        const auto [image, own_rows, own_columns, own_channels] = read_outputs(tile);
        const int top = Down::first_input(own_rows.first), left = Across::first_input(own_columns.first) - line_lead;
        const int height = Down::inputs(own_rows.count);
        const int width = (line_lead + Across::inputs(own_columns.count) + input_width - 1) & -input_width;
        if (!is_planar) return {image, {top, height}, {left, width}, own_channels};
        return {image, clipped(top, height, images.dims[1]), clipped(left, width, images.dims[2]), own_channels};
    }
};

// This thread's outputs in a tile.
struct Patch {
    // Counted from the tile's first.
    int channel;
    Span rows, columns;
    bool exists;
    // The rows of the tile's first patch, which has the most.
    int most_rows;

    OPARG_INLINE Patch(const Tiling& tiling, const Tile& tile) {
        int rest = threadIdx.x / column_pitch;
        const int left = tiling.across.take_digit(rest) * COLUMNS, top = tiling.down.take_digit(rest) * tiling.rows;
        channel = is_planar ? rest : threadIdx.x % column_pitch;
        rows = {tile.rows.first + top, min(tiling.rows, tile.rows.count - top)};
        columns = {tile.columns.first + left, min(COLUMNS, tile.columns.count - left)};
        most_rows = min(tiling.rows, tile.rows.count);
        exists = channel < tile.channels.count && rows.count > 0 && columns.count > 0 && (is_planar || rest == 0);
    }
};

template <class T, int Count> struct Row {
    T values[Count];
    OPARG_INLINE T& operator[](int column) { return values[column]; }
    OPARG_INLINE T operator[](int column) const { return values[column]; }
};

// The inputs that a row of a patch reaches.
using Line = Row<float, line_length>;

// Keeps the compiler from putting off a conversion, which it would then repeat in each branch that uses it.
OPARG_INLINE float settled(float value) {
#ifdef OPARG_NVIDIA
    asm volatile("" : "+f"(value));
#endif
    return value;
}

// Reads rows of Count elements from a staged tile, in vectors of Width that start Lead elements earlier.
template <class T, Padding Kind, int Count, int Width, int Lead> class Reader {
    static constexpr int vectors = (Lead + Count + Width - 1) / Width;
    using Mask = std::conditional_t<(vectors < 32), unsigned, uint64_t>;

    const T* data;
    int row_pitch, first_row, rows;
    // A bit for each vector that the tile has.
    Mask inside;

public:
    OPARG_INLINE Reader(const Staged<T>& staged, const Tile& tile, int channel, int top, int left)
        : row_pitch(staged.row_pitch), first_row(top - tile.rows.first), rows(tile.rows.count) {
        const int column = left - Lead - tile.columns.first;
        data = staged.data + channel * staged.channel_pitch + first_row * row_pitch + column * column_pitch;
        const Span own = clipped(-column / Width, tile.columns.count / Width, vectors);
        inside = ((Mask(1) << own.count) - 1) << own.first;
    }

    // Only a planar tile can lack some of it.
    OPARG_INLINE Row<float, Count> read(int row) const {
        const Mask mask = unsigned(first_row + row) < unsigned(rows) ? inside : 0;
        const T* const start = data + row * row_pitch;
        Row<float, Count> line;
        UNROLL
        for (int vector = 0; vector < vectors; ++vector) {
            auto stored = padding_vector<Kind, T, Width>();
            if (!is_planar || mask >> vector & 1) stored = stored.load(start + vector * Width * column_pitch);
            const auto values = stored.unpack();
            UNROLL
            for (int lane = 0; lane < Width; ++lane) {
                const int column = vector * Width + lane - Lead;
                if (column >= 0 && column < Count) line[column] = settled(values[lane]);
            }
        }
        return line;
    }
};

template <Padding Kind, class T>
OPARG_INLINE auto input_reader(const Staged<T>& staged, const Tile& inputs, const Patch& patch) {
    const int top = Down::first_input(patch.rows.first), left = Across::first_input(patch.columns.first);
    return Reader<T, Kind, line_length, input_width, line_lead>(staged, inputs, patch.channel, top, left);
}

// Writes the rows of a patch to `results_of` its tile.
template <class T> class Writer {
    T* data;
    int row_pitch, column_stride, columns;

public:
    OPARG_INLINE Writer(int byte, const Images<T>& images, const Tile& tile, const Patch& patch)
        : column_stride(is_planar ? 1 : images.strides[2]), columns(patch.columns.count) {
        const Staged<T> results = results_of(byte, images, tile);
        const int top = patch.rows.first - tile.rows.first, left = patch.columns.first - tile.columns.first;
        row_pitch = results.row_pitch;
        data = results.data + (patch.channel * results.channel_pitch + top * row_pitch + left * column_stride);
    }

    OPARG_INLINE T& operator()(int row, int column) const {
        return data[row * row_pitch + column * column_stride];
    }

    template <class Value> OPARG_INLINE void write(int row, const Row<Value, COLUMNS>& values) const {
        T* to = is_planar ? data + row * row_pitch : advanced(data, row * row_pitch);
        UNROLL
        for (int column = 0; column < COLUMNS; column += output_width) {
            Vector<Value, output_width> vector;
            UNROLL
            for (int lane = 0; lane < output_width; ++lane) vector[lane] = values[column + lane];
            if (column < columns) Packed<T, output_width>::store(to, vector);
            to = is_planar ? to + output_width : advanced(to, column_stride);
        }
    }
};

// Walks down the rows of a patch, each of which has a state from `start(row)` to `finish(row, state)`. In between,
// `add(state, line, tap)` gets what `read(input row)` gave for each of its taps, in order.
//
// A step reads `stride` rows, and starts and finishes `spread` rows. The states move up by one age in each step, which
// costs nothing where `add` changes them anyway.
template <class Start, class Read, class Add, class Finish>
OPARG_INLINE void walk_down(const Patch& patch, Start start, Read read, Add add, Finish finish) {
    constexpr int ages = (Down::inputs(Down::spread) - 1) / Down::stride + 1;
    // The whole block takes the same steps, which makes branches cheaper.
    const int starts = unsigned(patch.most_rows + Down::spread - 1) / Down::spread;
    decltype(start(0)) states[ages][Down::spread] = {};
#pragma unroll 1
    for (int step = 0; step < starts + ages - 1; ++step) {
        decltype(read(0)) lines[Down::stride];
        UNROLL
        for (int line = 0; line < Down::stride; ++line) {
            // The last step may not need all its rows.
            const int row = step * Down::stride + line;
            lines[line] = read(line == 0 ? row : min(row, Down::inputs(patch.most_rows) - 1));
        }
        UNROLL
        for (int age = ages - 1; age >= 0; --age) {
            if (unsigned(step - age) >= unsigned(starts)) continue;
            UNROLL
            for (int phase = 0; phase < Down::spread; ++phase) {
                auto& state = states[age][phase];
                state = age > 0 ? states[age - 1][phase] : start(step * Down::spread + phase);
                UNROLL
                for (int tap = 0; tap < Down::taps; ++tap) {
                    const int input = Down::input(phase, tap);
                    if (input >= 0 && input / Down::stride == age) add(state, lines[input % Down::stride], tap);
                }
                const int row = (step - age) * Down::spread + phase;
                if (age == ages - 1 && row < patch.rows.count) finish(row, state);
            }
        }
    }
}
