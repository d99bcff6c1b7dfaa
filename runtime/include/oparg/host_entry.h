// The functions through which the runtime runs OPARG_KERNEL on a CPU. Included after the kernel's source.
#ifndef OPARG_HOST_ENTRY_H
#define OPARG_HOST_ENTRY_H

#include <oparg/dialect.h>

// Named at global scope, where nothing of ours can hide the kernel.
static constexpr auto oparg_kernel_address = &OPARG_KERNEL;

namespace oparg::host {

// Blocks by linear index, and a box of threads in each. Neither is empty.
struct Work {
    uint64_t first_block, end_block;
    uint3 first_thread, end_thread;
};

static inline uint3 position_of(uint64_t index, const uint32_t* extent) {
    if (index < extent[0]) return {unsigned(index), 0, 0};
    const uint64_t row = index / extent[0];
    return {unsigned(index % extent[0]), unsigned(row % extent[1]), unsigned(row / extent[1])};
}

// With no parameter left to unpack, loops over the work.
template <size_t Offset, class... Unpacked>
static __forceinline__ void unpack_and_run(void (*)(), const char*, const Launch launch, const Work work,
                                           Unpacked&... arguments) {
    gridDim = {launch.grid[0], launch.grid[1], launch.grid[2]};
    blockDim = {launch.block[0], launch.block[1], launch.block[2]};
    uint3 block = position_of(work.first_block, launch.grid);
    for (uint64_t left = work.end_block - work.first_block; left != 0; --left) {
        blockIdx = {block.x, block.y, block.z};
        unsigned z = work.first_thread.z;
        do {
            unsigned y = work.first_thread.y;
            do {
                unsigned x = work.first_thread.x;
                do {
                    threadIdx = {x, y, z};
                    oparg_kernel_address(arguments...);
                } while (++x < work.end_thread.x);
            } while (++y < work.end_thread.y);
        } while (++z < work.end_thread.z);
        if (++block.x == launch.grid[0]) {
            block.x = 0;
            if (++block.y == launch.grid[1]) block.y = 0, ++block.z;
        }
    }
}

// Copies the next parameter to a local, which the kernel's stores cannot alias.
template <size_t Offset, class Next, class... Rest, class... Unpacked>
static __forceinline__ void unpack_and_run(void (*)(Next, Rest...), const char* params, const Launch launch,
                                           const Work work, Unpacked&... arguments) {
    constexpr size_t start = (Offset + alignof(Next) - 1) / alignof(Next) * alignof(Next);
    union Uninitialized {
        Next value;
        Uninitialized() {}
    } next;
    __builtin_memcpy((void*)&next.value, params + start, sizeof(Next));
    unpack_and_run<start + sizeof(Next)>((void (*)(Rest...)) nullptr, params, launch, work, arguments..., next.value);
}

// Both entry points share this, so that the kernel is compiled once.
#ifdef __clang__
__attribute__((noinline))
#else
__attribute__((noinline, noclone))
#endif
static void run_work(const void* params, const Launch* launch, const Work* work) {
    current_launch = launch;
    unpack_and_run<0>(decltype(&*oparg_kernel_address)(nullptr), (const char*)params, *launch, *work);
}

}  // namespace oparg::host

// They are not watched, since `current_fiber` is stale until they set it.
#ifdef __clang__
#define OPARG_EXPORT extern "C" OPARG_UNWATCHED __attribute__((visibility("default")))
#else
#define OPARG_EXPORT extern "C" OPARG_UNWATCHED __attribute__((visibility("default"), externally_visible))
#endif

// How many threads can vote and shuffle together: see `oparg/lanes.h`.
extern "C" {
__attribute__((used, visibility("default"))) unsigned oparg_warp_size = OPARG_WARP_SIZE < 32 ? 32 : OPARG_WARP_SIZE;
}

// Where the calling thread's shared memory is, for the other blocks of its cluster.
OPARG_EXPORT uintptr_t oparg_shared_anchor() { return uintptr_t(&oparg::host::shared_anchor); }

// Runs every thread of each block to its end, one after another.
OPARG_EXPORT void oparg_run_blocks(const void* params, const oparg::host::Launch* launch, uint64_t first_block,
                                   uint64_t end_block) {
    if (first_block >= end_block) return;
    oparg::host::current_fiber = nullptr;
    const oparg::host::Work work = {
        first_block, end_block, {0, 0, 0}, {launch->block[0], launch->block[1], launch->block[2]}};
    oparg::host::run_work(params, launch, &work);
}

// Runs one thread, on a fiber. All of a block's fibers must stay on one OS thread, which runs no other block meanwhile.
OPARG_EXPORT void oparg_run_thread(const void* params, const oparg::host::Launch* launch, uint64_t block,
                                   uint32_t thread, oparg::host::WaitFn wait, void* fiber) {
    oparg::host::current_wait = wait;
    oparg::host::current_fiber = fiber;
    const uint3 at = oparg::host::position_of(thread, launch->block);
    const oparg::host::Work work = {block, block + 1, at, {at.x + 1, at.y + 1, at.z + 1}};
    oparg::host::run_work(params, launch, &work);
}

#endif
