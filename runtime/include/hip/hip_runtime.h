// The real header brings these along, and existing kernels rely on it.
#ifndef OPARG_HIP_HIP_RUNTIME_H
#define OPARG_HIP_HIP_RUNTIME_H

#include <oparg/dialect.h>

#include <algorithm>
#include <climits>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>

#endif

// Outside the guard, as it follows NDEBUG.
#include <cassert>
