//! Binary arithmetic.

use oparg_core::{op_input, op_output};
use oparg_runtime::{Device, Executor, Op, PlanArgs, Planner, Stream};
use oparg_tensor::{Result, Scalar, ScalarRef, Tensor, TensorRef};

use crate::dtypes::{NUMBERS_AND_BOOL, compute_type, result_type};
use crate::elementwise::{broadcast_dims, elementwise};
use crate::only;

/// `input + alpha * other`, with broadcasting.
pub static ADD: Op = Op::new("add", plan_add).inputs(&["input", "other", "alpha"]).outputs(&["out"]).in_place(&[("out", "input"), ("out", "other")]);

/// Phase one of [`ADD`].
pub fn add_get_workspace_size(device: &Device, input: &Tensor, other: &Tensor, alpha: Scalar, out: &Tensor) -> Result<Executor> {
    ADD.get_workspace_size(device, (op_input!(input, other, alpha), op_output!(out)))
}

/// [`ADD`] in one call.
pub fn add(stream: &Stream, input: &Tensor, other: &Tensor, alpha: Scalar) -> Result<Tensor> {
    only(ADD.run(stream, op_input!(input, other, alpha)))
}

fn plan_add(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
    let input = args.input::<TensorRef>(0)?.expect_dtype(NUMBERS_AND_BOOL)?;
    let other = args.input::<TensorRef>(1)?.expect_dtype(NUMBERS_AND_BOOL)?;
    let alpha: ScalarRef = args.input(2)?;
    let out = plan.output(0, &broadcast_dims(&[input, other])?, result_type(&[input, other]))?;
    // SAFETY: the code is plain arithmetic.
    unsafe { elementwise(plan, "y[0] = x[0] + x[2] * x[1];", compute_type(out.dtype()), (op_input!(input, other, alpha), op_output!(out))) }
}
