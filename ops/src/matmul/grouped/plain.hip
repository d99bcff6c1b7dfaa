// A grouped product without matrix cores, for any strides. Each thread makes a patch of a tile, straight from memory.
#include "jobs.h"

constexpr int patch = PATCH, patches_across = width / patch, patches = height / patch * patches_across;
// So many terms are added as `Sum` before they go to a double.
constexpr unsigned run = 256;

template <class T, class Sum, class Out>
__global__ void __launch_bounds__(patches)
multiply_groups_plainly(Matrices<const T> left, Matrices<const T> right, Matrices<Out> out, Jobs jobs) {
    oparg::await_prior_kernels();
    const unsigned number = blockIdx.y * gridDim.x + blockIdx.x;
    if (number >= jobs.count()) return;
    const Job job = jobs.at(number);
    const unsigned top = job.top + threadIdx.x / patches_across * patch,
                   first_column = job.left + threadIdx.x % patches_across * patch;
    if (top >= job.end_row || first_column >= jobs.columns) return;
    // Past the edge it reads the last row or column again, and drops the result.
    const T *rows[patch], *columns[patch];
#pragma unroll
    for (int at = 0; at < patch; ++at) {
        rows[at] = &left(0, min(top + at, job.end_row - 1), 0);
        columns[at] = &right(job.expert, min(first_column + at, jobs.columns - 1), 0);
    }
    double totals[patch * patch] = {};
    for (unsigned first = job.first_term; first < job.end_term; first += run) {
        Sum sums[patch][patch] = {};
        for (unsigned term = first; term < min(first + run, job.end_term); ++term) {
            Sum factors[patch];
#pragma unroll
            for (int at = 0; at < patch; ++at) factors[at] = Sum(columns[at][term * right.strides[2]]);
#pragma unroll
            for (int row = 0; row < patch; ++row) {
                const Sum factor = Sum(rows[row][term * left.strides[2]]);
#pragma unroll
                for (int column = 0; column < patch; ++column) sums[row][column] += factor * factors[column];
            }
        }
#pragma unroll
        for (int at = 0; at < patch * patch; ++at) totals[at] += sums[at / patch][at % patch];
    }
#pragma unroll
    for (int at = 0; at < patch * patch; ++at) {
        const unsigned row = top + at / patch, column = first_column + at % patch;
        if (row < job.end_row && column < jobs.columns) out(job.matrix, row, column) = Out(Sum(totals[at]));
    }
}
