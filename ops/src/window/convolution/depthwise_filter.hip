// The gradient of a depthwise filter, in parts.
#include "depthwise.h"

// The whole block adds the terms of one tile to its threads' sums.
template <class T>
OPARG_INLINE void add_tile(float (&sums)[taps], const Images<const T>& input, const Images<const T>& output,
                           const Tiling& tiling, const Tile& tile) {
    const Tile inputs = tiling.read_inputs(tile, input), outputs = tiling.read_outputs(tile);
    Loose<T> loose_input{}, loose_output{};
    const auto staged_input = stage<INPUT_WIDTH, Padding::zero>(0, input, inputs, loose_input);
    const auto staged_output = stage<OUTPUT_WIDTH, Padding::zero>(tiling.output_byte, output, outputs, loose_output);
    const Patch patch(tiling, tile);
    finish_staging(loose_input, loose_output);
    if (patch.exists) {
        using OutputReader = Reader<T, Padding::zero, COLUMNS, output_width, 0>;
        const OutputReader gradients(staged_output, outputs, patch.channel, patch.rows.first, patch.columns.first);
        const auto reader = input_reader<Padding::zero>(staged_input, inputs, patch);
        const auto add = [&](const Row<float, COLUMNS>& gradient, const Line& line, int down) {
            UNROLL
            for (int column = 0; column < COLUMNS; ++column) {
                UNROLL
                for (int across = 0; across < Across::taps; ++across) {
                    sums[down * Across::taps + across] += line[Across::input(column, across)] * gradient[column];
                }
            }
        };
        const auto start = [&](int row) { return gradients.read(row); };
        const auto read = [&](int row) { return reader.read(row); };
        walk_down(patch, start, read, add, [](int, const auto&) {});
    }
    __syncthreads();
}

// This thread's sum for one tap and tile, term by term.
template <class T>
OPARG_INLINE float plain_sum(const Images<const T>& input, const Images<const T>& output, const Tiling& tiling,
                             const Tile& tile, int tap) {
    const Patch patch(tiling, tile);
    const int channel = tile.channels.first + patch.channel;
    float sum = 0;
    each_output(patch, [&](int row, int column) {
        const T* const value = input_of(input, tile, patch, row, column, tap);
        const float gradient =
            global_value(&output(tile.image, patch.rows.first + row, patch.columns.first + column, channel));
        sum += (value ? global_value(value) : 0) * gradient;
    });
    return sum;
}

// The `places` are dealt out in turn to `parts` blocks for each group of channels. `sums` is [parts, channels, taps].
template <class T>
__global__ DEPTHWISE_BOUNDS void sum_depthwise_filter(Images<const T> input, Images<const T> output, float* sums,
                                                      Tiling tiling, int places, int parts) {
    int part = blockIdx.x;
    const int group = tiling.groups.take_digit(part);
    oparg::await_prior_kernels();
#if defined(OPARG_NVIDIA) && __CUDA_ARCH__ >= 900
    // The next kernel only adds up the parts. It is small, so it may as well wait beside this one, whatever the grid.
    asm volatile("griddepcontrol.launch_dependents;");
#endif

    float own[taps] = {};
#pragma unroll 1
    for (int place = part; place < places; place += parts) {
        const Tiling& sizes = use_here(tiling);
        add_tile(own, use_here(input), use_here(output), sizes, sizes.outputs(group, place, use_here(output)));
    }

    // The odd pitch puts neighbouring threads in different banks.
    constexpr int pitch = taps | 1;
    float* const all = shared_at<float>(0);
    bool has_nan = false;
    UNROLL
    for (int tap = 0; tap < taps; ++tap) {
        all[threadIdx.x * pitch + tap] = own[tap];
        has_nan |= isnan(own[tap]);
    }
    // Where a patch reaches past the outputs, an infinite input makes NaN of the zeros that it meets there.
#pragma unroll 1
    for (int tap = 0; has_nan && tap < taps; ++tap) {
        float sum = 0;
#pragma unroll 1
        for (int place = part; place < places && !isnan(sum); place += parts) {
            sum += plain_sum(input, output, tiling, tiling.outputs(group, place, output), tap);
        }
        all[threadIdx.x * pitch + tap] = sum;
    }
    __syncthreads();

    const Span channels = clipped(group * tiling.channels, tiling.channels, output.dims[3]);
    const int patches = tiling.across.value * tiling.down.value;
    float* const target = sums + (size_t(part) * output.dims[3] + channels.first) * taps;
    for (unsigned entry = threadIdx.x; entry < channels.count * taps; entry += blockDim.x) {
        const float* const first = all + entry / taps * (is_planar ? patches : 1) * pitch + entry % taps;
        float sum = 0;
#pragma unroll 4
        for (int patch = 0; patch < patches; ++patch) sum += first[patch * column_pitch * pitch];
        target[entry] = sum;
    }
}
