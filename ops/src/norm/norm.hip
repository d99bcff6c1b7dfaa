#include "rows.h"

// Layer norm if Centered, else RMS norm, of `input` or of `input + residual`.
// Any pointer may be absent, and so may `sum`. Only with Extras does it look at `eps_tensor`, at the statistics, and at
// the bias of an RMS norm. T is the type of what is normalized.
template <class In, class Added, class T, class Weight, class Bias, class Out, class Wide, int Width, int Items,
          bool Centered, bool Residual, bool Extras>
__global__ void ROWS_BOUNDS(Items)
    normalize(Rows<const In> input, Rows<const Added> residual, const Weight* weight, const Bias* bias,
              const Wide* eps_tensor, Wide eps, Rows<Out> out, Rows<T> sum, Wide* means, Wide* rstds, Wide length,
              Wide reciprocal_length) {
    oparg::await_prior_kernels();
    using oparg::convert;
    using oparg::load;
    if (Extras && eps_tensor) eps = *eps_tensor;
    for_each_row(input.dims[0], [&](unsigned long long index, bool active) {
        const auto row_of = [&](auto rows) { return rows.data + index * rows.strides[0]; };
        const auto read = [&](auto column) {
            auto values = convert<Wide>(load<Width>(row_of(input) + column));
            if constexpr (Residual) {
                const auto added = convert<Wide>(load<Width>(row_of(residual) + column));
#pragma unroll
                for (int lane = 0; lane < Width; ++lane) values[lane] += added[lane];
                // Rounded as a separate add would be.
                values = convert<Wide>(convert<T>(values));
            }
            return values;
        };
        auto row = load_row<Width, Items>(input.dims[1], active, read);

        // Sums are taken about the first element, and squares about the mean, since large sums would cancel.
        // Halves have bits to spare in a float, and need no such pivot.
        Wide pivot = 0, mean = 0;
        if (Centered && sizeof(T) == sizeof(Wide) && active) pivot = read(0)[0];
        if constexpr (Centered) mean = row.reduce(Wide(0), [&](Wide x) { return x - pivot; }, oparg::Sum()) / length;
        const auto centered = [&](Wide x) { return x - pivot - mean; };
        const Wide squares = row.reduce(Wide(0), [&](Wide x) { return centered(x) * centered(x); }, oparg::Sum());
        const Wide scale = rsqrt(squares * reciprocal_length + eps);
        if (Extras && active && threadIdx.x == 0) {
            if (means) means[index] = pivot + mean;
            if (rstds) rstds[index] = scale;
        }

        row.each([&](auto column, auto values) {
            if (Residual && sum.data) oparg::store(row_of(sum) + column, convert<T>(values));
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
            oparg::store(row_of(out) + column, convert<Out>(values));
        });
    });
}
