// Copies of boxes between a tensor and shared memory. Hopper's TMA makes them; elsewhere threads do the same.
#ifndef OPARG_TILE_TENSOR_MAP_H
#define OPARG_TILE_TENSOR_MAP_H

#include <oparg/tile/registers.h>
#include <oparg/tile/roles.h>
#include <oparg/tile/shared.h>

#if !defined(OPARG_NVIDIA) && !defined(__grid_constant__)
#define __grid_constant__
#endif

namespace oparg::tile {

// A kernel's parameter, declared `const __grid_constant__`, that takes Rust's `TensorMap`. `tensor_map.rs` fills it.
#if OPARG_TILE_HOPPER
template <class T, int Rank> struct alignas(64) TensorMap {
    char descriptor_[128];
    unsigned box_bytes_;
};
#else
template <class T, int Rank> struct TensorMap {
    T* data_;
    // The innermost dim comes first. Strides count bytes.
    unsigned long long dims_[5], strides_[5];
    unsigned short box_[5], steps_[5], swizzle_, fills_with_nan_;
};
#endif

namespace detail {

// What the copy engine needs to know of a target: a box fills one panel.
template <class Tile> struct Panels;
template <class T, int Rows, int Columns> struct Panels<Shared<T, Rows, Columns>> {
    using Element = T;
    static constexpr int width = panel_columns<T, Columns>, count = Columns / width, size = Rows * width;
    static constexpr int swizzle = width * sizeof(T);
    static OPARG_INLINE T* at(Shared<T, Rows, Columns>& tile, unsigned panel, unsigned index) {
        return tile(index / width, panel * width + index % width).address;
    }
};
template <class T, int Size> struct Panels<T[Size]> {
    using Element = T;
    static constexpr int width = 0, count = 1, size = Size, swizzle = 0;
    static OPARG_INLINE T* at(T (&array)[Size], unsigned, unsigned index) { return array + index; }
};

#if OPARG_TILE_HOPPER

// A box's corner, with the innermost dim last.
template <int Rank> struct Corner { int along[Rank]; };

#define OPARG_BY_RANK(copy)                                        \
    if constexpr (Rank == 1) copy("1d", "{%3}");                   \
    else if constexpr (Rank == 2) copy("2d", "{%3, %4}");          \
    else if constexpr (Rank == 3) copy("3d", "{%3, %4, %5}");      \
    else if constexpr (Rank == 4) copy("4d", "{%3, %4, %5, %6}");  \
    else copy("5d", "{%3, %4, %5, %6, %7}")
#define OPARG_OPERANDS                                                                                         \
    ::"r"(shared), "l"(&map), "r"(barrier), "r"(from_inside(0) + left), "r"(from_inside(1)), "r"(from_inside(2)), \
        "r"(from_inside(3)), "r"(from_inside(4)) : "memory"
#define OPARG_LOAD(rank, corner)                                                                         \
    asm volatile("cp.async.bulk.tensor." rank ".shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, " \
                 corner "], [%2];" OPARG_OPERANDS)
#define OPARG_STORE(rank, corner) \
    asm volatile("cp.async.bulk.tensor." rank ".global.shared::cta.bulk_group [%1, " corner "], [%0];" OPARG_OPERANDS)

// One thread starts to move a tile from its row `top` on, panel by panel. A load counts its bytes at `barrier`.
template <bool IsLoad, class Tile, class T, int Rank>
OPARG_INLINE void move_boxes(Tile& tile, const TensorMap<T, Rank>& map, const int (&corner)[Rank], unsigned barrier,
                             unsigned top = 0) {
    const auto from_inside = [&](int axis) { return axis < Rank ? corner[Rank - 1 - axis] : 0; };
    OPARG_UNROLL
    for (int panel = 0; panel < Panels<Tile>::count; ++panel) {
        const unsigned shared = shared_address(&tile) + panel * Panels<Tile>::size * sizeof(T) +
                                top * unsigned(Panels<Tile>::swizzle);
        const int left = panel * Panels<Tile>::width;
        if constexpr (IsLoad) { OPARG_BY_RANK(OPARG_LOAD); } else { OPARG_BY_RANK(OPARG_STORE); }
    }
}

#undef OPARG_STORE
#undef OPARG_LOAD
#undef OPARG_OPERANDS
#undef OPARG_BY_RANK

#else

// The elements that a box takes along an axis, counted from the innermost.
template <class T, int Rank> OPARG_INLINE unsigned box_count(const TensorMap<T, Rank>& map, int axis) {
    return axis == 0 ? map.box_[0] : (map.box_[axis] + map.steps_[axis] - 1) / map.steps_[axis];
}

// `Warps` warps move a tile from its row `top` on, in vectors of 16 bytes.
template <bool IsLoad, int Warps, class Tile, class T, int Rank>
OPARG_ROUTINE void move_boxes(Tile& tile, const TensorMap<T, Rank>& map, const int (&corner)[Rank], unsigned top = 0) {
    using Target = Panels<Tile>;
    using Element = typename Target::Element;
    constexpr unsigned width = 16 / sizeof(T), threads = Warps * warp_size;
    unsigned size = 1;
    OPARG_UNROLL
    for (int axis = 0; axis < Rank; ++axis) size *= box_count(map, axis);
    expect(map.swizzle_ == Target::swizzle && (Target::width == 0 || map.box_[0] == Target::width),
           "a map's swizzle and the rows of its box are as wide as its tile's panels, and an array's has no swizzle");
    expect(top * Target::width + size <= Target::size, "a map's box fits in its tile");
    expect(top * Target::swizzle % 128 == 0, "a box goes a multiple of 128 bytes into its panel");
    expect(corner[Rank - 1] % int(width) == 0, "a box starts at a multiple of 16 bytes");
    expect(Target::width != 0 || !like_nvidia || uintptr_t(&tile) % 128 == 0, "an array is aligned to 128 bytes");
    OPARG_UNROLL
    for (int axis = 0; axis < Rank; ++axis) expect(IsLoad || corner[axis] >= 0, "a stored box has no negative corner");

#pragma unroll 1
    for (unsigned next = threadIdx.x % threads * width; next < size * Target::count; next += threads * width) {
        const unsigned panel = next / size, index = next % size;
        const long long column = corner[Rank - 1] + int(panel * Target::width + index % map.box_[0]);
        long long offset = column * sizeof(T), inside = column < 0 ? 0 : map.dims_[0] - column;
        unsigned rest = index / map.box_[0];
        OPARG_UNROLL
        for (int axis = 1; axis < Rank; ++axis) {
            const long long at = corner[Rank - 1 - axis] + int(rest % box_count(map, axis) * map.steps_[axis]);
            if ((unsigned long long)at >= map.dims_[axis]) inside = 0;
            offset += at * map.strides_[axis];
            rest /= box_count(map, axis);
        }
        Element* const global = (Element*)(uintptr_t(map.data_) + offset);
        Element* const shared = Target::at(tile, panel, top * Target::width + index);
        if (inside >= width) {
            oparg::store(IsLoad ? shared : global, oparg::load<width>(IsLoad ? global : shared));
            continue;
        }
        for (int at = 0; at < int(width); ++at) {
            if (at < inside) (IsLoad ? shared : global)[at] = (IsLoad ? global : shared)[at];
            else if (IsLoad) shared[at] = oparg::cast<Element>(map.fills_with_nan_ ? NAN : 0.0f);
        }
    }
}

#endif

template <class T, int Rank, int Rows, int Columns, class From>
OPARG_ROUTINE void store_box(const TensorMap<T, Rank>& map, Shared<T, Rows, Columns>& staging,
                            const Registers<From, 16, Columns>& values, const int (&corner)[Rank]) {
    const auto meet = [] { Rows == 16 ? __syncwarp() : sync_group(); };
    const auto rounded = tile::convert<T>(values);
    finish_stores();
    meet();
    tile::store(rows<16>(staging, warp_index() % (Rows / 16)), rounded);
#if OPARG_TILE_HOPPER
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    meet();
    if ((Rows == 16 || warp_index() % group_warps == 0) && is_elected()) {
        move_boxes<false>(staging, map, corner, 0);
        asm volatile("cp.async.bulk.commit_group;" ::: "memory");
    }
#else
    meet();
    move_boxes<false, Rows / 16>(staging, map, corner);
#endif
}

}  // namespace detail

// Starts to write registers to a tensor from `corner` on, for a consumer of `specialize`. They pass through `staging`,
// in turns if it has fewer columns. One of 16 rows serves a warp, and one of 64 a group, whose warps each give 16.
template <class T, int Rank, int Rows, int Width, class From, int Columns, class... Corner>
OPARG_INLINE void start_store(const TensorMap<T, Rank>& map, Shared<T, Rows, Width>& staging,
                              const Registers<From, 16, Columns>& values, Corner... corner) {
    static_assert(Rows == 16 || Rows == 16 * group_warps, "a staging tile has the rows of a warp or of a group");
    static_assert(Columns % Width == 0, "a staging tile's columns divide those of the registers");
    static_assert(sizeof...(Corner) == Rank, "give one index for each dim");
    int at[Rank] = {int(corner)...};
    OPARG_UNROLL
    for (int turn = 0; turn < Columns / Width; ++turn, at[Rank - 1] += Width) {
        Registers<From, 16, Width> band;
        OPARG_UNROLL
        for (int own = 0; own < band.own_rows_ * band.own_columns_; ++own) {
            const int row = own / band.own_columns_, column = own % band.own_columns_;
            band.own_(row, column) = values.repeated_(row, turn * band.own_columns_ + column);
        }
        detail::store_box(map, staging, band, at);
    }
}

}  // namespace oparg::tile

#endif
