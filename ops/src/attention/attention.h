// What the attention kernels share: views of heads, and the steps of a softmax that sees its scores a few at a time.
#pragma once

// Batch, head, position, column.
template <class T, class Index> using Heads = oparg::View<T, 4, Index>;

// What the keys and values are stored as, and what the result is. A call defines these only where they are not T.
#ifdef STORED
template <class T> using Stored = oparg::TypeOf<STORED>;
#else
template <class T> using Stored = T;
#endif
#ifdef RESULT
template <class T> using Result = oparg::TypeOf<RESULT>;
#else
template <class T> using Result = T;
#endif

template <class Index> struct Signed { using type = long long; };
template <> struct Signed<unsigned> { using type = int; };

// The positions and columns of one head. A Width over 1 says that columns are neighbours, in aligned vectors.
template <class T, int Width, class Index> struct Head {
    T* data;
    Index positions, columns, position_stride, column_stride;

    OPARG_INLINE T* at(Index position, Index column) const {
        return data + (position * position_stride + (Width > 1 ? column : column * column_stride));
    }
};

template <int Width, class T, class Index>
OPARG_INLINE Head<T, Width, Index> head_of(const Heads<T, Index>& view, Index batch, Index head) {
    T* const data = view.data + (batch * view.strides[0] + head * view.strides[1]);
    return {data, view.dims[2], view.dims[3], view.strides[2], view.strides[3]};
}

template <class Index> struct QueryAt {
    Index batch, head, position;
};

// Queries are numbered in row-major order, so that those which share keys are neighbours.
template <class T, class Index> OPARG_INLINE QueryAt<Index> query_at(const Heads<T, Index>& view, Index index) {
    const Index per_batch = view.dims[1] * view.dims[2], within = index % per_batch;
    return {index / per_batch, within / view.dims[2], within % view.dims[2]};
}

// For a grid from `flat_grid`, which may have a few blocks too many.
template <class Index> OPARG_INLINE Index block_number() { return Index(blockIdx.y) * gridDim.x + blockIdx.x; }

template <class Index> OPARG_INLINE Index lesser(Index a, Index b) { return a < b ? a : b; }

struct Greater {
    OPARG_INLINE float operator()(float a, float b) const { return fmaxf(a, b); }
    OPARG_INLINE double operator()(double a, double b) const { return fmax(a, b); }
};

constexpr float log2_e = 1.44269504f;

OPARG_INLINE float power_of_two(float exponent) {
#if defined(OPARG_NVIDIA)
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(exponent));
    return exponent;
#elif defined(OPARG_AMD)
    return __builtin_amdgcn_exp2f(exponent);
#else
    return exp2f(exponent);
#endif
}

// The softmax weight of a score, before dividing by the total. A masked score has none, even if all are masked.
OPARG_INLINE float weight_of(float score, float highest) {
    return __expf(score - (highest == -INFINITY ? 0 : highest));
}
OPARG_INLINE double weight_of(double score, double highest) {
    return exp(score - (highest == -INFINITY ? 0 : highest));
}

// What turns a weighted sum into the result. A query that sees no key gives zeros.
template <class Wide> OPARG_INLINE Wide normalizer(Wide total) { return total == 0 ? 0 : 1 / total; }

template <class Wide> OPARG_INLINE Wide masked(Wide score, bool takes_part) { return takes_part ? score : -INFINITY; }
template <class Wide, class Bias> OPARG_INLINE Wide masked(Wide score, Bias bias) { return score + Wide(bias); }
