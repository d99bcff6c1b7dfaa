// The 8-bit floats of HIP and of CUDA, alone and in twos and fours. They convert in software, and their constructors
// saturate.
#ifndef OPARG_HIP_HIP_FP8_H
#define OPARG_HIP_HIP_FP8_H

#include <hip/hip_bf16.h>
#include <oparg/numbers.h>

enum __hip_fp8_interpretation_t { __HIP_E4M3, __HIP_E5M2, __HIP_E4M3_FNUZ, __HIP_E5M2_FNUZ };
enum __hip_saturation_t { __HIP_NOSAT, __HIP_SATFINITE };
enum __nv_fp8_interpretation_t { __NV_E4M3, __NV_E5M2 };
enum __nv_saturation_t { __NV_NOSAT, __NV_SATFINITE };

namespace oparg::fp8 {

// The vendors differ in one thing: CUDA saturates an infinity too.
enum Vendor { hip, nv };

// `format` counts as both vendors' interpretations do.
template <class Number> OPARG_INLINE uint8_t encode(Number number, Vendor vendor, int format, bool saturates) {
    float x = encoding::to_odd_float(number);
    const float largest = format == __HIP_E4M3 ? 448 : format == __HIP_E4M3_FNUZ ? 240 : 57344;
    if (saturates && fabsf(x) > largest && (vendor == nv || !isinf(x))) x = copysignf(largest, x);
    switch (format) {
        // The encoding itself saturates what would round to more than 448.
        case __HIP_E4M3: return encoding::E4m3::encode(fabsf(x) > 464 ? copysignf(NAN, x) : x);
        case __HIP_E5M2: return encoding::E5m2::encode(x);
        case __HIP_E4M3_FNUZ: return encoding::E4m3Fnuz::encode(x);
        default: return encoding::E5m2Fnuz::encode(x);
    }
}

OPARG_INLINE float decode(uint8_t bits, int format) {
    switch (format) {
        case __HIP_E4M3: return encoding::E4m3::decode(bits);
        case __HIP_E5M2: return encoding::E5m2::decode(bits);
        case __HIP_E4M3_FNUZ: return encoding::E4m3Fnuz::decode(bits);
        default: return encoding::E5m2Fnuz::decode(bits);
    }
}

// What the types for one, two and four values inherit. The first value has the lowest byte.
template <Vendor Maker, int Format> struct One {
    uint8_t __x;
    One() = default;
    template <class Number, traits::when<traits::number<Number>> = 0>
    OPARG_INLINE One(Number x) : __x(encode(x, Maker, Format, true)) {}
    OPARG_INLINE One(__half x) : One(float(x)) {}
    OPARG_INLINE One(__hip_bfloat16 x) : One(float(x)) {}
    OPARG_INLINE operator float() const { return decode(__x, Format); }
    explicit OPARG_INLINE operator __half() const { return __half(decode(__x, Format)); }
};

template <Vendor Maker, int Format> struct Two {
    uint16_t __x;
    Two() = default;
    OPARG_INLINE Two(float2 v) : Two(v.x, v.y) {}
    OPARG_INLINE Two(double2 v) : Two(v.x, v.y) {}
    OPARG_INLINE Two(__half2 v) : Two(float(v.x), float(v.y)) {}
    OPARG_INLINE Two(__hip_bfloat162 v) : Two(float(v.x), float(v.y)) {}
    OPARG_INLINE operator float2() const { return make_float2(decode(__x, Format), decode(__x >> 8, Format)); }
    OPARG_INLINE operator __half2() const { return __floats2half2_rn(decode(__x, Format), decode(__x >> 8, Format)); }

private:
    template <class Real> OPARG_INLINE Two(Real low, Real high)
        : __x(encode(low, Maker, Format, true) | encode(high, Maker, Format, true) << 8) {}
};

template <Vendor Maker, int Format> struct Four {
    uint32_t __x;
    Four() = default;
    OPARG_INLINE Four(float4 v) : __x(join(make_float2(v.x, v.y), make_float2(v.z, v.w))) {}
    OPARG_INLINE Four(__half2 low, __half2 high) : __x(join(low, high)) {}
    OPARG_INLINE Four(__hip_bfloat162 low, __hip_bfloat162 high) : __x(join(low, high)) {}
    OPARG_INLINE operator float4() const {
        return make_float4(decode(__x, Format), decode(__x >> 8, Format), decode(__x >> 16, Format),
                           decode(__x >> 24, Format));
    }

private:
    static OPARG_INLINE uint32_t join(Two<Maker, Format> low, Two<Maker, Format> high) {
        return low.__x | uint32_t(high.__x) << 16;
    }
};

}  // namespace oparg::fp8

