// The lengths, offsets and page numbers that say where sequences lie. `indices.rs` is the planner's side.
#pragma once

#include "divisor.h"

// A vector or matrix of i32 or i64. Few are read, so one kernel serves both.
struct Integers {
    const void* data;
    long long strides[2];
    bool is_wide;

    OPARG_INLINE const void* address(long long row, long long column = 0) const {
        return (const char*)data + (row * strides[0] + column * strides[1]) * (is_wide ? 8 : 4);
    }

    OPARG_INLINE long long operator()(long long row, long long column = 0) const {
        return is_wide ? *(const long long*)address(row, column) : *(const int*)address(row, column);
    }

    // The same in two steps, of which only the second waits for the load.
    struct Stored { int low, high; };

    OPARG_INLINE Stored stored(long long row, long long column) const {
        const int* const words = (const int*)address(row, column);
        return {words[0], words[is_wide]};
    }

    OPARG_INLINE long long value_of(Stored stored) const {
        return is_wide ? stored.high * (1ll << 32) + unsigned(stored.low) : stored.low;
    }
};

struct RowRange {
    unsigned start, count;
};

// Where the sequences of a packed tensor start. It has `rows` rows, and a sequence has at most `longest`.
struct Offsets {
    Integers numbers;
    // A number times `multiplier` counts elements, of which a row has `row_stride`.
    long long multiplier, row_stride, rows, longest;
    bool cuts_long_sequences;
    long long* fault;

    // The row at which entry `index` points, or -1.
    OPARG_INLINE long long row_at(unsigned index) const {
        const long long number = numbers(index);
        if (multiplier == row_stride) return number < 0 ? -1 : number;
        const bool fits = number >= 0 && number <= 0x7fffffffffffffff / multiplier;
        return fits && number * multiplier % row_stride == 0 ? number * multiplier / row_stride : -1;
    }

    // The rows of a sequence that has `length` of them. If they are not all there, that is reported and it has none.
    OPARG_INLINE RowRange with_length(unsigned batch, long long length) const {
        const long long start = row_at(batch);
        if (length == 0) return {0, 0};
        if (start >= 0 && length <= rows - start) return {unsigned(start), unsigned(length)};
        oparg::report(fault, numbers(batch));
        return {0, 0};
    }

    // Likewise, for one that has `lengths`, or else ends where the next starts.
    OPARG_INLINE RowRange find(unsigned batch, const Integers& lengths) const {
        if (lengths.data) return with_length(batch, min(max(lengths(batch), 0ll), longest));
        const long long start = row_at(batch), end = row_at(batch + 1);
        const bool fits = cuts_long_sequences || (end - start <= longest && end <= rows);
        if (start >= 0 && end >= start && fits) return with_length(batch, min(end - start, longest));
        oparg::report(fault, numbers(start < 0 ? batch : batch + 1));
        return {0, 0};
    }
};

// The pages of each sequence, in order. There are `count` pages of `size` positions.
struct PageTable {
    Integers numbers;
    Divisor size;
    unsigned count;
    long long* fault;

    // A number that is no page's is reported, and gives -1.
    OPARG_INLINE int checked(long long number) const {
        if ((unsigned long long)number < count) return number;
        oparg::report(fault, number);
        return -1;
    }

    OPARG_INLINE int page_at(unsigned batch, unsigned position) const {
        return checked(numbers(batch, size.quotient(position)));
    }
};

// How many positions each paged sequence has.
struct PagedLengths {
    Integers numbers;
    long long capacity;
    long long* fault;

    // A length that the table has no room for is reported, and gives 0.
    OPARG_INLINE unsigned operator()(unsigned batch) const {
        const long long length = numbers.data ? numbers(batch) : capacity;
        if (length >= 0 && length <= capacity) return length;
        oparg::report(fault, length);
        return 0;
    }
};
