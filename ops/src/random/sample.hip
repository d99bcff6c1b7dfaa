// Draws a token from each row of logits. In the order of falling logits, top-k and top-p each keep the tokens up to
// some last one, and the draw picks one of those: three selections by weight, none of which sorts.
#include <limits>

#include "philox.h"
#include "selection.h"

template <class T> using PerRow = oparg::View<const T, 1, Size>;

template <class T> OPARG_INLINE T of_row(const PerRow<T>& tensor, T number, Size row) {
    return tensor.data ? tensor(row) : number;
}

// With a small top-k, the first stage narrows a long row down to a few candidates.
enum Stage { Narrow, TopK, TopP, Draw };

// The likeliest token has the weight `unit`. With `has_own_seeds`, a row's draw does not depend on its number.
template <class T, class Wide, class Word, class Token>
__global__ void __launch_bounds__(1024)
sample(oparg::View<const T, 2, Size> logits, PerRow<long long> seeds, long long seed, PerRow<long long> offsets,
       long long offset, PerRow<float> temperatures, float temperature, PerRow<long long> top_ks, long long top_k,
       PerRow<float> top_ps, float top_p, oparg::View<Token, 1, Size> out, long long* bad_logits,
       long long* bad_settings, int index_bits, float unit, bool has_own_seeds) {
    oparg::await_prior_kernels();
    const Size row = blockIdx.x, tokens = logits.dims[1];
    const Stretch<T, Word> whole{logits.data + row * logits.strides[0], nullptr, 0, tokens, true};
    temperature = of_row(temperatures, temperature, row);
    top_k = of_row(top_ks, top_k, row);
    top_p = of_row(top_ps, top_p, row);

    auto best = Entry<Word>::last();
    whole.each([&](Size, Entry<Word> entry) { best = pick(entry < best, entry, best); });
    constexpr unsigned capacity = (16 << 10) / sizeof(Entry<Word>);
    __shared__ Entry<Word> candidates[capacity];
    __shared__ unsigned found;
    candidates[threadIdx.x] = best;
    if (threadIdx.x == 0) found = 0;
    best = oparg::block_reduce(best, [](Entry<Word> a, Entry<Word> b) { return pick(a < b, a, b); });
    const Wide largest = Keys<T>::float_of(best.key, true);

    const bool are_settings_good = temperature >= 0 && isfinite(temperature) && top_k >= 0 && top_p >= 0 && top_p <= 1;
    if (!are_settings_good || !isfinite(largest)) {
        if (threadIdx.x == 0) {
            oparg::report(are_settings_good ? bad_logits : bad_settings, row);
            out(row) = 0;
        }
        return;
    }

    const bool is_greedy = temperature == 0 || top_k == 1 || top_p == 0;
    const Wide coldness = min(1 / Wide(temperature), std::numeric_limits<Wide>::max());
    const Philox philox{Size(of_row(seeds, seed, row)), Size(of_row(offsets, offset, row))};
    auto last = pick(is_greedy, best, Entry<Word>::last());
    // The best entries of `top_k` threads are among the row's, so none that comes after them can be kept.
    const bool narrows = top_k > 0 && 2 * Size(top_k) <= blockDim.x && tokens >= 16 * blockDim.x;
    auto stretch = narrows ? Stretch<T, Word>{nullptr, candidates, 0, blockDim.x, true} : whole;
#pragma unroll 1
    for (int stage = narrows ? Narrow : TopK; stage <= Draw && !is_greedy; ++stage) {
        if (stage == TopK && (top_k == 0 || Size(top_k) >= tokens)) continue;
        if (stage == TopP && top_p == 1) continue;
        const auto weigh = [&](Entry<Word> entry) -> Size {
            if (last < entry) return 0;
            if (stage <= TopK) return 1;
            const Wide logit = Keys<T>::float_of(entry.key, true);
            return Size(fmin(exp((logit - largest) * coldness), Wide(1)) * unit);
        };
        const auto choose = [&](Size total) -> Size {
            if (stage <= TopK) return top_k - 1;
            if (stage == TopP) return Size(ceil(double(total) * top_p)) - 1;
            const auto words = philox.words(has_own_seeds ? 0 : row);
            return __umul64hi(Size(words[0]) << 32 | words[1], total);
        };
        last = select_entry(stretch, index_bits, weigh, choose);
        if (stage != Narrow) continue;
        __syncthreads();
        whole.each([&](Size, Entry<Word> entry) {
            if (last < entry) return;
            const unsigned place = atomicAdd(&found, 1u);
            if (place < capacity) candidates[place] = entry;
        });
        __syncthreads();
        stretch.length = found;
        if (found == 0 || found > capacity) stretch = whole;
    }
    if (threadIdx.x == 0) out(row) = Token(last.index);
}
