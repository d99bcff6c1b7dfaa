// What the kernels that read a KV cache share.
#pragma once

#include "attention.h"

// How much of a sequence a query sees.
template <class Index> struct Extent {
    bool is_valid;
    // Positions in the cache before this call.
    Index cached;
    // Positions that the query attends to: cached ones, and then new ones.
    Index visible;
};

// The queries are the last positions of the sequence. With a length out of range they see nothing.
template <class Index>
OPARG_INLINE Extent<Index> extent_of(long long length, Index capacity, Index added, Index queries, Index position) {
    if (length < 0 || length > (long long)capacity - (long long)added) return {false, 0, 0};
    const Index total = Index(length) + added, later = queries - 1 - position;
    return {true, Index(length), total > later ? total - later : 0};
}

// Chooses between two heads, but for the number of columns. It goes field by field, so that both can stay in registers.
template <class Input> OPARG_INLINE Input either(bool is_first, Input first, Input second) {
    return {is_first ? first.data : second.data, is_first ? first.positions : second.positions,
            second.columns, is_first ? first.position_stride : second.position_stride,
            is_first ? first.column_stride : second.column_stride};
}
