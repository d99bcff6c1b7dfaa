// A scaled product of two operands of one 8-bit dtype, in Hopper's way: a producer fills a queue, and groups multiply.
//
// A group makes 64 rows of a tile, one *part* of the columns at a time. While it scales a part's sums and adds them to
// the totals, the other group has the matrix cores.
#include "prefetch.h"
#include "scaled.h"

constexpr int groups = GROUPS, warps = groups * tile::group_warps, height = 16 * warps, width = WIDTH;
constexpr int part = PART, parts = width / part, depth = DEPTH, span = SPAN;

template <class T> using Map = tile::TensorMap<T, 3>;

template <class T> struct Stage {
    tile::Shared<T, height, depth> left;
    tile::Shared<T, width, depth> right;
};

// A number for each of a tile's columns, which one warp keeps for itself.
struct alignas(8) Columns {
    float values[width];

    template <class Value> OPARG_INLINE void fill(Value value) {
        float held[width / oparg::warp_size];
        const unsigned lane = threadIdx.x % oparg::warp_size;
#pragma unroll
        for (int at = 0; at < width / oparg::warp_size; ++at) held[at] = value(at * oparg::warp_size + lane);
        __syncwarp();
#pragma unroll
        for (int at = 0; at < width / oparg::warp_size; ++at) values[at * oparg::warp_size + lane] = held[at];
        __syncwarp();
    }

    OPARG_INLINE auto of_part(int own) const { return scales_across<part>(values + own * part); }
};

template <class T, class Out> struct Memory {
    tile::Shared<Out, 16, STORED_COLUMNS> staging[warps];
    Columns scales[warps], biases[warps];
    tile::Queue<Stage<T>, STAGES> queue;
};

// Asks for the first weights, so that memory stays busy while the kernel ahead ends.
OPARG_INLINE void prefetch_start(const Operand& right, const Job& job) {
    constexpr unsigned line = 128, lines = (64 << 10) / line / width;
    for (unsigned index = threadIdx.x; index < width * lines; index += blockDim.x) {
        const unsigned row = job.left + index / lines, term = index % lines * line;
        if (row < right.rows() && term < right.terms()) {
            prefetch(right.codes.view.data + right.codes.offset(job.batch, row, term));
        }
    }
}

// Scales that vary along k are applied to each span, and the others at the end. `SharesParts` says that the columns of
// a part have one scale.
template <class T, class Out, bool LeftVaries, bool RightVaries, bool SharesParts>
__global__ void __launch_bounds__((warps + tile::group_warps) * oparg::warp_size, 1)
multiply_bytes(const __grid_constant__ Map<const T> lefts, const __grid_constant__ Map<const T> rights,
               const __grid_constant__ Map<Out> out, Operand left, Operand right, Numbers bias, Jobs jobs) {
    using Sum = std::conditional_t<std::is_same_v<T, int8_t>, int, float>;
    using Total = std::conditional_t<LeftVaries || RightVaries, float, Sum>;
    static_assert(sizeof(Memory<T, Out>) <= BYTES && (parts == 1 || !RightVaries || SharesParts));
    auto& memory = tile::shared_memory<Memory<T, Out>>();
    auto& queue = memory.queue;
    if (threadIdx.x == 0) queue.open(warps);
    if (groups == 1) prefetch_start(right, jobs.at(blockIdx.x, left, height, width));
    oparg::await_prior_kernels();

    const auto produce = [&] {
        for (unsigned number = blockIdx.x, item = 0; number < jobs.count; number += gridDim.x) {
            const Job job = jobs.at(number, left, height, width);
            // The map of an operand that the batch shares has one matrix.
            const auto batch_of = [&](const Operand& operand) { return operand.codes.view.strides[0] ? job.batch : 0; };
            for (unsigned term = 0; term < job.end_term; term += depth) {
                queue.push(item++, [&](auto& stage, auto& copy) {
                    copy(stage.right, rights, batch_of(right), job.left, term);
                    copy(stage.left, lefts, batch_of(left), job.top, term);
                });
            }
        }
    };

    const auto consume = [&] {
        const unsigned group = tile::group_index(), warp = tile::warp_index();
        Columns &scales = memory.scales[warp], &biases = memory.biases[warp];
        for (unsigned number = blockIdx.x, item = 0; number < jobs.count; number += gridDim.x) {
            const Job job = jobs.at(number, left, height, width);
            const unsigned top = job.top + 16 * warp;
            const auto left_scales = [&](bool applies, unsigned term) {
                const auto scale = [&](unsigned row, unsigned, float one) {
                    return applies ? left.scale<LEFT_SCALE_DTYPES>(job.batch, top + row, term) : one;
                };
                return tile::map_at(scale, tile::Registers<float, 16, 1>(1));
            };
            const auto right_scale = [&](unsigned column, unsigned term) {
                return right.scale<RIGHT_SCALE_DTYPES>(job.batch, job.left + column, term);
            };
            const auto last_scales = left_scales(!LeftVaries && left.has_scales(), 0);
            if (!RightVaries) {
                scales.fill([&](unsigned column) { return right.has_scales() ? right_scale(column, 0) : 1; });
            }
            biases.fill([&](unsigned column) {
                const bool exists = bias.view.data && job.left + column < right.rows();
                return exists ? bias.at<BIAS_DTYPES>(bias.offset(0, 0, job.left + column)) : 0;
            });

            tile::Registers<Total, 16, part> totals[parts];
            tile::Registers<Sum, 16, part> sums;
#pragma unroll 1
            for (unsigned first = 0; first < job.end_term; first += depth, ++item) {
                const auto& stage = queue.await(item);
#pragma unroll
                for (int turn = 0; turn < depth / span * parts; ++turn) {
                    const int place = turn / parts, own = turn % parts;
                    tile::start_product(
                        sums, tile::columns<span>(tile::rows<64>(stage.left, group), place),
                        tile::transposed(tile::columns<span>(tile::rows<part>(stage.right, own), place)), false);
                    // The scales arrive while the product is made.
                    const unsigned term = first + place * span;
                    const auto down = left_scales(LeftVaries, term);
                    const float shared = RightVaries && SharesParts ? right_scale(own * part, term) : 1;
                    if (RightVaries && !SharesParts) {
                        scales.fill([&](unsigned column) { return right_scale(column, term); });
                    }
                    tile::finish_products(sums);
                    if (turn + 1 == depth / span * parts) queue.release(item);
                    if constexpr (RightVaries && !SharesParts) add_scaled(totals[own], sums, down, scales.of_part(own));
                    else add_scaled(totals[own], sums, down, tile::Registers<float, 1, 1>(shared));
                }
            }

            const auto finish = [](Total total, float first, float second, float added) {
                if constexpr (std::is_same_v<Out, int>) return total;
                else return ACTIVATION(fmaf(float(total), RightVaries ? first : first * second, added));
            };
#pragma unroll
            for (int own = 0; own < parts; ++own) {
                const auto results =
                    tile::map(finish, totals[own], last_scales, scales.of_part(own), biases.of_part(own));
                tile::start_store(out, memory.staging[warp], results, job.batch, top, job.left + own * part);
            }
        }
    };
    tile::specialize<groups>(produce, consume);
}
