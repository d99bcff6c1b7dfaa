// A correlation as a product whose rows are a box of output places. `output.rs` describes the schedule.
#include "output.h"

template <class T> struct Queues {
    using Weights = std::conditional_t<is_transposed, tile::Shared<T, depth, columns>, tile::Shared<T, columns, depth>>;
    tile::Queue<tile::Shared<T, input_rows, depth>, INPUT_STAGES> inputs;
    tile::Queue<Weights, FILTER_STAGES> filters;
};

// How many stages of each queue a warp has passed.
struct Progress { unsigned inputs = 0, filters = 0; };

template <class T>
OPARG_INLINE void produce(Queues<T>& queues, Progress& done, const Map<T, 5>& input, const Map<T, 4>& filter,
                          const Schedule& schedule, const Item& item) {
    const Phase& phase = schedule.phases[item.phase];
#pragma unroll 1
    for (unsigned channel = item.first_channel; channel < item.end_channel; channel += depth) {
#pragma unroll 1
        for (unsigned next = phase.first_load; next < phase.end_load; ++next) {
            const Load load = schedule.loads[next];
            const auto along = [&](int axis) {
                return item.corner[axis + 1] * schedule.input_steps[axis] + load.offset[axis];
            };
            queues.inputs.push(done.inputs++, [&](auto& stage, auto& copy) {
                copy(stage, input, along(1), item.corner[0], along(0), along(2), item.group * schedule.reads + channel);
            });
#pragma unroll 1
            for (int own = 0, tap = load.first_tap; own < load.taps; ++own, tap += load.tap_step) {
                queues.filters.push(done.filters++, [&](auto& stage, auto& copy) {
                    if constexpr (is_transposed) copy(stage, filter, item.group, tap, channel, item.left);
                    else copy(stage, filter, item.group, tap, item.left, channel);
                });
            }
        }
    }
}

// Starts the products of the first `Terms` channels of a step.
template <int Terms, class Inputs, class Weights>
OPARG_INLINE void start_step(Sums (&sums)[strips], const Inputs& inputs, unsigned top, const Weights& weights,
                             bool keeps) {
#pragma unroll
    for (int strip = 0; strip < strips; ++strip) {
        const auto left = tile::columns<Terms>(tile::rows_from<group_rows>(inputs, top + strip * group_rows), 0);
        if constexpr (is_transposed) tile::start_product(sums[strip], left, tile::rows<Terms>(weights, 0), keeps);
        else tile::start_product(sums[strip], left, tile::rows<Terms>(tile::transposed(weights), 0), keeps);
    }
}

// Adds an item's products to `totals`. This group's rows start at `top`.
template <class T>
OPARG_INLINE void consume(Queues<T>& queues, Progress& done, const Schedule& schedule, const Item& item, unsigned top,
                          Sums (&totals)[strips]) {
    const Phase& phase = schedule.phases[item.phase];
    unsigned channel = item.first_channel, next = phase.first_load;
    Sums latest[strips];
    auto& sums = is_exact ? latest : totals;
    do {
        unsigned steps = 0;
        do {
            const auto& inputs = queues.inputs.await(done.inputs);
            const unsigned taps = schedule.loads[next].taps;
            const bool is_short = item.end_channel - channel <= depth / 2;
            unsigned tap = 0;
#pragma unroll 1
            do {
                const auto& weights = queues.filters.await(done.filters);
                const unsigned shifted = top + tap * schedule.tap_rows;
                if (is_short) start_step<depth / 2>(sums, inputs, shifted, weights, !is_exact || steps > 0);
                else start_step<depth>(sums, inputs, shifted, weights, !is_exact || steps > 0);
                // That leaves only this step under way.
                tile::finish_products<strips>();
                if (steps > 0) queues.filters.release(done.filters - 1);
                if (steps > 0 && tap == 0) queues.inputs.release(done.inputs - 1);
                ++steps;
                ++done.filters;
            } while (++tap < taps);
            ++done.inputs;
            if (++next == phase.end_load) {
                next = phase.first_load;
                channel += depth;
            }
        } while (channel < item.end_channel && (!is_exact || steps < exact_steps));

#pragma unroll
        for (int strip = 0; strip < strips; ++strip) tile::finish_products(sums[strip]);
        queues.filters.release(done.filters - 1);
        queues.inputs.release(done.inputs - 1);
        if constexpr (is_exact) {
#pragma unroll
            for (int strip = 0; strip < strips; ++strip) {
                totals[strip] = tile::map(oparg::Sum(), totals[strip], sums[strip]);
            }
        }
    } while (is_exact && channel < item.end_channel);
}

// `output` is [split, image, space..., channel].
template <class T, class Bias, class Out, bool InVectors>
__global__ void __launch_bounds__(threads, 1)
correlate_boxes(const __grid_constant__ Map<T, 5> input_map, const __grid_constant__ Map<T, 4> filter_map,
                View<const T, 5> input, View<const T, 4> filter, const Bias* bias, View<Out, 6> output,
                const __grid_constant__ Schedule schedule) {
    struct Memory {
        Staging<Out> staging[warps];
        Queues<T> queues;
    };
    auto& memory = tile::shared_memory<Memory>();
    auto& queues = memory.queues;
    if (threadIdx.x == 0) queues.inputs.open(warps);
    if (threadIdx.x == oparg::warp_size) queues.filters.open(warps);
    oparg::await_prior_kernels();
    Progress done;

    const auto compute = [&](const Item& item, unsigned top, Place own_place) {
        const unsigned own_offset = offset_of(output, schedule, item, own_place);
        const unsigned count = min(schedule.writes - item.left, unsigned(columns));
        const Bias* const biases = bias && item.split == 0 ? bias + item.group * schedule.writes + item.left : nullptr;
        Sums totals[strips];
        if (biases) {
            const auto bias_at = [&](unsigned, unsigned column) {
                return tile::Place<const Bias>{biases + column, column < count};
            };
            totals[0] = tile::map(oparg::Sum(), totals[0], tile::load<float, 1, columns>(bias_at));
            totals[strips - 1] = totals[0];
        }
        consume(queues, done, schedule, item, top, totals);

        const auto results = [&](unsigned strip) {
            return Results<Out>{output.data, own_offset, 16 * strip, output.strides[5], count};
        };
        bool is_spoilt = false;
#pragma unroll
        for (int strip = 0; strip < strips; ++strip) {
            results(strip).template store<InVectors>(memory.staging[tile::warp_index()], totals[strip]);
            if (schedule.has_strays) is_spoilt |= results(strip).may_get_nan(totals[strip]);
        }
#pragma unroll 1
        for (unsigned strip = 0; is_spoilt && strip < strips; ++strip) {
            results(strip).mend([&](unsigned row, unsigned column) {
                const Place place = place_of(schedule, warp_row(top, 16 * strip + row));
                const double sum = plain_sum(input, filter, schedule, item, place, item.left + column);
                return biases ? sum + float(biases[column]) : sum;
            });
        }
    };
    tile::specialize<groups>(
        [&] {
            for_each_item(schedule.items, [&](unsigned number) {
                produce(queues, done, input_map, filter_map, schedule, Item(schedule, number));
            });
        },
        [&] {
            // Each lane works out where one of its warp's rows goes.
            const unsigned top = tile::group_index() * strips * group_rows;
            const unsigned row = warp_row(top, lane() % (16 * strips));
            const Place place = place_of(schedule, row);
            for_each_item(schedule.items, [&](unsigned number) { compute(Item(schedule, number), top, place); });
        });
}
