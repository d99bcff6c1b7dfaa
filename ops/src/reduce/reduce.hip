// One stage of a reduction. The input's last dim is cut into parts of `span` elements, one for each blockIdx.y, and
// each part gives one element of the target's last dim. Their other dims are equal.
#include <limits>
#include <type_traits>

#include "rows.h"

constexpr int last = 7;
template <class T> using Strided = oparg::View<T, last + 1, Size>;

template <class T> OPARG_INLINE T extreme(bool highest) {
    using Limits = std::numeric_limits<T>;
    if constexpr (Limits::is_integer) return highest ? Limits::max() : Limits::lowest();
    else return highest ? Limits::infinity() : -Limits::infinity();
}

// A reducer makes a state of each element, and combines states in any order.
template <class T> struct Plain {
    using State = T;
    // Unsigned integers wrap, where signed ones would be undefined.
    using Wrapping = std::conditional_t<std::is_integral_v<T>, Size, T>;
    static OPARG_INLINE T state(T value, Size) { return value; }
};
template <class T> struct Add : Plain<T> {
    static OPARG_INLINE T identity() { return 0; }
    OPARG_INLINE T operator()(T a, T b) const { return typename Plain<T>::Wrapping(a) + b; }
};
template <class T> struct Multiply : Plain<T> {
    static OPARG_INLINE T identity() { return 1; }
    OPARG_INLINE T operator()(T a, T b) const { return typename Plain<T>::Wrapping(a) * b; }
};
template <class T> struct Largest : Plain<T>, oparg::Max {
    static OPARG_INLINE T identity() { return extreme<T>(false); }
};
template <class T> struct Smallest : Plain<T>, oparg::Min {
    static OPARG_INLINE T identity() { return extreme<T>(true); }
};
// These four are for the first stage alone, since the later ones must take its results as they are.
template <class T> struct AddMagnitudes : Add<T> {
    static OPARG_INLINE T state(T value, Size) { return fabs(value); }
};
template <class T> struct AddSquares : Add<T> {
    static OPARG_INLINE T state(T value, Size) { return value * value; }
};
template <class T> struct LargestMagnitude : Largest<T> {
    static OPARG_INLINE T state(T value, Size) { return fabs(value); }
};
template <class T> struct SmallestMagnitude : Smallest<T> {
    static OPARG_INLINE T state(T value, Size) { return fabs(value); }
};
template <class T> struct FirstLargest {
    struct State {
#ifdef OPARG_AMD
        // Its compiler would keep the padding after a narrow value in shared memory, and copy that about.
        std::conditional_t<(sizeof(T) < 4), int, T> value;
#else
        T value;
#endif
        Size index;
    };
    static OPARG_INLINE T ranked(T value) { return value; }
    static OPARG_INLINE State state(T value, Size index) { return {value, index}; }
    static OPARG_INLINE State identity() { return {extreme<T>(false), ~Size(0)}; }
    OPARG_INLINE State operator()(State a, State b) const {
        const bool a_is_nan = a.value != a.value, b_is_nan = b.value != b.value;
        const bool tied = (a.value == b.value) | (a_is_nan & b_is_nan);
        const bool a_wins = tied ? a.index < b.index : (a.value > b.value) | a_is_nan;
        return {a_wins ? a.value : b.value, a_wins ? a.index : b.index};
    }
};
// For the first stage alone: the first largest of the values in reverse order.
template <class T> struct FirstSmallest : FirstLargest<T> {
    static OPARG_INLINE T ranked(T value) {
        if constexpr (std::is_integral_v<T>) return ~value; else return -value;
    }
    static OPARG_INLINE typename FirstLargest<T>::State state(T value, Size index) { return {ranked(value), index}; }
};

// What this block reduces for one element of the target, as offsets in each view.
struct Part {
    Size row, out, partial, first, length;

    // `index` counts the kept dims in row-major order. Only their padding has size 1, so low ranks skip its divisions.
    template <class T, class Out, class Wide>
    OPARG_INLINE Part(Size index, Size span, const Strided<T>& input, const Strided<Out>& outs,
                      const Strided<Wide>& partials)
        : row(0), out(blockIdx.y * outs.strides[last]), partial(blockIdx.y * partials.strides[last]),
          first(blockIdx.y * span), length(min(span, input.dims[last] - first)) {
#pragma unroll
        for (int axis = last - 1; axis >= 0; --axis) {
            const auto& from = use_here(input);
            const bool is_outermost = axis == 0 || from.dims[axis ? axis - 1 : 0] == 1;
            Size at = index;
            if (!is_outermost) {
                index /= from.dims[axis];
                at -= index * from.dims[axis];
            }
            row += at * from.strides[axis];
            out += at * use_here(outs).strides[axis];
            partial += at * use_here(partials).strides[axis];
            if (is_outermost) break;
        }
    }
};

