// A grouped product of halves on matrix cores. Each operand comes as it is stored: by rows if it is `AlongTerms`, and
// otherwise transposed.
#include "block_product.h"
#include "jobs.h"

// The rows of one matrix from `top` up to `end`, within a job's terms.
template <int Width, bool AlongTerms, class T> OPARG_INLINE auto
rows_of(const Matrices<const T>& matrices, unsigned number, unsigned top, unsigned end, const Job& job) {
    auto matrix = tile::matrix<Width>(matrices, number);
    matrix.rows = AlongTerms ? end : job.end_term;
    matrix.columns = AlongTerms ? job.end_term : end;
    return AlongTerms ? matrix.from(top, job.first_term) : matrix.from(job.first_term, top);
}

template <class T, class Out, int Width, bool RightAlongTerms>
__global__ void __launch_bounds__(threads)
multiply_groups_on_cores(Matrices<const T> left, Matrices<const T> right, Matrices<Out> out, Jobs jobs) {
    oparg::await_prior_kernels();
    const unsigned number = blockIdx.y * gridDim.x + blockIdx.x;
    if (number >= jobs.count()) return;
    const Job job = jobs.at(number);

    // The job is a product of one tile.
    const unsigned terms = job.end_term - job.first_term;
    const Products product{1, height, width, terms, 1, terms};
    const Share<unsigned> share{};
    const Sums sums = block_product<T, !groups_terms, RightAlongTerms>(
        product, share, rows_of<Width, !groups_terms>(left, 0, job.top, job.end_row, job),
        rows_of<Width, RightAlongTerms>(right, job.expert, job.left, jobs.columns, job));

    auto results = tile::matrix<Width>(oparg::use_here(out), job.matrix);
    results.rows = job.end_row;
    tile::store(results.from(job.top + share.warp_top(), job.left + share.warp_left()), sums);
}
