#include <cassert>

// `x[0]` chooses a fault. The rest of `x` has a value for each of 128 threads.
__global__ void faulty(const int* x, int* out) {
    __shared__ int values[129], flag, count;
    __shared__ char bytes[4];
    const int fault = x[0], thread = threadIdx.x;
    values[thread] = x[1 + thread + (fault == 1)];
    if (thread == 0) count = 0;
    __syncthreads();

    int result = values[127 - thread];
    if (fault == 2) out[thread - 1] = 1;
    if (fault == 3) result += values[100 * thread * fault];
    if (fault == 4) {
        volatile int own[8] = {};
        own[thread * fault] = 1;
    }
    if (fault == 5) result += values[thread + 1];
    if (fault == 7 && thread >= 64) values[thread] = 0;
    __syncthreads();

    if (fault == 6) {
        values[thread] = -1;
        result += values[thread % 32];
    }
    if (fault == 8) values[thread % 64] = -thread;
    assert(fault != 9 || thread != 70);
    if (fault == 10) asm volatile("v_cubeid_f32 %0, %0, %0, %0" : "+v"(result));

    flag = 1;
    atomicAdd(&count, 1);
    if (thread % 32 == 0) bytes[thread / 32] = thread / 32;
    __syncthreads();
    out[thread] = result + flag + count + bytes[(thread ^ 64) % 4];
}