template <class T, int Width> OPARG_INLINE void scatter(T* to, Size stride, const oparg::Vector<T, Width>& values) {
    if (Width > 1 && stride == 1 && uintptr_t(to) % alignof(oparg::Vector<T, Width>) == 0) {
        oparg::store(to, values);
    } else {
#pragma unroll
        for (int lane = 0; lane < Width; ++lane) to[lane * stride] = values[lane];
    }
}

// Writes values to `partials`, and results to `out`, whichever are present. If the input is itself partial maxima,
// `origins` holds their indices, with the same strides.
template <int Width, class State, class Out, class Wide>
OPARG_INLINE void finish(const State* states, const Part& part, Size stride, const long long* origins,
                         const Strided<Out>& out, const Strided<Wide>& partials, double divisor, bool takes_root) {
    oparg::Vector<Wide, Width> values;
    oparg::Vector<Out, Width> results;
#pragma unroll
    for (int lane = 0; lane < Width; ++lane) {
        if constexpr (__is_class(State)) {
            values[lane] = states[lane].value;
            results[lane] = origins ? origins[part.row + lane + states[lane].index * stride] : states[lane].index;
        } else {
            values[lane] = states[lane];
            const bool divides = !std::is_integral_v<Wide> && divisor != 1;
            Wide result = divides ? Wide(values[lane] / Wide(divisor)) : values[lane];
            if constexpr (!std::is_integral_v<Wide>) {
                if (takes_root) result = sqrt(result);
            }
            results[lane] = oparg::cast<Out>(result);
        }
    }
    if (partials.data) scatter(partials.data + part.partial, partials.strides[last - 1], values);
    if (out.data) scatter(out.data + part.out, out.strides[last - 1], results);
}

// Calls `visit(i, load(i))` for i = first, first + step, ... below `count`, with Batch loads in flight.
template <int Batch, class Load, class Visit>
OPARG_INLINE void for_each_loaded(unsigned first, unsigned step, Size count, Load load, Visit visit) {
    for (Size at = first; at < count; at += Batch * step) {
        const unsigned left = unsigned(min(count - at, Size(Batch * step)));
        decltype(load(0)) loaded[Batch];
#pragma unroll
        for (int item = 0; item < Batch; ++item) {
            // Past the end it loads the last element again, since a branch would delay the loads. Given the first
            // element again, NVRTC would wait for that load and copy its result.
            loaded[item] = load(at + min(item * step, left - 1));
        }
#pragma unroll
        for (int item = 0; item < Batch; ++item) {
            if (item * step < left) visit(at + item * step, loaded[item]);
        }
    }
}

// The first of this thread's vectors that holds their largest element, where a NaN is largest of all. It has some.
template <class R, class Wide, int Batch, class Load>
OPARG_INLINE Size first_largest_vector(Size vectors, Load load) {
    Size best = threadIdx.x;
    Wide largest = extreme<Wide>(false);
    for_each_loaded<Batch>(threadIdx.x, blockDim.x, vectors, load, [&](Size at, const auto& loaded) {
        const auto values = oparg::convert<Wide>(loaded);
        Wide own = R::ranked(values[0]);
#pragma unroll
        for (int lane = 1; lane < sizeof(values) / sizeof(Wide); ++lane) {
            own = oparg::Max()(own, R::ranked(values[lane]));
        }
        const bool wins = !(own <= largest) & (largest == largest);
        best = wins ? at : best;
        largest = wins ? own : largest;
    });
    return best;
}

