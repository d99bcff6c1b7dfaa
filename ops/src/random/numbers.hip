// Tensors of random numbers. The elements take Philox's words in row-major order, so they depend on no launch's shape.
#include "philox.h"

using oparg::Vector;
using Size = unsigned long long;
using Words = Vector<unsigned, 4>;

// Each distribution makes a vector of elements from a group of words: four from one word each, or two from two each.

template <class T, class Wide> struct Uniform {
    static constexpr int width = 16 / sizeof(Wide);
    using Parameter = Wide;

    static OPARG_INLINE Vector<T, width> draw(Words words, Wide low, Wide high) {
        Vector<T, width> values;
#pragma unroll
        for (int lane = 0; lane < width; ++lane) {
            Wide unit;
            if constexpr (width == 4) unit = unit_float(words[lane]);
            else unit = unit_double(words[2 * lane], words[2 * lane + 1]);
            const T value = oparg::cast<T>(fma(unit, high - low, low));
            // Rounding may reach the end that is left out.
            values[lane] = Wide(value) < high ? value : oparg::cast<T>(low);
        }
        return values;
    }
};

// By the Box-Muller transform.
template <class T, class Wide> struct Normal {
    static constexpr int width = 16 / sizeof(Wide);
    using Parameter = Wide;

    static OPARG_INLINE Vector<T, width> draw(Words words, Wide mean, Wide deviation) {
        Vector<Wide, width> values;
#pragma unroll
        for (int lane = 0; lane < width; lane += 2) {
            Wide first, sine, cosine;
            if constexpr (width == 4) {
                first = unit_float(words[lane]);
                sincospif(2 * unit_float(words[lane + 1]) - 1, &sine, &cosine);
            } else {
                first = unit_double(words[0], words[1]);
                sincospi(2 * unit_double(words[2], words[3]) - 1, &sine, &cosine);
            }
            const Wide radius = deviation * sqrt(-2 * log(1 - first));
            values[lane] = mean + radius * cosine;
            values[lane + 1] = mean + radius * sine;
        }
        return oparg::convert<T>(values);
    }
};

template <class T, class> struct Integers {
    static constexpr int width = 2;
    using Parameter = long long;

    static OPARG_INLINE Vector<T, width> draw(Words words, long long low, long long high) {
        Vector<T, width> values;
#pragma unroll
        for (int lane = 0; lane < width; ++lane) {
            const Size step = __umul64hi(Size(words[2 * lane]) << 32 | words[2 * lane + 1], Size(high) - Size(low));
            values[lane] = oparg::cast<T>((long long)(Size(low) + step));
        }
        return values;
    }
};

template <template <class, class> class Kind, class T, class Wide>
__global__ void random_numbers(const long long* seed_tensor, long long seed, const long long* offset_tensor,
                               long long offset, typename Kind<T, Wide>::Parameter first,
                               typename Kind<T, Wide>::Parameter second, T* out, Size count, bool is_aligned) {
    oparg::await_prior_kernels();
    constexpr int width = Kind<T, Wide>::width;
    const Philox philox = Philox::from(seed_tensor, seed, offset_tensor, offset);
    for (Size group : oparg::indices((count + width - 1) / width)) {
        const auto values = Kind<T, Wide>::draw(philox.words(group), first, second);
        const Size start = group * width;
        if (is_aligned && start + width <= count) {
            oparg::store(out + start, values);
        } else {
#pragma unroll
            for (int lane = 0; lane < width; ++lane) {
                if (start + lane < count) out[start + lane] = values[lane];
            }
        }
    }
}
