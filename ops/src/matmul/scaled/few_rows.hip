// Up to 16 rows of halves times quantized weights. It is bound by its waits for loads, and by its own start and end.
//
// So nothing passes through shared memory before the sums, and no warp waits for another. Each takes some of the
// block's columns and a share of the steps, and loads both operands straight into registers.
//
// The weights are the tiles' left factor, whose rows are the result's columns. The compiler then drops the matrix
// instructions for rows that the input lacks, since their sums are never stored.
#include "prefetch.h"
#include "scaled.h"
#include "terms.h"

constexpr int warps_across = WARPS_ACROSS, warps_along = WARPS_ALONG, warps = warps_across * warps_along;
constexpr int height = HEIGHT, warp_columns = WARP_COLUMNS, width = warps_across * warp_columns;
constexpr unsigned depth = DEPTH, span = SPAN, scale_bytes = RIGHT_SCALE_BYTES;
constexpr unsigned prefetched_bytes = 128 << 10;

template <int Count> using Words = oparg::Vector<unsigned, Count>;

// As `oparg::load`, for memory that no longer changes. NVIDIA's compiler merges several such loads of one address,
// where it would cut each plain one down to the words that are used.
template <int Count> OPARG_INLINE Words<Count> load_unchanging(const unsigned char* address) {
#ifdef OPARG_NVIDIA
    Words<Count> words;
    if constexpr (Count == 4) {
        // The L2 cache also fetches what the next steps will load.
        asm("ld.global.L2::256B.v4.u32 {%0, %1, %2, %3}, [%4];"
            : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3]) : "l"(address));
        return words;
    } else if constexpr (Count == 2) {
        asm("ld.global.v2.u32 {%0, %1}, [%2];" : "=r"(words[0]), "=r"(words[1]) : "l"(address));
        return words;
    }
#endif
    return oparg::load<Count>(reinterpret_cast<const unsigned*>(address));
}

// The order of a span's terms is free. Four lanes share a row, and this gives each a quarter that it can load at once.
OPARG_INLINE unsigned quarter_of(unsigned term) { return term / 8 % 4; }
OPARG_INLINE unsigned within_quarter(unsigned term) { return term / 32 * 8; }

// The terms of i4 come out this many times too small, since no half is large enough to undo its smallest step.
template <class Half, int Dtype> constexpr float term_unit = is_i4<Dtype> ? (is_bf16<Half> ? 64 : 512) : 1;

// The terms of the span of weights at `codes`.
template <class Half, int Dtype> OPARG_INLINE auto weight_terms(const unsigned char* codes, unsigned term) {
    constexpr unsigned bits = Format<Dtype>::bits, quarter_bytes = span / 4 * bits / 8;
    constexpr unsigned loaded = quarter_bytes < 16 ? quarter_bytes : 16;
    const unsigned byte = within_quarter(term) * bits / 8;
    const auto words = load_unchanging<loaded / 4>(codes + quarter_of(term) * quarter_bytes + byte / loaded * loaded);
    if constexpr (is_i4<Dtype>) {
        // A half's lowest byte counts its smallest steps, so both codes in it can stay where they are. Each gets 8
        // added by a flip, is scaled by 2^127 or 2^15, or a 16th of that, and loses the 8 again.
        constexpr unsigned factor = is_bf16<Half> ? 0x7f00 : 0x7800, sixteenth = is_bf16<Half> ? 0x7d00 : 0x6800;
        constexpr unsigned minus_eight = is_bf16<Half> ? 0xbe00 : 0xa400;
        const auto low = [](unsigned word) {
            return multiply_add<Half, factor, minus_eight>(mask_and_flip<0x000f000f, 0x00080008>(word));
        };
        const auto high = [](unsigned word) {
            return multiply_add<Half, sixteenth, minus_eight>(mask_and_flip<0x00f000f0, 0x00800080>(word));
        };
        const unsigned word = words[byte % loaded / 4];
        return as_terms<Half>(Pairs{{low(word), high(word), low(word >> 8), high(word >> 8)}});
    } else {
        return decode_terms<Half, Dtype, bits == 4>(reinterpret_cast<const unsigned char*>(&words) + byte % loaded);
    }
}

