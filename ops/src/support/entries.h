// What is sorted or ranked: an element's key and its index. No two entries of a row are equal, so they have one order,
// in which equal keys keep their places. `entries.rs` is the planner's side.
#pragma once

#include <type_traits>

#include "walk.h"

template <class Word> struct alignas(2 * sizeof(Word)) Entry {
    Word index, key;

    OPARG_INLINE bool operator<(const Entry& other) const {
        if constexpr (sizeof(Word) == 4) return (Size(key) << 32 | index) < (Size(other.key) << 32 | other.index);
        else return key < other.key || (key == other.key && index < other.index);
    }

    // It comes after any element's.
    static OPARG_INLINE Entry last() { return {~Word(0), ~Word(0)}; }
};

// `takes_first ? first : second`, for which AMD's compiler would put both on the stack.
template <class Word> OPARG_INLINE Entry<Word> pick(bool takes_first, Entry<Word> first, Entry<Word> second) {
    return {takes_first ? first.index : second.index, takes_first ? first.key : second.key};
}

// Unsigned keys that are in the order of the elements. NaNs are equal and above all else, and -0 equals 0.
template <class T> struct Keys {
    using Bits = std::conditional_t<(sizeof(T) > 4), Size, unsigned>;
    using Stored = std::conditional_t<sizeof(T) == 2, unsigned short, Bits>;
    static constexpr int bits = 8 * sizeof(T);
    static constexpr int mantissa = sizeof(T) == 8 ? 52 : sizeof(T) == 4 ? 23 : std::is_same_v<T, oparg::f16> ? 10 : 7;
    static constexpr Bits sign = Bits(1) << (bits - 1), all = sign | (sign - 1);

    static OPARG_INLINE Bits of(T value, bool is_descending) {
        Bits key;
        if constexpr (std::is_integral_v<T>) {
            key = (Bits(value) & all) ^ (T(-1) < T(0) ? sign : 0);
        } else {
            constexpr Bits infinity = (sign - 1) >> mantissa << mantissa;
            Stored stored;
            memcpy(&stored, &value, sizeof(T));
            const Bits magnitude = stored & (sign - 1);
            key = magnitude > infinity ? all : stored & sign ? sign - magnitude : sign + magnitude;
        }
        return key ^ (is_descending ? all : 0);
    }

    // The float that has this key.
    static OPARG_INLINE T float_of(Bits key, bool is_descending) {
        key ^= is_descending ? all : 0;
        const Stored stored = key < sign ? sign | (sign - key) : key - sign;
        T value;
        memcpy((void*)&value, &stored, sizeof(T));
        return value;
    }
};

// A stretch of a row, as entries: those that an earlier step made if there are any, and else those of its elements.
template <class T, class Word> struct Stretch {
    const T* elements;
    const Entry<Word>* entries;
    Size first, length;
    bool is_descending;

    OPARG_INLINE Entry<Word> entry_of(T value, Size position) const {
        return {Word(first + position), Keys<T>::of(value, is_descending)};
    }

    OPARG_INLINE Entry<Word> at(Size position) const {
        if (entries) return entries[first + position];
        return entry_of(oparg::load<1>(elements + first + position)[0], position);
    }

    // Entries that are `step` apart, whose loads are all under way at once. Those past the end are `last()`.
    template <int Count> OPARG_INLINE void load(Entry<Word> (&loaded)[Count], unsigned position, unsigned step) const {
        const auto fill = [&](auto get) {
#pragma unroll
            for (int at = 0; at < Count; ++at) {
                const unsigned own = position + at * step;
                loaded[at] = pick(own < unsigned(length), get(min(own, unsigned(length) - 1)), Entry<Word>::last());
            }
        };
        if (entries) fill([&](unsigned at) { return entries[first + at]; });
        else fill([&](unsigned at) { return entry_of(oparg::load<1>(elements + first + at)[0], at); });
    }

    // Calls `visit(position, entry)` for this thread's share.
    template <class Visit> OPARG_INLINE void each(Visit visit) const {
        if (entries) {
            for (Size position = threadIdx.x; position < length; position += blockDim.x) {
                visit(position, entries[first + position]);
            }
            return;
        }
        walk_row(elements + first, length, [&](Size position, auto values) {
#pragma unroll
            for (int lane = 0; lane < width_of<decltype(values)>; ++lane) {
                visit(position + lane, entry_of(values[lane], position + lane));
            }
        });
    }
};
