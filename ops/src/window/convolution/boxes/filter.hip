// The filter's gradient as a product whose inner dim is the output's places, a box at a time. `filter.rs` describes the
// schedule.
#include "blocks.h"

// Whether the maps' last dim is the places of an image, as it may be for one tap, rather than the channels.
constexpr bool has_inner_places = HAS_INNER_PLACES;

struct Schedule {
    // An item's number has these digits, from the last. What remains is its split.
    Divisor row_tiles, column_tiles, groups;
    // Along the images and each spatial dim.
    Divisor boxes[4];
    unsigned box[4];
    // Along each spatial dim.
    Divisor taps[3];
    int offsets[3], strides[3], dilations[3];
    unsigned items, span, steps, input_group_step, output_group_step;
    // How far apart the groups' rows are in the input's tile, and whether they are of one box.
    unsigned tap_rows, shares_box;
    // Whether boxes reach beyond the output, where the input may not be zero.
    unsigned has_strays;
};

struct Item {
    unsigned first_unit, left, group, split, first_step, end_step;

    OPARG_INLINE Item(const Schedule& schedule, unsigned number) {
        first_unit = schedule.row_tiles.take_digit(number) * groups;
        left = schedule.column_tiles.take_digit(number) * columns;
        group = schedule.groups.take_digit(number);
        split = number;
        first_step = split * schedule.span;
        end_step = min(first_step + schedule.span, schedule.steps);
    }
};

// One group's rows of the product: some channels of one tap. Neighbouring units have taps one below another.
struct Unit {
    unsigned tap, channel;
    int offsets[3];

    OPARG_INLINE Unit(const Schedule& schedule, unsigned number) {
        unsigned taps[3];
        taps[1] = schedule.taps[1].take_digit(number);
        taps[2] = schedule.taps[2].take_digit(number);
        taps[0] = schedule.taps[0].take_digit(number);
        channel = number * group_rows;
        tap = 0;
#pragma unroll
        for (int axis = 0; axis < 3; ++axis) {
            tap = tap * schedule.taps[axis].value + taps[axis];
            offsets[axis] = schedule.offsets[axis] + taps[axis] * schedule.dilations[axis];
        }
    }
};

OPARG_INLINE oparg::Position<4, unsigned> corner_of(const Schedule& schedule, unsigned step) {
    oparg::Position<4, unsigned> corner;
#pragma unroll
    for (int axis = 3; axis >= 0; --axis) corner[axis] = schedule.boxes[axis].take_digit(step) * schedule.box[axis];
    return corner;
}

template <class T> struct Stage {
    tile::Shared<T, groups * depth, group_rows> inputs;
    std::conditional_t<has_inner_places, tile::Shared<T, columns, depth>, tile::Shared<T, depth, columns>> gradients;
};
template <class T> using Queue = tile::Queue<Stage<T>, STAGES>;

template <class T>
OPARG_INLINE void produce(Queue<T>& queue, unsigned& done, const Map<T, 5>& input, const Map<T, 5>& gradient,
                          const Schedule& schedule, const Item& item, unsigned reads) {
    const unsigned first = item.first_unit;
    const Unit units[groups] = {{schedule, first}, {schedule, first + 1}, {schedule, first + 2}};
    const unsigned first_read = item.group * schedule.input_group_step;
    const unsigned first_write = item.group * schedule.output_group_step + item.left;
#pragma unroll 1
    for (unsigned step = item.first_step; step < item.end_step; ++step) {
        const auto corner = corner_of(schedule, step);
        queue.push(done++, [&](Stage<T>& stage, auto& copy) {
            if constexpr (has_inner_places) {
                copy(stage.inputs, input, 0, 0, corner[0], units[0].channel, corner[3]);
                copy(stage.gradients, gradient, 0, 0, corner[0], item.left, corner[3]);
                return;
            }
            const auto copy_unit = [&](auto& target, const Unit& unit) {
                const auto along = [&](int axis) {
                    return corner[axis + 1] * schedule.strides[axis] + unit.offsets[axis];
                };
                copy(target, input, along(1), corner[0], along(0), along(2), first_read + unit.channel);
            };
            if (schedule.shares_box) {
                copy_unit(stage.inputs, units[0]);
            } else {
                auto* const bands = reinterpret_cast<tile::Shared<T, depth, group_rows>*>(&stage.inputs);
#pragma unroll
                for (int own = 0; own < groups; ++own) {
                    if (units[own].channel < reads) copy_unit(bands[own], units[own]);
                }
            }
            copy(stage.gradients, gradient, corner[2], corner[0], corner[1], corner[3], first_write);
        });
    }
}

