#pragma once

// Starts 128 bytes on their way to the L2 cache. That is safe while the kernel ahead still runs, even if it writes
// them: nothing is read yet, and all writes pass through L2.
OPARG_INLINE void prefetch([[maybe_unused]] const void* address) {
#if OPARG_NVIDIA && __CUDA_ARCH__ >= 900
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
#endif
}
