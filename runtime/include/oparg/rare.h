// The built-ins that few kernels use. The runtime defines OPARG_RARE_BUILT_INS only for a kernel that does not compile
// without them, so that the others pay nothing.
//
// All are templates. Where the compiler or the kernel has its own function of the name, that one is preferred.
#ifndef OPARG_RARE_H
#define OPARG_RARE_H

#ifdef OPARG_AMD
#include <oparg/rare/amd_corrections.h>
#endif

#include <oparg/rare/atomics.h>
#include <oparg/rare/cache_hints.h>
#include <oparg/rare/integers.h>
#include <oparg/rare/language.h>
#include <oparg/rare/math.h>
#include <oparg/rare/vectors.h>
#include <oparg/rare/warp.h>

#endif
