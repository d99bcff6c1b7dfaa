// Adds up the results of the parts of k, which lie one after another, and finishes them.
#include "scaled.h"

template <class Total> __global__ void add_splits(const Total* parts, unsigned splits, Result result) {
    oparg::await_prior_kernels();
    const Size count = result.out.size();
    for (Size index : oparg::indices(count)) {
        Total total = 0;
#pragma unroll 4
        for (unsigned split = 0; split < splits; ++split) total = plus(total, parts[split * count + index]);
        const auto at = result.out.position(index);
        result.write(at[0], at[1], at[2], total);
    }
}
