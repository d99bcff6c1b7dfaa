// The gradients of layer norm and RMS norm, in one pass over the rows.
//
// The threads along x share a row, and each keeps to its own columns in all the rows that it takes. So it can add up
// those columns' terms of the parameters' gradients in registers.
#include "floats.h"
#include "packed.h"
#include "prefetch.h"
#include "stage.h"

template <class T> using Matrix = oparg::View<T, 2, unsigned>;

// With g = gradient * weight and n = (input - mean) * rstd: a row's sums of g and of g * n.
struct alignas(8) RowSums {
    float plain, along_input;

    OPARG_INLINE RowSums operator+(RowSums other) const {
        return {plain + other.plain, along_input + other.along_input};
    }
};

// `Count` numbers of each thread, which can be moved four at a time.
template <int Count> struct Cells {
    oparg::Vector<float, 4> fours[Count / 4][MAX_THREADS];

    OPARG_INLINE float& operator()(int own, unsigned thread) { return fours[own / 4][thread][own % 4]; }
};

// Adds up each of some numbers over the threads along y, and gives the first of those the results.
template <int Count> OPARG_INLINE void sum_down(float (&own)[Count], Cells<Count>& cells) {
    const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
    // Each round has its own cells, so it needs only one barrier.
    for (unsigned left = blockDim.y; left > 1;) {
        const unsigned kept = (left + 3) / 4;
        if (threadIdx.y >= kept && threadIdx.y < left) {
#pragma unroll
            for (int at = 0; at < Count; ++at) cells(at, thread) = own[at];
        }
        __syncthreads();
#pragma unroll 1
        for (unsigned other = threadIdx.y + kept; threadIdx.y < kept && other < left; other += kept) {
#pragma unroll
            for (int at = 0; at < Count; ++at) own[at] += cells(at, other * blockDim.x + threadIdx.x);
        }
        left = kept;
    }
    __syncthreads();
}

// Gives each thread the sums of its row. Calls take turns with two sets of cells, and so need only one barrier each.
template <int Lanes> OPARG_INLINE RowSums sum_across(RowSums own, unsigned turn) {
    own = oparg::warp_reduce(own, oparg::Sum(), Lanes);
    if (Lanes < oparg::warp_size || blockDim.x == Lanes) return own;
    constexpr unsigned most_warps = MAX_THREADS / oparg::warp_size;
    __shared__ RowSums cells[2][most_warps];
    const unsigned warps = blockDim.x / oparg::warp_size, other = threadIdx.x % most_warps;
    RowSums* of_row = cells[turn % 2] + threadIdx.y * warps;
    if (threadIdx.x % oparg::warp_size == 0) of_row[threadIdx.x / oparg::warp_size] = own;
    __syncthreads();
    return oparg::warp_reduce(other < warps ? of_row[other] : RowSums{}, oparg::Sum(), most_warps);
}

