#include "rows.h"

// Whether any row that reduces together with this one has `vote`. The threads of one row agree.
OPARG_INLINE bool any_row(bool vote) {
    if constexpr (oparg::warp_size == 1) return vote;
    else if (use_here(unsigned(blockDim.x)) <= oparg::warp_size) return __any(vote);
    else return use_here(unsigned(blockDim.y)) == 1 ? vote : __syncthreads_or(vote);
}

// The power of two by which to multiply a row whose squares overflowed or underflowed, or else 1.
template <class Wide> OPARG_INLINE Wide rescue_factor(Wide variance_and_eps, Wide mean) {
    constexpr Wide large = sizeof(Wide) == 4 ? 0x1p85 : 0x1p600, tiny = sizeof(Wide) == 4 ? 0x1p-100 : 0x1p-900;
    if (!isfinite(variance_and_eps)) return 1 / large;
    // Beside a larger mean, so small a variance is truly 0.
    return variance_and_eps < tiny && fabs(mean) < 1 ? large : 1;
}

// Layer norm if Centered, else RMS norm, of `input` or of `input + residual`.
// Any pointer may be absent, and so may `sum`. Only with Extras does it look at `eps_tensor`, at the statistics, and at
// the bias of an RMS norm. T is the type of what is normalized.
template <class In, class Added, class T, class Weight, class Bias, class Out, class Wide, int Width, int Items,
          bool Centered, bool Residual, bool Extras>
__global__ void __launch_bounds__(MAX_THREADS)
    normalize(Rows<const In> input, Rows<const Added> residual, const Weight* weight, const Bias* bias,
              const Wide* eps_tensor, Wide eps, Rows<Out> out, Rows<T> sum, Wide* means, Wide* rstds, Wide length,
              Wide reciprocal_length) {
    oparg::await_prior_kernels();
    using oparg::convert;
    using oparg::load;
    if (Extras && eps_tensor) eps = *eps_tensor;
    for_each_row(input.dims[0], [&](Size index, bool active) {
        const auto row_of = [&](auto rows) { return rows.data + index * rows.strides[0]; };
        const auto& inputs = use_here(input);
        const auto read = [&](auto column) {
            auto values = convert<Wide>(load<Width>(row_of(inputs) + column));
            if constexpr (Residual) {
                const auto added = convert<Wide>(load<Width>(row_of(residual) + column));
#pragma unroll
                for (int lane = 0; lane < Width; ++lane) values[lane] += added[lane];
                // Rounded as a separate add would be.
                values = convert<Wide>(convert<T>(values));
            }
            return values;
        };
        auto row = load_row<Width, Items>(inputs.dims[1], active, read);

        // Squares are taken about the mean, since large sums would cancel. That mean is a rough one and the mean of
        // what it leaves, which keeps more digits than one Wide can. Halves do not need those.
        constexpr bool is_half = sizeof(T) < sizeof(Wide);
        // A row whose squares leave the range is measured again, times a power of two. A layer norm of halves has no
        // registers to spare for that, and gives NaN as PyTorch does.
        constexpr bool retries = !(Centered && is_half);
        Wide factor = 1, rough_mean, mean, variance;
        const auto centered = [&](Wide x) { return x * factor - rough_mean - mean; };
#pragma unroll 1
        for (bool is_last = !retries;; is_last = true) {
            rough_mean = mean = 0;
            if constexpr (Centered && !is_half) rough_mean = finite_or_zero(row.sum(centered) * reciprocal_length);
            if constexpr (Centered) mean = row.sum(centered) / length;
            variance = row.sum([&](Wide x) { return centered(x) * centered(x); }) * reciprocal_length;
            if (is_last) break;
            factor = rescue_factor(variance + eps, rough_mean + mean);
            if (!any_row(factor != 1)) break;
        }
        if (!retries && variance == INFINITY) variance = NAN;
        const Wide scale = factor == 1 ? rsqrt(variance + eps) : 1 / hypot(sqrt(variance), sqrt(eps) * factor);
        if (Extras && active && threadIdx.x == 0) {
            if (means) means[index] = (rough_mean + mean) / factor;
            if (rstds) rstds[index] = scale * factor;
        }

        const auto& outs = use_here(out);
        const auto& sums = use_here(sum);
        row.each([&](auto column, auto values) {
            if (Residual && sums.data) oparg::store(row_of(sums) + column, convert<T>(values));
#pragma unroll
            for (int lane = 0; lane < Width; ++lane) values[lane] = centered(values[lane]) * scale;
            if (weight) {
                const auto factors = convert<Wide>(load<Width>(weight + column));
#pragma unroll
                for (int lane = 0; lane < Width; ++lane) values[lane] *= factors[lane];
            }
            if ((Centered || Extras) && bias) {
                const auto shifts = convert<Wide>(load<Width>(bias + column));
#pragma unroll
                for (int lane = 0; lane < Width; ++lane) values[lane] += shifts[lane];
            }
            oparg::store(row_of(outs) + column, convert<Out>(values));
        });
    });
}
