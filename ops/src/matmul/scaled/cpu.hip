// A scaled product on `host`. Each step dequantizes a few terms of both operands, which stay in the CPU's cache.
#include "cpu_tile.h"
#include "scaled.h"

using Tile = CpuTile<float>;

// Calls `put(row, term, value)` for `rows` by `terms` elements from a corner, in the order that they lie closest in.
template <class Put> void dequantize(const Operand& operand, unsigned batch, unsigned top, unsigned first,
                                     unsigned rows, unsigned terms, Put put) {
    const Numbers& codes = operand.codes;
    const bool is_along_terms = operand.runs_along_terms();
    const unsigned lines = is_along_terms ? rows : terms, length = is_along_terms ? terms : rows;
    const Divisor& block = is_along_terms ? operand.block_terms : operand.block_rows;
    for (unsigned line = 0; line < lines; ++line) {
        const auto row = [&](unsigned at) { return top + (is_along_terms ? line : at); };
        const auto term = [&](unsigned at) { return first + (is_along_terms ? at : line); };
        float values[Tile::depth + HEIGHT];
        for (unsigned at = 0; at < length; at += VECTOR_LENGTH) {
            const auto some = AllDtypes::load<float>(
                codes.dtype, codes.view.data, codes.offset(batch, row(at), term(at)),
                codes.view.strides[is_along_terms ? 2 : 1], min(length - at, unsigned(VECTOR_LENGTH)));
            memcpy(values + at, &some, sizeof(some));
        }
        for (unsigned at = 0; at < length;) {
            const float scale = operand.has_scales() ? operand.scale<AllDtypes>(batch, row(at), term(at)) : 1;
            const unsigned end = min(at + block.value - block.remainder(is_along_terms ? term(at) : row(at)), length);
            for (; at < end; ++at) put(row(at) - top, term(at) - first, values[at] * scale);
        }
    }
}

template <class Total> __global__ void multiply_on_cpu(Operand left, Operand right, Result result, Jobs jobs) {
    const unsigned number = blockIdx.y * gridDim.x + blockIdx.x;
    if (number >= jobs.count) return;
    const Job job = jobs.at(number, left, HEIGHT, WIDTH);
    const unsigned rows = min(left.rows() - job.top, unsigned(HEIGHT)),
                   columns = min(right.rows() - job.left, unsigned(WIDTH));
    Tile& own = Tile::cleared(rows, columns);
    for (unsigned first = job.first_term; first < job.end_term; first += Tile::depth) {
        const unsigned terms = min(job.end_term - first, Tile::depth);
        dequantize(left, job.batch, job.top, first, rows, terms,
                   [&](unsigned row, unsigned term, float value) { own.left[row][term] = value; });
        dequantize(right, job.batch, job.left, first, columns, terms,
                   [&](unsigned column, unsigned term, float value) { own.right[term][column] = value; });
        own.add_product(rows, columns, terms);
    }
    // Integers pass through a wide one, so that they wrap.
    using Wide = std::conditional_t<std::is_same_v<Total, int>, long long, double>;
    for (unsigned at = 0; at < rows * columns; ++at) {
        const unsigned row = at / columns, column = at % columns;
        result.write(job.result_batch, job.top + row, job.left + column, Total(Wide(own.totals[row][column])));
    }
}
