// `__half` and `__half2`. hiprtc has them built in.
#ifndef OPARG_HIP_HIP_FP16_H
#define OPARG_HIP_HIP_FP16_H

#include <oparg/half_family.h>

#ifndef OPARG_AMD
OPARG_HALF_FAMILY(__half, __half2, oparg::encoding::Half, half)
using half = __half;
using half2 = __half2;
#endif
OPARG_RARE_HALF_FUNCTIONS(__half, __half2, oparg::encoding::Half, half)

#endif
