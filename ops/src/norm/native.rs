//! Layer norm and RMS norm with their statistics, for any mix of float dtypes.

use oparg_core::{op_attr, op_input, op_output};
use oparg_runtime::{Device, Executor, Op, PlanArgs, Planner, Stream, params};
use oparg_tensor::{DataType, Error, ErrorKind, Result, Scalar, Tensor, TensorRef};

use crate::norm::launch::{Epsilon, Norm, default_eps, normalized_columns, statistic_dims};
use crate::norm::layer_norm::IN_PLACE;
use crate::several;
use crate::support::dtypes::{FLOATS, promote, wide_float};
use crate::support::operand::{Coefficient, float_output, optional_floats};

/// [`LAYER_NORM`](crate::LAYER_NORM) that can also give `mean` and `rstd`, which is `1 / sqrt(variance + eps)`.
///
/// Those have the dims of `input` with the normalized ones set to 1. They are f32, or f64 if `input`, `residual` or
/// their sum is. The other tensors may each be any float, and `eps` may be a tensor of one element.
///
/// With a `residual` it normalizes `input + residual`, rounded to `sum_dtype`, and `sum` can receive that. The default
/// is the dtype of `sum` if it is given, and else the common dtype of the two.
pub static NATIVE_LAYER_NORM: Op = Op::new("native_layer_norm", |args, plan| plan_norm(args, plan, true))
    .params(params![
        input: Tensor, normalized_shape: Ints, weight: Tensor?, bias: Tensor?, eps: TensorOrScalar?,
        *, residual: Tensor?, sum_dtype: DataType? => out: Tensor, mean: Tensor?, rstd: Tensor?, sum: Tensor?
    ])
    .in_place(IN_PLACE);

/// Phase one of [`NATIVE_LAYER_NORM`], without a residual.
#[expect(clippy::too_many_arguments, reason = "they are the op's")]
pub fn native_layer_norm_get_workspace_size(
    device: &Device,
    input: &Tensor,
    normalized_shape: &[usize],
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
    eps: f64,
    out: &Tensor,
    mean: Option<&Tensor>,
    rstd: Option<&Tensor>,
) -> Result<Executor> {
    let inputs = op_input!(input, weight, bias, Scalar::from(eps));
    NATIVE_LAYER_NORM.get_workspace_size(device, (inputs, op_attr!(normalized_shape), op_output!(out, mean, rstd)))
}

/// [`NATIVE_LAYER_NORM`] in one call, without a residual. It returns `out`, `mean` and `rstd`.
pub fn native_layer_norm(
    stream: &Stream,
    input: &Tensor,
    normalized_shape: &[usize],
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
    eps: f64,
) -> Result<(Tensor, Tensor, Tensor)> {
    several(
        NATIVE_LAYER_NORM.run(stream, (op_input!(input, weight, bias, Scalar::from(eps)), op_attr!(normalized_shape))),
    )
    .map(Into::into)
}

/// As [`NATIVE_LAYER_NORM`], for RMS norm: there is no mean, and `rstd` is `1 / sqrt(mean(input²) + eps)`.
pub static NATIVE_RMS_NORM: Op = Op::new("native_rms_norm", |args, plan| plan_norm(args, plan, false))
    .params(params![
        input: Tensor, normalized_shape: Ints, weight: Tensor?, *, bias: Tensor?, eps: TensorOrScalar?,
        residual: Tensor?, sum_dtype: DataType? => out: Tensor, rstd: Tensor?, sum: Tensor?
    ])
    .in_place(IN_PLACE);

/// Phase one of [`NATIVE_RMS_NORM`], without a residual.
#[expect(clippy::too_many_arguments, reason = "they are the op's")]
pub fn native_rms_norm_get_workspace_size(
    device: &Device,
    input: &Tensor,
    normalized_shape: &[usize],
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
    eps: f64,
    out: &Tensor,
    rstd: Option<&Tensor>,
) -> Result<Executor> {
    let inputs = op_input!(input, weight, bias, Scalar::from(eps));
    NATIVE_RMS_NORM.get_workspace_size(device, (inputs, op_attr!(normalized_shape), op_output!(out, rstd)))
}

/// [`NATIVE_RMS_NORM`] in one call, without a residual. It returns `out` and `rstd`.
pub fn native_rms_norm(
    stream: &Stream,
    input: &Tensor,
    normalized_shape: &[usize],
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
    eps: f64,
) -> Result<(Tensor, Tensor)> {
    several(
        NATIVE_RMS_NORM.run(stream, (op_input!(input, weight, bias, Scalar::from(eps)), op_attr!(normalized_shape))),
    )
    .map(Into::into)
}

fn plan_norm(args: &PlanArgs, plan: &mut Planner, centered: bool) -> Result<()> {
    let input = args.input::<TensorRef>(0)?.expect_dtype(FLOATS)?;
    let (shape, dims) = (args.attr::<Vec<usize>>(0)?, input.dims());
    let columns = normalized_columns(input, &shape)?;
    let (weight, bias) = (optional_floats(args, 1, &shape)?, optional_floats(args, 2, &shape)?);
    let residual = optional_floats(args, 4, dims)?;

    let out = float_output(args, plan, 0, dims, input.dtype())?;
    let rstd_index = 1 + usize::from(centered);
    let (mut sum_dtype, mut sum) = (input.dtype(), None);
    if let Some(residual) = residual {
        let asked = args.attr::<Option<DataType>>(1)?.or(args.given_output(rstd_index + 1)?.map(|sum| sum.dtype()));
        sum_dtype = asked.unwrap_or(promote(sum_dtype, residual.dtype()));
        if !FLOATS.contains(&sum_dtype) {
            let message = format!("`sum` and `sum_dtype` must be one of f32, f16, bf16, f64, but are {sum_dtype}");
            return Err(Error::new(ErrorKind::WrongType, message));
        }
        sum = plan.optional_output(rstd_index + 1, dims, sum_dtype)?;
    }
    let wide = promote(wide_float([Some(input), residual]), sum_dtype);
    let mut statistic = |index| {
        let output = plan.optional_output(index, &statistic_dims(input, shape.len()), wide)?;
        output.map(|output| plan.contiguous_target(output)).transpose()
    };
    let statistics = [if centered { statistic(1)? } else { None }, statistic(rstd_index)?];
    let eps = Epsilon::Input(Coefficient::read(args, plan, 3, default_eps(centered, wide), wide)?);
    Norm { centered, columns, wide, input, residual, sum_dtype, weight, bias, eps, out, sum, statistics }.launch(plan)
}
