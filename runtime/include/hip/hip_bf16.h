// `__hip_bfloat16` and `__hip_bfloat162`, also under CUDA's names.
#ifndef OPARG_HIP_HIP_BF16_H
#define OPARG_HIP_HIP_BF16_H

#include <hip/hip_fp16.h>

// The guard of AMD's own header, in case hiprtc has it built in.
#ifndef _HIP_INCLUDE_HIP_AMD_DETAIL_HIP_BF16_H_
OPARG_HALF_FAMILY(__hip_bfloat16, __hip_bfloat162, oparg::encoding::Bfloat, bfloat16)
OPARG_RARE_HALF_FUNCTIONS(__hip_bfloat16, __hip_bfloat162, oparg::encoding::Bfloat, bfloat16)
#endif

using __nv_bfloat16 = __hip_bfloat16;
using __nv_bfloat162 = __hip_bfloat162;
using __nv_bfloat16_raw = __hip_bfloat16_raw;
using __nv_bfloat162_raw = __hip_bfloat162_raw;
using nv_bfloat16 = __hip_bfloat16;
using nv_bfloat162 = __hip_bfloat162;

#endif
