#include "attention.h"
#include "indices.h"

// Where the new rows belong. Without offsets, each sequence has `rows_each`.
struct Layout {
    unsigned batch, rows_each;
    Offsets offsets;
    PagedLengths lengths;
    PageTable table;
    long long* fault;

    // The last sequence that starts at or before `row`, or else the first.
    OPARG_INLINE unsigned sequence_of(unsigned row) const {
        if (!offsets.numbers.data) return row / rows_each;
        unsigned low = 0, high = batch;
        while (high - low > 1) {
            const unsigned middle = (low + high) / 2;
            if (offsets.numbers(middle) <= row) low = middle;
            else high = middle;
        }
        return low;
    }

    OPARG_INLINE RowRange rows_of(unsigned sequence) const {
        return offsets.numbers.data ? offsets.find(sequence, {}) : RowRange{sequence * rows_each, rows_each};
    }
};

// The keys or the values.
template <class T, class Cached, class Index> struct Move {
    oparg::View<const T, 3, Index> rows;
    Heads<Cached, Index> cache;
    // For each sequence and head, or each group of neighbouring heads.
    oparg::View<const float, 2, Index> scale;
    // For fp8, which saturates.
    float largest;

    // A thread's share of a row, among `lanes`.
    template <int Width>
    OPARG_INLINE void run(Index row, Index sequence, Index page, Index slot, unsigned lane, unsigned lanes) const {
        const unsigned vectors = rows.dims[2] / Width, count = rows.dims[1] * vectors;
        for (unsigned index = lane; index < count; index += lanes) {
            const unsigned head = index / vectors, column = index % vectors * Width;
            const auto given = oparg::load<Width>(&rows(row, head, column));
            Cached* const target = &cache(page, head, slot, column);
            if constexpr (sizeof(Cached) > 1) {
                oparg::store(target, given);
            } else {
                const float divisor = scale.data ? scale(sequence, head / (rows.dims[1] / scale.dims[1])) : 1;
                auto values = oparg::convert<float>(given);
#pragma unroll
                for (int at = 0; at < Width; ++at) {
                    const float value = values[at] / divisor;
                    values[at] = value > largest ? largest : value < -largest ? -largest : value;
                }
                oparg::store(target, oparg::convert<Cached>(values));
            }
        }
    }
};

// So many `lanes` share a row's keys, and as many its values.
template <class T, class Cached, class Index, int Width>
__global__ void write_pages(Move<T, Cached, Index> keys, Move<T, Cached, Index> values, Layout layout, unsigned lanes) {
    oparg::await_prior_kernels();
    for (size_t index : oparg::indices(size_t(keys.rows.dims[0]) * 2 * lanes)) {
        const unsigned lane = index & (lanes - 1), part = index >> (31 - __clz(lanes)), row = part / 2;
        const unsigned sequence = layout.sequence_of(row), length = layout.lengths(sequence);
        const RowRange own = layout.rows_of(sequence);
        if (row - own.start >= own.count) continue;
        if (length < own.count) {
            // A length that is out of range has been reported as that.
            if (length == layout.lengths.numbers(sequence)) oparg::report(layout.fault, length);
            continue;
        }
        const unsigned position = length - own.count + (row - own.start);
        const int page = layout.table.page_at(sequence, position);
        if (page < 0) continue;
        const unsigned slot = layout.table.size.remainder(position);
        if (part % 2 == 0) keys.template run<Width>(row, sequence, page, slot, lane, lanes);
        else values.template run<Width>(row, sequence, page, slot, lane, lanes);
    }
}