// A block has up to `jobs.columns` of its `width`. `Left` and `Right` are the numbers of the dtypes.
template <int Left, int Right>
__global__ void __launch_bounds__(warps * oparg::warp_size, 1)
multiply_few_scaled_rows(Operand left, Operand right, Result result, Jobs jobs) {
    using Half = typename Format<Left>::Type;
    constexpr unsigned bits = Format<Right>::bits;

    const unsigned number = blockIdx.y * gridDim.x + blockIdx.x;
    // Most products have one job for each panel, and are spared the divisions.
    const Job job = jobs.count == jobs.across && gridDim.y == 1
                        ? Job{0, 0, 0, number * jobs.columns, 0, left.terms()}
                        : jobs.at(min(number, jobs.count - 1), left, height, jobs.columns);
    const unsigned columns = min(right.rows() - job.left, jobs.columns), terms = job.end_term - job.first_term;
    // The shuffle tells the compiler that the lanes agree.
    const unsigned warp = __shfl(tile::warp_index(), 0);
    const unsigned share = warp / warps_across, first_column = warp % warps_across * warp_columns;

    const Numbers &inputs = left.codes, &codes = right.codes;
    const unsigned char* const input = inputs.view.data + 2 * inputs.offset(job.batch, 0, job.first_term);
    const unsigned char* const weights = codes.view.data + codes.offset(job.batch, job.left, job.first_term) * bits / 8;
    const unsigned input_pitch = 2 * inputs.view.strides[1], weight_pitch = codes.view.strides[1] * bits / 8;
    const unsigned char* const all_scales = right.scales.view.data + right.scales.offset(job.batch, 0, 0) * scale_bytes;
    const unsigned scale_pitch = right.scales.view.strides[1] * scale_bytes;
    const unsigned scale_step = right.scales.view.strides[2] * scale_bytes;

    // Memory stays busy while the kernel ahead ends.
    if (threadIdx.x % oparg::warp_size == 0) {
#pragma unroll 1
        for (unsigned column = warp; column < columns; column += warps) {
            prefetch(weights + column * weight_pitch, min(terms * bits / 8, prefetched_bytes / width / 16 * 16));
        }
    }
    if (threadIdx.x < columns && scale_bytes > 0) {
        const Size first = right.scale_offset(job.batch, job.left + threadIdx.x, job.first_term);
        prefetch(right.scales.view.data + first * scale_bytes);
    }
    if (threadIdx.x + 1 == blockDim.x && number < left.rows()) prefetch(input + number * input_pitch, 2 * terms);

    // Rows and columns past the last repeat it, and their sums are dropped.
    const auto own_column = [&](unsigned column) { return min(first_column + column, columns - 1); };
    const auto scale_start = [&](unsigned column, unsigned, unsigned) -> unsigned {
        return right.block_rows.quotient(job.left + own_column(column)) * scale_pitch;
    };
    const auto scale_starts = tile::map_at(scale_start, tile::Registers<unsigned, warp_columns, 1>());
    oparg::await_prior_kernels();
    if (number >= jobs.count) return;

    tile::Registers<float, warp_columns, 32> totals;
#pragma unroll 1
    for (unsigned step = share * depth; step < terms; step += warps_along * depth) {
#pragma unroll
        for (unsigned own = 0; own < depth; own += span) {
            const unsigned char* const first_scale =
                all_scales + right.block_terms.quotient(job.first_term + step + own) * scale_step;
            const auto scale_at = [&](unsigned start) {
                if (scale_bytes == 0) return 1.f;
                return RIGHT_SCALE_DTYPES::load<float>(right.scales.dtype, first_scale + start, 0, 0, 1)[0];
            };
            const auto scales = tile::map(scale_at, scale_starts);
            const auto of_weights = [&](unsigned column, unsigned term) {
                const unsigned char* const row = weights + own_column(column) * weight_pitch;
                return weight_terms<Half, Right>(row + step / 8 * bits + own / 8 * bits, term);
            };
            const auto of_input = [&](unsigned row, unsigned term) {
                if (row >= height) return as_terms<Half>(Pairs{});
                const unsigned first = step + quarter_of(term) * (span / 4);
                const unsigned offset = min(row, left.rows() - 1) * input_pitch + 2 * first;
                return decode_terms<Half, Left, bits == 4>(input + offset + 2 * (own + within_quarter(term)));
            };
            tile::Registers<float, warp_columns, 32> sums;
            tile::add_computed_product<Half, span>(sums, of_weights, of_input);
            add_scaled(totals, sums, scales, tile::Registers<float, 1, 1>(1));
        }
    }

    auto& shares = tile::shared_memory<Shares<float, warps_along, height, width>>();
    const auto own_share = [&](unsigned column, unsigned row) {
        return tile::Place<float>{&shares.totals[share][row % height][first_column + column], row < height};
    };
    tile::store(own_share, tile::map([](float total) { return total * term_unit<Half, Right>; }, totals));
    __syncthreads();
    shares.write(result, job, columns);
}
