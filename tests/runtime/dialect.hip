// Kernels as an existing HIP program would write them. Each takes `(float* out)`, with room for 32 floats, and runs as
// one block of 128 threads unless it says otherwise. The answers are exact, and do not depend on the warp size.
#include <hip/hip_runtime.h>
#include <hip/hip_bf16.h>
#include <hip/hip_bfloat16.h>
#include <hip/hip_fp16.h>

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <cassert>
#include <cfloat>
#include <climits>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include <assert.h>
#include <float.h>
#include <limits.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

static_assert(sizeof(float3) == 12 && alignof(float4) == 16 && alignof(int2) == 8 && alignof(uchar4) == 4);
static_assert(sizeof(half) == 2 && alignof(half2) == 4 && sizeof(hip_bfloat16) == 2 && sizeof(__nv_bfloat16) == 2);
static_assert(std::is_same<std::make_unsigned_t<std::int32_t>, uint32_t>::value && std::is_signed<int8_t>::value);
static_assert(std::is_same_v<std::decay_t<const int&>, std::conditional_t<std::is_pointer_v<void*>, int, char>>);
static_assert(std::is_unsigned_v<bool> && !std::is_signed_v<void*> && std::make_index_sequence<3>::size() == 3);
static_assert(std::numeric_limits<int>::min() == INT_MIN && std::numeric_limits<uint64_t>::max() == UINT64_MAX);
static_assert(std::numeric_limits<float>::infinity() > FLT_MAX);
static_assert(std::numeric_limits<double>::epsilon() == DBL_EPSILON);

struct Entry {
    char tag;
    double value;
};
static_assert(offsetof(Entry, value) == 8);

__constant__ float weights[2] = {0.5f, 4.0f};

template <typename T> __device__ __forceinline__ T warp_sum(T value) {
    for (int offset = warpSize / 2; offset > 0; offset /= 2) value += __shfl_xor(value, offset);
    return value;
}

// out = 8128, 43, 1, 0, 1, 0
__global__ void __launch_bounds__(128) barriers(float* __restrict__ out) {
    __shared__ __align__(16) float sums[128];
    const unsigned t = hipThreadIdx_x;
    sums[t] = t;
    for (unsigned step = hipBlockDim_x / 2; step > 0; step /= 2) {
        __syncthreads();
        if (t < step) sums[t] += sums[t + step];
    }
    const int votes[] = {__syncthreads_count(t % 3 == 0), __syncthreads_and(t < 128) != 0,
                         __syncthreads_and(t != 5) != 0,
                         __syncthreads_or(t == 77) != 0, __syncthreads_or(t > 127) != 0};
    if (t == 0) out[0] = sums[0];
    if (t < 5) out[1 + t] = votes[t];
}

// With 512 bytes of dynamic shared memory: out = 127, 126, 125, 124
__global__ void dynamic_shared(float* out) {
    HIP_DYNAMIC_SHARED(float, staged)
    staged[threadIdx.x] = threadIdx.x;
    __syncthreads();
    if (threadIdx.x < 4) out[threadIdx.x] = staged[127 - threadIdx.x];
}

// Each answer is summed or counted over the block: out = 8128, 8128, 8128, 64, 128, 128, 128, 128, 128, 128, 128
__global__ void warps(float* out) {
    __shared__ int totals[11];
    const int t = threadIdx.x, lane = __lane_id();
    const int width = warpSize < 8 ? warpSize : 8;
    if (t < 11) totals[t] = 0;
    __syncthreads();

    long long scan = t;
    for (int offset = 1; offset < warpSize; offset *= 2) {
        const long long below = __shfl_up(scan, offset);
        if (lane >= offset) scan += below;
    }
    float down = t;
    for (int offset = warpSize / 2; offset > 0; offset /= 2) down += __shfl_down_sync(0xffffffff, down, offset);
    const double sum = warp_sum<double>(t);
    const unsigned long long odd = __ballot(t % 2);
    __syncwarp();

    if (lane == warpSize - 1) atomicAdd(&totals[0], (int)scan);
    if (lane == 0) {
        atomicAdd(&totals[1], (int)down);
        atomicAdd(&totals[2], (int)sum);
        atomicAdd(&totals[3], __popcll(odd));
    }
    __syncthreads();
    atomicAdd(&totals[4], lane == t % warpSize);
    atomicAdd(&totals[5], __shfl(t, width - 1, width) == (t | (width - 1)));
    atomicAdd(&totals[6], __shfl_down(t, 1, width) == (t % width == width - 1 ? t : t + 1));
    atomicAdd(&totals[7], __shfl_up(t, 1, width) == (t % width == 0 ? t : t - 1));
    atomicAdd(&totals[8], __any(lane == 0) && !__any(t > 127));
    atomicAdd(&totals[9], __all(t < 128) && !__all(lane != 0));
    atomicAdd(&totals[10], __half2float(__shfl(__int2half_rn(t), 0)) == t - lane);
    __syncthreads();
    if (t < 11) out[t] = totals[t];
}

