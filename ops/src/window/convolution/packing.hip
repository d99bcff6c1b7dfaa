// Copies to and from the form that the products take. `packing.rs` describes both.
#include "divisor.h"
#include "window.h"

using oparg::bf16;

struct Packing {
    // A thread's number has these digits, from the last: a vector, three spatial dims, more vectors, and the image.
    Divisor near_vectors, space[3], far_vectors;
    Divisor group_vectors, reads, taps[3];
    unsigned count;
};

// Three halves hold all of an f32, and six products of them give two f32s' product to its last bit or two:
//
//     left    low · 256    high / 256    middle    middle    high      whole
//     right   high / 256   low · 256     middle    high      middle    whole
//
// The scales keep `low` from underflowing. Only `whole` may be an infinity or a NaN, so these meet no zero that the
// f32s lack.
template <bool IsLeft> OPARG_INLINE Vector<bf16, 8> pieces_of(float value) {
    const auto rounded = [](float wide) { return float(oparg::cast<bf16>(wide)); };
    const bool is_finite = isfinite(value);
    // Rounding must make neither an infinity nor a zero.
    const float bounded = copysignf(fminf(fmaxf(fabsf(value), 0x1p-133f), 0x1.fep127f), value);
    const float high = is_finite && value != 0 ? rounded(bounded) : 0;
    const float rest = is_finite ? value - high : 0, middle = rounded(rest);
    const float large = high / 256, small = (rest - middle) * 256;
    return oparg::convert<bf16>(Vector<float, 8>{IsLeft ? small : large, IsLeft ? large : small, middle,
                                                 IsLeft ? middle : high, IsLeft ? high : middle,
                                                 is_finite ? high : value});
}

// Writes a vector of each piece.
template <int Pieces, bool IsLeft, class T, class To, class Index>
OPARG_INLINE void store_pieces(To* target, Index piece_step, const Vector<T, 8>& values) {
    if constexpr (Pieces == 1) {
        oparg::store(target, values);
    } else {
        Vector<bf16, 8> pieces[Pieces];
#pragma unroll
        for (int lane = 0; lane < 8; ++lane) {
            const auto all = pieces_of<IsLeft>(values[lane]);
#pragma unroll
            for (int piece = 0; piece < Pieces; ++piece) pieces[piece][lane] = all[6 - Pieces + piece];
        }
#pragma unroll
        for (int piece = 0; piece < Pieces; ++piece) oparg::store(target + piece * piece_step, pieces[piece]);
    }
}

// A thread's place, and the number of its vector there.
template <class Index> OPARG_INLINE Position<5, Index> position_of(const Packing& packing, unsigned index) {
    Position<5, Index> at;
    at[4] = packing.near_vectors.take_digit(index);
#pragma unroll
    for (int axis = 3; axis > 0; --axis) at[axis] = packing.space[axis - 1].take_digit(index);
    at[4] += packing.far_vectors.take_digit(index) * packing.near_vectors.value;
    at[0] = index;
    return at;
}

// `to` is [piece, image, space..., group, channel].
template <class T, class To, class Index, int Pieces, bool IsLeft>
__global__ void pack(View<const T, 5, Index> from, View<To, 7, Index> to, Packing packing) {
    oparg::await_prior_kernels();
    for (unsigned index : oparg::indices(packing.count)) {
        auto at = position_of<Index>(packing, index);
        unsigned group = at[4];
        const unsigned first = 8 * packing.group_vectors.take_digit(group), reads = packing.reads.value;
        at[4] = group * reads + first;
        const T* const source = &from[at];
        Vector<T, 8> values{};
#pragma unroll
        for (int lane = 0; lane < 8; ++lane) {
            if (at[0] < from.dims[0] && first + lane < reads) values[lane] = source[lane * from.strides[4]];
        }
        store_pieces<Pieces, IsLeft>(&to(0, at[0], at[1], at[2], at[3], group, 0) + first, to.strides[0], values);
    }
}

