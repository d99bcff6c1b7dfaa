// A scaled product of any dtypes, strides and blocks. Each step decodes a span of both operands into shared tiles of T.
//
// An operand whose scales change within a span is multiplied by them as it is decoded, and T is then float.
#include "scaled.h"

constexpr int height = HEIGHT, width = WIDTH, span = SPAN, warps_down = WARPS_DOWN, warps_across = WARPS_ACROSS;
constexpr int threads = warps_down * warps_across * oparg::warp_size;
constexpr int warp_rows = height / warps_down, warp_columns = width / warps_across;

template <class T, int Rows> struct Decoded {
    tile::Shared<T, Rows, span> values;
    alignas(8) float scales[1][Rows];
};

// A span of an operand's rows, on its way to shared memory. Its vectors run the way that its elements are closest.
template <class Set, class ScaleSet, int Rows> class Held {
    static constexpr int length = VECTOR_LENGTH, count = Rows * span / length, passes = (count + threads - 1) / threads;
    bool is_along_terms;
    HeldScales<ScaleSet, Rows, 1, span, threads> scales;
    Vector<float> vectors[passes];

    static OPARG_INLINE bool scales_spans(const Operand& operand) { return operand.block_terms.value % span == 0; }

    // Calls `visit(pass, row, term)` with the first element of each of this thread's vectors.
    template <class Visit> OPARG_INLINE void each(Visit visit) const {
#pragma unroll
        for (int pass = 0; pass < passes; ++pass) {
            const unsigned index = (pass * threads + threadIdx.x) * length;
            if (index >= count * length) break;
            visit(pass, is_along_terms ? index / span : index % Rows, is_along_terms ? index % span : index / Rows);
        }
    }

public:
    OPARG_INLINE Held(const Operand& operand, unsigned batch, unsigned top, unsigned first)
        : is_along_terms(operand.runs_along_terms()),
          scales(operand, operand.has_scales() && scales_spans(operand), batch, top, first) {
        const Numbers& codes = operand.codes;
        each([&](int pass, unsigned own_row, unsigned own_term) {
            const unsigned row = top + own_row, term = first + own_term;
            vectors[pass] = {};
            if (row >= operand.rows() || term >= operand.terms()) return;
            const int inside = min(is_along_terms ? operand.terms() - term : operand.rows() - row, unsigned(length));
            const Size stride = is_along_terms ? codes.view.strides[2] : codes.view.strides[1];
            auto values =
                Set::template load<float>(codes.dtype, codes.view.data, codes.offset(batch, row, term), stride, inside);
            if (SCALES_ELEMENTS && !scales_spans(operand)) {
#pragma unroll
                for (int at = 0; at < length; ++at) {
                    values[at] *= operand.scale<ScaleSet>(batch, is_along_terms ? row : row + at,
                                                          is_along_terms ? term + at : term);
                }
            }
#pragma unroll
            for (int at = 0; at < length; ++at) vectors[pass][at] = at < inside ? values[at] : 0;
        });
    }

    template <class T> OPARG_INLINE void put(Decoded<T, Rows>& decoded) const {
        scales.put(decoded.scales);
        each([&](int pass, unsigned row, unsigned term) {
            const auto values = oparg::convert<T>(vectors[pass]);
            if (sizeof(values) == 16 && is_along_terms) return oparg::store(decoded.values(row, term).address, values);
#pragma unroll
            for (int at = 0; at < length; ++at) {
                *decoded.values(is_along_terms ? row : row + at, is_along_terms ? term + at : term).address =
                    values[at];
            }
        });
    }
};

template <class T, class Total>
__global__ void __launch_bounds__(threads)
multiply_any_codes(Operand left, Operand right, Result result, Jobs jobs) {
    __shared__ Decoded<T, height> lefts;
    __shared__ Decoded<T, width> rights;
    __shared__ Shares<Total, 1, height, width> shares;
    oparg::await_prior_kernels();
    const unsigned number = blockIdx.y * gridDim.x + blockIdx.x;
    if (number >= jobs.count) return;
    const Job job = jobs.at(number, left, height, width);
    const unsigned down = tile::warp_index() / warps_across, across = tile::warp_index() % warps_across;

    // Each turn multiplies the span that the turn before fetched.
    tile::Registers<Total, warp_rows, warp_columns> totals;
#pragma unroll 1
    for (unsigned term = job.first_term; term < job.end_term + span; term += span) {
        const Held<LEFT_DTYPES, LEFT_SCALE_DTYPES, height> next_left(left, job.batch, job.top, term);
        const Held<RIGHT_DTYPES, RIGHT_SCALE_DTYPES, width> next_right(right, job.batch, job.left, term);
        if (term > job.first_term) {
            tile::Registers<float, warp_rows, warp_columns> sums;
            tile::add_product(sums, tile::rows<warp_rows>(lefts.values, down),
                              tile::transposed(tile::rows<warp_columns>(rights.values, across)));
            add_scaled(totals, sums, scales_down<warp_rows>(lefts.scales[0] + down * warp_rows),
                       scales_across<warp_columns>(rights.scales[0] + across * warp_columns));
        }
        __syncthreads();
        next_left.put(lefts);
        next_right.put(rights);
        __syncthreads();
    }
    shares.put(0, down * warp_rows, across * warp_columns, totals);
    __syncthreads();
    shares.write(result, job);
}
