// What the sorting kernels share. `sorting.rs` is the planner's side.
#pragma once

#include "entries.h"

template <class T> using Rows = oparg::View<T, 2, Size>;

// A row's entries: those `given`, or else those of `input`.
template <class Word, class T>
OPARG_INLINE Stretch<T, Word> row_of(const Rows<const T>& input, const void* given, Size row, Size length,
                                     bool is_descending) {
    const Entry<Word>* entries = given ? static_cast<const Entry<Word>*>(given) + row * length : nullptr;
    return {input.data + row * input.strides[0], entries, 0, length, is_descending};
}

// Where sorted entries go: to `entries` if that is present, and else the first of each row to the op's outputs.
template <class T, class Word> struct Results {
    const Rows<const T>& input;
    const Rows<T>& values;
    const Rows<long long>& indices;
    Entry<Word>* entries;
    Size length;

    OPARG_INLINE void put(Size row, Size column, Entry<Word> entry) const {
        if (entries) {
            entries[row * length + column] = entry;
        } else if (column < indices.dims[1]) {
            // A key has lost the sign of a zero and the bits of a NaN, so the element is read again.
            const Size index = min(Size(entry.index), input.dims[1] - 1);
            indices(row, column) = index;
            if (values.data) values(row, column) = input(row, index);
        }
    }
};
