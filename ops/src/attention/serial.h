// Attention for one query on one thread, in loops that a CPU's compiler vectorises.
#pragma once

#include "attention.h"

struct Unchanged {
    template <class Index> OPARG_INLINE float operator()(float weight, Index) const { return weight; }
};

// The keys and values are of T.
template <class T, class Index> struct SerialQuery {
    // The positions that are summed in float, before they are added to the doubles.
    static constexpr Index stretch = 64;
    using Input = Head<const T, 1, Index>;

    float query[MAX_HEAD_SIZE], highest = -INFINITY;
    double sums[MAX_HEAD_SIZE], total = 0;

    template <class Queries> OPARG_INLINE SerialQuery(const Queries& queries, Index position, Index value_columns) {
        for (size_t column = 0; column < queries.columns; ++column) query[column] = *queries.at(position, column);
        for (size_t column = 0; column < value_columns; ++column) sums[column] = 0;
    }

    // Takes in the positions from `start` to `end`. `finish(product, position)` makes a score of a dot product, and
    // `apply(weight, position)` gives the weight that the value gets.
    template <class Finish, class Apply = Unchanged>
    OPARG_INLINE void attend(const Input& keys, const Input& values, Index start, Index end, Finish finish,
                             Apply apply = {}) {
        for (Index first = start; first < end; first += stretch) {
            const size_t length = lesser(stretch, end - first);
            const float before = highest;
            float weights[stretch], own_sums[MAX_HEAD_SIZE];
            for (size_t at = 0; at < length; ++at) {
                weights[at] = finish(dot(keys.at(first + at, 0), keys.columns, keys.column_stride), first + at);
                highest = fmaxf(highest, weights[at]);
            }
            for (size_t at = 0; at < length; ++at) weights[at] = weight_of(weights[at], highest);

            const float shrink = weight_of(before, highest);
            total *= shrink;
            for (size_t column = 0; column < values.columns; ++column) own_sums[column] = 0;
            for (size_t at = 0; at < length; ++at) {
                const T* const value = values.at(first + at, 0);
                const float weight = apply(weights[at], Index(first + at));
                total += weights[at];
                for (size_t column = 0; column < values.columns; ++column) {
                    own_sums[column] += weight * float(value[column * values.column_stride]);
                }
            }
            for (size_t column = 0; column < values.columns; ++column) {
                sums[column] = sums[column] * shrink + own_sums[column];
            }
        }
    }

    OPARG_INLINE float dot(const T* key, size_t columns, size_t stride) const {
        // One total for each lane, since the compiler may not reorder a single sum.
        constexpr size_t lanes = 8;
        float totals[lanes] = {}, rest = 0;
        size_t column = 0;
        if (stride == 1) {
            for (; column + lanes <= columns; column += lanes) {
#pragma omp simd
                for (size_t lane = 0; lane < lanes; ++lane) totals[lane] += query[column + lane] * key[column + lane];
            }
        }
        for (; column < columns; ++column) rest += query[column] * key[column * stride];
        for (size_t lane = 0; lane < lanes / 2; ++lane) rest += totals[lane] + totals[lane + lanes / 2];
        return rest;
    }

    template <class Out> OPARG_INLINE void store(const Head<Out, 1, Index>& out, Index position, double scale = 1) const {
        const double factor = normalizer(total) * scale;
        for (size_t column = 0; column < out.columns; ++column) *out.at(position, column) = Out(sums[column] * factor);
    }
};
