// Checks a grouped product's offsets and indices, and turns them into tables that later kernels can trust.
//
// `bounds` has the first row of each group, the end of the last, and then the number of tiles of rows.
// A table of *sources* has a row's number plus 1, or 0 for a row of zeros.
#include "row_tile.h"

using oparg::View;
using Size = unsigned long long;

// One block finds the bounds, and cuts the rows into `tiles` of up to `height` unless that is null.
template <class Id>
__global__ void __launch_bounds__(THREADS)
find_groups(View<const Id, 1, Size> offsets, unsigned* bounds, RowTile* tiles, long long* fault, bool are_starts,
            unsigned rows, unsigned height) {
    __shared__ unsigned counts[THREADS];
    oparg::await_prior_kernels();
    const unsigned groups = offsets.dims[0];
    int is_bad = 0;
    for (unsigned group = threadIdx.x; group < groups; group += THREADS) {
        const long long offset = offsets(group), least = group > 0 ? offsets(group - 1) : 0;
        if (offset >= least && offset >= 0 && offset <= rows) continue;
        oparg::report(fault, offset);
        is_bad = 1;
    }
    is_bad = oparg::block_reduce(is_bad, oparg::Max());
    const auto bound = [&](unsigned group) -> unsigned {
        if (is_bad) return 0;
        if (are_starts) return group < groups ? offsets(group) : rows;
        return group > 0 ? offsets(group - 1) : 0;
    };
    for (unsigned group = threadIdx.x; group <= groups; group += THREADS) bounds[group] = bound(group);
    if (!tiles) return;

    // Calls `visit(group, top, end)` for this thread's groups. The rows before the first and after the last count as
    // two more.
    const unsigned each = (groups + 2 + THREADS - 1) / THREADS;
    const auto each_group = [&](auto visit) {
        for (unsigned at = threadIdx.x * each; at < min(threadIdx.x * each + each, groups + 2); ++at) {
            visit(at <= groups ? int(at) - 1 : -1, at > 0 ? bound(at - 1) : 0, at <= groups ? bound(at) : rows);
        }
    };
    unsigned count = 0;
    each_group([&](int, unsigned top, unsigned end) { count += (end - top + height - 1) / height; });
    counts[threadIdx.x] = count;
    __syncthreads();
    unsigned next = 0;
    for (unsigned thread = 0; thread < threadIdx.x; ++thread) next += counts[thread];
    each_group([&](int group, unsigned top, unsigned end) {
        for (; top < end; top += height) tiles[next++] = {group, top, min(top + height, end)};
    });
    if (threadIdx.x == THREADS - 1) bounds[groups + 1] = next;
}

// The sources of a gather, or of a scatter, for which they start as zeros. Rows in no group have no index.
template <class Id> __global__ void find_sources(View<const Id, 1, Size> index, const unsigned* bounds,
                                                 unsigned* sources, long long* outside, long long* repeated,
                                                 bool scatters, unsigned groups, unsigned limit) {
    oparg::await_prior_kernels();
    for (Size row : oparg::indices(index.dims[0])) {
        const long long id = index(row);
        const bool is_used = row >= bounds[0] && row < bounds[groups], is_inside = Size(id) < limit;
        if (is_used && !is_inside) oparg::report(outside, id);
        if (!scatters) sources[row] = is_used && is_inside ? id + 1 : 0;
        else if (is_used && is_inside && atomicMax(sources + id, unsigned(row + 1)) > 0) oparg::report(repeated, id);
    }
}

// For each group, the sources of `step` rows: those past its last whole step, and then zeros.
__global__ void find_tails(const unsigned* bounds, unsigned* sources, unsigned groups, unsigned step) {
    oparg::await_prior_kernels();
    for (Size at : oparg::indices(Size(groups) * step)) {
        const unsigned first = bounds[at / step], end = bounds[at / step + 1];
        const unsigned row = end - (end - first) % step + at % step;
        sources[at] = row < end ? row + 1 : 0;
    }
}

template <class Bits, int Width, class Index>
__global__ void move_rows(View<const Bits, 2, Index> input, const unsigned* sources, View<Bits, 2, Index> out) {
    oparg::await_prior_kernels();
    const Index vectors = out.dims[1] / Width;
    for (Index at : oparg::indices(out.dims[0] * vectors)) {
        const Index row = at / vectors, column = at % vectors * Width;
        oparg::Vector<Bits, Width> values{};
        if (sources[row] > 0) values = oparg::load<Width>(&input(sources[row] - 1, column));
        oparg::store(&out(row, column), values);
    }
}