// Each `Lanes` threads take one stretch of a row, so that a thread's vectors are a constant distance apart.
//
// Each blockIdx.y takes a part of each row. Rows of several parts take two launches, which hand over each part's
// `RowSums` in `summaries`, [rows, parts].
//
// `weight_terms` and `bias_terms` get a row for each blockIdx.x. They may be absent, as may `means`, `mean_rests` and
// `weight`. Without `means`, it is an RMS norm.
template <class T, int Width, int Items, int Lanes, bool HasBias, int OwnStage>
__global__ void __launch_bounds__(MAX_THREADS)
differentiate_rows(Matrix<const T> input, Matrix<const T> gradient, const float* means, const float* mean_rests,
                   const float* rstds, Matrix<T> out, float* summaries, Matrix<float> weight_terms,
                   Matrix<float> bias_terms, InputFloats weight, float reciprocal_length) {
    oparg::await_prior_kernels();
    constexpr int held = Items * Width, distance = Lanes * Width;
    const unsigned rows = input.dims[0], columns = input.dims[1], step = gridDim.x * blockDim.y;
    const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x, in_row = blockIdx.y * blockDim.x + threadIdx.x;
    const unsigned first = in_row / Lanes * Lanes * held + in_row % Lanes * Width;
    const auto has = [&](int item) { return first + item * distance < columns; };
    const auto at = [](const auto& view, unsigned row, unsigned column) {
        return view.data + column + size_t(row) * view.strides[0];
    };

    // Outside the matrix, gradients are 0 and so add nothing to any sum.
    Packed<T, Width> inputs[Items] = {}, gradients[Items] = {};
    float mean = 0, mean_rest = 0, next_rstd = 0;
    const auto load = [&](unsigned row) {
        const T *own_input = at(input, row, first), *own_gradient = at(gradient, row, first);
#pragma unroll
        for (int item = 0; item < Items; ++item) {
            if (has(item)) inputs[item] = Packed<T, Width>::load(own_input + item * distance);
            if (has(item)) gradients[item] = Packed<T, Width>::load(own_gradient + item * distance);
        }
        if (means) mean = means[row];
        if (sizeof(T) == 4 && mean_rests) mean_rest = mean_rests[row];
        next_rstd = rstds[row];
    };
    // Registers hold too few loads to keep the memory busy, so later rows are asked into the cache.
    const auto prefetch_row = [&](unsigned row) {
#pragma unroll
        for (unsigned offset = 0; offset < held; offset += 32 / sizeof(T)) {
            if (row >= rows || in_row * held + offset >= columns) continue;
            prefetch(at(input, row, in_row * held) + offset);
            prefetch(at(gradient, row, in_row * held) + offset);
        }
    };
    unsigned row = blockIdx.x * blockDim.y + threadIdx.y;
    if (row < rows) load(row);
    prefetch_row(row + step);

    // A thread has no registers for its weights.
    __shared__ Cells<held> cells;
#pragma unroll
    for (int own = 0; own < held; ++own) {
        cells(own, thread) = weight.get(min(first + own / Width * distance + own % Width, columns - 1), 1);
    }

    float weight_sums[held] = {}, bias_sums[held] = {};
    for (unsigned turn = 0; row - threadIdx.y < rows; row += step, ++turn) {
        prefetch_row(row + 2 * step);
        const float rstd = next_rstd;
        float weighed[held], normalized[held];
        RowSums sums = {};
        if (row < rows) {
#pragma unroll
            for (int own = 0; own < held; ++own) {
                const float own_gradient = gradients[own / Width].unpack()[own % Width];
                const float deviation = inputs[own / Width].unpack()[own % Width] - mean - mean_rest;
                normalized[own] = deviation * (has(own / Width) ? rstd : 0);
                weighed[own] = own_gradient * cells(own, thread);
                sums = sums + RowSums{weighed[own], weighed[own] * normalized[own]};
                weight_sums[own] += own_gradient * normalized[own];
                if constexpr (HasBias) bias_sums[own] += own_gradient;
            }
        }
        RowSums* parts = reinterpret_cast<RowSums*>(summaries) + size_t(row) * gridDim.y;
        if constexpr (OwnStage == MergeAndApply) {
            sums = {};
#pragma unroll 1
            for (unsigned part = threadIdx.x; row < rows && part < gridDim.y; part += blockDim.x) {
                sums = sums + parts[part];
            }
        }
        if (row + step < rows) load(row + step);
        sums = sum_across<Lanes>(sums, turn);
        if (row >= rows) continue;
        if constexpr (OwnStage == OnlySum) {
            if (threadIdx.x == 0) parts[blockIdx.y] = sums;
            continue;
        }

        const float shift = means ? sums.plain * reciprocal_length : 0, slope = sums.along_input * reciprocal_length;
        T* to = at(out, row, first);
#pragma unroll
        for (int item = 0; item < Items; ++item) {
            oparg::Vector<float, Width> results;
#pragma unroll
            for (int lane = 0, own = item * Width; lane < Width; ++lane, ++own) {
                results[lane] = (weighed[own] - shift - normalized[own] * slope) * rstd;
            }
            if (has(item)) Packed<T, Width>::store(to + item * distance, results);
        }
    }

    const auto write = [&](const Matrix<float>& terms, float (&sums)[held]) {
        if (OwnStage == OnlySum || !terms.data) return;
        sum_down(sums, cells);
        constexpr int piece = Width < 4 ? Width : 4;
        float* to = at(terms, blockIdx.x, in_row / Lanes * Lanes * held + in_row % Lanes * piece);
#pragma unroll
        for (int own = 0; own < held; own += piece) {
            oparg::Vector<float, piece> values;
#pragma unroll
            for (int lane = 0; lane < piece; ++lane) values[lane] = sums[own + lane];
            if (threadIdx.y == 0 && has(own / Width)) oparg::store(to + own * Lanes, values);
        }
    };
    write(weight_terms, weight_sums);
    if constexpr (HasBias) write(bias_terms, bias_sums);
}

// Where four columns' terms are in their row. So that each store fills whole sectors, `lanes` threads with 8 columns
// each write their first fours side by side, and then their second. With one lane, that is the columns' own order.
OPARG_INLINE unsigned place_of_four(unsigned column, unsigned lanes) {
    const unsigned within = column & (8 * lanes - 1);
    return column - within + within / 8 * 4 + within % 8 / 4 * 4 * lanes;
}

// Adds up the rows of `weight_terms`, and likewise of `bias_terms`, of which blockIdx.y picks one. A thread takes Width
// columns, which is 1 or 4.
template <int Width>
__global__ void __launch_bounds__(MAX_THREADS)
sum_terms(Matrix<const float> weight_terms, Matrix<const float> bias_terms, OutputFloats grad_weight,
          OutputFloats grad_bias, unsigned columns, unsigned lanes) {
    oparg::await_prior_kernels();
    const bool is_bias = blockIdx.y == 1 || !weight_terms.data;
    const unsigned column = (blockIdx.x * blockDim.x + threadIdx.x) * Width;
    const unsigned rows = is_bias ? bias_terms.dims[0] : weight_terms.dims[0];
    const unsigned stride = is_bias ? bias_terms.strides[0] : weight_terms.strides[0];
    const float* terms = (is_bias ? bias_terms.data : weight_terms.data) + place_of_four(column, lanes) + column % 4;
    constexpr int batch = 8;
    float sums[4] = {};
    for (unsigned first = threadIdx.y; first < rows && column < columns; first += batch * blockDim.y) {
        oparg::Vector<float, Width> loaded[batch] = {};
#pragma unroll
        for (int item = 0; item < batch; ++item) {
            const unsigned row = first + item * blockDim.y;
            if (row < rows) loaded[item] = oparg::load<Width>(terms + size_t(row) * stride);
        }
#pragma unroll
        for (int lane = 0; lane < Width; ++lane) {
            float own = 0;
#pragma unroll
            for (int item = 0; item < batch; ++item) own += loaded[item][lane];
            sums[lane] += own;
        }
    }
    __shared__ Cells<4> cells;
    sum_down(sums, cells);
    if (threadIdx.y != 0 || column >= columns) return;
#pragma unroll
    for (int lane = 0; lane < Width; ++lane) {
        if (is_bias) grad_bias.set(column + lane, sums[lane]);
        else grad_weight.set(column + lane, sums[lane]);
    }
}
