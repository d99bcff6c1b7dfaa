// For kernels that take the views of `Product` in `product.rs`. ACTIVATION names a function, or none.
#pragma once

#include "activations.h"

// Asking for only one resident block stops the compiler from putting off loads to save registers.
#define FEW_ROWS_BOUNDS __launch_bounds__(MAX_THREADS, 1)

using oparg::use_here;

using Index = unsigned long long;
template <class T> using Matrices = oparg::View<T, 3, Index>;

template <class T> OPARG_INLINE T bias_at(const Matrices<const T>& bias, Index batch, Index row, Index column) {
    return bias.data ? bias(batch, row, column) : T();
}

template <class T, class Wide> OPARG_INLINE T finish(Wide sum, T bias) {
    return oparg::cast<T>(ACTIVATION(sum + oparg::cast<Wide>(bias)));
}

// A kernel that is built for more rows than there are reads the first again, and drops the result.
template <class T> OPARG_INLINE Index row_or_first(const Matrices<T>& matrices, Index row) {
    return row < matrices.dims[1] ? row : 0;
}

// Most products have one batch, and a 64-bit division is slow.
OPARG_INLINE Index batch_of(Index index, Index per_batch) { return index < per_batch ? 0 : index / per_batch; }
