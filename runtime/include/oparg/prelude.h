// What every kernel gets unless it opts out. `docs/kernels.md` describes it.
#ifndef OPARG_PRELUDE_H
#define OPARG_PRELUDE_H

#include <oparg/numbers.h>
#include <oparg/parameters.h>
#include <oparg/reduce.h>
#include <oparg/vector.h>

namespace oparg {

template <int Position, class First, class... Rest> struct Nth : Nth<Position - 1, Rest...> {};
template <class First, class... Rest> struct Nth<0, First, Rest...> { using type = First; };

// The C++ type of the dtype with this number in Rust's `DataType`.
template <int Dtype>
using TypeOf = typename Nth<Dtype, bool, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, f16,
                            bf16, float, double, f8e4m3, f8e5m2, f8e4m3fnuz, f8e5m2fnuz, f8e8m0>::type;

template <class Index> struct Indices {
    Index at, stop, step;
    OPARG_INLINE Indices begin() const { return *this; }
    OPARG_INLINE Indices end() const { return *this; }
    OPARG_INLINE bool operator!=(const Indices&) const { return at < stop; }
    OPARG_INLINE Index operator*() const { return at; }
    OPARG_INLINE void operator++() { at += step; }
};

// This thread's share of 0..count, for a grid along x: `for (auto i : oparg::indices(n))`.
// On a GPU neighbouring threads take neighbouring indices; on `host` each takes one run.
template <class Index> OPARG_INLINE Indices<Index> indices(Index count) {
    const Index thread = Index(blockIdx.x) * blockDim.x + threadIdx.x, threads = Index(gridDim.x) * blockDim.x;
    if constexpr (warp_size == 1) {
        const Index share = count / threads, extra = count % threads;
        const Index first = thread * share + (thread < extra ? thread : extra);
        return {first, Index(first + share + (thread < extra)), 1};
    } else {
        return {thread, count, threads};
    }
}

// The first call in a kernel declared with `launch_early`. It returns once all earlier work on the stream is done.
OPARG_INLINE void await_prior_kernels() {
#if OPARG_NVIDIA && __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
    // Letting the next kernel in now would take multiprocessors from a grid that needs them all.
    if (gridDim.x * gridDim.y * gridDim.z <= 256) asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Raises the fault that `Planner::fault` made. The kernel goes on, and must still stay inside its views.
OPARG_INLINE void report(long long* fault, long long value) {
    volatile long long* cell = fault;
    cell[1] = value;
    cell[0] = 1;
}

}  // namespace oparg

#endif
