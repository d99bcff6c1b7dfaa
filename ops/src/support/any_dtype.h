// Loads and stores of a few evenly spaced elements whose dtype is known only at vector time. Ops of many operands use
// them, so that a new mix of dtypes compiles nothing. All threads take the same branch for the dtype.
#pragma once

using oparg::use_here;

using Size = unsigned long long;

// What a thread loads or stores at once.
template <class T> using Vector = oparg::Vector<T, VECTOR_LENGTH>;

// Dims and strides count elements, whatever their size.
template <int Rank> using Source = oparg::View<const unsigned char, Rank, Size>;
template <int Rank> using Target = oparg::View<unsigned char, Rank, Size>;

// An OCP float under a byte. It has no infinity and no NaN, so what is too large becomes its largest value.
template <int Exponent, int Mantissa> struct TinyFloat {
    static constexpr int sign = 1 << (Exponent + Mantissa);
    // The ranges of evenly spaced values. The spacing doubles from each to the next.
    static constexpr int binades = (1 << Exponent) - 1;
    // One over the smallest value.
    static constexpr int steps = 1 << ((1 << (Exponent - 1)) - 2 + Mantissa);
    unsigned char bits;

    TinyFloat() = default;
    template <class Real> OPARG_INLINE explicit TinyFloat(Real x) {
        const Real units = fabs(x) * steps;
        int binade = 0;
#pragma unroll
        for (int next = 1; next < binades; ++next) binade += units >= Real(1 << (Mantissa + next));
        const Real fields = Real(binade << Mantissa) + rint(units / Real(1 << binade));
        bits = (fields < sign ? int(fields) : sign - 1) | (copysign(Real(1), x) < 0 ? sign : 0);
    }
    OPARG_INLINE explicit operator float() const {
        const int fields = bits & (sign - 1), binade = max((fields >> Mantissa) - 1, 0);
        return float((fields - (binade << Mantissa)) << binade) * (bits & sign ? -1.0f / steps : 1.0f / steps);
    }
};

struct Int4 {
    unsigned char bits;

    Int4() = default;
    template <class Real> OPARG_INLINE explicit Int4(Real x) : bits(max(min(oparg::cast<int>(x), 7), -8) & 15) {}
    OPARG_INLINE explicit operator float() const { return float((bits ^ 8) - 8); }
};

// The C++ type and the bits of each number in Rust's `DataType`.
template <int Dtype> struct Format {
    using Type = oparg::TypeOf<Dtype>;
    static constexpr int bits = 8 * sizeof(Type);
};
template <class T, int Bits> struct PackedFormat {
    using Type = T;
    static constexpr int bits = Bits;
};
template <> struct Format<18> : PackedFormat<TinyFloat<2, 3>, 6> {};
template <> struct Format<19> : PackedFormat<TinyFloat<3, 2>, 6> {};
template <> struct Format<20> : PackedFormat<TinyFloat<2, 1>, 4> {};
template <> struct Format<21> : PackedFormat<Int4, 4> {};

template <class T> OPARG_INLINE bool is_one_access(const T* first, Size stride, int count) {
    return stride == 1 && count == VECTOR_LENGTH && uintptr_t(first) % alignof(Vector<T>) == 0;
}

template <class T> OPARG_INLINE Vector<T> load_whole(const T* first, Size stride, int count) {
    if (is_one_access(first, stride, count)) return oparg::load<VECTOR_LENGTH>(first);
    Vector<T> vector;
#pragma unroll
    for (int lane = 0; lane < VECTOR_LENGTH; ++lane) {
        vector[lane] = lane == 0 || (lane < count && stride != 0) ? first[lane * stride] : vector[0];
    }
    return vector;
}

template <class T, int Bits>
OPARG_INLINE Vector<T> load_packed(const unsigned char* data, Size offset, Size stride, int count) {
    Vector<T> vector;
    if (Bits == 4 && stride == 1 && count == VECTOR_LENGTH && (uintptr_t(data) * 2 + offset) % VECTOR_LENGTH == 0) {
        const auto bytes = oparg::load<VECTOR_LENGTH / 2>(data + offset / 2);
#pragma unroll
        for (int lane = 0; lane < VECTOR_LENGTH; ++lane) vector[lane].bits = bytes[lane / 2] >> lane % 2 * 4 & 15;
        return vector;
    }
#pragma unroll
    for (int lane = 0; lane < VECTOR_LENGTH; ++lane) {
        const Size bit = (offset + (lane < count ? lane : 0) * stride) * Bits;
        const unsigned bytes = data[bit / 8] | data[(bit + Bits - 1) / 8] << 8;
        vector[lane].bits = bytes >> bit % 8 & ((1 << Bits) - 1);
    }
    return vector;
}

// A CPU gains little from a copy of every dtype's code at each use, and would compile it for seconds.
#if OPARG_HOST
#define INLINE_ON_GPU __attribute__((noinline))
#else
#define INLINE_ON_GPU OPARG_INLINE
#endif

// Access to tensors of any dtype from First to Last.
template <int First, int Last> struct Dtypes {
    // Calls `visit` with the dtype's `Format`.
    template <class Visit> static OPARG_INLINE void dispatch(int dtype, Visit visit) {
        constexpr int middle = (First + Last) / 2;
        if constexpr (First == Last) visit(Format<First>());
        else if (dtype <= middle) Dtypes<First, middle>::dispatch(dtype, visit);
        else Dtypes<middle + 1, Last>::dispatch(dtype, visit);
    }

    // The `count` elements from `offset` on. There is at least one, and the lanes past them repeat the first.
    template <class Wide>
    static INLINE_ON_GPU Vector<Wide> load(int dtype, const unsigned char* data, Size offset, Size stride, int count) {
        Vector<Wide> values;
        dispatch(use_here(dtype), [&](auto format) {
            using T = typename decltype(format)::Type;
            constexpr int bits = decltype(format)::bits;
            if constexpr (bits < 8) values = oparg::convert<Wide>(load_packed<T, bits>(data, offset, stride, count));
            else values = oparg::convert<Wide>(load_whole(reinterpret_cast<const T*>(data) + offset, stride, count));
        });
        return values;
    }

    // A dtype under a byte is stored with a byte for each element.
    template <class Wide>
    static INLINE_ON_GPU void store(int dtype, unsigned char* data, Size offset, Size stride, int count,
                                    const Vector<Wide>& values) {
        dispatch(use_here(dtype), [&](auto format) {
            using T = typename decltype(format)::Type;
            T* first = reinterpret_cast<T*>(data) + offset;
            const auto vector = oparg::convert<T>(values);
            if (is_one_access(first, stride, count)) return oparg::store(first, vector);
#pragma unroll
            for (int lane = 0; lane < VECTOR_LENGTH; ++lane) {
                if (lane < count) first[lane * stride] = vector[lane];
            }
        });
    }
};

using AllDtypes = Dtypes<0, 21>;
using Integers = Dtypes<0, 8>;
using ByteFloats = Dtypes<13, 17>;
using PackedDtypes = Dtypes<18, 21>;
using AllFloats = Dtypes<9, 20>;
// f16, bf16, f32 and f64.
using PlainFloats = Dtypes<9, 12>;