// Like `pack` for one group, but the channels of a place are all that the window reads there, tap after tap. A thread
// takes the same vector of Rows rows, since most of its work is to find the taps.
template <class T, class To, int Pieces, bool IsLeft, int Rows>
__global__ void fold(View<const T, 5, unsigned> from, View<To, 7, unsigned> to, Packing packing, Window window) {
    oparg::await_prior_kernels();
    const Slide* const slides = window.along;
    for (unsigned index : oparg::indices(packing.count)) {
        const auto place = position_of<unsigned>(packing, index);
        const unsigned top = place[2] * Rows, first = place[4] * 8;
        unsigned offsets[8], rows[8];
        bool exists[8];
#pragma unroll
        for (int lane = 0; lane < 8; ++lane) {
            unsigned rest = first + lane;
            Position<5, unsigned> at{{place[0], place[1], top, place[3], packing.reads.take_digit(rest)}};
#pragma unroll
            for (int axis = 3; axis > 0; --axis) {
                const unsigned tap = packing.taps[axis - 1].take_digit(rest);
                at[axis] = unsigned(slides[axis].offset + at[axis] * slides[axis].stride + tap * slides[axis].dilation);
            }
            offsets[lane] = &from[at] - from.data;
            rows[lane] = at[2];
            exists[lane] = (rest == 0) & (at[1] < from.dims[1]) & (at[3] < from.dims[3]);
        }
        Vector<T, 8> values[Rows]{};
#pragma unroll
        for (int row = 0; row < Rows; ++row) {
            const unsigned down = row * unsigned(slides[2].stride);
#pragma unroll
            for (int lane = 0; lane < 8; ++lane) {
                const bool is_inside = exists[lane] && rows[lane] + down < from.dims[2];
                if (is_inside) values[row][lane] = from.data[offsets[lane] + down * from.strides[2]];
            }
        }
#pragma unroll
        for (int row = 0; row < Rows; ++row) {
            To* const target = &to(0, place[0], place[1], top + row, place[3], 0, 0) + first;
            if (top + row < to.dims[3]) store_pieces<Pieces, IsLeft>(target, to.strides[0], values[row]);
        }
    }
}

// Each element of `first` starts a vector of the first part, whose lanes go `lane_step` apart in `out`, or as a vector
// if `IsWhole`. The parts are dealt out to `sharers` neighbouring threads.
template <class T, class Out, class Index, int Rank, int Width, bool IsWhole>
__global__ void add_parts(View<const T, Rank, Index> first, View<Out, Rank, Index> out, unsigned parts, Index part_step,
                          Index lane_step, unsigned sharers) {
    oparg::await_prior_kernels();
    const Index count = out.size();
    const Index threads = (count * sharers + oparg::warp_size - 1) / oparg::warp_size * oparg::warp_size;
    for (Index thread : oparg::indices(threads)) {
        const Index index = thread >> (__ffs(sharers) - 1);
        const auto at = use_here(out).position(min(index, count - 1));
        const T* const source = &use_here(first)[at];
        const unsigned own = thread & (sharers - 1);
        auto sums = oparg::convert<float>(oparg::load<Width>(source + own * part_step));
#pragma unroll 4
        for (unsigned part = own + sharers; part < parts; part += sharers) {
            const auto terms = oparg::convert<float>(oparg::load<Width>(source + part * part_step));
#pragma unroll
            for (int lane = 0; lane < Width; ++lane) sums[lane] += terms[lane];
        }
#pragma unroll 1
        for (unsigned distance = 1; distance < sharers; distance *= 2) {
            const auto others = oparg::shuffle_xor(sums, distance);
#pragma unroll
            for (int lane = 0; lane < Width; ++lane) sums[lane] += others[lane];
        }
        if (own != 0 || index >= count) continue;

        const auto results = oparg::convert<Out>(sums);
        Out* const target = &use_here(out)[at];
        if constexpr (IsWhole) {
            oparg::store(target, results);
        } else {
#pragma unroll
            for (int lane = 0; lane < Width; ++lane) target[lane * lane_step] = results[lane];
        }
    }
}
