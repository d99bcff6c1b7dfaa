// Several neighbouring elements, moved with as few instructions as possible.
#ifndef OPARG_VECTOR_H
#define OPARG_VECTOR_H

#include <oparg/numbers.h>

namespace oparg {

// Width is a power of two.
template <class T, int Width> struct alignas(sizeof(T) * Width < 16 ? sizeof(T) * Width : 16) Vector {
    T data[Width];
    OPARG_INLINE T& operator[](int index) { return data[index]; }
    OPARG_INLINE T operator[](int index) const { return data[index]; }
};

// The address must be aligned as the vector is: see `TensorRef::is_vectorizable`.
template <int Width, class T> OPARG_INLINE Vector<T, Width> load(const T* address) {
    if constexpr (traits::same<T, bool>) {
        // As in `cast`, any byte but 0 is true.
        const auto bytes = load<Width>(reinterpret_cast<const unsigned char*>(address));
        Vector<bool, Width> truths;
#pragma unroll
        for (int i = 0; i < Width; ++i) truths[i] = bytes[i] != 0;
        return truths;
    } else {
        return *reinterpret_cast<const Vector<T, Width>*>(address);
    }
}

template <class T, int Width> OPARG_INLINE void store(T* address, const Vector<T, Width>& values) {
    *reinterpret_cast<Vector<T, Width>*>(address) = values;
}

// `cast` for each element.
template <class To, class From, int Width> OPARG_INLINE Vector<To, Width> convert(const Vector<From, Width>& from) {
    Vector<To, Width> to;
    if constexpr (traits::same<From, float> && Width % 2 == 0) {
#pragma unroll
        for (int i = 0; i < Width; i += 2) cast2(from[i], from[i + 1], &to[i]);
    } else if constexpr (traits::same<From, bf16> && traits::same<To, float> && Width > 1) {
        // One instruction for each, as the upper half of a word is already in place.
        unsigned words[Width / 2];
        memcpy(words, &from, sizeof(words));
#pragma unroll
        for (int i = 0; i < Width; ++i) to[i] = __uint_as_float(i % 2 ? words[i / 2] & 0xffff0000 : words[i / 2] << 16);
    } else {
#pragma unroll
        for (int i = 0; i < Width; ++i) to[i] = cast<To>(from[i]);
    }
    return to;
}

}  // namespace oparg

#endif
