// What the kernels of a scaled product share. `product.rs` is the planner's side.
//
// Matrix cores multiply the codes as they are. The sums of each *span* of terms, within which no scale changes, are
// then multiplied by both scales and added to the totals. So nothing is rounded before the product.
#pragma once

#include <oparg/tile.h>

#include <type_traits>

#include "activations.h"
#include "any_dtype.h"
#include "bands.h"
#include "divisor.h"

namespace tile = oparg::tile;

// A batch of matrices of any dtype. Its methods take the set that the dtype is in.
struct Numbers {
    Source<3> view;
    int dtype;

    OPARG_INLINE Size offset(Size batch, Size row, Size column) const {
        return batch * view.strides[0] + row * view.strides[1] + column * view.strides[2];
    }

    template <class Set> OPARG_INLINE float at(Size offset) const {
        return Set::template load<float>(dtype, view.data, offset, 0, 1)[0];
    }
};

struct Operand {
    Numbers codes, scales;
    Divisor block_rows, block_terms;

    OPARG_INLINE unsigned rows() const { return codes.view.dims[1]; }
    OPARG_INLINE unsigned terms() const { return codes.view.dims[2]; }
    OPARG_INLINE bool runs_along_terms() const { return codes.view.strides[2] <= codes.view.strides[1] || rows() == 1; }
    OPARG_INLINE bool has_scales() const { return scales.view.data; }

    // Past the last row or term it is the last one's, so that no load waits for a branch.
    OPARG_INLINE Size scale_offset(unsigned batch, unsigned row, unsigned term) const {
        return scales.offset(batch, block_rows.quotient(min(row, rows() - 1)),
                             block_terms.quotient(min(term, terms() - 1)));
    }

    template <class Set> OPARG_INLINE float scale(unsigned batch, unsigned row, unsigned term) const {
        return scales.at<Set>(scale_offset(batch, row, term));
    }
};

struct Result {
    Numbers bias;
    Target<3> out;
    int dtype;

    template <class Total> OPARG_INLINE void write(Size batch, Size row, Size column, Total total) const {
        if constexpr (std::is_same_v<Total, float>) {
            if (bias.view.data) total += bias.at<BIAS_DTYPES>(bias.offset(batch, row, column));
            total = ACTIVATION(total);
        }
        const Size offset = batch * out.strides[0] + row * out.strides[1] + column * out.strides[2];
        OUT_DTYPES::store<Total>(dtype, out.data, offset, 0, 1, {{total}});
    }
};

// One block's tile of the result, and its part of k. Each part has a batch of results of its own.
struct Job {
    unsigned batch, result_batch, top, left, first_term, end_term;
};

struct Jobs {
    unsigned count, down, across, terms, columns;

    OPARG_INLINE Job at(unsigned number, const Operand& left, unsigned height, unsigned width) const {
        const unsigned matrix = number / (down * across), batches = left.codes.view.dims[0];
        const TilePlace place = in_bands(number % (down * across), down, across);
        const unsigned first = matrix / batches * terms;
        return {matrix % batches,     matrix, place.row * height,
                place.column * width, first,  min(first + terms, left.terms())};
    }
};

// Integer totals wrap.
template <class Total, class Sum> OPARG_INLINE Total plus(Total total, Sum sum) {
    if constexpr (std::is_same_v<Total, int>) return unsigned(total) + unsigned(int(sum));
    else return total + float(sum);
}

// Adds a span's sums to the totals. The scales are a column and a row, or single numbers as tiles.
template <class Totals, class Sums, class Down, class Across>
OPARG_INLINE void add_scaled(Totals& totals, const Sums& sums, const Down& down, const Across& across) {
    using Total = typename Totals::Element;
    const auto add = [](Total total, auto sum, float first, float second) {
        if constexpr (std::is_same_v<Total, int>) return plus(total, sum);
        else return fmaf(float(sum), first * second, total);
    };
    totals = tile::map(add, totals, sums, down, across);
}

// Scales in shared memory, as a column and as a row.
template <int Rows> OPARG_INLINE auto scales_down(const float* scales) {
    return tile::load<float, Rows, 1>(
        [=](unsigned row, unsigned) { return tile::Place<const float>{scales + row, true}; });
}
template <int Columns> OPARG_INLINE auto scales_across(const float* scales) {
    return tile::load<float, 1, Columns>(
        [=](unsigned, unsigned column) { return tile::Place<const float, 2>{scales + column, true}; });
}

// The scales of a step's `Spans` spans, on their way from global to shared memory.
template <class Set, int Rows, int Spans, int Span, int Threads> class HeldScales {
    static constexpr int count = Rows * Spans, passes = (count + Threads - 1) / Threads;
    float held[passes];

    // Threads to spare repeat the last.
    static OPARG_INLINE unsigned index(int pass) { return min(pass * Threads + threadIdx.x, count - 1u); }

public:
    // They are 1 unless `applies`.
    OPARG_INLINE HeldScales(const Operand& operand, bool applies, unsigned batch, unsigned top, unsigned first) {
#pragma unroll
        for (int pass = 0; pass < passes; ++pass) {
            const unsigned row = top + index(pass) % Rows, term = first + index(pass) / Rows * Span;
            held[pass] = applies ? operand.scale<Set>(batch, row, term) : 1;
        }
    }

    OPARG_INLINE void put(float (&scales)[Spans][Rows]) const {
#pragma unroll
        for (int pass = 0; pass < passes; ++pass) scales[index(pass) / Rows][index(pass) % Rows] = held[pass];
    }
};

// The totals of a block's tile, in `Count` shares that are still to be added. The gap spreads a column over the banks.
template <class Total, int Count, int Rows, int Columns> struct alignas(16) Shares {
    static constexpr unsigned stride = Columns + 8;
    Total totals[Count][Rows][stride];

    // A warp's totals, from this corner on.
    template <class Totals> OPARG_INLINE void put(unsigned share, unsigned top, unsigned left, const Totals& own) {
        tile::store(tile::Matrix<Total, 2, unsigned>{totals[share][0], Rows, Columns, stride, 1}.from(top, left), own);
    }

    // The whole block calls it, after a barrier. The job may have fewer `columns`.
    OPARG_INLINE void write(const Result& result, const Job& job, unsigned columns = Columns) const {
        const unsigned rows = min(unsigned(result.out.dims[1]) - job.top, unsigned(Rows));
#pragma unroll 1
        for (unsigned index = threadIdx.x; index < rows * Columns; index += blockDim.x) {
            const unsigned row = index / Columns, column = index % Columns;
            Total total = 0;
#pragma unroll
            for (int share = 0; share < Count; ++share) total = plus(total, totals[share][row][column]);
            if (column < columns && job.left + column < result.out.dims[2])
                result.write(job.result_batch, job.top + row, job.left + column, total);
        }
    }
};
