//! Arithmetic on each tensor of a list.

use oparg_core::{OpArg, OperandRef, op_input, op_output};
use oparg_macros::op;
use oparg_runtime::{Device, Executor, Out, Planner, Stream, TensorType};
use oparg_tensor::{Error, Result, Scalar, ScalarRef, Tensor, TensorRef};
use smallvec::SmallVec;

use super::arithmetic::{ADD_CODE, checked_alpha};
use super::formula::{Typing, wrapped};
use crate::support::dtypes::NUMBERS_AND_BOOL;
use crate::support::lists::Lists;

/// [`ADD`](crate::ADD) for each tensor of the list `input`, in few launches. `other` is a list of the
/// same length, or a scalar. The list `out` may be `input` or `other`.
#[op(in_place(out = input | other))]
pub fn foreach_add(
    plan: &mut Planner,
    #[dtypes(NUMBERS_AND_BOOL)] input: Vec<TensorRef>,
    #[dtypes(NUMBERS_AND_BOOL)] other: Vec<OperandRef>,
    #[default(1)] alpha: ScalarRef,
    #[arg(like(sums(&input, &other)?), follows(input, other))] out: Vec<Out>,
) -> Result<()> {
    let scalar = other.first().and_then(OperandRef::scalar);
    let other: Vec<_> = other.iter().filter_map(OperandRef::tensor).collect();
    let inputs = [&input[..], &other[..]];
    let lists = Lists { inputs: if scalar.is_some() { &inputs[..1] } else { &inputs }, outputs: &[&out] };
    for dtype in lists.dtypes() {
        let scalar = scalar.map(|scalar| wrapped(plan, scalar, dtype)).transpose()?;
        let alpha = checked_alpha(plan, alpha, dtype)?;
        let scalars: SmallVec<[_; 2]> = scalar.iter().chain([&alpha]).map(OpArg::new).collect();
        lists.launch(plan, ADD_CODE, dtype, &scalars)?;
    }
    Ok(())
}

fn sums(input: &[TensorType], other: &[TensorType]) -> Result<Vec<TensorType>> {
    if input.len() != other.len() && !other.first().is_some_and(TensorType::is_scalar) {
        let (expected, found) = (input.len(), other.len());
        return Err(Error::invalid(format!("`other` must have {expected} tensors, as `input` has, but has {found}")));
    }
    let pairs = input.iter().zip(other.iter().cycle());
    pairs.map(|(&input, &other)| Typing::Wrapping.output(&[input, other], None)).collect()
}

/// Phase one of [`FOREACH_ADD`] with a scalar.
pub fn foreach_add_scalar_get_workspace_size(
    device: &Device,
    input: &[&Tensor],
    other: Scalar,
    out: &[&Tensor],
) -> Result<Executor> {
    FOREACH_ADD.get_workspace_size(device, (op_input!(input, other), op_output!(out)))
}

/// [`FOREACH_ADD`] with a scalar, in one call.
pub fn foreach_add_scalar(stream: &Stream, input: &[&Tensor], other: Scalar) -> Result<Vec<Tensor>> {
    FOREACH_ADD.run(stream, op_input!(input, other))
}
