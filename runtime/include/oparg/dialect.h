// HIP's built-ins, on every target. Every kernel pays for this header, so it stays small.
#ifndef OPARG_DIALECT_H
#define OPARG_DIALECT_H

#if defined(OPARG_AMD)
#include <oparg/amd.h>
#elif defined(OPARG_NVIDIA)
#include <oparg/nvidia.h>
#elif defined(OPARG_HOST)
#include <oparg/host/language.h>

#include <oparg/host/atomics.h>
#include <oparg/host/intrinsics.h>
#include <oparg/host/math.h>
#include <oparg/host/sync.h>
#include <oparg/host/teams.h>
#ifdef OPARG_WATCHED
#include <oparg/host/watch.h>
#endif
#else
#error "define one of OPARG_AMD, OPARG_NVIDIA and OPARG_HOST"
#endif

// A host device with warps takes the paths of the GPU that it stands for. The macros that promise a GPU's own
// instructions, such as `__CUDA_ARCH__` and `__AMDGCN__`, stay undefined there.
#ifndef OPARG_NO_PLATFORM_MACROS
#if defined(OPARG_HOST) && OPARG_WARP_SIZE == 64
#define __HIP_PLATFORM_AMD__ 1
#define __HIPCC__ 1
#elif defined(OPARG_HOST) && OPARG_WARP_SIZE == 32
#define __HIP_PLATFORM_NVIDIA__ 1
#define __CUDACC__ 1
#elif defined(OPARG_NVIDIA) && !defined(__HIP_PLATFORM_NVIDIA__)
#define __HIP_PLATFORM_NVIDIA__ 1
#endif
#if (defined(OPARG_AMD) || OPARG_WARP_SIZE == 64) && !defined(__AMDGCN_WAVEFRONT_SIZE)
#define __AMDGCN_WAVEFRONT_SIZE OPARG_WARP_SIZE
#endif
#if (defined(OPARG_AMD) || OPARG_WARP_SIZE == 64) && !defined(__AMDGCN_WAVEFRONT_SIZE__)
#define __AMDGCN_WAVEFRONT_SIZE__ OPARG_WARP_SIZE
#endif
#endif

#ifndef hipThreadIdx_x
#define hipThreadIdx_x (threadIdx.x)
#define hipThreadIdx_y (threadIdx.y)
#define hipThreadIdx_z (threadIdx.z)
#define hipBlockIdx_x (blockIdx.x)
#define hipBlockIdx_y (blockIdx.y)
#define hipBlockIdx_z (blockIdx.z)
#define hipBlockDim_x (blockDim.x)
#define hipBlockDim_y (blockDim.y)
#define hipBlockDim_z (blockDim.z)
#define hipGridDim_x (gridDim.x)
#define hipGridDim_y (gridDim.y)
#define hipGridDim_z (gridDim.z)
#endif

#ifndef HIP_DYNAMIC_SHARED
#define HIP_DYNAMIC_SHARED(type, name) extern __shared__ type name[];
#endif

#ifndef NULL
#define NULL __null
#endif

#ifndef INFINITY
#ifdef OPARG_NVIDIA
#define INFINITY (__builtin_bit_cast(float, 0x7f800000u))
#define NAN (__builtin_bit_cast(float, 0x7fc00000u))
#else
#define INFINITY (__builtin_inff())
#define NAN (__builtin_nanf(""))
#endif
#endif

#ifdef OPARG_RARE_BUILT_INS
#include <oparg/rare.h>
#endif

#endif
