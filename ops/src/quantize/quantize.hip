// Quantizes a matrix whose rows are whole vectors, in one launch. Its codes go out as rows of bytes.
#include "narrow.h"
#include "packed.h"
#include "rounding.h"

// The least and the largest quantized value, and the largest scale.
struct Range {
    float lowest, largest, largest_scale;
};

// Divides a block's values by its scale. One correction makes a product with the reciprocal the exact quotient, unless
// something leaves the range. So the values of an extreme block must first be tamed.
struct Divider {
    float limit, factor, divisor, reciprocal;
    bool is_extreme;

    Divider() = default;
    OPARG_INLINE Divider(float scale, float peak, const Range& range) {
        limit = 2 * range.largest * scale;
        factor = scale < 0x1p-60f ? 0x1p80f : scale > 0x1p60f ? 0x1p-80f : 1;
        divisor = scale == 0 ? 1 : scale * factor;
        reciprocal = 1 / divisor;
        is_extreme = factor != 1 || peak > limit;
    }

    OPARG_INLINE float tamed(float value) const {
        return ((limit != 0) & isfinite(value)) ? fminf(fmaxf(value, -limit), limit) * factor : 0;
    }

    OPARG_INLINE float quotient(float value) const {
        const float rough = value * reciprocal;
        return fmaf(-fmaf(rough, divisor, -value), reciprocal, rough);
    }
};

// For blocks of whole vectors along a row. Each `Lanes` neighbouring threads of a warp hold one in their registers. If
// `Lanes` is 0, a whole block of threads does.
template <class T, int Dtype, class Scale, int Width, int Items, int Lanes>
__global__ void __launch_bounds__(MAX_THREADS)
quantize_rows(Matrix<const T> input, Matrix<unsigned char> out, Matrix<Scale> scale, long long* fault, unsigned block,
              Range range) {
    oparg::await_prior_kernels();
    const auto reduce = [](unsigned own, auto combine) {
        if constexpr (Lanes > 0) return oparg::warp_reduce(own, combine, Lanes);
        else return oparg::block_reduce(own, combine);
    };
    const unsigned lanes = Lanes > 0 ? Lanes : blockDim.x, member = Lanes > 0 ? threadIdx.x % Lanes : threadIdx.x;
    const unsigned index = Lanes > 0 ? (blockIdx.x * blockDim.x + threadIdx.x) / Lanes : blockIdx.x;
    // Threads past the last block repeat it, and those past its end repeat its first vector. They write nothing.
    const auto at = scale.position(min(index, scale.size() - 1));
    const unsigned first = at[1] * block, length = index < scale.size() ? min(block, input.dims[1] - first) : 0;
    const auto place = [&](int item) { return (member + item * lanes) * Width; };

    const T* from = input.data + (at[0] * input.strides[0] + first);
    oparg::Vector<float, Width> values[Items];
#pragma unroll
    for (int item = 0; item < Items; ++item) {
        values[item] = oparg::convert<float>(oparg::load<Width>(from + (place(item) < length ? place(item) : 0)));
    }
    const auto each_value = [&](auto visit) {
#pragma unroll
        for (int own = 0; own < Items * Width; ++own) {
            visit(values[own / Width][own % Width], place(own / Width) < length);
        }
    };

    // Times 0, a NaN or an infinity gives NaN.
    float probe = 0;
    each_value([&](float value, bool) { probe = fmaf(value, 0, probe); });
    if (Lanes > 0 ? __any(probe != 0) : __syncthreads_or(probe != 0)) {
        unsigned count = 0;
        each_value([&](float& value, bool is_own) {
            count += is_own & !isfinite(value);
            value = isfinite(value) ? value : 0;
        });
        count = reduce(count, oparg::Sum());
        if (count > 0 && member == 0) oparg::report(fault, count);
    }

    float peak = 0;
    each_value([&](float value, bool) { peak = fmaxf(peak, fabsf(value)); });
    // Magnitudes are in the order of their bits.
    peak = __uint_as_float(reduce(__float_as_uint(peak), oparg::Max()));
    const Scale stored = quotient_rounded_up<Scale>(peak, range.largest, range.largest_scale);
    if (length > 0 && member == 0) scale[at] = stored;

    const Divider divider(stored, peak, range);
    if (divider.is_extreme) each_value([&](float& value, bool) { value = divider.tamed(value); });
    each_value([&](float& value, bool) { value = divider.quotient(value); });

    using Stored = Codes<Dtype, Width>;
    Stored* to = reinterpret_cast<Stored*>(out.data + at[0] * out.strides[0]) + first / Width;
#pragma unroll
    for (int item = 0; item < Items; ++item) {
        if (place(item) < length) to[place(item) / Width] = Stored::encode(values[item], range.lowest, range.largest);
    }
}

