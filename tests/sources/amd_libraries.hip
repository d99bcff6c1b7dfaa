// For one block of 64 threads, on a GPU with MFMA.
#include <hip/hip_cooperative_groups.h>
#include <hip/hip_fp8.h>
#include <hip/hip_runtime.h>
#include <hipcub/block/block_reduce.hpp>
#include <hiprand/hiprand_kernel.h>

#include <cstdio>

namespace libraries {

__global__ void all(const float* x, float* out) {
    using Reduce = hipcub::BlockReduce<float, 64>;
    __shared__ Reduce::TempStorage storage;
    const float total = Reduce(storage).Sum(x[threadIdx.x]);

    auto tile = cooperative_groups::tiled_partition<16>(cooperative_groups::this_thread_block());
    float part = x[threadIdx.x];
    for (int step = 8; step > 0; step /= 2) part += tile.shfl_down(part, step);
    if (threadIdx.x == 16) out[1] = part;

#ifdef __GFX11__
    using Eight = float __attribute__((ext_vector_type(8)));
    using Sixteen = _Float16 __attribute__((ext_vector_type(16)));
    const Eight product = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(Sixteen(1), Sixteen(0.5), Eight(0));
#else
    using Four = float __attribute__((ext_vector_type(4)));
    const Four product = __builtin_amdgcn_mfma_f32_16x16x4f32(1.0f, 2.0f, Four(0), 0, 0, 0);
#endif

    hiprandStatePhilox4_32_10_t state;
    hiprand_init(1234, threadIdx.x, 0, &state);
    if (threadIdx.x != 0) return;
    out[0] = total;
    out[2] = float(__hip_fp8_e4m3_fnuz(x[17]));
    out[3] = product[0];
    out[4] = hiprand_uniform(&state);
}

void launch(const float* x, float* out, hipStream_t stream) {
    all<<<1, 64, 0, stream>>>(x, out);
    std::puts(hipGetErrorString(hipGetLastError()));
}

}  // namespace libraries
