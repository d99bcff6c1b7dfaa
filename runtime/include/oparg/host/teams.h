// Blocks that run at the same time, each on an OS thread of its own: those of a cluster, or of a cooperative grid.
#ifndef OPARG_HOST_TEAMS_H
#define OPARG_HOST_TEAMS_H

#include <oparg/host/sync.h>

namespace oparg::host {

struct Launch {
    uint32_t grid[3], block[3], cluster[3];
    // The address of `shared_anchor` for each block of this cluster. Null in a launch that has no clusters.
    const uintptr_t* anchors;
};

static thread_local const Launch* current_launch;
static thread_local char shared_anchor;

enum Scope : uint32_t { cluster_scope = 1, grid_scope = 2 };

// The runtime looks for these two names in the symbol table, to learn what a kernel uses.
static __attribute__((noinline, unused)) void oparg_host_meet(Scope scope) {
    oparg_host_wait(barrier, all_lanes, 0, scope);
}
static __attribute__((noinline, unused)) const uint32_t* oparg_host_cluster() { return current_launch->cluster; }

}  // namespace oparg::host

// The attribute does nothing here but leave this function in the symbol table, where the runtime reads its arguments.
template <unsigned AlongX = 0, unsigned AlongY = 1, unsigned AlongZ = 1>
__attribute__((used, visibility("default"))) constexpr unsigned oparg_cluster_dims() {
    return 16;
}
#define __cluster_dims__(...) __attribute__((aligned(oparg_cluster_dims<__VA_ARGS__>())))

static inline dim3 __clusterDim() {
    const uint32_t* dims = oparg::host::oparg_host_cluster();
    return {dims[0], dims[1], dims[2]};
}
static inline unsigned __clusterSizeInBlocks() {
    const dim3 dims = __clusterDim();
    return dims.x * dims.y * dims.z;
}
static inline dim3 __clusterGridDimInClusters() {
    const dim3 dims = __clusterDim();
    return {gridDim.x / dims.x, gridDim.y / dims.y, gridDim.z / dims.z};
}
static inline dim3 __clusterIdx() {
    const dim3 dims = __clusterDim();
    return {blockIdx.x / dims.x, blockIdx.y / dims.y, blockIdx.z / dims.z};
}
static inline dim3 __clusterRelativeBlockIdx() {
    const dim3 dims = __clusterDim();
    return {blockIdx.x % dims.x, blockIdx.y % dims.y, blockIdx.z % dims.z};
}
static inline unsigned __clusterRelativeBlockRank() {
    const dim3 dims = __clusterDim(), at = __clusterRelativeBlockIdx();
    return (at.z * dims.y + at.y) * dims.x + at.x;
}

// A thread counts as arrived only once it waits.
static inline void __cluster_barrier_arrive() {}
static inline void __cluster_barrier_arrive_relaxed() {}
static inline void __cluster_barrier_wait() {
    if (__clusterSizeInBlocks() == 1) __syncthreads();
    else oparg::host::oparg_host_meet(oparg::host::cluster_scope);
}

static inline void* __cluster_map_shared_rank(const void* shared, unsigned rank) {
    using namespace oparg::host;
    uintptr_t address = uintptr_t(shared);
    if (__clusterSizeInBlocks() != 1) address += current_launch->anchors[rank] - uintptr_t(&shared_anchor);
    // The compiler must not take the result for this block's own variable.
    asm volatile("" : "+r"(address) : : "memory");
    return (void*)address;
}

#endif