template <class T> OPARG_INLINE Sums consume(Queue<T>& queue, unsigned& done, const Item& item, unsigned top) {
    Sums totals, latest;
    Sums& sums = is_exact ? latest : totals;
    unsigned step = item.first_step;
    do {
        const unsigned first = step, end = is_exact ? min(step + exact_steps, item.end_step) : item.end_step;
#pragma unroll 1
        do {
            const Stage<T>& stage = queue.await(done);
            const auto inputs = tile::rows_from<depth>(stage.inputs, top);
            const bool keeps = step > first;
            if constexpr (has_inner_places) tile::start_product(sums, inputs, tile::transposed(stage.gradients), keeps);
            else tile::start_product(sums, tile::transposed(inputs), stage.gradients, keeps);
            tile::finish_products<1>();
            if (step > first) queue.release(done - 1);
            ++done;
        } while (++step < end);
        tile::finish_products(sums);
        queue.release(done - 1);
        if constexpr (is_exact) totals = tile::map(oparg::Sum(), totals, sums);
    } while (is_exact && step < item.end_step);
    return totals;
}

// One result, without the places of its boxes that lie beyond the output.
template <class T>
OPARG_INLINE double plain_sum(const View<const T, 5>& input, const View<const T, 5>& gradient, const Schedule& schedule,
                              const Item& item, const Unit& unit, unsigned read, unsigned write) {
    double sum = 0;
#pragma unroll 1
    for (unsigned term = item.first_step * depth; term < item.end_step * depth && !isnan(sum); ++term) {
        const auto corner = corner_of(schedule, term / depth);
        oparg::Position<5, unsigned> place, at;
        bool exists = true, is_inside = true;
        unsigned rest = term % depth;
#pragma unroll
        for (int axis = 0; axis < 4; ++axis) {
            place[axis] = corner[axis] + rest % schedule.box[axis];
            rest /= schedule.box[axis];
            at[axis] = axis == 0 ? place[0] : place[axis] * schedule.strides[axis - 1] + unit.offsets[axis - 1];
            exists &= place[axis] < gradient.dims[axis];
            is_inside &= at[axis] < input.dims[axis];
        }
        at[4] = item.group * schedule.input_group_step + read;
        place[4] = item.group * schedule.output_group_step + write;
        if (exists) sum += (is_inside ? float(input[at]) : 0.0f) * float(gradient[place]);
    }
    return sum;
}

// `parts` is [split, group, output channel, tap, input channel].
template <class T, class Out>
__global__ void __launch_bounds__(threads, 1)
sum_filter_boxes(const __grid_constant__ Map<T, 5> input_map, const __grid_constant__ Map<T, 5> gradient_map,
                 View<const T, 5> input, View<const T, 5> gradient, View<Out, 5> parts,
                 const __grid_constant__ Schedule schedule) {
    struct Memory {
        Staging<Out> staging[warps];
        Queue<T> queue;
    };
    auto& memory = tile::shared_memory<Memory>();
    auto& queue = memory.queue;
    if (threadIdx.x == 0) queue.open(warps);
    oparg::await_prior_kernels();
    unsigned done = 0;

    const auto compute = [&](const Item& item, unsigned own) {
        const Sums sums = consume(queue, done, item, own * schedule.tap_rows);
        const Unit unit(schedule, item.first_unit + own);
        const unsigned top = unit.channel + tile::warp_index() % tile::group_warps * 16;
        const unsigned read = top + lane() % 16;
        const unsigned offset = &parts(item.split, item.group, item.left, unit.tap, read) - parts.data;
        const unsigned count = min(parts.dims[2] - item.left, unsigned(columns));
        const Results<Out> results{parts.data, read < parts.dims[4] ? offset : nowhere, 0, parts.strides[2], count};
        results.template store<false>(memory.staging[tile::warp_index()], sums);
        if (schedule.has_strays && results.may_get_nan(sums)) {
            results.mend([&](unsigned row, unsigned column) {
                return plain_sum(input, gradient, schedule, item, unit, top + row, item.left + column);
            });
        }
    };
    tile::specialize<groups>(
        [&] {
            for_each_item(schedule.items, [&](unsigned number) {
                produce(queue, done, input_map, gradient_map, schedule, Item(schedule, number), parts.dims[4]);
            });
        },
        [&] {
            const unsigned own = tile::group_index();
            for_each_item(schedule.items, [&](unsigned number) { compute(Item(schedule, number), own); });
        });
}
