// A scaled product whose operands both run along k in vectors of 16 bytes. With few rows it is bound by reading the
// right operand, and by decoding it.
//
// The codes stream through a ring of shared tiles as they are, and are decoded in registers. Each warp takes all the
// block's rows, `warp_columns` of its columns, and `warp_depth` of each step's terms.
#include <climits>

#include "prefetch.h"
#include "scaled.h"
#include "terms.h"

// A product has at least 16 rows, of which only `height` are fetched and kept.
constexpr int height = HEIGHT, warp_rows = height < 16 ? 16 : height;
constexpr int warp_columns = WARP_COLUMNS, warp_depth = WARP_DEPTH;
constexpr int warps_across = WARPS_ACROSS, warps_along = WARPS_ALONG, warps = warps_across * warps_along;
constexpr int width = warps_across * warp_columns, depth = warps_along * warp_depth, threads = warps * oparg::warp_size;
constexpr int stages = STAGES, span = SPAN, spans = depth / span;

using Bytes = tile::Matrix<const unsigned char, 16, unsigned>;

// A step's codes of some rows. Fewer than 16 rows are folded, so that they fill a tile.
template <int Dtype, int Rows> class Slab {
    static constexpr unsigned bits = Format<Dtype>::bits, folds = Rows < 16 ? 16 / Rows : 1;
    static constexpr unsigned line = depth * bits / 8 / folds;
    tile::Shared<unsigned char, Rows * folds, line> bytes;

    // Neighbouring rows are read together, and this keeps them on different banks. It is its own inverse.
    static OPARG_INLINE unsigned spread(unsigned row) { return row ^ (row & 1) << 2; }

public:
    // The bytes of an operand's rows from `top` on, within a job's terms.
    static OPARG_INLINE Bytes bytes_of(const Operand& operand, const Job& job, unsigned top) {
        const Numbers& codes = operand.codes;
        const unsigned columns = (job.end_term - job.first_term) / 2 * (bits / 4);
        return {codes.view.data + codes.offset(job.batch, top, job.first_term) * bits / 8,
                min(operand.rows() - top, unsigned(Rows)), columns, unsigned(codes.view.strides[1] * bits / 8), 1};
    }

    // It is spelled so that little depends on the step, since the loop has no instructions to spare.
    OPARG_INLINE auto start(const Bytes& codes, unsigned step) {
        const unsigned char* const first = codes.data + step * folds * line;
        const int remaining = codes.columns - step * folds * line;
        return tile::start_copy<warps>(bytes, [&](unsigned place, unsigned column) {
            const unsigned row = folds == 1 ? spread(place) : spread(place) % Rows;
            if (folds > 1) column += spread(place) / Rows * line;
            const unsigned offset = row * codes.row_stride + column;
            const bool exists = int(row < codes.rows ? column : INT_MAX) < remaining;
            return tile::Place<const unsigned char, 16>{first + offset, exists};
        });
    }

    // The 8 terms from `term` on of the row `top + row`, where `top` is a multiple of 16.
    template <class T, bool Interleaved>
    OPARG_INLINE oparg::Vector<T, 8> terms(unsigned top, unsigned row, unsigned term) const {
        const unsigned byte = term / 2 * (bits / 4);
        if constexpr (folds > 1) {
            // Rows past the last read other lines, which costs less than making zeros, and their sums are dropped.
            return decode_terms<T, Dtype, Interleaved>(
                bytes(spread((byte / line * Rows + row) % 16), byte % line).address);
        } else {
            // The swizzle repeats, so rows that are 16 apart share most of their address.
            constexpr unsigned period = 16;
            const unsigned pitch = bytes(period, 0).address - bytes(0, 0).address;
            return decode_terms<T, Dtype, Interleaved>(bytes(spread(row % period), byte).address +
                                                       (top / period + row / period) * pitch);
        }
    }
};

template <int Left, int Right> struct Ring {
    Slab<Right, width> rights[stages];
    Slab<Left, height> lefts[stages];
    // Each step's are written while the step before reads its own.
    alignas(8) float right_scales[2][spans][width], left_scales[2][spans][warp_rows];
};

// Asks for the first weights and their scales, so that memory stays busy while the kernel ahead ends.
OPARG_INLINE void prefetch_start(const Bytes& codes, const Operand& right, const Job& job) {
    constexpr unsigned line = 128, lines = (64 << 10) / line / width;
    for (unsigned index = threadIdx.x; index < width * lines; index += threads) {
        const auto place = codes(index / lines, index % lines * line);
        if (place.exists) prefetch(place.address);
    }
    if (height > 32 || right.block_terms.value >= right.terms()) return;
    // The loop loads scales only one step ahead. Eight neighbours share at least a sector, along either dim.
    const bool is_by_rows = right.scales.view.strides[2] == 1;
    const unsigned rows = is_by_rows ? width : width / 8, apart = is_by_rows ? 8 * span : span;
    for (unsigned index = threadIdx.x; index / rows * apart < min(job.end_term - job.first_term, 1u << 15);
         index += threads) {
        const unsigned row = job.left + index % rows * (width / rows), term = job.first_term + index / rows * apart;
        prefetch(right.scales.view.data + right.scale_offset(job.batch, row, term) * RIGHT_SCALE_BYTES);
    }
}

