// For kernels that slide a window over views of [batch, space..., channels]. `sliding.rs` is the planner's side.
#pragma once

#include <type_traits>

using oparg::Position;
using oparg::use_here;
using oparg::Vector;
using oparg::View;

// Along one dim, tap `t` of output `o` reads the input at `offset + o * stride + t * dilation`.
struct Slide { long long outputs, taps, stride, dilation, offset, padding_after; };
struct Window { Slide along[7]; };

// Integers add up without a sign, so that they wrap.
template <class Wide> using Total = std::conditional_t<std::is_integral_v<Wide>, unsigned long long, Wide>;

// Moves Width channels: as a vector, or else one by one, `stride` apart.
template <int Width, bool IsVector, class T, class Index>
OPARG_INLINE Vector<T, Width> load_channels(const T* first, Index stride) {
    if constexpr (IsVector) return oparg::load<Width>(first);
    Vector<T, Width> values;
#pragma unroll
    for (int lane = 0; lane < Width; ++lane) values[lane] = first[lane * stride];
    return values;
}

template <bool IsVector, class T, int Width, class Index>
OPARG_INLINE void store_channels(T* first, Index stride, const Vector<T, Width>& values) {
    if constexpr (IsVector) return oparg::store(first, values);
#pragma unroll
    for (int lane = 0; lane < Width; ++lane) first[lane * stride] = values[lane];
}

// The steps `first, first + step, ...` below `end`, which reach the input at `origin + scale * step`.
// Index has no sign, so a place before the input wraps to one far beyond it.
template <class Index> struct Line { Index first, end, step, origin, scale; };

template <int Rank, class Index> struct Box {
    Line<Index> lines[Rank - 1];

    OPARG_INLINE bool reaches_padding(const Index (&dims)[Rank]) const {
        bool reaches = false;
#pragma unroll
        for (int axis = 1; axis < Rank - 1; ++axis) {
            const Line<Index>& line = lines[axis];
            reaches |= line.origin >= dims[axis] || line.origin + line.scale * (line.end - 1) >= dims[axis];
        }
        return reaches;
    }

    // Calls `visit(steps, at, inside)` in row-major order. `at` ends in `channel`, and `steps` in 0.
    template <class Visit> OPARG_INLINE void walk(const Index (&dims)[Rank], Index channel, Visit visit) const {
        Position<Rank, Index> at{};
        at[Rank - 1] = channel;
        walk_from<0>(dims, {}, at, true, visit);
    }

    template <int Axis, class Visit>
    OPARG_INLINE void walk_from(const Index (&dims)[Rank], Position<Rank, Index> steps, Position<Rank, Index> at,
                                bool inside, Visit& visit) const {
        if constexpr (Axis == Rank - 1) {
            visit(steps, at, inside);
        } else {
            const Line<Index>& line = lines[Axis];
#pragma unroll 1
            for (Index step = line.first; step < line.end; step += line.step) {
                steps[Axis] = step;
                at[Axis] = line.origin + line.scale * step;
                walk_from<Axis + 1>(dims, steps, at, inside && at[Axis] < dims[Axis], visit);
            }
        }
    }
};

// One output position, and the first of a vector of channels.
template <int Rank, class Index> struct Site {
    Position<Rank, Index> at;
    // The position's row-major number.
    Index place;

    // Neighbouring indices take neighbouring vectors if `channels_inner`, and else neighbouring positions.
    OPARG_INLINE Site(const Window& window, Index index, Index places, Index vectors, int width, bool channels_inner) {
        const Index inner = channels_inner ? vectors : places, outer = index / inner, rest = index - outer * inner;
        at[Rank - 1] = (channels_inner ? rest : outer) * width;
        Index left = place = channels_inner ? outer : rest;
#pragma unroll
        for (int axis = Rank - 2; axis > 0; --axis) {
            const Index outputs = window.along[axis].outputs, above = outputs == 1 ? left : left / outputs;
            at[axis] = left - above * outputs;
            left = above;
        }
        at[0] = left;
    }

    OPARG_INLINE Index channel() const { return at[Rank - 1]; }

    OPARG_INLINE Box<Rank, Index> taps(const Window& window) const {
        Box<Rank, Index> box;
        const Window& slides = use_here(window);
#pragma unroll
        for (int axis = 0; axis < Rank - 1; ++axis) {
            const Slide& slide = slides.along[axis];
            const Index origin = Index(slide.offset) + at[axis] * Index(slide.stride);
            box.lines[axis] = {0, axis == 0 ? 1 : Index(slide.taps), 1, origin, Index(slide.dilation)};
        }
        return box;
    }
};

// The row-major number of a position within one channel of one image.
template <int Rank, class Index>
OPARG_INLINE Index place_in_image(const Index (&dims)[Rank], const Position<Rank, Index>& at) {
    Index offset = 0;
#pragma unroll
    for (int axis = 1; axis < Rank - 1; ++axis) offset = offset * dims[axis] + at[axis];
    return offset;
}

// Calls `visit(site)` for this thread's share of the outputs.
template <int Width, int Rank, class Index, class Visit>
OPARG_INLINE void for_each_site(const Window& window, Index channels, bool channels_inner, Visit visit) {
    Index places = 1;
#pragma unroll
    for (int axis = 0; axis < Rank - 1; ++axis) places *= Index(window.along[axis].outputs);
    for (Index index : oparg::indices(places * (channels / Width))) {
        visit(Site<Rank, Index>(use_here(window), index, places, channels / Width, Width, channels_inner));
    }
}
