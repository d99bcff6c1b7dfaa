// Keeps the elements whose flag is set, in order. Each warp takes one span of them: it counts its flags, a scan
// turns the counts into places in the output, and it goes through the span again to write there.
using Count = unsigned long long;
using oparg::warp_size;

template <class T> using Line = oparg::View<T, 1, Count>;

// A flag is set if any of its `bits` is.
template <class Bits> struct Span {
    static constexpr int items = warp_size == 1 ? 1 : 8;
    static constexpr Count step = items * warp_size;

    Line<const Bits> flags;
    Bits bits;
    unsigned lane;
    Count number, start, stop;

    OPARG_INLINE Span(Line<const Bits> flags, Bits bits, Count length)
        : flags(flags), bits(bits), lane(threadIdx.x % warp_size),
          number((Count(blockIdx.x) * blockDim.x + threadIdx.x) / warp_size), start(number * length),
          stop(start + length < flags.dims[0] ? start + length : flags.dims[0]) {}

    OPARG_INLINE Count index(Count first, int item) const { return first + item * warp_size + lane; }

    // This lane's flags among the `step` that begin at `first`.
    OPARG_INLINE void read(Count first, bool (&set)[items]) const {
        Bits loaded[items];
#pragma unroll
        for (int item = 0; item < items; ++item) {
            // Past the end it reads the first flag again, so that no load waits for a branch.
            loaded[item] = flags(index(first, item) < stop ? index(first, item) : first);
        }
#pragma unroll
        for (int item = 0; item < items; ++item) set[item] = index(first, item) < stop && (loaded[item] & bits) != 0;
    }

    // Calls `keep(index, place)` for each flag that is set. Places are checked, since another stream may write
    // the workspace or the flags meanwhile.
    template <class Keep> OPARG_INLINE void scatter(const Count* places, Count capacity, Keep keep) const {
        if (start >= stop) return;
        Count place = places[number];
        for (Count first = start; first < stop; first += step) {
            bool set[items];
            read(first, set);
#pragma unroll
            for (int item = 0; item < items; ++item) {
                const Count lanes = __ballot(set[item]);
                const Count own = place + __popcll(lanes & ((1ull << lane) - 1));
                if (set[item] && own < capacity) keep(index(first, item), own);
                place += __popcll(lanes);
            }
        }
    }
};

template <class Bits> __global__ void count_flags(Line<const Bits> flags, Count* counts, Bits bits, Count length) {
    oparg::await_prior_kernels();
    const Span<Bits> span(flags, bits, length);
    if (span.start >= span.stop) return;
    Count count = 0;
    for (Count first = span.start; first < span.stop; first += span.step) {
        bool set[Span<Bits>::items];
        span.read(first, set);
#pragma unroll
        for (bool is_set : set) count += is_set;
    }
    count = oparg::warp_reduce(count, oparg::Sum{});
    if (span.lane == 0) counts[span.number] = count;
}

// One block of Threads. It replaces each count with the sum of those before it, and writes the output's dims.
template <int Threads>
__global__ void scan_counts(Count* counts, Line<long long> shape, unsigned spans, long long columns) {
    oparg::await_prior_kernels();
    __shared__ Count sums[Threads];
    const unsigned share = (spans + Threads - 1) / Threads, start = threadIdx.x * share;
    const unsigned stop = start + share < spans ? start + share : spans;
    Count sum = 0;
    for (unsigned span = start; span < stop; ++span) sum += counts[span];
    sums[threadIdx.x] = sum;
    if constexpr (Threads > 1) __syncthreads();

    Count place = 0;
    for (unsigned thread = 0; thread < threadIdx.x; ++thread) place += sums[thread];
    for (unsigned span = start; span < stop; ++span) {
        const Count count = counts[span];
        counts[span] = place;
        place += count;
    }
    if (threadIdx.x == Threads - 1) {
        shape(0) = place;
        if (shape.dims[0] > 1) shape(1) = columns;
    }
}

template <class Bits, int Rank>
__global__ void scatter_positions(Line<const Bits> flags, const Count* places, oparg::View<long long, 2, Count> out,
                                  Bits bits, Count length, const oparg::Array<Count, Rank> dims) {
    oparg::await_prior_kernels();
    Span<Bits>(flags, bits, length).scatter(places, out.dims[0], [&](Count index, Count place) {
#pragma unroll
        for (int axis = Rank - 1; axis > 0; --axis) {
            out(place, axis) = index % dims[axis];
            index /= dims[axis];
        }
        out(place, 0) = index;
    });
}

template <class Bits>
__global__ void scatter_values(Line<const unsigned char> flags, const Count* places, Line<const Bits> input,
                               Line<Bits> out, unsigned char bits, Count length) {
    oparg::await_prior_kernels();
    Span<unsigned char>(flags, bits, length).scatter(places, out.dims[0], [&](Count index, Count place) {
        out(place) = input(index);
    });
}
