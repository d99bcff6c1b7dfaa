#include "attention.h"

// Each head of `total` is the sum of `splits` neighbouring heads of `parts`. A thread takes four columns.
template <class T, class Index>
__global__ void add_splits(Heads<const float, Index> parts, Heads<T, Index> total, unsigned splits) {
    oparg::await_prior_kernels();
    const Index index = block_number<Index>() * blockDim.x + threadIdx.x;
    if (index >= total.size() / 4) return;
    const auto at = total.position(4 * index);
    oparg::Vector<float, 4> sums{};
#pragma unroll 4
    for (unsigned split = 0; split < splits; ++split) {
        const auto part = oparg::load<4>(&parts(at[0], at[1] * splits + split, at[2], at[3]));
#pragma unroll
        for (int next = 0; next < 4; ++next) sums[next] += part[next];
    }
    oparg::store(&total[at], oparg::convert<T>(sums));
}
