//! Short vectors, such as a norm's weights, whose dtype a kernel learns at run time. `floats.h` is its side of it.

use oparg_core::{op_input, op_output};
use oparg_runtime::{Fields, Planner};
use oparg_tensor::{DataType, Result, TensorRef};

use crate::COPY;
use crate::support::coefficient::Coefficient;

pub(super) const HEADER: (&str, &str) = ("floats.h", include_str!("floats.h"));

/// Whether the kernels for GPUs take these: `large` tensors of one dtype, and nothing in f64.
pub(super) fn are_usual(plan: &Planner, large: &[TensorRef], small: &[Option<TensorRef>]) -> bool {
    plan.device().info().warp_size > 1
        && large.iter().all(|tensor| tensor.dtype() == large[0].dtype())
        && large.iter().chain(small.iter().flatten()).all(|tensor| tensor.dtype() != DataType::F64)
}

fn described(tensor: Option<TensorRef>) -> Fields {
    let dtype = tensor.map_or(DataType::F32, |tensor| tensor.dtype());
    Fields::new().attr("is_half", dtype != DataType::F32).attr("is_bf16", dtype == DataType::BF16)
}

/// The header's `InputFloats`.
pub(super) fn input(plan: &mut Planner, tensor: Option<TensorRef>) -> Result<Fields> {
    Ok(described(tensor).input("data", tensor.map(|tensor| plan.contiguous(tensor)).transpose()?))
}

/// The header's `OutputFloats`.
pub(super) fn output(plan: &mut Planner, tensor: Option<TensorRef>) -> Result<Fields> {
    Ok(described(tensor).output("data", tensor.map(|tensor| plan.contiguous_target(tensor)).transpose()?))
}

/// An input as contiguous f32, which statistics nearly always are.
pub(super) fn widened(plan: &mut Planner, tensor: Option<TensorRef>) -> Result<Option<TensorRef>> {
    let Some(tensor) = tensor else { return Ok(None) };
    if tensor.dtype() == DataType::F32 {
        return plan.contiguous(tensor).map(Some);
    }
    let cast = plan.temporary(DataType::F32, tensor.dims())?;
    plan.call(&COPY, (op_input!(tensor), op_output!(cast)))?;
    Ok(Some(cast))
}

/// The header's `Coefficient`.
pub(super) fn coefficient(given: Coefficient) -> Fields {
    Fields::new().input("tensor", given.tensor).input("number", given.number)
}
