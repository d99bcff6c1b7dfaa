//! Copies, casts and fills.

use oparg_core::{op_attr, op_input, op_output};
use oparg_macros::op;
use oparg_runtime::{Device, Executor, Out, PlanArgs, Planner, Stream};
use oparg_tensor::{DataType, Error, Result, Scalar, ScalarRef, Tensor, TensorRef};

use crate::pointwise::formula::truth_of;
use crate::pointwise::transpose::try_transpose;
use crate::support::dtypes::{WHOLE_BYTES, compute_type, promote_with_scalar};
use crate::support::rescale::{Destination, Scaling, rescale};
use crate::support::views::filled_dims;
use crate::{elementwise, only};

/// Copies `input` to `out`, broadcasting it and casting it to the dtype of `out`.
///
/// Floats round to nearest even. A float becomes an integer by truncating and saturating, with NaN as 0.
/// The dtypes under a byte always saturate.
#[op(in_place(out = input), functions = false)]
pub fn copy(
    plan: &mut Planner,
    args: &PlanArgs,
    input: TensorRef,
    dtype: Option<DataType>,
    #[arg(like(out || input), dtype(dtype || out || input))] out: Out,
) -> Result<()> {
    let is_packed = input.dtype().bits().min(out.dtype().bits()) < 8;
    if input.dtype() == out.dtype() {
        if !is_packed && try_transpose(plan, input.broadcast_to(out.dims())?, out)? {
            return Ok(());
        }
        let copied = plan.copy(input.broadcast_to(out.dims())?, out);
        // That moves whole bytes, which the rows of a packed view may not be.
        if copied.is_ok() || !is_packed {
            return copied;
        }
    }
    if is_packed {
        let destination = Destination { tensor: out, is_given: args.given_output(0)?.is_some() };
        return rescale(plan, input.broadcast_to(out.dims())?, Scaling::None, None, destination);
    }
    // SAFETY: the code is one assignment.
    unsafe { elementwise(plan, "y[0] = x[0];", compute_type(input.dtype()), (op_input!(input), op_output!(out))) }
}

/// Phase one of [`COPY`].
pub fn copy_get_workspace_size(device: &Device, input: &Tensor, out: &Tensor) -> Result<Executor> {
    COPY.get_workspace_size(device, (op_input!(input), op_output!(out)))
}

/// [`COPY`] in one call: a contiguous copy of `input` as `dtype`.
pub fn copy(stream: &Stream, input: &Tensor, dtype: DataType) -> Result<Tensor> {
    only(COPY.run(stream, (op_input!(input), op_attr!(dtype))))
}

/// Sets each element of `out` to the scalar `value`. A float is truncated for an integer dtype, which it must then fit.
///
/// A call that leaves `out` to be allocated gives its `size`, and may give its `dtype`, as for `torch.full`.
#[op(functions = false)]
pub fn fill(
    plan: &mut Planner,
    value: ScalarRef,
    size: Option<Vec<usize>>,
    dtype: Option<DataType>,
    #[dims(..filled_dims(size, out)?)]
    #[arg(dtype(dtype || out || promote_with_scalar(Bool, value.dtype())), dtypes(WHOLE_BYTES))]
    out: Out,
) -> Result<()> {
    let dtype = out.dtype();
    let value = match dtype {
        DataType::Bool => truth_of(plan, value)?,
        _ if dtype.is_integer() && value.dtype().is_float() => {
            plan.derive_scalar(dtype, &[value], move |given| truncated(given[0], dtype))?
        }
        _ => value,
    };
    // A scalar cannot be fp8.
    let compute = if dtype.bits() == 8 { compute_type(dtype) } else { dtype };
    // SAFETY: the code is one assignment.
    unsafe { elementwise(plan, "y[0] = x[0];", compute, (op_input!(value), op_output!(out))) }
}

/// Phase one of [`FILL`].
pub fn fill_get_workspace_size(device: &Device, value: Scalar, out: &Tensor) -> Result<Executor> {
    FILL.get_workspace_size(device, (op_input!(value), op_output!(out)))
}

/// [`FILL`] in one call: a new contiguous tensor.
pub fn fill(stream: &Stream, value: Scalar, size: &[usize], dtype: DataType) -> Result<Tensor> {
    only(FILL.run(stream, (op_input!(value), op_attr!(size, dtype))))
}

fn truncated(value: Scalar, dtype: DataType) -> Result<Scalar> {
    let float = value.to_f64();
    let whole = if float < 0.0 { Scalar::from(float as i64) } else { Scalar::from(float as u64) };
    let whole = (i64::MIN as f64..u64::MAX as f64).contains(&float).then_some(whole);
    whole
        .and_then(|whole| whole.convert(dtype).ok())
        .ok_or_else(|| Error::invalid(format!("`value` must fit {dtype}, but is {value}")))
}
