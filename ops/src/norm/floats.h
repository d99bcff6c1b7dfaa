// Short vectors, such as a norm's weights, whose dtype is known only at run time. `floats.rs` describes them.
#pragma once

// Contiguous f16, bf16 or f32, or absent.
template <class Bytes> struct Floats {
    Bytes* data;
    bool is_half, is_bf16;

    OPARG_INLINE float get(unsigned at, float if_absent) const {
        // No conversion waits inside a branch, so that the loads of several vectors overlap.
        float whole = if_absent;
        unsigned short bits = 0;
        if (data && !is_half) whole = reinterpret_cast<const float*>(data)[at];
        if (is_half) bits = reinterpret_cast<const unsigned short*>(data)[at];
        const float bf16 = oparg::bf16::from_bits(bits), f16 = oparg::f16::from_bits(bits);
        return is_bf16 ? bf16 : is_half ? f16 : whole;
    }

    OPARG_INLINE void set(unsigned at, float value) const {
        if (is_bf16) reinterpret_cast<oparg::bf16*>(data)[at] = value;
        else if (is_half) reinterpret_cast<oparg::f16*>(data)[at] = value;
        else if (data) reinterpret_cast<float*>(data)[at] = value;
    }
};

using InputFloats = Floats<const void>;
using OutputFloats = Floats<void>;

// One number, which a call gives in a tensor or as a scalar.
struct Coefficient {
    const float* tensor;
    float number;

    OPARG_INLINE float get() const { return tensor ? *tensor : number; }
};
