#include "attention.h"

constexpr int threads = THREADS;

// For each query, the dot product of its result and that result's gradient. Eight lanes share a query.
template <class T, class Index>
__global__ void find_deltas(Heads<const T, Index> out, Heads<const T, Index> grad_out, float* deltas) {
    oparg::await_prior_kernels();
    const Index rows = out.dims[0] * out.dims[1] * out.dims[2];
    const Index row = block_number<Index>() * (threads / 8) + threadIdx.x / 8;
    const auto at = query_at(out, lesser<Index>(row, rows - 1));
    float sum = 0;
    for (Index column = threadIdx.x % 8 * 8; column < out.dims[3]; column += 64) {
        const auto results = oparg::load<8>(head_of<8>(out, at.batch, at.head).at(at.position, column));
        const auto gradients = oparg::load<8>(head_of<8>(grad_out, at.batch, at.head).at(at.position, column));
#pragma unroll
        for (int next = 0; next < 8; ++next) sum += float(results[next]) * float(gradients[next]);
    }
    sum = oparg::warp_reduce(sum, oparg::Sum(), 8);
    if (row < rows && threadIdx.x % 8 == 0) deltas[row] = sum;
}
