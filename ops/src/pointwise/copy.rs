//! Copies, casts and fills.

use oparg_core::{op_attr, op_input, op_output};
use oparg_runtime::{Device, Executor, Op, PlanArgs, Planner, Stream, params};
use oparg_tensor::{DataType, Error, ErrorKind, Result, Scalar, ScalarRef, Tensor, TensorRef};

use crate::pointwise::formula::truth_of;
use crate::support::dtypes::{NUMBERS_AND_BOOL, compute_type, promote_with_scalar};
use crate::support::rescale::{Destination, Scaling, rescale};
use crate::{elementwise, only};

/// Copies `input` to `out`, broadcasting it and casting it to the dtype of `out`.
///
/// Floats round to nearest even. A float becomes an integer by truncating and saturating, with NaN as 0.
/// The dtypes under a byte always saturate.
pub static COPY: Op = Op::new("copy", plan_copy)
    .params(params![input: Tensor, dtype: DataType? => out: Tensor])
    .in_place(&[("out", "input")]);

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
    let given = args.given_output(0)?;
    let like = given.unwrap_or(*input.geometry());
    let out = plan.output(0, like.dims(), args.attr::<Option<DataType>>(0)?.unwrap_or(like.dtype()))?;
    let is_packed = input.dtype().bits().min(out.dtype().bits()) < 8;
    if input.dtype() == out.dtype() {
        let copied = plan.copy(input.broadcast_to(out.dims())?, out);
        // That moves whole bytes, which the rows of a packed view may not be.
        if copied.is_ok() || !is_packed {
            return copied;
        }
    }
    if is_packed {
        let destination = Destination { tensor: out, is_given: given.is_some() };
        return rescale(plan, input.broadcast_to(out.dims())?, Scaling::None, None, destination);
    }
    // SAFETY: the code is one assignment.
    unsafe { elementwise(plan, "y[0] = x[0];", compute_type(input.dtype()), (op_input!(input), op_output!(out))) }
}

/// Sets each element of `out` to the scalar `value`. A float is truncated for an integer dtype, which it must then fit.
///
/// A call that leaves `out` to be allocated gives its `size`, and may give its `dtype`, as for `torch.full`.
pub static FILL: Op =
    Op::new("fill", plan_fill).params(params![value: Scalar, size: Ints?, dtype: DataType? => out: Tensor]);

/// Phase one of [`FILL`].
pub fn fill_get_workspace_size(device: &Device, value: Scalar, out: &Tensor) -> Result<Executor> {
    FILL.get_workspace_size(device, (op_input!(value), op_output!(out)))
}

/// [`FILL`] in one call: a new contiguous tensor.
pub fn fill(stream: &Stream, value: Scalar, size: &[usize], dtype: DataType) -> Result<Tensor> {
    only(FILL.run(stream, (op_input!(value), op_attr!(size, dtype))))
}

fn plan_fill(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
    let (value, given, size) =
        (args.input::<ScalarRef>(0)?, args.given_output(0)?, args.attr::<Option<Vec<usize>>>(0)?);
    let dims = size.as_deref().or(given.as_ref().map(|out| out.dims()));
    let dims = dims.ok_or_else(|| Error::new(ErrorKind::WrongType, "it needs `out` or `size`, but has neither"))?;
    let dtype = args.attr::<Option<DataType>>(1)?.or(given.map(|out| out.dtype()));
    let dtype = dtype.unwrap_or(promote_with_scalar(DataType::Bool, value.dtype()));
    let out = plan.output(0, dims, dtype)?.expect_dtype(NUMBERS_AND_BOOL)?;
    let value = match dtype {
        DataType::Bool => truth_of(plan, value)?,
        _ if dtype.is_integer() && value.dtype().is_float() => {
            plan.derive_scalar(dtype, &[value], move |given| truncated(given[0], dtype))?
        }
        _ => value,
    };
    // SAFETY: the code is one assignment.
    unsafe { elementwise(plan, "y[0] = x[0];", dtype, (op_input!(value), op_output!(out))) }
}

fn truncated(value: Scalar, dtype: DataType) -> Result<Scalar> {
    let float = value.to_f64();
    let whole = (i64::MIN as f64..-(i64::MIN as f64)).contains(&float).then_some(Scalar::from(float as i64));
    whole
        .and_then(|whole| whole.convert(dtype).ok())
        .ok_or_else(|| Error::invalid(format!("`value` must fit {dtype}, but is {value}")))
}