// For blocks down the columns. A block of threads takes one for each of its threads, and reads them twice, in vectors.
template <class T, int Dtype, class Scale, int Width, int Batch>
__global__ void __launch_bounds__(MAX_THREADS)
quantize_columns(Matrix<const T> input, Matrix<unsigned char> out, Matrix<Scale> scale, long long* fault,
                 unsigned block, Range range) {
    oparg::await_prior_kernels();
    constexpr unsigned across = MAX_THREADS / Width, down = Width;
    const unsigned in_band = (input.dims[1] + MAX_THREADS - 1) / MAX_THREADS, band = blockIdx.x / in_band;
    const unsigned left = blockIdx.x % in_band * MAX_THREADS, top = band * block, end = min(top + block, input.dims[0]);
    const unsigned x = threadIdx.x % across, y = threadIdx.x / across, column = left + x * Width;
    // Calls `visit(row, values)` for this thread's vectors. With a reference to `input`, AMD's loads would be flat.
    const auto each = [=](auto visit) {
        for (unsigned first = top + y; first < end && column < input.dims[1]; first += Batch * down) {
            Packed<T, Width> loaded[Batch];
#pragma unroll
            for (int item = 0; item < Batch; ++item) {
                const unsigned row = min(first + item * down, end - 1);
                loaded[item] = Packed<T, Width>::load(input.data + (row * input.strides[0] + column));
            }
#pragma unroll
            for (int item = 0; item < Batch; ++item) {
                if (first + item * down < end) visit(first + item * down, loaded[item].unpack());
            }
        }
    };

    // Magnitudes are in the order of their bits, where a NaN is above infinity.
    oparg::Vector<unsigned, Width> own_peaks = {};
    each([&](unsigned, const auto& values) {
#pragma unroll
        for (int lane = 0; lane < Width; ++lane) {
            own_peaks[lane] = max(own_peaks[lane], __float_as_uint(values[lane]) & 0x7fffffff);
        }
    });
    __shared__ oparg::Vector<unsigned, Width> peaks[down][across];
    peaks[y][x] = own_peaks;
    __syncthreads();

    unsigned peak_bits = 0;
#pragma unroll
    for (unsigned row = 0; row < down; ++row) {
        peak_bits = max(peak_bits, peaks[row][threadIdx.x / Width][threadIdx.x % Width]);
    }
    float peak = __uint_as_float(peak_bits);
    const bool is_finite = isfinite(peak);
    if (!is_finite) {
        unsigned count = 0;
        peak = 0;
#pragma unroll 1
        for (unsigned row = top; row < end; ++row) {
            const float value = input(row, left + threadIdx.x);
            if (isfinite(value)) peak = fmaxf(peak, fabsf(value));
            else ++count;
        }
        oparg::report(fault, count);
    }
    const Scale stored = quotient_rounded_up<Scale>(peak, range.largest, range.largest_scale);
    if (left + threadIdx.x < input.dims[1]) scale(band, left + threadIdx.x) = stored;
    const Divider own(stored, peak, range);
    __shared__ Divider all[Width][across];
    all[threadIdx.x % Width][threadIdx.x / Width] = own;
    const bool is_extreme = __syncthreads_or(own.is_extreme || !is_finite);

    Divider dividers[Width];
#pragma unroll
    for (int lane = 0; lane < Width; ++lane) dividers[lane] = all[lane][x];
    using Stored = Codes<Dtype, Width>;
    each([&](unsigned row, auto values) {
        if (is_extreme) {
#pragma unroll
            for (int lane = 0; lane < Width; ++lane) values[lane] = all[lane][x].tamed(values[lane]);
        }
#pragma unroll
        for (int lane = 0; lane < Width; ++lane) values[lane] = dividers[lane].quotient(values[lane]);
        Stored* to = reinterpret_cast<Stored*>(out.data + row * out.strides[0]);
        to[column / Width] = Stored::encode(values, range.lowest, range.largest);
    });
}
