#include "offsets.h"

// Each element of `out` is the one that its id names in a line of `input`, which has `size` elements `stride` apart.
template <class Bits, class Id>
__global__ void gather(const Bits* input, const Id* ids, Bits* out, long long* fault, Offsets line_starts,
                       Offsets id_offsets, Offsets out_offsets, Size count, Size size, Size stride) {
    oparg::await_prior_kernels();
    // A thread takes several elements, to keep enough loads in flight.
    const Size share = (count + ITEMS - 1) / ITEMS;
    for (Size first : oparg::indices(share)) {
        const auto number = [&](int item) { return min(first + item * share, count - 1); };
        long long own_ids[ITEMS];
        Bits values[ITEMS] = {};
#pragma unroll
        for (int item = 0; item < ITEMS; ++item) own_ids[item] = ids[id_offsets.of(number(item))];
#pragma unroll
        for (int item = 0; item < ITEMS; ++item) {
            if (Size(own_ids[item]) < size) values[item] = input[line_starts.of(number(item)) + own_ids[item] * stride];
        }
#pragma unroll
        for (int item = 0; item < ITEMS; ++item) {
            if (first + item * share >= count) break;
            if (Size(own_ids[item]) >= size) oparg::report(fault, own_ids[item]);
            out[out_offsets.of(number(item))] = values[item];
        }
    }
}
