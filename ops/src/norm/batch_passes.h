// What batch norm works out for each channel: in inference, in training, and for the gradients.
//
// `read` loads all that a channel is given, early, so that the wait overlaps the pass over the data. `finish` makes the
// channel's `Line` of that and of its sums, and with `writes` also stores the channel's own results.
#pragma once

#include "floats.h"

// In doubles, the squares of floats neither overflow nor lose their variance.
struct alignas(16) Sums {
    double first, second;

    OPARG_INLINE Sums operator+(Sums other) const { return {first + other.first, second + other.second}; }
};

// With d = input - mean, an output is d * scale + shift, and a gradient is (gradient - shift - d * slope) * scale.
struct alignas(16) Line {
    float mean, scale, shift, slope;
};

// The elements of a channel.
struct Count {
    double value, reciprocal, over_one_less;

    // It is exact where the quotient is a double, as it is for a constant channel.
    OPARG_INLINE double mean_of(double sum) const {
        const double rough = sum * reciprocal;
        return isfinite(rough) ? fma(fma(-rough, value, sum), reciprocal, rough) : rough;
    }
};

struct Inference {
    static constexpr bool has_gradient = false;
    InputFloats mean, variance, weight, bias;
    Coefficient eps;
    bool is_rstd;

    struct Given {
        float mean, variance, weight, bias, eps;
    };

    OPARG_INLINE Given read(unsigned channel) const {
        return {mean.get(channel, 0), variance.get(channel, 1), weight.get(channel, 1),
                bias.get(channel, 0), eps.get()};
    }

    OPARG_INLINE Line finish(unsigned, const Given& given, Sums, float, Count, bool) const {
        const float rstd = is_rstd ? given.variance : rsqrtf(given.variance + given.eps);
        return {given.mean, rstd * given.weight, given.bias, 0};
    }
};

// Its sums are those of `input - origin` and of its square.
struct Training {
    static constexpr bool has_gradient = false;
    InputFloats running_mean, running_var, weight, bias;
    Coefficient eps, momentum;
    // `mean_rest` is what rounding took from the mean. It matters where the mean is far larger than the deviation.
    OutputFloats mean, mean_rest, rstd, next_mean, next_var;

    struct Given {
        float weight, bias, eps, momentum, running_mean, running_var;
    };

    // Only the block that writes the running statistics may read them, since they may be updated in place.
    OPARG_INLINE Given read(unsigned channel) const {
        const auto running = [&](InputFloats all) { return (blockIdx.y == 0 ? all : InputFloats{}).get(channel, 0); };
        return {weight.get(channel, 1), bias.get(channel, 0), eps.get(), momentum.get(), running(running_mean),
                running(running_var)};
    }

    OPARG_INLINE Line finish(unsigned channel, const Given& given, Sums sums, float origin, Count count,
                             bool writes) const {
        const double offset = count.mean_of(sums.first), own_mean = origin + offset;
        double variance = count.mean_of(sums.second) - offset * offset;
        variance = isfinite(variance) ? fmax(variance, 0.0) : double(NAN);
        const double own_rstd = rsqrt(variance + given.eps), rest = origin - double(float(own_mean)) + offset;
        if (writes) {
            const double unbiased = variance * count.over_one_less;
            mean.set(channel, own_mean);
            mean_rest.set(channel, rest);
            rstd.set(channel, own_rstd);
            next_mean.set(channel, (1 - given.momentum) * given.running_mean + given.momentum * own_mean);
            next_var.set(channel, (1 - given.momentum) * given.running_var + given.momentum * unbiased);
        }
        const double scale = own_rstd * given.weight;
        return {float(own_mean), float(scale), float(given.bias - rest * scale), 0};
    }
};

// Its sums are those of the gradient and of `gradient * (input - mean)`.
struct Backward {
    static constexpr bool has_gradient = true;
    const float *mean, *mean_rest, *rstd;
    InputFloats weight;
    OutputFloats grad_weight, grad_bias;

    struct Given {
        float mean, mean_rest, rstd, weight;
    };

    OPARG_INLINE Given read(unsigned channel) const {
        return {mean[channel], mean_rest ? mean_rest[channel] : 0, rstd[channel], weight.get(channel, 1)};
    }

    OPARG_INLINE Line finish(unsigned channel, const Given& given, Sums sums, float, Count count, bool writes) const {
        const double along_input = (sums.second - given.mean_rest * sums.first) * given.rstd;
        if (writes) {
            grad_bias.set(channel, sums.first);
            grad_weight.set(channel, along_input);
        }
        const double slope = along_input * count.reciprocal * given.rstd;
        const double shift = sums.first * count.reciprocal - given.mean_rest * slope;
        return {given.mean, given.rstd * given.weight, float(shift), float(slope)};
    }
};
