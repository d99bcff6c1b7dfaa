//! Planning for kernels that take dtypes at run time. `any_dtype.h` is their side of it.

use oparg_runtime::{Instance, Planner, Platform};
use oparg_tensor::{DataType, MAX_RANK, TensorRef};
use smallvec::SmallVec;

pub(crate) const HEADERS: &[(&str, &str)] = &[("any_dtype.h", include_str!("any_dtype.h"))];
pub(crate) const NARROW_HEADER: (&str, &str) = ("narrow.h", include_str!("narrow.h"));

/// The most elements that a thread loads or stores at once.
pub(crate) const VECTOR_LENGTH: usize = 8;

/// `kernel` with what the header needs defined.
pub(crate) fn with_defines(kernel: Instance) -> Instance {
    kernel.define("VECTOR_LENGTH", VECTOR_LENGTH)
}

/// The number by which a kernel knows the dtype of each tensor. That of an absent one is never used.
pub(crate) fn dtype_numbers<const N: usize>(tensors: [Option<TensorRef>; N]) -> [i64; N] {
    tensors.map(|tensor| tensor.map_or(DataType::F32, |tensor| tensor.dtype()) as i64)
}

/// The header's name for a set that holds this dtype. AMD's code for all of them would be twice its instruction cache.
pub(crate) fn dtype_set(plan: &Planner, dtype: DataType) -> &'static str {
    match dtype.bits() {
        _ if plan.device().info().platform != Platform::Amd => "AllDtypes",
        ..8 => "PackedDtypes",
        _ if !dtype.is_float() => "Integers",
        8 => "ByteFloats",
        _ => "PlainFloats",
    }
}

/// The axes of `tensor` from the outermost in memory to the innermost, after those of size 1.
pub(crate) fn memory_order(tensor: TensorRef) -> SmallVec<[usize; MAX_RANK]> {
    let mut order: SmallVec<[_; MAX_RANK]> = (0..tensor.rank()).collect();
    order.sort_by_key(|&axis| (tensor.dims()[axis] > 1, std::cmp::Reverse(tensor.strides()[axis])));
    order
}