// `Left` and `Right` are the numbers of the operands' dtypes, and `Half` holds both.
template <int Left, int Right, class Half, class Total>
__global__ void __launch_bounds__(threads, 1)
multiply_streamed(Operand left, Operand right, Result result, Jobs jobs) {
    using Code = typename Format<Left>::Type;
    using T = std::conditional_t<Left == Right && needs_no_decoding<Code>, Code, Half>;
    using Sum = std::conditional_t<std::is_same_v<T, int8_t>, int, float>;
    using BlockShares = Shares<Total, warps_along, height, width>;
    constexpr bool is_interleaved = Format<Left>::bits == 4 || Format<Right>::bits == 4;
    constexpr bool has_left_scales = LEFT_SCALE_BYTES > 0, has_right_scales = RIGHT_SCALE_BYTES > 0;
    static_assert(sizeof(Ring<Left, Right>) <= BYTES && sizeof(BlockShares) <= BYTES);

    const unsigned number = blockIdx.y * gridDim.x + blockIdx.x;
    const Job job = jobs.at(min(number, jobs.count - 1), left, height, width);
    const auto left_codes = Slab<Left, height>::bytes_of(left, job, job.top);
    const auto right_codes = Slab<Right, width>::bytes_of(right, job, job.left);
    prefetch_start(right_codes, right, job);
    oparg::await_prior_kernels();
    if (number >= jobs.count) return;

    // Starts to fetch a step into a stage, and the scales of `scaled_step`. Then it calls `work`, and waits for the
    // oldest.
    auto& ring = tile::shared_memory<Ring<Left, Right>>();
    const auto fetch_during = [&](unsigned step, unsigned stage, unsigned scaled_step, auto work) {
        const unsigned first = job.first_term + scaled_step * depth;
        const HeldScales<LEFT_SCALE_DTYPES, warp_rows, spans, span, threads> down(left, has_left_scales, job.batch,
                                                                                  job.top, first);
        const HeldScales<RIGHT_SCALE_DTYPES, width, spans, span, threads> across(right, has_right_scales, job.batch,
                                                                                 job.left, first);
        const auto right_copy = ring.rights[stage].start(right_codes, step);
        const auto left_copy = ring.lefts[stage].start(left_codes, step);
        work();
        if (has_left_scales) down.put(ring.left_scales[scaled_step % 2]);
        if (has_right_scales) across.put(ring.right_scales[scaled_step % 2]);
        tile::finish_copies<stages - 2>(right_copy, left_copy);
    };
#pragma unroll 1
    for (unsigned step = 0; step < stages - 2; ++step) {
        const auto right_copy = ring.rights[step].start(right_codes, step);
        tile::finish_copies<stages - 2>(right_copy, ring.lefts[step].start(left_codes, step));
    }
    fetch_during(stages - 2, stages - 2, 0, [] {});

    // The shuffle tells the compiler that the lanes agree.
    const unsigned warp = __shfl(tile::warp_index(), 0);
    const unsigned share = warp / warps_across, first_column = warp % warps_across * warp_columns;
    tile::Registers<Total, warp_rows, warp_columns> totals;
    const auto multiply = [&](unsigned step, unsigned stage) {
#pragma unroll
        for (int own = 0; own < warp_depth / span; ++own) {
            const unsigned place = share * (warp_depth / span) + own;
            const auto lefts = [&](unsigned row, unsigned term) {
                return ring.lefts[stage].template terms<T, is_interleaved>(0, row, place * span + term);
            };
            const auto rights = [&](unsigned column, unsigned term) {
                return ring.rights[stage].template terms<T, is_interleaved>(first_column, column, place * span + term);
            };
            tile::Registers<Sum, warp_rows, warp_columns> sums;
            tile::add_computed_product<T, span>(sums, lefts, rights);
            tile::Registers<float, warp_rows, 1> down(1);
            tile::Registers<float, 1, warp_columns> across(1);
            if (has_left_scales) down = scales_down<warp_rows>(ring.left_scales[step % 2][place]);
            if (has_right_scales) {
                across = scales_across<warp_columns>(ring.right_scales[step % 2][place] + first_column);
            }
            add_scaled(totals, sums, down, across);
        }
    };
    const unsigned steps = (job.end_term - job.first_term + depth - 1) / depth;
#pragma unroll 1
    for (unsigned step = 0, stage = 0, spent = stages - 1; step < steps; ++step) {
        fetch_during(step + stages - 1, spent, step + 1, [&] { multiply(step, stage); });
        spent = stage;
        stage = stage + 1 == stages ? 0 : stage + 1;
    }

    // The shares take the ring's place, once the copies of zeros past the end have arrived.
    tile::finish_copies();
    auto& shares = tile::shared_memory<BlockShares>();
    shares.put(share, 0, first_column, totals);
    __syncthreads();
    shares.write(result, job);
}
