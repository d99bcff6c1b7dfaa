// A depthwise correlation, or the gradient of its input.
#include "depthwise.h"

template <class Reader, class Out>
OPARG_INLINE void correlate_patch(const Patch& patch, const Reader& reader, const float (&weights)[taps], float bias,
                                  const Writer<Out>& writer) {
    using Sums = Row<float, COLUMNS>;
    const auto start = [&](int) {
        Sums sums;
        UNROLL
        for (float& sum : sums.values) sum = bias;
        return sums;
    };
    const auto add = [&](Sums& sums, const Line& line, int down) {
        UNROLL
        for (int across = 0; across < Across::taps; ++across) {
            UNROLL
            for (int column = 0; column < COLUMNS; ++column) {
                const int at = Across::input(column, across);
                if (at >= 0) sums[column] += line[at] * weights[down * Across::taps + across];
            }
        }
    };
    const auto read = [&](int row) { return reader.read(row); };
    walk_down(patch, start, read, add, [&](int row, const Sums& sums) { writer.write(row, sums); });
}

// `filter` is [channels, taps]. The input's gradient IsTransposed, and has no terms for padding.
template <class T, class Out, bool IsFlipped, bool IsTransposed>
__global__ DEPTHWISE_BOUNDS void depthwise(Images<const T> input, const T* filter, const T* bias, Images<Out> output,
                                           Tiling tiling) {
    int place = blockIdx.x;
    const int group = tiling.groups.take_digit(place);
    const Tile tile = tiling.outputs(group, place, output), inputs = tiling.read_inputs(tile, input);
    const Patch patch(tiling, tile);
    oparg::await_prior_kernels();

    Loose<T> loose_input{}, loose_weight{};
    const auto staged = stage<INPUT_WIDTH, Padding::zero>(0, input, inputs, loose_input);
    const T* const staged_filter =
        stage_run(tiling.extra_byte, filter + tile.channels.first * taps, tile.channels.count * taps, loose_weight);
    const float own_bias = !IsTransposed && bias && patch.exists ? float(bias[tile.channels.first + patch.channel]) : 0;
    finish_staging(loose_input, loose_weight);

    if (patch.exists) {
        const T* const own_filter = staged_filter + patch.channel * taps;
        const auto weight = [&](int tap) { return float(own_filter[IsFlipped ? taps - 1 - tap : tap]); };
        float weights[taps], total = 0;
        UNROLL
        for (int tap = 0; tap < taps; ++tap) total += weights[tap] = weight(tap);
        const Writer<Out> writer(tiling.output_byte, output, tile, patch);
        if (!IsTransposed || isfinite(total)) {
            correlate_patch(patch, input_reader<Padding::zero>(staged, inputs, patch), weights, own_bias, writer);
        } else {
            // Such a weight would make NaN of the zeros that stand for padding.
            each_output(patch, [&](int row, int column) {
                float sum = 0;
#pragma unroll 1
                for (int tap = 0; tap < taps; ++tap) {
                    const T* const value = input_of(input, tile, patch, row, column, tap);
                    if (value) sum += global_value(value) * weight(tap);
                }
                writer(row, column) = oparg::cast<Out>(sum);
            });
        }
    }
    write_results(tiling.output_byte, output, tile);
}
