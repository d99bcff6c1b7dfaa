// Runs the statements in ELEMENT_CODE for each element of many contiguous tensors. A block takes one chunk of one.
#include "formulas.h"

using oparg::Vector;

template <class T> OPARG_INLINE void compute(const T* x, T* y) { ELEMENT_CODE }

// Does the `Width` elements from `at`. All are read before any is written.
template <class T, int Width, class Stored, int Reads, int Writes, class... Scalars>
OPARG_INLINE void apply(const Stored* (&from)[Reads], Stored* (&to)[Writes], unsigned at, Scalars... scalars) {
    Vector<T, Width> read[Reads], written[Writes];
#pragma unroll
    for (int i = 0; i < Reads; ++i) read[i] = oparg::convert<T>(oparg::load<Width>(from[i] + at));
#pragma unroll
    for (int lane = 0; lane < Width; ++lane) {
        T x[Reads + sizeof...(Scalars)], y[Writes];
#pragma unroll
        for (int i = 0; i < Reads; ++i) x[i] = read[i][lane];
        int next = Reads;
        ((x[next++] = scalars), ...);
        compute(x, y);
#pragma unroll
        for (int i = 0; i < Writes; ++i) written[i][lane] = y[i];
    }
#pragma unroll
    for (int i = 0; i < Writes; ++i) oparg::store(to[i] + at, oparg::convert<Stored>(written[i]));
}

// Entry `e` has `sizes[e]` elements in each of its inputs and outputs, and starts at block `first_blocks[e]`.
template <class Stored, class T, int Reads, int Writes, int Capacity, class... Scalars>
__global__ void over_lists(const oparg::TensorList<const Stored, Reads * Capacity> inputs,
                           const oparg::TensorList<Stored, Writes * Capacity> outputs,
                           const oparg::Array<unsigned, Capacity> sizes,
                           const oparg::Array<unsigned, Capacity> first_blocks, unsigned chunk, Scalars... scalars) {
    oparg::await_prior_kernels();
    int entry = 0;
    for (int end = first_blocks.size; end - entry > 1;) {
        const int middle = (entry + end) / 2;
        if (first_blocks[middle] <= blockIdx.x) entry = middle; else end = middle;
    }
    const unsigned first = (blockIdx.x - first_blocks[entry]) * chunk, left = sizes[entry] - first;
    const unsigned count = left < chunk ? left : chunk;

    const Stored* from[Reads];
    Stored* to[Writes];
    uintptr_t address_bits = 0;
#pragma unroll
    for (int i = 0; i < Reads; ++i) address_bits |= uintptr_t(from[i] = inputs[entry * Reads + i] + first);
#pragma unroll
    for (int i = 0; i < Writes; ++i) address_bits |= uintptr_t(to[i] = outputs[entry * Writes + i] + first);

    constexpr int width = 16 / sizeof(Stored);
    const unsigned thread = oparg::warp_size == 1 ? 0 : threadIdx.x, threads = oparg::warp_size == 1 ? 1 : blockDim.x;
    const unsigned in_vectors = address_bits % 16 == 0 ? count / width * width : 0;
    for (unsigned at = thread * width; at < in_vectors; at += threads * width) {
        apply<T, width>(from, to, at, scalars...);
    }
    for (unsigned at = in_vectors + thread; at < count; at += threads) apply<T, 1>(from, to, at, scalars...);
}
