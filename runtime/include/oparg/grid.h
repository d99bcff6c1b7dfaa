// A barrier across all the blocks of a cooperative launch.
#ifndef OPARG_GRID_H
#define OPARG_GRID_H

#include <oparg/dialect.h>

#ifdef OPARG_AMD
extern "C" __device__ __attribute__((convergent)) void __ockl_grid_sync(void);
#endif

namespace oparg {

// Every thread of the grid must call it. What any thread wrote before it, all can read after it.
static OPARG_INLINE void grid_sync() {
#if defined(OPARG_HOST)
    host::oparg_host_meet(host::grid_scope);
#elif defined(OPARG_AMD)
    __ockl_grid_sync();
#else
    __syncthreads();
    const unsigned blocks = gridDim.x * gridDim.y * gridDim.z;
    if ((threadIdx.x | threadIdx.y | threadIdx.z) == 0 && blocks > 1) {
        // The driver gives each cooperative launch a few words of memory, of which the second is for this barrier.
        unsigned high, low;
        asm volatile("mov.u32 %0, %%envreg1;" : "=r"(high));
        asm volatile("mov.u32 %0, %%envreg2;" : "=r"(low));
        if ((high | low) == 0) __trap();
        unsigned* const counter = (unsigned*)((unsigned long long)high << 32 | low) + 1;
        // All the shares add up to the top bit, so the last block to arrive flips it and leaves the others as they were.
        constexpr unsigned top_bit = 1u << 31;
        const unsigned share = (blockIdx.x | blockIdx.y | blockIdx.z) == 0 ? top_bit - (blocks - 1) : 1;
        __threadfence();
        const unsigned before = atomicAdd(counter, share);
        while (((*(volatile unsigned*)counter ^ before) & top_bit) == 0) {}
        __threadfence();
    }
    __syncthreads();
#endif
}

}  // namespace oparg

#endif
