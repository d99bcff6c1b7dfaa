// A grouped product on `host`, for any strides.
#include "cpu_tile.h"
#include "jobs.h"

// Calls `put(row, term, element)` for `rows` by `terms` elements from `corner` on, in the order that they lie closest
// in.
template <class T, class Put>
void each_element(const Matrices<const T>& matrices, const T* corner, unsigned rows, unsigned terms, Put put) {
    const auto one = [&](unsigned row, unsigned term) {
        put(row, term, corner[row * matrices.strides[1] + term * matrices.strides[2]]);
    };
    if (matrices.strides[2] <= matrices.strides[1]) {
        for (unsigned row = 0; row < rows; ++row) {
            for (unsigned term = 0; term < terms; ++term) one(row, term);
        }
    } else {
        for (unsigned term = 0; term < terms; ++term) {
            for (unsigned row = 0; row < rows; ++row) one(row, term);
        }
    }
}

template <class T, class Sum, class Out>
__global__ void multiply_groups_on_cpu(Matrices<const T> left, Matrices<const T> right, Matrices<Out> out, Jobs jobs) {
    const unsigned number = blockIdx.y * gridDim.x + blockIdx.x;
    if (number >= jobs.count()) return;
    const Job job = jobs.at(number);
    const unsigned rows = min(job.end_row - job.top, unsigned(height)),
                   columns = min(jobs.columns - job.left, unsigned(width));
    auto& own = CpuTile<Sum>::cleared(rows, columns);
    for (unsigned first = job.first_term; first < job.end_term; first += own.depth) {
        const unsigned terms = min(job.end_term - first, own.depth);
        each_element(left, &left(0, job.top, first), rows, terms,
                     [&](unsigned row, unsigned term, T value) { own.left[row][term] = value; });
        each_element(right, &right(job.expert, job.left, first), columns, terms,
                     [&](unsigned column, unsigned term, T value) { own.right[term][column] = value; });
        own.add_product(rows, columns, terms);
    }
    for (unsigned row = 0; row < rows; ++row) {
        for (unsigned column = 0; column < columns; ++column) {
            out(job.matrix, job.top + row, job.left + column) = Out(Sum(own.totals[row][column]));
        }
    }
}
