#include "attention.h"
#include "dropout.h"

// `kept` may have fewer batch entries, heads or positions than the scores, and then gets the first.
template <class T, class Index> __global__ void list_kept(Dropout dropout, bool drops, size_t heads, Heads<T, Index> kept) {
    oparg::await_prior_kernels();
    for (Index index : oparg::indices(kept.size())) {
        const auto at = kept.position(index);
        kept[at] = oparg::cast<T>(!drops || dropout.keeps(at[0] * heads + at[1], at[2], at[3]) ? 1.f : 0.f);
    }
}
