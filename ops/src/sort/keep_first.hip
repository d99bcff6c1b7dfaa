#include "selection.h"

// Cuts each row into `parts`, and keeps the first `count` entries of each part's sorted order. They are written in any
// order, since a sort follows. The entries are `given`, or else those of `input`.
template <class T, class Word>
__global__ void __launch_bounds__(1024)
keep_first(oparg::View<const T, 2, Size> input, const void* given, void* kept, Size length, unsigned parts,
           unsigned count, int index_bits, bool is_descending) {
    oparg::await_prior_kernels();
    __shared__ unsigned written;
    if (threadIdx.x == 0) written = 0;
    const Size row = blockIdx.x / parts, part = blockIdx.x % parts, span = length / parts, first = part * span;
    const Entry<Word>* entries = given ? static_cast<const Entry<Word>*>(given) + row * length : nullptr;
    const Stretch<T, Word> stretch{input.data + row * input.strides[0], entries, first,
                                   part + 1 < parts ? span : length - first, is_descending};
    const auto weigh = [](Entry<Word>) { return Size(1); };
    const auto last = select_entry(stretch, index_bits, weigh, [count](Size) { return Size(count - 1); });

    Entry<Word>* own = static_cast<Entry<Word>*>(kept) + Size(blockIdx.x) * count;
    stretch.each([&](Size, Entry<Word> entry) {
        if (last < entry) return;
        const unsigned place = atomicAdd(&written, 1u);
        if (place < count) own[place] = entry;
    });
}
