// Scatters along the last dim. A block owns a stretch of one row of the output. It reads that row's indices and notes
// in shared memory which comes last for each place, so that it can write in order.
#include "offsets.h"

// Where each row starts, and how far apart its elements are.
struct RowOffsets {
    Offsets starts;
    Size stride;
};

template <class Bits, class Id>
__global__ void scatter_rows(const Id* ids, const Bits* source, Bits* out, long long* fault, RowOffsets of_ids,
                             RowOffsets of_source, RowOffsets of_out, unsigned count, unsigned size, unsigned stretch) {
    // The number of the last index that names a place, plus 1.
    __shared__ unsigned winners[MAX_STRETCH];
    const unsigned stretches = (size + stretch - 1) / stretch, row = blockIdx.x / stretches;
    const unsigned first = blockIdx.x % stretches * stretch, places = min(size - first, stretch);
    ids += of_ids.starts.of(row), source += of_source.starts.of(row), out += of_out.starts.of(row);
    for (unsigned place = threadIdx.x; place < places; place += blockDim.x) winners[place] = 0;
    oparg::await_prior_kernels();
    __syncthreads();

    // Each thread has several loads under way. Past the end they repeat the last.
    constexpr int held = 8;
    for (unsigned start = threadIdx.x; start < count; start += held * blockDim.x) {
        long long given[held];
#pragma unroll
        for (int at = 0; at < held; ++at) given[at] = ids[min(start + at * blockDim.x, count - 1) * of_ids.stride];
#pragma unroll
        for (int at = 0; at < held; ++at) {
            const unsigned number = start + at * blockDim.x;
            if (Size(given[at]) >= size) oparg::report(fault, given[at]);
            if (Size(given[at]) - first < places && number < count) atomicMax(&winners[given[at] - first], number + 1);
        }
    }
    __syncthreads();

    for (unsigned start = threadIdx.x; start < places; start += held * blockDim.x) {
        unsigned numbers[held];
        Bits values[held];
#pragma unroll
        for (int at = 0; at < held; ++at) {
            numbers[at] = start + at * blockDim.x < places ? winners[start + at * blockDim.x] : 0;
            values[at] = source[(max(numbers[at], 1u) - 1) * of_source.stride];
        }
#pragma unroll
        for (int at = 0; at < held; ++at) {
            if (numbers[at] > 0) out[(first + start + at * blockDim.x) * of_out.stride] = values[at];
        }
    }
}
