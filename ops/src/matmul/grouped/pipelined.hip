// A grouped product of halves in Hopper's way: a producer fills a queue, and two groups of warps multiply 64 rows each.
//
// A box cannot stop where a group does. Rows past the end only reach sums that are not stored. Terms past it would
// reach all, so each group's last few come from `tails`, copies that are padded with zeros.
#include <oparg/tile.h>

#include <type_traits>

#include "jobs.h"

namespace tile = oparg::tile;

constexpr int warp_groups = height / 64, warps = warp_groups * tile::group_warps, depth = DEPTH;

template <class T> using Map = tile::TensorMap<T, 3>;

// A step's terms of `Rows` rows, as they are stored.
template <class T, int Rows, bool AlongTerms> struct Factor {
    std::conditional_t<AlongTerms, tile::Shared<T, Rows, depth>, tile::Shared<T, depth, Rows>> stored;

    template <class Copy>
    OPARG_INLINE void fetch(Copy& copy, const Map<const T>& map, unsigned matrix, unsigned top, unsigned term) {
        copy(stored, map, matrix, AlongTerms ? top : term, AlongTerms ? term : top);
    }

    template <int Count> OPARG_INLINE auto band(unsigned index) const {
        if constexpr (AlongTerms) return tile::rows<Count>(stored, index);
        else return tile::rows<Count>(tile::transposed(stored), index);
    }
};

template <class T, class Out, bool RightAlongTerms> struct Memory {
    struct Stage {
        Factor<T, height, !groups_terms> left;
        Factor<T, width, RightAlongTerms> right;
    };
    tile::Shared<Out, 16, 128 / sizeof(Out)> staging[warps];
    tile::Queue<Stage, STAGES> queue;
};

template <class T, class Out, bool RightAlongTerms>
__global__ void __launch_bounds__((warps + tile::group_warps) * oparg::warp_size, 1)
multiply_groups(const __grid_constant__ Map<const T> left, const __grid_constant__ Map<const T> right,
                const __grid_constant__ Map<const T> left_tails, const __grid_constant__ Map<const T> right_tails,
                const __grid_constant__ Map<Out> boxes, Matrices<Out> out, Jobs jobs) {
    static_assert(sizeof(Memory<T, Out, RightAlongTerms>) <= BYTES);
    auto& memory = tile::shared_memory<Memory<T, Out, RightAlongTerms>>();
    auto& queue = memory.queue;
    if (threadIdx.x == 0) queue.open(warps);
    oparg::await_prior_kernels();
    const unsigned count = jobs.count();

    const auto produce = [&] {
        for (unsigned number = blockIdx.x, item = 0; number < count; number += gridDim.x) {
            const Job job = jobs.at(number);
            for (unsigned term = job.first_term; term < job.end_term; term += depth) {
                queue.push(item++, [&](auto& stage, auto& copy) {
                    if (groups_terms && term + depth > job.end_term) {
                        stage.left.fetch(copy, left_tails, job.matrix, job.top, 0);
                        stage.right.fetch(copy, right_tails, job.matrix, job.left, 0);
                    } else {
                        stage.left.fetch(copy, left, 0, job.top, term);
                        stage.right.fetch(copy, right, job.expert, job.left, term);
                    }
                });
            }
        }
    };

    const auto consume = [&] {
        const unsigned group = tile::group_index(), warp = tile::warp_index();
        for (unsigned number = blockIdx.x, item = 0; number < count; number += gridDim.x) {
            const Job job = jobs.at(number);
            // The shuffles tell the compiler that the lanes agree.
            const unsigned steps = __shfl((job.end_term - job.first_term + depth - 1) / depth, 0);
            if (__shfl(int(job.top + 64 * group >= job.end_row), 0)) {
                // With no rows of its own, it leaves the matrix cores to the other group.
                for (unsigned step = 0; step < steps; ++step, ++item) {
                    queue.await(item);
                    queue.release(item);
                }
                continue;
            }
            tile::Registers<float, 16, width> sums;
#pragma unroll 1
            for (unsigned step = 0; step < steps; ++step, ++item) {
                const auto& stage = queue.await(item);
                tile::start_product(sums, stage.left.template band<64>(group),
                                    tile::transposed(stage.right.template band<width>(0)));
                // This product stays under way while the stage before it is handed back.
                tile::finish_products<1>();
                if (step > 0) queue.release(item - 1);
            }
            tile::finish_products(sums);
            if (steps > 0) queue.release(item - 1);

            const unsigned top = job.top + 16 * warp;
            if (groups_terms || top + 16 <= job.end_row) {
                tile::start_store(boxes, memory.staging[warp], sums, job.matrix, top, job.left);
            } else if (top < job.end_row) {
                const tile::Matrix<Out, 2, Size> rows{out.data, job.end_row, jobs.columns, out.strides[1], 1};
                tile::store(rows.from(top, job.left), sums);
            }
        }
    };
    tile::specialize<warp_groups>(produce, consume);
}
