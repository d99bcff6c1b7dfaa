// How threads share a contiguous tensor of dims [rows, channels, inner], where `inner` is 1 if channels are last.
//
// Each blockIdx.x takes a group of neighbouring channels, whose elements in a row are whole vectors, and the blocks
// along y share its vectors. If `Mixed`, a group has several channels and a vector may too. Each thread then keeps to
// one place in the row, so that each lane of its vectors keeps to one channel.
#pragma once

#include "divisor.h"
#include "packed.h"

struct Shape {
    unsigned rows, channels;
    Divisor inner;
    // The channels in a group, and its vectors in a row.
    unsigned group;
    Divisor across;
    // The threads of a block that have vectors, and the batches in which they load them.
    unsigned threads, batches;
    // The neighbouring threads that add up one channel's sums: a power of two within a warp.
    Divisor team;
};

// This thread's vectors.
template <class T, int Width, bool Mixed, bool HasGradient> struct Walk {
    // How many channels a thread's vectors have.
    static constexpr int lanes = Mixed ? Width : 1;
    static constexpr int batch_size = Width == 1 ? SINGLES_IN_BATCH : VECTORS_IN_BATCH;
    const T *input, *gradient;
    const Shape shape;
    // In vectors: where the group starts in a row, the rest of the row, and where this thread is in the group's part.
    unsigned start, gap, place;
    // This thread's vectors of the group are `first`, `first + step` and so on, below `count`.
    unsigned first, step, count;

    Packed<T, Width> inputs[batch_size] = {}, gradients[HasGradient ? batch_size : 1] = {};

    OPARG_INLINE Walk(const T* input, const T* gradient, const Shape& shape)
        : input(input), gradient(gradient), shape(shape) {
        const unsigned in_row = shape.channels * shape.inner.value / Width;
        start = blockIdx.x * shape.across.value;
        gap = in_row - shape.across.value;
        place = shape.across.remainder(threadIdx.x);
        first = blockIdx.y * shape.threads + threadIdx.x;
        step = gridDim.y * shape.threads;
        const bool is_idle = Mixed && (threadIdx.x >= shape.threads || start + place >= in_row);
        count = is_idle ? 0 : shape.rows * shape.across.value;
    }

    // The channel of a lane, counted from the group's first.
    OPARG_INLINE unsigned channel(int lane) const { return Mixed ? shape.inner.quotient(place * Width + lane) : 0; }

    // Calls `visit(item, offset)` for each vector of a batch.
    template <class Visit> OPARG_INLINE void each(unsigned batch, Visit visit) const {
#pragma unroll
        for (int item = 0; item < batch_size; ++item) {
            const unsigned index = first + (batch * batch_size + item) * step;
            if (index < count) visit(item, (start + index + shape.across.quotient(index) * gap) * Width);
        }
    }

    OPARG_INLINE void load(unsigned batch) {
        each(batch, [&](int item, unsigned offset) {
            inputs[item] = Packed<T, Width>::load(input + offset);
            if constexpr (HasGradient) gradients[item] = Packed<T, Width>::load(gradient + offset);
        });
    }
};
