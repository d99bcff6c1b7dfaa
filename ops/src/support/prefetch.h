#pragma once

// Starts 128 bytes on their way to the L2 cache. That is safe while the kernel ahead still runs, even if it writes
// them: nothing is read yet, and all writes pass through L2.
OPARG_INLINE void prefetch([[maybe_unused]] const void* address) {
#if OPARG_NVIDIA && __CUDA_ARCH__ >= 900
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
#endif
}

// The same for whole vectors of 16 bytes. A warp's lanes take turns, so it suits a few long stretches.
OPARG_INLINE void prefetch([[maybe_unused]] const void* address, [[maybe_unused]] unsigned bytes) {
#if OPARG_NVIDIA && __CUDA_ARCH__ >= 900
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(address), "r"(bytes));
#endif
}
