// Dequantizes a matrix whose rows are whole vectors. Its codes come as rows of bytes.
#include "narrow.h"
#include "packed.h"

// A block is `block_rows` by `block_vectors` vectors, and has one scale, or one for each lane.
template <int Dtype, class Scale, class Out, int Width, int Items, int ScaleWidth>
__global__ void __launch_bounds__(MAX_THREADS)
dequantize(Matrix<const unsigned char> input, Matrix<const Scale> scale, Matrix<Out> out, unsigned block_rows,
                unsigned block_vectors) {
    oparg::await_prior_kernels();
    using Stored = Codes<Dtype, Width>;
    const unsigned in_row = out.dims[1] / Width, count = out.dims[0] * in_row;
    const unsigned first = blockIdx.x * Items * blockDim.x + threadIdx.x;
    Stored codes[Items];
    oparg::Vector<Scale, ScaleWidth> scales[Items];
    unsigned places[Items];
#pragma unroll
    for (int item = 0; item < Items; ++item) {
        // Past the end it loads the last vector again, so that no load waits for a branch.
        const unsigned index = min(first + item * blockDim.x, count - 1), row = index / in_row, column = index % in_row;
        codes[item] = reinterpret_cast<const Stored*>(input.data + row * input.strides[0])[column];
        scales[item] = oparg::load<ScaleWidth>(&scale(row / block_rows, column / block_vectors * ScaleWidth));
        places[item] = row * out.strides[0] + column * Width;
    }
#pragma unroll
    for (int item = 0; item < Items; ++item) {
        auto values = codes[item].decode();
#pragma unroll
        for (int lane = 0; lane < Width; ++lane) values[lane] *= float(scales[item][lane % ScaleWidth]);
        if (first + item * blockDim.x < count) Packed<Out, Width>::store(out.data + places[item], values);
    }
}
