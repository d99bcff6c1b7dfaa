#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>

#include <cstdint>
#include <type_traits>

using i8 = int8_t;
using u8 = uint8_t;
using i16 = int16_t;
using u16 = uint16_t;
using i32 = int32_t;
using u32 = uint32_t;
using i64 = int64_t;
using u64 = uint64_t;

// The low bytes of `from`, as another type.
template <class To, class From> __device__ To bits(From from) {
    To to{};
    __builtin_memcpy(&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
    return to;
}

// A row holds each float as a double.
template <class T> __device__ T as(u64 number) {
    if constexpr (std::is_integral<T>::value) return T(number);
    else if constexpr (sizeof(T) == 8) return bits<double>(number);
    else return T(float(bits<double>(number)));
}

// A float becomes a double, and all NaNs become one.
template <class T> __device__ u64 canonical(T value) {
    if constexpr (std::is_integral<T>::value) return u64(value);
    else if constexpr (sizeof(T) < 4) return canonical(float(value));
    else return value != value ? ~0ull : bits<u64>(double(value));
}

template <class T> __device__ T limited(i64 value) {
    const i64 least = T(-1) < 0 ? -(1ll << (8 * sizeof(T) - 1)) : 0, greatest = least + (1ll << (8 * sizeof(T))) - 1;
    return T(value < least ? least : value > greatest ? greatest : value);
}
