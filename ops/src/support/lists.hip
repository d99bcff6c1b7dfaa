// Runs the statements in ELEMENT_CODE for each element of many contiguous tensors. A block takes one chunk of one.
#include "formulas.h"

using oparg::Vector;

template <class T> OPARG_INLINE void compute(const T* x, T* y) { ELEMENT_CODE }

template <int...> struct Numbers {};
template <int Count, int... Known> struct UpTo : UpTo<Count - 1, Count - 1, Known...> {};
template <int... Known> struct UpTo<0, Known...> : Numbers<Known...> {};

// A list holds `Stored`, or `T` if its bit of `WideLists` is set. The inputs have the low bits.
template <class Stored, class T, unsigned WideLists, int List>
using Element = std::conditional_t<(WideLists >> List & 1) != 0, T, Stored>;

// Does the `Width` elements from `at`. All are read before any is written.
template <class Stored, class T, unsigned WideLists, int Width, int... Reads, int... Writes, class... Scalars>
OPARG_INLINE void apply(Numbers<Reads...>, Numbers<Writes...>, const void* const* from, void* const* to, unsigned at,
                        Scalars... scalars) {
    constexpr int reads = sizeof...(Reads), writes = sizeof...(Writes);
    const Vector<T, Width> read[] = {
        oparg::convert<T>(oparg::load<Width>((const Element<Stored, T, WideLists, Reads>*)from[Reads] + at))...};
    Vector<T, Width> written[writes];
#pragma unroll
    for (int lane = 0; lane < Width; ++lane) {
        T x[] = {read[Reads][lane]..., scalars...}, y[writes];
        compute(x, y);
        ((written[Writes][lane] = y[Writes]), ...);
    }
    (oparg::store((Element<Stored, T, WideLists, reads + Writes>*)to[Writes] + at,
                  oparg::convert<Element<Stored, T, WideLists, reads + Writes>>(written[Writes])), ...);
}

template <class T> OPARG_INLINE T value_of(T scalar) { return scalar; }
template <class T> OPARG_INLINE T value_of(const T* scalar) { return *scalar; }

// Entry `e` has `sizes[e]` elements in each of its inputs and outputs, and starts at block `first_blocks[e]`.
// Each scalar is a number, or is in the device's memory.
template <class Stored, class T, unsigned WideLists, int Reads, int Writes, int Capacity, bool... IsInMemory>
__global__ void over_lists(const oparg::TensorList<const void, Reads * Capacity> inputs,
                           const oparg::TensorList<void, Writes * Capacity> outputs,
                           const oparg::Array<unsigned, Capacity> sizes,
                           const oparg::Array<unsigned, Capacity> first_blocks, unsigned chunk,
                           std::conditional_t<IsInMemory, const T*, T>... scalars) {
    oparg::await_prior_kernels();
    int entry = 0;
    for (int end = first_blocks.size; end - entry > 1;) {
        const int middle = (entry + end) / 2;
        if (first_blocks[middle] <= blockIdx.x) entry = middle; else end = middle;
    }
    const unsigned first = (blockIdx.x - first_blocks[entry]) * chunk, left = sizes[entry] - first;
    const unsigned count = left < chunk ? left : chunk;

    const auto skipped = [&](int list) { return size_t(first) * (WideLists >> list & 1 ? sizeof(T) : sizeof(Stored)); };
    const void* from[Reads];
    void* to[Writes];
    uintptr_t address_bits = 0;
#pragma unroll
    for (int i = 0; i < Reads; ++i) address_bits |= uintptr_t(from[i] = (const char*)inputs[entry * Reads + i] + skipped(i));
#pragma unroll
    for (int i = 0; i < Writes; ++i) {
        address_bits |= uintptr_t(to[i] = (char*)outputs[entry * Writes + i] + skipped(Reads + i));
    }

    constexpr int width = 16 / sizeof(Stored);
    const unsigned thread = oparg::warp_size == 1 ? 0 : threadIdx.x, threads = oparg::warp_size == 1 ? 1 : blockDim.x;
    const unsigned in_vectors = address_bits % 16 == 0 ? count / width * width : 0;
    const auto run = [&](auto... values) {
        for (unsigned at = thread * width; at < in_vectors; at += threads * width) {
            apply<Stored, T, WideLists, width>(UpTo<Reads>(), UpTo<Writes>(), from, to, at, values...);
        }
        for (unsigned at = in_vectors + thread; at < count; at += threads) {
            apply<Stored, T, WideLists, 1>(UpTo<Reads>(), UpTo<Writes>(), from, to, at, values...);
        }
    };
    run(value_of(scalars)...);
}
