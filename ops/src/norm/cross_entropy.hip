// A row's loss is the sum over its classes of `share * -log_softmax`, where a class's share is its weight times its
// smoothed probability in the target. The threads along x share a row.
#include <type_traits>

#include "powers.h"
#include "rows.h"
#include "walk.h"

// The target of one row: a class's index, or the probability of each class.
template <class Target, class Wide> struct Shares {
    static constexpr bool is_index = std::is_integral_v<Target>;
    const Rows<const Target>& targets;
    const Wide* weights;
    Size row, classes;
    Wide smoothing, floor = smoothing / Wide(classes);
    Size index = 0;
    // False for an index that is ignored or bad, and for a thread with no row.
    bool counts;

    OPARG_INLINE Shares(const Rows<const Target>& targets, const Wide* weights, Size row, bool active, Size classes,
                        Wide smoothing, long long ignored, long long* fault)
        : targets(targets), weights(weights), row(row), classes(classes), smoothing(smoothing), counts(active) {
        if constexpr (is_index) {
            const long long given = active ? targets(row, 0) : ignored;
            if (given != ignored && Size(given) >= classes) oparg::report(fault, given);
            index = given;
            counts = given != ignored && index < classes;
        }
    }

    OPARG_INLINE Wide weight(Size column) const { return weights ? weights[column] : 1; }

    // The index's share, apart from what smoothing gives every class.
    OPARG_INLINE Wide of_index() const { return is_index && counts ? (1 - smoothing) * weight(index) : 0; }

    // Whether `spread` is ever other than 0.
    OPARG_INLINE bool is_spread() const { return !is_index || smoothing > 0; }

    // A class's share, apart from `of_index`.
    OPARG_INLINE Wide spread(Size column) const {
        if constexpr (is_index) return weight(column) * floor;
        else return weight(column) * ((1 - smoothing) * Wide(targets(row, column)) + floor);
    }
};

// `log_softmax(x)` is `x - shift - log(sum)`.
template <class Wide> struct Normalizer { Wide shift, sum; };

// It reads the row once: each thread scales its sum down whenever it meets a larger logit.
template <class Wide, class T> OPARG_INLINE Normalizer<Wide> normalizer_of(const T* logits, Size classes) {
    Wide largest = -INFINITY;
    double sum = 0;
    walk_row(logits, classes, [&](Size, auto given) {
        constexpr int width = width_of<decltype(given)>;
        const auto values = oparg::convert<Wide>(given);
        const Wide earlier = largest;
        Wide own = 0;
#pragma unroll
        for (int lane = 0; lane < width; ++lane) largest = fmax(largest, values[lane]);
#pragma unroll
        for (int lane = 0; lane < width; ++lane) own += exp_for<T>(values[lane] - shift_for(largest));
        // The difference of two that are both -inf would be NaN.
        sum = (largest == earlier ? sum : sum * exp(earlier - largest)) + own;
    });
    const Wide shift = shift_for(oparg::block_reduce(largest, [](Wide a, Wide b) { return fmax(a, b); }));
    return {shift, oparg::block_reduce(Wide(sum * exp(largest - shift)), oparg::Sum())};
}

// The sum of `term(column, logit)` over a row.
template <class Wide, class T, class Term> OPARG_INLINE Wide sum_over(const T* logits, Size classes, Term term) {
    double sum = 0;
    walk_row(logits, classes, [&](Size column, auto values) {
        Wide own = 0;
#pragma unroll
        for (int lane = 0; lane < width_of<decltype(values)>; ++lane) own += term(column + lane, Wide(values[lane]));
        sum += own;
    });
    return oparg::block_reduce(Wide(sum), oparg::Sum());
}

template <class T, class Wide, class Target>
__global__ void __launch_bounds__(1024)
cross_entropy(Rows<const T> input, Rows<const Target> targets, const Wide* weights, Wide* losses, long long* fault,
              long long ignored, Wide smoothing) {
    oparg::await_prior_kernels();
    for_each_row(input.dims[0], [&](Size row, bool active) {
        const Shares<Target, Wide> shares(targets, weights, row, active, input.dims[1], smoothing, ignored, fault);
        const T* logits = input.data + (active ? row : 0) * input.strides[0];
        const Size classes = shares.counts ? input.dims[1] : 0;
        const auto normalizer = normalizer_of<Wide>(logits, classes);
        const Wide log_sum = log(normalizer.sum);
        const auto surprise = [&](Wide logit) { return normalizer.shift - logit + log_sum; };
        Wide loss = 0;
        if (shares.is_spread()) {
            const auto term = [&](Size column, Wide logit) { return shares.spread(column) * surprise(logit); };
            loss = sum_over<Wide>(logits, classes, term);
        }
        if (shares.is_index && shares.counts) loss += shares.of_index() * surprise(logits[shares.index]);
        if (active && threadIdx.x == 0) losses[row] = loss;
    });
}

// Each row's gradient is scaled by its element of `grad_out`, over `divisor` or else `count`.
template <class T, class Wide, class Target>
__global__ void __launch_bounds__(1024)
cross_entropy_backward(Rows<const T> input, Rows<const Target> targets, const Wide* weights,
                       oparg::View<const Wide, 1, Size> grad_out, const Wide* divisor, Rows<T> out, long long* fault,
                       long long ignored, Wide smoothing, Wide count) {
    oparg::await_prior_kernels();
    for_each_row(input.dims[0], [&](Size row, bool active) {
        const Shares<Target, Wide> shares(targets, weights, row, active, input.dims[1], smoothing, ignored, fault);
        const T* logits = input.data + (active ? row : 0) * input.strides[0];
        const Size classes = shares.counts ? input.dims[1] : 0;
        const auto normalizer = normalizer_of<Wide>(logits, classes);
        const Wide of_index = shares.of_index();
        Wide total = of_index;
        if (shares.is_spread()) {
            total += sum_over<Wide>(logits, classes, [&](Size column, Wide) { return shares.spread(column); });
        }
        if (!active) return;

        const Wide scale = grad_out(row) / (divisor ? *divisor : count), factor = total / normalizer.sum;
        walk_row(logits, input.dims[1], [&](Size column, auto given) {
            constexpr int width = width_of<decltype(given)>;
            auto values = oparg::convert<Wide>(given);
#pragma unroll
            for (int lane = 0; lane < width; ++lane) {
                Wide share = column + lane == shares.index ? of_index : 0;
                if (shares.is_spread()) share += shares.spread(column + lane);
                const Wide slope = factor * exp_for<T>(values[lane] - normalizer.shift) - share;
                values[lane] = shares.counts ? scale * slope : 0;
            }
            const auto results = oparg::convert<T>(values);
            T* to = out.data + row * out.strides[0] + column;
            if (uintptr_t(to) % sizeof(results) == 0) return oparg::store(to, results);
#pragma unroll
            for (int lane = 0; lane < width; ++lane) to[lane] = results[lane];
        });
    });
}

// What each row adds to the divisor of a mean: the weight of its class, if it counts.
template <class Wide, class Target>
__global__ void target_weights(Rows<const Target> targets, const Wide* weights, Wide* out, long long* fault,
                               long long ignored, Size classes) {
    oparg::await_prior_kernels();
    for (Size row : oparg::indices(targets.dims[0])) {
        out[row] = Shares<Target, Wide>(targets, weights, row, true, classes, 0, ignored, fault).of_index();
    }
}
