// Cooperative groups: the grid, a cluster, a block, tiles of it, and the lanes that are active.
#ifndef OPARG_HIP_HIP_COOPERATIVE_GROUPS_H
#define OPARG_HIP_HIP_COOPERATIVE_GROUPS_H

#include <hip/hip_runtime.h>
#include <oparg/grid.h>
#include <oparg/lanes.h>

// hiprtc has a namespace of this name built in, with less in it and with other members in each release.
#ifdef OPARG_AMD
#define cooperative_groups oparg_cooperative_groups
#endif

namespace cooperative_groups {

// The block, or some lanes of one warp.
class thread_group {
public:
    // No lanes stand for the whole block.
    explicit OPARG_INLINE thread_group(oparg::lanes::Mask members) : members(members) {}

    OPARG_INLINE unsigned size() const { return members ? __popcll(members) : blockDim.x * blockDim.y * blockDim.z; }
    OPARG_INLINE unsigned num_threads() const { return size(); }
    OPARG_INLINE unsigned thread_rank() const {
        using namespace oparg::lanes;
        return members ? __popcll(members & lowest(own())) : rank_in_block();
    }
    OPARG_INLINE bool is_valid() const { return true; }
    OPARG_INLINE void sync() const { members ? oparg::lanes::sync(members) : __syncthreads(); }

