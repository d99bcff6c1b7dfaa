#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif

template <int THREADS> __global__ void row_sums(const float* x, float* out, int columns) {
    __shared__ float sums[THREADS];
    const float* row = x + size_t(blockIdx.x) * columns;
    float sum = 0;
    for (int i = threadIdx.x; i < columns; i += THREADS) sum += row[i];
    sums[threadIdx.x] = sum;
    for (int step = THREADS / 2; step > 0; step /= 2) {
        __syncthreads();
        if (threadIdx.x < step) sums[threadIdx.x] += sums[threadIdx.x + step];
    }
    if (threadIdx.x == 0) out[blockIdx.x] = sums[0];
}
