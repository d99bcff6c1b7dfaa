#include <cstdint>

// Updates whose outcome does not depend on their order.
__device__ __forceinline__ void update(uint64_t* cells, uint64_t value) {
    auto word = [&](int cell) { return (unsigned*)(cells + cell); };
    auto wide = [&](int cell) { return (unsigned long long*)(cells + cell); };
    atomicAdd(word(0), unsigned(value));
    atomicAdd(wide(1), (unsigned long long)value);
    atomicSub(word(2), unsigned(value));
    atomicMin((int*)word(3), int(value) / 3);
    atomicMax(word(4), unsigned(value) / 3);
    atomicMax(wide(5), (unsigned long long)value / 3);
    atomicXor(wide(6), (unsigned long long)value);
    atomicOr(word(7), 1u << value % 23);
    atomicInc(word(8), 36u);
    atomicDec(word(9), 50u);
    atomicAdd((float*)word(10), float(value % 100));
    atomicAdd((double*)wide(11), double(value % 100000));
    atomicXor(word(13), 2654435761u * atomicAdd(word(12), 1u));
    for (unsigned old = 0, seen; (seen = atomicCAS(word(14), old, old + unsigned(value))) != old;) old = seen;
    atomicAdd(word(15) + 1, atomicExch(word(15), 5u));
}

__global__ void atomics(const uint64_t* x, uint64_t* out) {
    __shared__ uint64_t cells[16];
    if (threadIdx.x < 16) cells[threadIdx.x] = 0;
    __syncthreads();
    const uint64_t value = x[blockIdx.x * blockDim.x + threadIdx.x];
    update(out, value);
    update(cells, value);
    // Only the run can tell which memory this is.
    update(x[0] == 0 ? cells : out, value / 7);
    __syncthreads();
    if (threadIdx.x < 16) out[16 * (blockIdx.x + 1) + threadIdx.x] = cells[threadIdx.x];
}