    oparg::lanes::Mask members;
};

struct thread_block : thread_group {
    OPARG_INLINE thread_block() : thread_group(0) {}
    static OPARG_INLINE unsigned size() { return blockDim.x * blockDim.y * blockDim.z; }
    static OPARG_INLINE unsigned num_threads() { return size(); }
    static OPARG_INLINE unsigned thread_rank() { return oparg::lanes::rank_in_block(); }
    static OPARG_INLINE void sync() { __syncthreads(); }
    static OPARG_INLINE dim3 group_index() { return dim3(blockIdx.x, blockIdx.y, blockIdx.z); }
    static OPARG_INLINE dim3 thread_index() { return dim3(threadIdx.x, threadIdx.y, threadIdx.z); }
    static OPARG_INLINE dim3 group_dim() { return dim3(blockDim.x, blockDim.y, blockDim.z); }
    static OPARG_INLINE dim3 dim_threads() { return group_dim(); }
};

// Its `sync` needs a cooperative launch.
struct grid_group {
    using Count = unsigned long long;
    static OPARG_INLINE Count num_blocks() { return Count(gridDim.x) * gridDim.y * gridDim.z; }
    static OPARG_INLINE Count block_rank() {
        return (Count(blockIdx.z) * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    }
    static OPARG_INLINE Count size() { return num_blocks() * thread_block::size(); }
    static OPARG_INLINE Count num_threads() { return size(); }
    static OPARG_INLINE Count thread_rank() {
        return block_rank() * thread_block::size() + thread_block::thread_rank();
    }
    static OPARG_INLINE dim3 block_index() { return thread_block::group_index(); }
    static OPARG_INLINE dim3 dim_blocks() { return dim3(gridDim.x, gridDim.y, gridDim.z); }
    static OPARG_INLINE dim3 group_dim() { return dim_blocks(); }
    static OPARG_INLINE void sync() { oparg::grid_sync(); }
};

#if defined(OPARG_HOST) || __CUDA_ARCH__ >= 900
struct cluster_group {
    static OPARG_INLINE unsigned num_blocks() { return __clusterSizeInBlocks(); }
    static OPARG_INLINE unsigned block_rank() { return __clusterRelativeBlockRank(); }
    static OPARG_INLINE unsigned size() { return num_blocks() * thread_block::size(); }
    static OPARG_INLINE unsigned num_threads() { return size(); }
    static OPARG_INLINE unsigned thread_rank() {
        return block_rank() * thread_block::size() + thread_block::thread_rank();
    }
    static OPARG_INLINE dim3 block_index() { return __clusterRelativeBlockIdx(); }
    static OPARG_INLINE dim3 dim_blocks() { return __clusterDim(); }
    static OPARG_INLINE void sync() {
        __cluster_barrier_arrive();
        __cluster_barrier_wait();
    }
    template <class Value> static OPARG_INLINE Value* map_shared_rank(Value* address, unsigned rank) {
        return (Value*)__cluster_map_shared_rank(address, rank);
    }
};
OPARG_INLINE cluster_group this_cluster() { return {}; }
#endif

// Lanes of one warp. `Size` is that of an aligned tile, or 0 for any set of lanes.
template <unsigned Size> class lane_group : public thread_group {
public:
    OPARG_INLINE lane_group(oparg::lanes::Mask members, unsigned index, unsigned count)
        : thread_group(members), index(index), count(count) {}

    OPARG_INLINE unsigned size() const { return Size ? Size : __popcll(members); }
    OPARG_INLINE unsigned num_threads() const { return size(); }
    OPARG_INLINE unsigned thread_rank() const {
        return Size ? oparg::lanes::own() & (Size - 1) : thread_group::thread_rank();
    }
    OPARG_INLINE unsigned meta_group_rank() const { return index; }
    OPARG_INLINE unsigned meta_group_size() const { return count; }
    OPARG_INLINE void sync() const { oparg::lanes::sync(members); }

    template <class Value> OPARG_INLINE Value shfl(Value value, unsigned rank) const {
        return oparg::lanes::shuffle(members, value, lane_of(rank % size()));
    }
    template <class Value> OPARG_INLINE Value shfl_up(Value value, unsigned distance) const {
        return shfl(value, thread_rank() - (distance <= thread_rank() ? distance : 0));
    }
    template <class Value> OPARG_INLINE Value shfl_down(Value value, unsigned distance) const {
        return shfl(value, thread_rank() + (distance < size() - thread_rank() ? distance : 0));
    }
    template <class Value> OPARG_INLINE Value shfl_xor(Value value, unsigned bits) const {
        return shfl(value, thread_rank() ^ ((thread_rank() ^ bits) < size() ? bits : 0));
    }

    OPARG_INLINE int any(int vote) const { return oparg::lanes::ballot(members, vote) != 0; }
    OPARG_INLINE int all(int vote) const { return !any(!vote); }
    OPARG_INLINE unsigned long long ballot(int vote) const { return ranks_of(oparg::lanes::ballot(members, vote)); }
    template <class Value> OPARG_INLINE unsigned long long match_any(Value value) const {
        return ranks_of(oparg::lanes::matching(members, value));
    }
    template <class Value> OPARG_INLINE unsigned long long match_all(Value value, int& are_equal) const {
        are_equal = oparg::lanes::matching(members, value) == members;
        return are_equal ? ranks_of(members) : 0;
    }

private:
    OPARG_INLINE unsigned lane_of(unsigned rank) const {
        if (Size) return (oparg::lanes::own() & ~(Size - 1)) + rank;
        oparg::lanes::Mask left = members;
        for (; rank > 0; --rank) left &= left - 1;
        return __ffsll((long long)left) - 1;
    }

    OPARG_INLINE unsigned long long ranks_of(oparg::lanes::Mask lanes) const {
        if (Size) return lanes >> lane_of(0);
        unsigned long long ranks = 0;
        for (unsigned rank = 0; rank < size(); ++rank) ranks |= (lanes >> lane_of(rank) & 1) << rank;
        return ranks;
    }

    unsigned index, count;
};

using coalesced_group = lane_group<0>;

template <unsigned Size, class Parent = void> struct thread_block_tile : lane_group<Size> {
    static_assert(Size > 0 && (Size & (Size - 1)) == 0 && Size <= oparg::lanes::together,
                  "a tile's size must be a power of two, and at most 32, or 64 where warps have 64 lanes");

    OPARG_INLINE thread_block_tile(const lane_group<Size>& lanes) : lane_group<Size>(lanes) {}
    static OPARG_INLINE constexpr unsigned size() { return Size; }
    static OPARG_INLINE constexpr unsigned num_threads() { return Size; }
};

OPARG_INLINE grid_group this_grid() { return {}; }
OPARG_INLINE thread_block this_thread_block() { return {}; }

OPARG_INLINE coalesced_group coalesced_threads() {
    return {OPARG_WARP_SIZE == 1 ? 1ull << oparg::lanes::own() : __activemask(), 0, 1};
}

template <unsigned Size, class Parent>
OPARG_INLINE thread_block_tile<Size, Parent> tiled_partition(const Parent& parent) {
    using namespace oparg::lanes;
    const Mask members = lowest(Size) << (own() & ~(Size - 1));
    return lane_group<Size>(members, parent.thread_rank() / Size, (parent.size() + Size - 1) / Size);
}

OPARG_INLINE coalesced_group tiled_partition(const thread_group& parent, unsigned size) {
    using namespace oparg::lanes;
    assert(size > 0 && (size & (size - 1)) == 0 && size <= together);
    const unsigned index = parent.thread_rank() / size, count = (parent.size() + size - 1) / size;
    if (!parent.members) return {lowest(size) << (own() & ~(size - 1)), index, count};
    return {matching(parent.members, index), index, count};
}

OPARG_INLINE thread_block_tile<1> this_thread() { return tiled_partition<1>(this_thread_block()); }

template <unsigned Size> OPARG_INLINE coalesced_group labeled_partition(const lane_group<Size>& parent, int label) {
    return {oparg::lanes::matching(parent.members, label), 0, 1};
}
template <unsigned Size> OPARG_INLINE coalesced_group binary_partition(const lane_group<Size>& parent, bool side) {
    return labeled_partition(parent, side);
}

template <class Group> OPARG_INLINE void sync(const Group& group) { group.sync(); }
template <class Group> OPARG_INLINE auto thread_rank(const Group& group) { return group.thread_rank(); }
template <class Group> OPARG_INLINE auto group_size(const Group& group) { return group.size(); }

}  // namespace cooperative_groups

#include <oparg/group_algorithms.h>

#endif
