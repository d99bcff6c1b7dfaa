//! Arithmetic on each tensor of a list.

use oparg_core::{op_input, op_output};
use oparg_runtime::{Device, Executor, Op, PlanArgs, Planner, Stream, params};
use oparg_tensor::{Result, Scalar, ScalarRef, Tensor, TensorRef};
use smallvec::SmallVec;

use crate::pointwise::arithmetic::{ADD_CODE, checked_alpha};
use crate::pointwise::formula::{common_type, tensors, wrapped};
use crate::support::dtypes::NUMBERS_AND_BOOL;
use crate::support::elementwise::broadcast_dims;
use crate::support::lists::{Lists, expect_len};
use crate::support::operand::OperandRef;

/// [`ADD`](crate::ADD) for each tensor of the list `input`, in few launches. `other` is a list of the
/// same length, or a scalar. The list `out` may be `input` or `other`.
pub static FOREACH_ADD: Op = Op::new("foreach_add", plan_foreach_add)
    .params(params![input: Tensors, other: TensorsOrScalar, alpha: Scalar? => out: Tensors])
    .in_place(&[("out", "input"), ("out", "other")]);

/// Phase one of [`FOREACH_ADD`] with a list.
pub fn foreach_add_get_workspace_size(
    device: &Device,
    input: &[&Tensor],
    other: &[&Tensor],
    alpha: Scalar,
    out: &[&Tensor],
) -> Result<Executor> {
    FOREACH_ADD.get_workspace_size(device, (op_input!(input, other, alpha), op_output!(out)))
}

/// [`FOREACH_ADD`] with a list, in one call.
pub fn foreach_add(stream: &Stream, input: &[&Tensor], other: &[&Tensor], alpha: Scalar) -> Result<Vec<Tensor>> {
    FOREACH_ADD.run(stream, op_input!(input, other, alpha))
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

fn plan_foreach_add(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
    let (input, scalar) = (args.input::<Vec<TensorRef>>(0)?, args.input::<ScalarRef>(1).ok());
    let mut inputs = vec![input];
    if scalar.is_none() {
        inputs.push(args.input(1)?);
        expect_len("other", &inputs[1], "input", inputs[0].len())?;
    }
    let result_at = |index: usize| {
        let entry = inputs.iter().map(|list| list[index].expect_dtype(NUMBERS_AND_BOOL).map(OperandRef::Tensor));
        let operands: SmallVec<[_; 2]> = entry.chain(scalar.map(OperandRef::Scalar).map(Ok)).collect::<Result<_>>()?;
        Ok((broadcast_dims(&tensors(&operands))?, common_type(&operands)))
    };
    let results = (0..inputs[0].len()).map(result_at).collect::<Result<Vec<_>>>()?;
    let out = plan.output_list(0, results.iter().map(|(dims, dtype)| (&dims[..], *dtype)))?;

    let inputs: SmallVec<[_; 2]> = inputs.iter().map(Vec::as_slice).collect();
    let (lists, alpha) = (Lists { inputs: &inputs, outputs: &[&out] }, args.input(2)?);
    for dtype in lists.dtypes() {
        let other = scalar.map(|scalar| wrapped(plan, scalar, dtype).map(OperandRef::Scalar)).transpose()?;
        let scalars: SmallVec<[_; 2]> = other.into_iter().chain([checked_alpha(plan, alpha, dtype)?]).collect();
        lists.launch(plan, ADD_CODE, dtype, &scalars)?;
    }
    Ok(())
}
