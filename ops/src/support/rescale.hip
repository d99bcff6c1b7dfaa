// Block scaling, and casts to and from the dtypes under a byte.
#include "any_dtype.h"
#include "rounding.h"
#include "scaling.h"

constexpr int rank = 8, last = rank - 1;
// Unrolled, a loop over the dims would need more scalar registers than AMD has.
#ifdef OPARG_AMD
#define UNROLL_AXES _Pragma("unroll 1")
#else
#define UNROLL_AXES _Pragma("unroll")
#endif
// A block's size along each dim.
using Block = oparg::Array<Size, rank>;

// Splits the innermost position off a row-major index. A dim of size 1, which pads low ranks, costs no division.
OPARG_INLINE Size take_position(Size& index, Size size) {
    if (size == 1) return 0;
    const Size at = index % size;
    index /= size;
    return at;
}

// Each row is cut into pieces, and each piece into vectors. A piece is a block, or the whole row if each element has
// a scale of its own. `dtypes` are those of the three views, each in the set of `Dtypes` that it is built for.
template <class Wide, class Inputs, class Scales, class Outputs>
__global__ void __launch_bounds__(256)
rescale(Source<rank> input, Source<rank> scale, Target<rank> out, oparg::Array<int, 3> dtypes, Block block,
        Scaling scaling, Wide lowest, Wide largest, Size piece, Size pieces, Size vectors) {
    oparg::await_prior_kernels();
    for (Size index : oparg::indices(vectors)) {
        const Size within = take_position(index, (piece + VECTOR_LENGTH - 1) / VECTOR_LENGTH) * VECTOR_LENGTH;
        const Size own_piece = take_position(index, pieces);
        const Size column = own_piece * piece + within;
        if (column >= out.dims[last]) continue;
        const int count = int(min(min(piece - within, out.dims[last] - column), Size(VECTOR_LENGTH)));
        Size from = column * input.strides[last], to = column * out.strides[last];
        Size by = (block[last] == 1 ? column : own_piece) * scale.strides[last];
        UNROLL_AXES
        for (int axis = last - 1; axis >= 0; --axis) {
            if (index == 0) break;
            const Size at = take_position(index, out.dims[axis]);
            from += at * input.strides[axis];
            to += at * out.strides[axis];
            by += (block[axis] == 1 ? at : at / block[axis]) * scale.strides[axis];
        }

        auto values = Inputs::template load<Wide>(dtypes[0], input.data, from, use_here(input).strides[last], count);
        if (scaling != None) {
            const Size stride = block[last] == 1 ? use_here(scale).strides[last] : 0;
            const auto scales = Scales::template load<Wide>(dtypes[1], scale.data, by, stride, count);
#pragma unroll
            for (int lane = 0; lane < VECTOR_LENGTH; ++lane) {
                Wide& value = values[lane];
                if (scaling == Multiply) {
                    value *= scales[lane];
                } else if (scaling == NegativeExponent) {
                    // In two steps, since the power alone may be out of range where the result is not.
                    const Wide first = fmin(fmax(scales[lane], Wide(-126)), Wide(126));
                    value = value * exp2(first - scales[lane]) * exp2(-first);
                } else {
                    value = scales[lane] != 0 && isfinite(value) ? value / scales[lane] : 0;
                    value = value < lowest ? lowest : value > largest ? largest : value;
                    if (scaling == DivideAndRound) value = rint(value);
                }
            }
        }
        Outputs::store(dtypes[2], out.data, to, use_here(out).strides[last], count, values);
    }
}

// Each thread finds the scales of whole blocks, which extend along at most one dim. `reach` is the largest quantized
// value. A scale under a byte is stored in a whole one.
template <class Wide>
__global__ void __launch_bounds__(256)
find_scales(Source<rank> input, Target<rank> scale, long long* fault, oparg::Array<int, 2> dtypes, Block block,
            double reach, double largest_scale) {
    oparg::await_prior_kernels();
    for (Size index : oparg::indices(scale.size())) {
        Size from = 0, to = 0, length = 1, stride = 0;
        UNROLL_AXES
        for (int axis = last; axis >= 0; --axis) {
            const Size at = take_position(index, scale.dims[axis]), first = at * block[axis];
            from += first * input.strides[axis];
            to += at * scale.strides[axis];
            if (block[axis] > 1) {
                length = min(block[axis], input.dims[axis] - first);
                stride = input.strides[axis];
            }
        }

        Wide peak = 0;
        long long not_finite = 0;
        for (Size at = 0; at < length; at += VECTOR_LENGTH) {
            const int count = int(min(length - at, Size(VECTOR_LENGTH)));
            const auto values = AllFloats::load<Wide>(use_here(dtypes)[0], input.data, from + at * stride, stride, count);
#pragma unroll
            for (int lane = 0; lane < VECTOR_LENGTH; ++lane) {
                if (isfinite(values[lane])) peak = fmax(peak, fabs(values[lane]));
                else not_finite += lane < count;
            }
        }
        if (not_finite > 0) oparg::report(fault, not_finite);
        AllFloats::dispatch(use_here(dtypes)[1], [&](auto format) {
            using T = typename decltype(format)::Type;
            reinterpret_cast<T*>(use_here(scale).data)[to] = quotient_rounded_up<T, double>(peak, reach, largest_scale);
        });
    }
}

// Packs `codes`, which has a byte for each element of `out` in row-major order. That must be their order in memory.
// Each thread owns the whole bytes of four places in the span, and finds which of them are elements. The bits of the
// others stay as they are if `keeps_gaps`.
template <class Code>
__global__ void pack(const Code* codes, Target<rank> out, unsigned bits, Size groups, bool keeps_gaps) {
    oparg::await_prior_kernels();
    for (Size group : oparg::indices(groups)) {
        unsigned packed = 0, written = 0;
        for (unsigned place = 0; place < 4; ++place) {
            Size rest = group * 4 + place, index = 0;
            bool is_inside = true;
            UNROLL_AXES
            for (int axis = 0; axis < rank; ++axis) {
                if (out.dims[axis] == 1) continue;
                const Size at = out.strides[axis] == 1 ? rest : rest / out.strides[axis];
                rest -= at * out.strides[axis];
                index = index * out.dims[axis] + at;
                is_inside &= at < out.dims[axis];
            }
            if (!is_inside || rest != 0) continue;
            const unsigned mask = (1u << bits) - 1;
            packed |= (codes[index] & mask) << place * bits;
            written |= mask << place * bits;
        }
        for (Size byte = group * (bits / 2); written != 0; ++byte, packed >>= 8, written >>= 8) {
            const unsigned own = written & 255;
            if (own != 0) out.data[byte] = packed | (keeps_gaps && own != 255 ? out.data[byte] & ~own : 0);
        }
    }
}
