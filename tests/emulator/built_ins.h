#ifdef OPARG_AMD
typedef short Shorts __attribute__((ext_vector_type(2)));
typedef _Float16 Halves __attribute__((ext_vector_type(2)));
typedef int Resource __attribute__((ext_vector_type(4)));

__device__ Halves halves(i8 low, i8 high) { return {_Float16(low), _Float16(high)}; }

__device__ u32 raw_buffer_load(Resource, int, int, int) __asm("llvm.amdgcn.raw.buffer.load.i32");

__device__ u32 buffer_word(const void* start, int bytes, int offset) {
    const int format = WAVE == 64 ? 0x00020000 : 0x31004000;
    return raw_buffer_load(Resource{int(u64(start)), int(u64(start) >> 32), bytes, format}, offset, 0, 0);
}
#endif

__device__ i64 dot(u32 a, u32 b, int size, bool a_is_signed, bool b_is_signed) {
    auto element = [=](u32 word, int at, bool is_signed) {
        const i64 value = word >> at & ((1 << size) - 1);
        return is_signed && value >> (size - 1) ? value - (1 << size) : value;
    };
    i64 sum = 0;
    for (int at = 0; at < 32; at += size) sum += element(a, at, a_is_signed) * element(b, at, b_is_signed);
    return sum;
}

// Within the range of every 8-bit float, and often a tie.
__device__ float modest(u32 noise) { return ldexpf(i8(noise) | 1, -int(noise / 256 % 20)); }

struct Format {
    int mantissa, bias;
    // The codes from this one up, without their sign, are not finite.
    u32 end;

    __device__ float value(u32 code) const {
        const u32 size = code & 127, exponent = size >> mantissa, fraction = size % (1 << mantissa);
        float value = ldexpf(exponent ? fraction + (1 << mantissa) : 2 * fraction, int(exponent) - bias - mantissa);
        if (size >= end) value = size == 124 ? INFINITY : NAN;
        if (end == 128 && code == 128) value = NAN;
        return code & 128 ? -value : value;
    }

    // The nearest, found by trying all. A tie goes to the even one.
    __device__ u32 code(float wanted) const {
        u32 best = 0;
        for (u32 size = 1; size < end; ++size) {
            const float gain = fabsf(value(best) - fabsf(wanted)) - fabsf(value(size) - fabsf(wanted));
            if (gain > 0 || (gain == 0 && size % 2 == 0)) best = size;
        }
        return wanted < 0 && (best != 0 || end != 128) ? best | 128 : best;
    }
};

constexpr Format FNUZ8{3, 8, 128}, FNUZ5{2, 16, 128}, OCP8{3, 7, 127}, OCP5{2, 15, 124};
