// The items of `output.hip`: where their terms come from, and where their results go.
#pragma once

#include "blocks.h"

constexpr int strips = STRIPS, input_rows = INPUT_ROWS;
// Whether the filter's rows are the input's channels.
constexpr bool is_transposed = IS_TRANSPOSED;

// One box of the input, which serves `taps` taps that lie one below another.
struct Load { short offset[3], first_tap, tap_step, taps; };
struct Phase { unsigned first_load, end_load, first_output[3]; };

struct Schedule {
    // An item's number has these digits, from the last. What remains is its phase.
    Divisor column_tiles, groups, boxes[4], splits;
    // Along the images and each spatial dim.
    Divisor box[4];
    unsigned input_steps[3], output_steps[3];
    unsigned items, span, reads, writes;
    // How far apart the taps of a load are: in the input's rows, and in its tile's.
    unsigned tap_distance, tap_rows;
    // Within each `piece_reads` channels, a run of `own_reads` belongs to each run of `own_writes` columns.
    unsigned has_strays, piece_reads, own_reads, own_writes;
    Phase phases[MAX_PHASES];
    Load loads[MAX_LOADS];
};

using Place = oparg::Position<4, unsigned>;

struct Item {
    unsigned left, group, corner[4], split, phase, first_channel, end_channel;

    OPARG_INLINE Item(const Schedule& schedule, unsigned number) {
        left = schedule.column_tiles.take_digit(number) * columns;
        group = schedule.groups.take_digit(number);
#pragma unroll
        for (int axis = 3; axis >= 0; --axis) {
            corner[axis] = schedule.boxes[axis].take_digit(number) * schedule.box[axis].value;
        }
        split = schedule.splits.take_digit(number);
        phase = number;
        first_channel = split * schedule.span;
        end_channel = min(first_channel + schedule.span, schedule.reads);
    }
};

// The tile's row for one of this warp's, which has 16 of each strip. Its group's rows start at `top`.
OPARG_INLINE unsigned warp_row(unsigned top, unsigned own) {
    return top + own / 16 * group_rows + tile::warp_index() % tile::group_warps * 16 + own % 16;
}

// Where a row of the tile is in its box.
OPARG_INLINE Place place_of(const Schedule& schedule, unsigned row) {
    Place place;
    place[3] = schedule.box[3].take_digit(row);
    place[1] = schedule.box[1].take_digit(row);
    place[0] = schedule.box[0].take_digit(row);
    place[2] = row;
    return place;
}

// Where the item's results for a place of its box start, or `nowhere`.
template <class Out>
OPARG_INLINE unsigned offset_of(const View<Out, 6>& output, const Schedule& schedule, const Item& item, Place place) {
    const unsigned image = item.corner[0] + place[0], channel = item.group * schedule.writes + item.left;
    unsigned offset = item.split * output.strides[0] + image * output.strides[1] + channel * output.strides[5];
    bool exists = (place[2] < schedule.box[2].value) & (image < output.dims[1]);
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
        const unsigned own = item.corner[axis + 1] + place[axis + 1];
        const unsigned at = schedule.phases[item.phase].first_output[axis] + own * schedule.output_steps[axis];
        offset += at * output.strides[axis + 2];
        exists &= at < output.dims[axis + 2];
    }
    return exists ? offset : nowhere;
}

// One result without its bias, from the terms that belong to it alone.
template <class T>
OPARG_INLINE double plain_sum(const View<const T, 5>& input, const View<const T, 4>& filter, const Schedule& schedule,
                              const Item& item, Place place, unsigned column) {
    const Phase& phase = schedule.phases[item.phase];
#pragma unroll
    for (int axis = 0; axis < 4; ++axis) place[axis] += item.corner[axis];
    double sum = 0;
#pragma unroll 1
    for (unsigned next = phase.first_load; next < phase.end_load; ++next) {
        const Load& load = schedule.loads[next];
#pragma unroll 1
        for (int own = 0; own < load.taps; ++own) {
            unsigned at[3];
            bool is_inside = true;
#pragma unroll
            for (int axis = 0; axis < 3; ++axis) {
                at[axis] = place[axis + 1] * schedule.input_steps[axis] + load.offset[axis];
                if (axis == 1) at[axis] += own * schedule.tap_distance;
                is_inside &= at[axis] < input.dims[axis + 1];
            }
            // Only the forward direction has padding.
            if (is_transposed && !is_inside) continue;
            const unsigned tap = load.first_tap + own * load.tap_step;
#pragma unroll 1
            for (unsigned read = item.first_channel; read < item.end_channel && !isnan(sum); ++read) {
                if (read % schedule.piece_reads / schedule.own_reads != column / schedule.own_writes) continue;
                const unsigned channel = item.group * schedule.reads + read;
                const float value = is_inside ? float(input(place[0], at[0], at[1], at[2], channel)) : 0.0f;
                const T weight = is_transposed ? filter(item.group, tap, read, column)
                                               : filter(item.group, tap, column, read);
                sum += value * float(weight);
            }
        }
    }
    return sum;
}
