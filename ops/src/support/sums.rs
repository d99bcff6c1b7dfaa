//! The type that a long sum is kept in.

use oparg_tensor::DataType;

use crate::support::dtypes::compute_type;

/// The most terms that a kernel adds one after another in f32. The rounding error grows with their number.
pub(crate) const MAX_F32_TERMS: usize = 1024;

/// The type in which one thread adds up this many `terms` of `dtype`.
pub(crate) fn sum_type(dtype: DataType, terms: usize) -> DataType {
    if dtype.is_float() && terms > MAX_F32_TERMS { DataType::F64 } else { compute_type(dtype) }
}
