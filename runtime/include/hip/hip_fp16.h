// `__half` and `__half2`. hiprtc has them built in.
#ifndef OPARG_HIP_HIP_FP16_H
#define OPARG_HIP_HIP_FP16_H

#include <oparg/dialect.h>

#ifndef OPARG_AMD
#include <oparg/half_family.h>

OPARG_HALF_FAMILY(__half, __half2, oparg::encoding::Half, half)
using half = __half;
using half2 = __half2;
#endif

#endif