// out = 872, -127, 127, 0, 255, 128, 7, 9, 8, 2, 64, 32, 127
__global__ void atomics(float* out) {
    __shared__ int ints[8];
    __shared__ unsigned counters[2];
    __shared__ float single, largest;
    __shared__ double twice;
    const int t = threadIdx.x;
    if (t == 0) {
        for (int i = 0; i < 8; ++i) ints[i] = 0;
        ints[0] = 1000;
        ints[3] = 255;
        counters[0] = counters[1] = 0;
        single = largest = twice = 0;
    }
    __syncthreads();
    atomicSub(&ints[0], 1);
    atomicMin(&ints[1], -t);
    atomicMax(&ints[2], t);
    atomicAnd(&ints[3], ~(1 << t % 8));
    atomicOr(&ints[4], 1 << t % 8);
    atomicXor(&ints[5], t + 1);
    atomicExch(&ints[6], 7);
    atomicCAS(&ints[7], 0, 9);
    atomicInc(&counters[0], 9);
    atomicDec(&counters[1], 9);
    atomicAdd(&single, 0.5f);
    atomicAdd(&twice, 0.25);
    atomicMax(&largest, (float)t);
    __threadfence_block();
    __syncthreads();
    if (t != 0) return;
    for (int i = 0; i < 8; ++i) out[i] = ints[i];
    out[8] = counters[0];
    out[9] = counters[1];
    out[10] = single;
    out[11] = twice;
    out[12] = largest;
}

// On a grid of (4, 3, 2) blocks of (8, 4, 2) threads, with `out` zeroed: out = 1536, 17664, 48384
extern "C" __global__ void geometry(float* out) {
    const dim3 at = threadIdx;
    atomicAdd(&out[0], 1.0f);
    atomicAdd(&out[1], (float)((blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x));
    __threadfence();
    atomicAdd(&out[2], (float)((at.z * blockDim.y + at.y) * blockDim.x + at.x));
}

// With `out` zeroed: out = 8, 27, 5, 15, 2, 4, 1, 12, 7, 3, 5, 2, 4
__global__ void integers(float* out) {
    if (threadIdx.x != 0) return;
    assert(blockDim.x == 128);
    if (blockDim.x != 128) std::printf("unexpected block of %u threads\n", blockDim.x);
    out[0] = __popc(0xf0f0u);
    out[1] = __clz(16);
    out[2] = __ffs(48);
    out[3] = __brev(0xf0000000u);
    out[4] = __umulhi(0x80000000u, 4u);
    out[5] = __umul64hi(1ull << 63, 8ull);
    out[6] = __int_as_float(__float_as_int(-1.0f) & INT32_MAX);

    float4 v = make_float4(1, 2, 3, 4);
    v += v * 2.0f;
    out[7] = v.w;

    const uchar4 bytes = make_uchar4(7, 0, 0, 0);
    std::uint32_t word;
    std::memset(&word, 0xff, sizeof word);
    std::memcpy(&word, &bytes, sizeof word);
    out[8] = word;

    int low = 5, high = 3;
    std::swap(low, high);
    out[9] = min(low, max(high, 4));
    out[10] = std::clamp(9, std::min(low, high), std::max(low, high));
    out[11] = 2 + __ldg(&out[31]);
    out[12] = weights[blockIdx.x + 1];
}

// Rounded thousandths: out = 2718, 2718, 693, 500, 843, 762, 841, 540, 8000, 750, 1414, 8000, 3142, 1500, 1000, 1000
__global__ void math(float* out) {
    if (threadIdx.x != 0) return;
    const float one = blockDim.x / 128.0f;
    static_assert(std::is_same_v<decltype(exp(one)), float> && std::is_same_v<decltype(std::abs(one)), float>);
    const bool classified = isnan(NAN * one) && std::isinf(INFINITY * one) && isfinite(one) &&
                            !isfinite(HUGE_VAL * one) &&
                            signbit(-0.0f * one) && !std::signbit(one);
    const double values[] = {expf(one),        __expf(one),           std::log(2.0 * one),      rsqrtf(4 * one),
                             erff(one),        std::tanh(one),        sinf(one),                cos(one),
                             powf(2 * one, 3), __fdividef(3, 4 * one), pow(2 * one, 0.5),       sqrt(64),
                             M_PI,             std::abs(-1.5f * one), fmaxf(one, NAN),          (double)classified};
    for (int i = 0; i < 16; ++i) out[i] = rint(values[i] * 1000);
}

// out = 3.75, 3.375, 5.625, 1, 2048, 15360, 4, 12, 1.5, 3.75, 256, 3.75, 260, 16256, 4, 12
__global__ void halves(float* out) {
    if (threadIdx.x != 0) return;
    const half a = __float2half(1.5f), b = 2.25f;
    out[0] = a + b;
    out[1] = __half2float(__hmul(a, b));
    out[2] = __hfma(a, b, b);
    out[3] = a < b && __hgt(b, __hneg(a)) && !__hisnan(a);
    out[4] = __float2half_rn(2049.0f);
    out[5] = __half_as_ushort(half(1));
    const half2 pair = __floats2half2_rn(2.0f, 3.0f);
    out[6] = __low2float(__hadd2(pair, pair));
    out[7] = __half22float2(__hfma2(pair, pair, pair)).y;
    out[8] = hsqrt(b);

    hip_bfloat16 older(1.5f);
    older += hip_bfloat16(2.25f);
    out[9] = older;
    out[10] = hip_bfloat16(257.0f);

    const __hip_bfloat16 newer = __float2bfloat16(1.5f);
    out[11] = __bfloat162float(newer + __nv_bfloat16(2.25f));
    out[12] = __float2bfloat16(259.0f);
    out[13] = __bfloat16_as_ushort(__hip_bfloat16(1.0));
    const __hip_bfloat162 both = __float22bfloat162_rn(make_float2(2.0f, 3.0f));
    out[14] = __low2float(__hmul2(both, both));
    out[15] = __bfloat1622float2(__hfma2(both, both, both)).y;
}
