#include <type_traits>

#include "rows.h"

// A result that is rounded to 16 bits does not need the accurate function.
template <class T, class Wide> OPARG_INLINE Wide exp_for(Wide x) {
    if constexpr (sizeof(T) == 2) return __expf(x);
    else return exp(x);
}

// AMD's compiler loses sight of where a pointer that may be null points, and would use its slower loads.
template <class T> OPARG_INLINE T* as_global(T* pointer) {
#ifdef OPARG_AMD
    pointer = (T*)(__attribute__((address_space(1))) T*)uintptr_t(pointer);
#endif
    return pointer;
}

// What to subtract before `exp`. A part of only -inf must sum to 0, as other parts of its row may be finite.
template <class Wide> OPARG_INLINE Wide shift_for(Wide largest) { return largest == -INFINITY ? 0 : largest; }

// Softmax, or its logarithm, of the `span` columns of each row that blockIdx.y picks. A row of several parts takes
// two launches: the first only writes each part's maximum and sum to `summaries`, and the second reads them as `parts`.
// A NaN needs no care in the maximum, since it spreads through the sum.
//
// With Log, every sum is kept less 1, and the powers of exactly 1 are counted apart. Otherwise they would swallow the
// small ones, which are all that the largest element's result consists of.
template <class T, class Out, class Wide, int Width, int Items, bool Log>
__global__ void __launch_bounds__(MAX_THREADS)
softmax(Rows<const T> input, const Wide* parts, Rows<Out> out, Wide* summaries, Size span) {
    oparg::await_prior_kernels();
    const Size first = blockIdx.y * span;
    for_each_row(input.dims[0], [&](Size index, bool active) {
        const T* from = input.data + index * input.strides[0] + first;
        auto row = load_row<Width, Items>(min(span, input.dims[1] - first), active, [&](auto column) {
            return oparg::convert<Wide>(oparg::load<Width>(from + column));
        });

        const Wide* own_parts = as_global(parts ? parts + 2 * index * gridDim.y : nullptr);
        const unsigned part_count = parts && active ? gridDim.y : 0;
        Wide largest = -INFINITY;
        if (parts) {
            for (unsigned part = threadIdx.x; part < part_count; part += blockDim.x) {
                largest = fmax(largest, own_parts[2 * part]);
            }
        } else {
            row.each([&](auto, const auto& values) {
#pragma unroll
                for (int lane = 0; lane < Width; ++lane) largest = fmax(largest, values[lane]);
            });
        }
        largest = oparg::block_reduce(largest, [](Wide a, Wide b) { return fmax(a, b); });

        // Powers replace the values in registers, so that each is worked out once.
        constexpr bool holds_powers = Items > 0 && !Log;
        const Wide shift = shift_for(largest);
        const auto power = [&](Wide x) { return holds_powers ? x : exp_for<Out>(x - shift); };
        if constexpr (holds_powers) {
            row.each([&](auto, auto& values) {
#pragma unroll
                for (int lane = 0; lane < Width; ++lane) values[lane] = exp_for<Out>(values[lane] - shift);
            });
        }
        const auto is_one = [&](Wide x) { return Log && x - shift == 0; };
        Wide sum = 0, ones = 0;
        if (parts) {
            for (unsigned part = threadIdx.x; part < part_count; part += blockDim.x) {
                const Wide own_largest = own_parts[2 * part], own_sum = own_parts[2 * part + 1];
                ones += is_one(own_largest);
                sum += is_one(own_largest) ? own_sum : (own_sum + Log) * exp_for<Out>(own_largest - shift);
            }
            sum = oparg::block_reduce(sum, oparg::Sum());
            if constexpr (Log) sum += oparg::block_reduce(ones, oparg::Sum()) - 1;
        } else {
            sum = row.sum([&](Wide x) { return is_one(x) ? 0 : power(x); });
            if constexpr (Log) sum += row.sum([&](Wide x) { return Wide(is_one(x)); }) - 1;
        }

        if (summaries) {
            if (active && threadIdx.x == 0) {
                Wide* own = summaries + 2 * (index * gridDim.y + blockIdx.y);
                own[0] = largest;
                own[1] = sum;
            }
            return;
        }
        Out* to = out.data + index * out.strides[0] + first;
        const Wide norm = Log ? log1p(sum) : 1 / sum;
        row.each([&](auto column, auto values) {
#pragma unroll
            for (int lane = 0; lane < Width; ++lane) {
                values[lane] = Log ? values[lane] - shift - norm : power(values[lane]) * norm;
            }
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