#define OPARG_TYPE(name, Base, vendor, format) \
    struct name : oparg::fp8::Base<oparg::fp8::vendor, format> { using Base::Base; };
#define OPARG_TYPES(vendor, suffix, format)                        \
    OPARG_TYPE(__##vendor##_fp8_##suffix, One, vendor, format)     \
    OPARG_TYPE(__##vendor##_fp8x2_##suffix, Two, vendor, format)   \
    OPARG_TYPE(__##vendor##_fp8x4_##suffix, Four, vendor, format)
OPARG_TYPES(hip, e4m3, __HIP_E4M3)
OPARG_TYPES(hip, e5m2, __HIP_E5M2)
OPARG_TYPES(hip, e4m3_fnuz, __HIP_E4M3_FNUZ)
OPARG_TYPES(hip, e5m2_fnuz, __HIP_E5M2_FNUZ)
OPARG_TYPES(nv, e4m3, __NV_E4M3)
OPARG_TYPES(nv, e5m2, __NV_E5M2)
#undef OPARG_TYPES
#undef OPARG_TYPE

// The functions take a `Value` or a `Pair`, which `Scalar` and `Both` turn into numbers.
#define OPARG_ENCODERS(vendor, name, Value, pair_name, Pair, Scalar, Both)                                      \
    OPARG_INLINE uint8_t __##vendor##_cvt_##name##_to_fp8(Value x, __##vendor##_saturation_t saturation,        \
                                                          __##vendor##_fp8_interpretation_t format) {           \
        return oparg::fp8::encode(double(Scalar(x)), oparg::fp8::vendor, format, saturation);                   \
    }                                                                                                           \
    OPARG_INLINE uint16_t __##vendor##_cvt_##pair_name##_to_fp8x2(Pair pair, __##vendor##_saturation_t saturation, \
                                                                  __##vendor##_fp8_interpretation_t format) {   \
        const Both both(pair);                                                                                  \
        return __##vendor##_cvt_##name##_to_fp8(both.x, saturation, format) |                                   \
               __##vendor##_cvt_##name##_to_fp8(both.y, saturation, format) << 8;                               \
    }
#define OPARG_FUNCTIONS(vendor)                                                                                 \
    using __##vendor##_fp8_storage_t = uint8_t;                                                                 \
    using __##vendor##_fp8x2_storage_t = uint16_t;                                                              \
    using __##vendor##_fp8x4_storage_t = uint32_t;                                                              \
    OPARG_ENCODERS(vendor, float, float, float2, float2, float, float2)                                         \
    OPARG_ENCODERS(vendor, double, double, double2, double2, double, double2)                                   \
    OPARG_ENCODERS(vendor, halfraw, __half_raw, halfraw2, __half2_raw, __half, __half2)                         \
    OPARG_ENCODERS(vendor, bfloat16raw, __hip_bfloat16_raw, bfloat16raw2, __hip_bfloat162_raw, __hip_bfloat16,  \
                   __hip_bfloat162)                                                                             \
    OPARG_INLINE __half_raw __##vendor##_cvt_fp8_to_halfraw(uint8_t bits, __##vendor##_fp8_interpretation_t format) { \
        return __half(oparg::fp8::decode(bits, format));                                                        \
    }                                                                                                           \
    OPARG_INLINE __half2_raw __##vendor##_cvt_fp8x2_to_halfraw2(uint16_t bits,                                  \
                                                                __##vendor##_fp8_interpretation_t format) {     \
        return __floats2half2_rn(oparg::fp8::decode(bits, format), oparg::fp8::decode(bits >> 8, format));      \
    }
OPARG_FUNCTIONS(hip)
OPARG_FUNCTIONS(nv)
#undef OPARG_FUNCTIONS
#undef OPARG_ENCODERS

#endif
