// For one block of 64 threads.
#include <cooperative_groups.h>
#include <cuda_fp8.h>
#include <curand_kernel.h>
#include <mma.h>

#include <cstdio>
#include <cub/block/block_reduce.cuh>

namespace libraries {

// In no header, and so with a local symbol.
static __global__ void all(const float* x, float* out) {
    using Reduce = cub::BlockReduce<float, 64>;
    __shared__ Reduce::TempStorage storage;
    const float total = Reduce(storage).Sum(x[threadIdx.x]);

    auto tile = cooperative_groups::tiled_partition<16>(cooperative_groups::this_thread_block());
    float part = x[threadIdx.x];
    for (int step = 8; step > 0; step /= 2) part += tile.shfl_down(part, step);
    if (threadIdx.x == 16) out[1] = part;

    using namespace nvcuda::wmma;
    fragment<matrix_a, 16, 16, 16, half, row_major> left;
    fragment<matrix_b, 16, 16, 16, half, col_major> right;
    fragment<accumulator, 16, 16, 16, float> product;
    fill_fragment(left, half(1.0f));
    fill_fragment(right, half(0.5f));
    fill_fragment(product, 0.0f);
    mma_sync(product, left, right, product);

    curandStatePhilox4_32_10_t state;
    curand_init(1234, threadIdx.x, 0, &state);
    if (threadIdx.x != 0) return;
    out[0] = total;
    out[2] = float(__nv_fp8_e4m3(x[17]));
    out[3] = product.x[0];
    out[4] = curand_uniform(&state);
}

void launch(const float* x, float* out, cudaStream_t stream) {
    all<<<1, 64, 0, stream>>>(x, out);
    std::puts(cudaGetErrorString(cudaGetLastError()));
}

}  // namespace libraries
