// `hip_bfloat16`, the older of HIP's two bfloat16 types. hiprtc has it built in.
#ifndef OPARG_HIP_HIP_BFLOAT16_H
#define OPARG_HIP_HIP_BFLOAT16_H

#include <oparg/dialect.h>

#ifndef OPARG_AMD
#include <oparg/half_family.h>

struct hip_bfloat16 {
    enum truncate_t { truncate };

    uint16_t data;

    hip_bfloat16() = default;
    explicit OPARG_INLINE hip_bfloat16(float x) : data(oparg::encoding::Bfloat::encode(x)) {}
    explicit OPARG_INLINE hip_bfloat16(float x, truncate_t) : data(__float_as_uint(x) >> 16 | (x != x ? 0x40 : 0)) {}
    OPARG_INLINE hip_bfloat16& operator=(float x) { return *this = hip_bfloat16(x); }
    OPARG_INLINE operator float() const { return oparg::encoding::Bfloat::decode(data); }

    static OPARG_INLINE hip_bfloat16 round_to_bfloat16(float x) { return hip_bfloat16(x); }
    static OPARG_INLINE hip_bfloat16 round_to_bfloat16(float x, truncate_t) { return hip_bfloat16(x, truncate); }
};
OPARG_HALF_OPERATORS(hip_bfloat16, oparg::encoding::Bfloat)
#endif

#endif
