#include <type_traits>

#include "powers.h"
#include "rows.h"

// Softmax, or its logarithm, of rows that are held in registers. A NaN needs no care in the maximum, since it spreads
// through the sum.
//
// With Log, the sum is kept less 1, and the powers of exactly 1 are counted apart. Otherwise they would swallow the
// small ones, which are all that the largest element's result consists of.
template <class T, class Out, class Wide, int Width, int Items, bool Log>
__global__ void __launch_bounds__(MAX_THREADS) softmax(Rows<const T> input, Rows<Out> out) {
    oparg::await_prior_kernels();
    for_each_row(input.dims[0], [&](Size index, bool active) {
        const T* from = input.data + index * input.strides[0];
        auto row = load_row<Width, Items>(input.dims[1], active, [&](auto column) {
            return oparg::convert<Wide>(oparg::load<Width>(from + column));
        });

        Wide largest = -INFINITY;
        row.each([&](auto, const auto& values) {
#pragma unroll
            for (int lane = 0; lane < Width; ++lane) largest = fmax(largest, values[lane]);
        });
        const Wide shift = shift_for(oparg::block_reduce(largest, [](Wide a, Wide b) { return fmax(a, b); }));

        // Exponents or powers replace the values in registers, so that each is worked out once.
        row.each([&](auto, auto& values) {
#pragma unroll
            for (int lane = 0; lane < Width; ++lane) {
                values[lane] = Log ? values[lane] - shift : boosted_exp<Out>(values[lane] - shift);
            }
        });
        Wide sum = row.sum([&](Wide x) { return !Log ? x : x == 0 ? 0 : exp_for<Out>(x); });
        if constexpr (Log) sum += row.sum([&](Wide x) { return Wide(x == 0); }) - 1;

        Out* to = out.data + index * out.strides[0];
        const Wide norm = Log ? log1p(sum) : 1 / sum;
        row.each([&](auto column, auto values) {
#pragma unroll
            for (int lane = 0; lane < Width; ++lane) values[lane] = Log ? values[lane] - norm : values[lane] * norm;
            oparg::store(to + column, oparg::convert<Out>(values));
        });
    });
}

// The same for single-thread blocks, as plain loops that a CPU's compiler vectorises at any row length.
template <class T, class Out, class Wide, bool Log>
__global__ void softmax_by_thread(Rows<const T> input, Rows<Out> out) {
    oparg::await_prior_kernels();
    constexpr bool stores_powers = std::is_same_v<Out, Wide> && !Log;
    // A float would drift along a long row, so short stretches of it are added to a double.
    constexpr Size stretch = 256;
    const Size columns = input.dims[1];
    for (Size index : oparg::indices(input.dims[0])) {
        const T* from = input.data + index * input.strides[0];
        Out* to = out.data + index * out.strides[0];
        Wide largest = -INFINITY;
#pragma omp simd reduction(max : largest)
        for (Size at = 0; at < columns; ++at) {
            const Wide value = from[at];
            largest = value > largest ? value : largest;
        }

        double sum = 0, ones = 0;
        for (Size first = 0; first < columns; first += stretch) {
            const Size end = min(first + stretch, columns);
            Wide own_sum = 0, own_ones = 0;
#pragma omp simd reduction(+ : own_sum, own_ones)
            for (Size at = first; at < end; ++at) {
                const Wide exponent = Wide(from[at]) - largest, power = exp(exponent);
                if constexpr (stores_powers) to[at] = power;
                const Wide one = Log && exponent == 0 ? 1 : 0;
                own_sum += power - one;
                own_ones += one;
            }
            sum += own_sum;
            ones += own_ones;
        }

        const Wide norm = Log ? log1p(sum + (ones - 1)) : 1 / sum;
#pragma omp simd
        for (Size at = 0; at < columns; ++at) {
            if constexpr (stores_powers) to[at] *= norm;
            else if constexpr (Log) to[at] = Wide(from[at]) - largest - norm;
            else to[at] = exp(Wide(from[at]) - largest) * norm;
        }
    }
}