// The threads along x share each part, whose elements are best if they are neighbours.
template <template <class> class Reducer, class T, class Wide, class Out, int Width, int Batch>
__global__ void __launch_bounds__(MAX_THREADS)
reduce_rows(Strided<const T> input, const long long* origins, Strided<Out> out, Strided<Wide> partials, Size rows,
            Size span, double divisor, bool takes_root) {
    oparg::await_prior_kernels();
    using R = Reducer<Wide>;
    const Size stride = input.strides[last];
    for_each_row(rows, [&](Size index, bool active) {
        const Part part(active ? index : 0, span, input, out, partials);
        const T* from = use_here(input).data + part.row + part.first * stride;
        const Size length = active ? part.length : 0;
        const auto state = [&](const T& x, Size at) { return R::state(oparg::cast<Wide>(x), part.first + at); };
        auto total = R::identity();

        // Whole vectors come after `head` elements, so rows of any length and alignment can use them.
        Size head = 0, vectors = use_here(int(stride == 1)) ? length / Width : 0;
        if constexpr (oparg::warp_size == 1) {
            if (vectors > 0) {
                typename R::State totals[Width];
                for (auto& own : totals) own = total;
                for (Size at = 0; at < vectors * Width; at += Width) {
#pragma omp simd
                    for (int lane = 0; lane < Width; ++lane) {
                        totals[lane] = R()(totals[lane], state(from[at + lane], at + lane));
                    }
                }
                for (const auto& own : totals) total = R()(total, own);
            }
        } else if (vectors > 0) {
            head = (0 - uintptr_t(from)) / sizeof(T) % Width;
            vectors = (length - head) / Width;
            const auto add = [&](Size at, const auto& values) {
                auto own = state(values[0], head + at * Width);
#pragma unroll
                for (int lane = 1; lane < Width; ++lane) own = R()(own, state(values[lane], head + at * Width + lane));
                total = R()(total, own);
            };
            const auto load = [&](Size at) { return oparg::load<Width>(from + head + at * Width); };
            if constexpr (__is_class(typename R::State)) {
                // Following each element's index would take longer than the memory does.
                if (threadIdx.x < vectors) {
                    const Size best = first_largest_vector<R, Wide, Batch>(vectors, load);
                    add(best, load(best));
                }
            } else {
                for_each_loaded<Batch>(threadIdx.x, blockDim.x, vectors, load, add);
            }
        }
        const auto place = [&](Size single) { return single < head ? single : single + vectors * Width; };
        for_each_loaded<Batch>(
            threadIdx.x, blockDim.x, length - vectors * Width,
            [&](Size single) { return oparg::load<1>(from + place(single) * stride)[0]; },
            [&](Size single, T value) { total = R()(total, state(value, place(single))); });

        if constexpr (oparg::warp_size > 1) total = oparg::block_reduce(total, R());
        if (!active || threadIdx.x != 0) return;
        finish<1>(&total, part, stride, origins, use_here(out), use_here(partials), divisor, takes_root);
    });
}

// Each thread along x takes Width neighbouring results. The threads along y, a power of two, share their parts.
template <template <class> class Reducer, class T, class Wide, class Out, int Width, int Batch>
__global__ void __launch_bounds__(MAX_THREADS)
reduce_columns(Strided<const T> input, const long long* origins, Strided<Out> out, Strided<Wide> partials,
               Size vectors, Size span, double divisor, bool takes_root) {
    oparg::await_prior_kernels();
    using R = Reducer<Wide>;
    const Size stride = input.strides[last];
    // The count is rounded up to whole blocks, so that every thread reaches the barriers.
    for (Size index : oparg::indices((vectors + blockDim.x - 1) & ~Size(blockDim.x - 1))) {
        const bool active = index < vectors;
        const Part part(active ? index * Width : 0, span, input, out, partials);
        typename R::State totals[Width];
#pragma unroll
        for (int lane = 0; lane < Width; ++lane) totals[lane] = R::identity();
        const auto add = [&](Size at, const auto& values) {
#pragma unroll
            for (int lane = 0; lane < Width; ++lane) {
                totals[lane] = R()(totals[lane], R::state(oparg::cast<Wide>(values[lane]), part.first + at));
            }
        };
        const T* from = use_here(input).data + part.row + part.first * stride;
        const auto load = [&](Size at) { return oparg::load<Width>(from + at * stride); };
        for_each_loaded<Batch>(threadIdx.y, blockDim.y, active ? part.length : 0, load, add);

        if constexpr (oparg::warp_size > 1) {
            __shared__ typename R::State shared[Width][MAX_THREADS];
            const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
            // Each round has its own cells, so it needs only one barrier.
            for (unsigned half = blockDim.y / 2; half > 0; half /= 2) {
                if (threadIdx.y >= half && threadIdx.y < 2 * half) {
#pragma unroll
                    for (int lane = 0; lane < Width; ++lane) shared[lane][thread] = totals[lane];
                }
                __syncthreads();
                if (threadIdx.y < half) {
#pragma unroll
                    for (int lane = 0; lane < Width; ++lane) {
                        totals[lane] = R()(totals[lane], shared[lane][thread + half * blockDim.x]);
                    }
                }
            }
            __syncthreads();
        }
        if (!active || threadIdx.y != 0) continue;
        finish<Width>(totals, part, stride, origins, use_here(out), use_here(partials), divisor, takes_root);
    }
}
