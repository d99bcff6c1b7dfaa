//! Copies and casts.

use oparg_core::{op_attr, op_input, op_output};
use oparg_runtime::{Device, Executor, Op, PlanArgs, Planner, Stream};
use oparg_tensor::{DataType, Result, Tensor, TensorRef};

use crate::dtypes::compute_type;
use crate::{elementwise, only};

/// Every dtype of whole bytes.
const CASTABLE: &[DataType] = DataType::ALL.split_at(DataType::F8E8M0 as usize + 1).0;

/// Copies `input` to `out`, broadcasting it and casting it to the dtype of `out`.
///
/// Floats round to nearest even. A float becomes an integer by truncating and saturating, with NaN as 0.
pub static COPY: Op = Op::new("copy", plan_copy).inputs(&["input"]).outputs(&["out"]).attrs(&["dtype"]).in_place(&[("out", "input")]);

/// Phase one of [`COPY`].
pub fn copy_get_workspace_size(device: &Device, input: &Tensor, out: &Tensor) -> Result<Executor> {
    COPY.get_workspace_size(device, (op_input!(input), op_output!(out)))
}

/// [`COPY`] in one call: a contiguous copy of `input` as `dtype`.
pub fn copy(stream: &Stream, input: &Tensor, dtype: DataType) -> Result<Tensor> {
    only(COPY.run(stream, (op_input!(input), op_attr!(dtype))))
}

fn plan_copy(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
    let input: TensorRef = args.input(0)?;
    let like = args.given_output(0)?.unwrap_or(*input.geometry());
    let out = plan.output(0, like.dims(), args.attr::<Option<DataType>>(0)?.unwrap_or(like.dtype()))?;
    if input.dtype() == out.dtype() {
        return plan.copy(input.broadcast_to(out.dims())?, out);
    }
    let (input, out) = (input.expect_dtype(CASTABLE)?, out.expect_dtype(CASTABLE)?);
    // SAFETY: the code is one assignment.
    unsafe { elementwise(plan, "y[0] = x[0];", compute_type(input.dtype()), (op_input!(input), op_output!(out))) }
}
