// Softmax of rows that are too long for registers. One pass finds the maximum and the sum, and a second writes.
#include "packed.h"
#include "powers.h"
#include "rows.h"

// The largest of some elements, and the sum of their powers about it. A NaN needs no care in the first, since it
// spreads through the second. For a logarithm, the powers of exactly 1 are counted apart, as they would swallow the
// small ones.
template <class Out, class Wide> struct Summary {
    Wide largest = -INFINITY, sum = 0, ones = 0;

    // Takes the powers about a value that is no less.
    OPARG_INLINE void raise_to(Wide larger) {
        if (larger == largest) return;
        *this = {larger, (sum + ones) * exp_for<Out>(largest - larger), 0};
    }

    template <bool Log, int Count> OPARG_INLINE void add(const oparg::Vector<Wide, Count>& values) {
        Wide larger = largest, own_sum = 0;
#pragma unroll
        for (int at = 0; at < Count; ++at) larger = fmax(larger, values[at]);
        raise_to(larger);
#pragma unroll
        for (int at = 0; at < Count; ++at) {
            const Wide exponent = values[at] - shift_for(largest), one = Log && exponent == 0 ? 1 : 0;
            own_sum += exp_for<Out>(exponent) - one;
            if constexpr (Log) ones += one;
        }
        sum += own_sum;
    }

    // `reduce(value, combine)` says which threads take part.
    template <class Reduce> OPARG_INLINE void merge(Reduce reduce) {
        raise_to(reduce(largest, [](Wide a, Wide b) { return fmax(a, b); }));
        using Pair = oparg::Vector<Wide, 2>;
        const auto both = reduce(Pair{sum, ones}, [](Pair a, Pair b) { return Pair{a[0] + b[0], a[1] + b[1]}; });
        sum = both[0];
        ones = both[1];
    }
};

// The blocks along y share a row, and are no more than a block's threads. If they are several, each writes its summary
// to `summaries`. A cluster then goes on. Otherwise it takes a second launch, which reads those as `parts`.
//
// A row of `out` must be as far from the start of a vector as that of `input` is.
template <class T, class Out, class Wide, int Width, int Batch, bool Log>
__global__ void __launch_bounds__(MAX_THREADS)
softmax_long(Rows<const T> input, const Wide* parts, Rows<Out> out, Wide* summaries) {
    oparg::await_prior_kernels();
    using Own = Summary<Out, Wide>;
    const T* from = input.data + blockIdx.x * input.strides[0];
    Out* to = out.data + blockIdx.x * out.strides[0];
    const Size head = (0 - uintptr_t(from)) / sizeof(T) % Width, vectors = (input.dims[1] - head) / Width;
    const unsigned first = blockIdx.y * blockDim.x + threadIdx.x, step = gridDim.y * blockDim.x;
    const unsigned count = first < vectors ? (vectors - first - 1) / step + 1 : 0;
    const unsigned last_batch = count > 0 ? (count - 1) / Batch : 0;

    // Calls `visit(item, column)` for each of this thread's vectors in a batch.
    const auto each = [&](unsigned batch, auto visit) {
#pragma unroll
        for (int item = 0; item < Batch; ++item) {
            const unsigned index = batch * Batch + item;
            if (index < count) visit(item, head + (first + Size(index) * step) * Width);
        }
    };
    Packed<T, Width> held[Batch] = {};
    const auto load = [&](unsigned batch) {
        each(batch, [&](int item, Size column) { held[item] = Packed<T, Width>::load(from + column); });
    };
    load(parts ? last_batch : 0);
    // The first few threads also take one of the elements before and after the vectors.
    const Size odd_column = first < head ? first : first + vectors * Width;
    const bool has_odd = odd_column < input.dims[1];
    const Wide odd = has_odd ? Wide(from[odd_column]) : -INFINITY;

    Own own;
    if (parts) {
        const Own* all = reinterpret_cast<const Own*>(parts) + Size(blockIdx.x) * gridDim.y;
        if (threadIdx.x < gridDim.y) own = all[threadIdx.x];
    } else {
        own.template add<Log, 1>({odd});
        for (unsigned batch = 0;; load(batch)) {
            each(batch, [&](int item, Size) { own.template add<Log>(held[item].template unpack<Wide>()); });
            if (batch++ == last_batch) break;
        }
    }
    own.merge([](auto value, auto combine) { return oparg::block_reduce(value, combine); });
    if (summaries) {
        Own* all = reinterpret_cast<Own*>(summaries) + Size(blockIdx.x) * gridDim.y;
        if (threadIdx.x == 0) all[blockIdx.y] = own;
#if CLUSTERED
        __cluster_barrier_arrive();
        __cluster_barrier_wait();
#else
        return;
#endif
        own = threadIdx.x % MAX_CLUSTER < gridDim.y ? all[threadIdx.x % MAX_CLUSTER] : Own();
        own.merge([](auto value, auto combine) { return oparg::warp_reduce(value, combine, MAX_CLUSTER); });
    }

    const Wide shift = shift_for(own.largest);
    const Wide norm = Log ? log1p(own.sum + (own.ones - 1)) : 1 / (own.sum * boost<Out>);
    const auto result = [&](Wide x) { return Log ? x - shift - norm : boosted_exp<Out>(x - shift) * norm; };
    if (has_odd) to[odd_column] = result(odd);
    // Backwards, since what was read last is likeliest to be in the cache still.
    for (unsigned batch = last_batch;; load(batch)) {
        each(batch, [&](int item, Size column) {
            auto values = held[item].template unpack<Wide>();
#pragma unroll
            for (int lane = 0; lane < Width; ++lane) values[lane] = result(values[lane]);
            Packed<Out, Width>::store(to + column, values);
        });
        if (batch-- == 0) break;
    }
}
