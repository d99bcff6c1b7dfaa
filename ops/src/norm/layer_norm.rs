//! Layer norm and RMS norm, alone or after a residual add.

use oparg_core::{op_attr, op_input, op_output};
use oparg_runtime::{Device, Executor, Op, PlanArgs, Planner, Stream, params};
use oparg_tensor::{DataType, Result, Tensor, TensorRef};

use crate::norm::launch::{Epsilon, Norm, default_eps, normalized_columns};
use crate::support::dtypes::{FLOATS, compute_type};
use crate::{only, several};

pub(crate) const IN_PLACE: &[(&str, &str)] =
    &[("out", "input"), ("out", "residual"), ("sum", "input"), ("sum", "residual")];

/// `(input - mean) / sqrt(variance + eps) * weight + bias` over the last dims, which `normalized_shape` gives.
///
/// `weight` and `bias` are optional, have that shape, and share one dtype: that of `input`, or f32.
pub static LAYER_NORM: Op =
    Op::new("layer_norm", |args, plan| plan_norm(args, plan, Form { centered: true, residual: false }))
        .params(
            params![input: Tensor, normalized_shape: Ints, weight: Tensor?, bias: Tensor?, eps: Float? => out: Tensor],
        )
        .in_place(&[("out", "input")]);

/// Phase one of [`LAYER_NORM`].
pub fn layer_norm_get_workspace_size(
    device: &Device,
    input: &Tensor,
    normalized_shape: &[usize],
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
    eps: f64,
    out: &Tensor,
) -> Result<Executor> {
    LAYER_NORM
        .get_workspace_size(device, (op_input!(input, weight, bias), op_attr!(normalized_shape, eps), op_output!(out)))
}

/// [`LAYER_NORM`] in one call.
pub fn layer_norm(
    stream: &Stream,
    input: &Tensor,
    normalized_shape: &[usize],
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
    eps: f64,
) -> Result<Tensor> {
    only(LAYER_NORM.run(stream, (op_input!(input, weight, bias), op_attr!(normalized_shape, eps))))
}

/// `input / sqrt(mean(input²) + eps) * weight`, with arguments as for [`LAYER_NORM`].
pub static RMS_NORM: Op =
    Op::new("rms_norm", |args, plan| plan_norm(args, plan, Form { centered: false, residual: false }))
        .params(params![input: Tensor, normalized_shape: Ints, weight: Tensor?, eps: Float? => out: Tensor])
        .in_place(&[("out", "input")]);

/// Phase one of [`RMS_NORM`].
pub fn rms_norm_get_workspace_size(
    device: &Device,
    input: &Tensor,
    normalized_shape: &[usize],
    weight: Option<&Tensor>,
    eps: f64,
    out: &Tensor,
) -> Result<Executor> {
    RMS_NORM.get_workspace_size(device, (op_input!(input, weight), op_attr!(normalized_shape, eps), op_output!(out)))
}

/// [`RMS_NORM`] in one call.
pub fn rms_norm(
    stream: &Stream,
    input: &Tensor,
    normalized_shape: &[usize],
    weight: Option<&Tensor>,
    eps: f64,
) -> Result<Tensor> {
    only(RMS_NORM.run(stream, (op_input!(input, weight), op_attr!(normalized_shape, eps))))
}

/// [`LAYER_NORM`] of `input + residual`, in one pass. The optional output `sum` receives that sum.
pub static ADD_LAYER_NORM: Op =
    Op::new("add_layer_norm", |args, plan| plan_norm(args, plan, Form { centered: true, residual: true }))
        .params(params![
            input: Tensor, residual: Tensor, normalized_shape: Ints, weight: Tensor?, bias: Tensor?, eps: Float?
            => out: Tensor, sum: Tensor?
        ])
        .in_place(IN_PLACE);

/// Phase one of [`ADD_LAYER_NORM`].
#[expect(clippy::too_many_arguments, reason = "they are the op's")]
pub fn add_layer_norm_get_workspace_size(
    device: &Device,
    input: &Tensor,
    residual: &Tensor,
    normalized_shape: &[usize],
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
    eps: f64,
    out: &Tensor,
    sum: Option<&Tensor>,
) -> Result<Executor> {
    ADD_LAYER_NORM.get_workspace_size(
        device,
        (op_input!(input, residual, weight, bias), op_attr!(normalized_shape, eps), op_output!(out, sum)),
    )
}

/// [`ADD_LAYER_NORM`] in one call. It returns `out` and `sum`.
pub fn add_layer_norm(
    stream: &Stream,
    input: &Tensor,
    residual: &Tensor,
    normalized_shape: &[usize],
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
    eps: f64,
) -> Result<(Tensor, Tensor)> {
    several(ADD_LAYER_NORM.run(stream, (op_input!(input, residual, weight, bias), op_attr!(normalized_shape, eps))))
        .map(Into::into)
}

/// [`RMS_NORM`] of `input + residual`, in one pass. The optional output `sum` receives that sum.
pub static ADD_RMS_NORM: Op =
    Op::new("add_rms_norm", |args, plan| plan_norm(args, plan, Form { centered: false, residual: true }))
        .params(params![
            input: Tensor, residual: Tensor, normalized_shape: Ints, weight: Tensor?, eps: Float?
            => out: Tensor, sum: Tensor?
        ])
        .in_place(IN_PLACE);

/// Phase one of [`ADD_RMS_NORM`].
#[expect(clippy::too_many_arguments, reason = "they are the op's")]
pub fn add_rms_norm_get_workspace_size(
    device: &Device,
    input: &Tensor,
    residual: &Tensor,
    normalized_shape: &[usize],
    weight: Option<&Tensor>,
    eps: f64,
    out: &Tensor,
    sum: Option<&Tensor>,
) -> Result<Executor> {
    ADD_RMS_NORM.get_workspace_size(
        device,
        (op_input!(input, residual, weight), op_attr!(normalized_shape, eps), op_output!(out, sum)),
    )
}

/// [`ADD_RMS_NORM`] in one call. It returns `out` and `sum`.
pub fn add_rms_norm(
    stream: &Stream,
    input: &Tensor,
    residual: &Tensor,
    normalized_shape: &[usize],
    weight: Option<&Tensor>,
    eps: f64,
) -> Result<(Tensor, Tensor)> {
    several(ADD_RMS_NORM.run(stream, (op_input!(input, residual, weight), op_attr!(normalized_shape, eps))))
        .map(Into::into)
}

struct Form {
    centered: bool,
    residual: bool,
}

fn plan_norm(args: &PlanArgs, plan: &mut Planner, form: Form) -> Result<()> {
    let input = args.input::<TensorRef>(0)?.expect_dtype(FLOATS)?;
    let residual = form.residual.then(|| args.input::<TensorRef>(1)?.expect_like(input)).transpose()?;
    let weight: Option<TensorRef> = args.input(1 + usize::from(form.residual))?;
    let bias: Option<TensorRef> = if form.centered { args.input(2 + usize::from(form.residual))? } else { None };
    let (shape, eps) = (args.attr::<Vec<usize>>(0)?, args.attr::<Option<f64>>(1)?);
    let (columns, centered) = (normalized_columns(input, &shape)?, form.centered);
    let (dtype, wide) = (input.dtype(), compute_type(input.dtype()));
    let weight_dtype = weight.or(bias).map(|first| first.dtype()).filter(|&own| own == DataType::F32).unwrap_or(dtype);
    let check = |tensor: TensorRef| tensor.expect_dtype(&[weight_dtype])?.expect_dims(&shape);
    let (weight, bias) = (weight.map(check).transpose()?, bias.map(check).transpose()?);
    let out = plan.output(0, input.dims(), dtype)?;
    let sum = if form.residual { plan.optional_output(1, input.dims(), dtype)? } else { None };
    let eps = Epsilon::Fixed(eps.unwrap_or(default_eps(centered, wide)));
    let (sum_dtype, statistics) = (dtype, [None; 2]);
    Norm { centered, columns, wide, input, residual, sum_dtype, weight, bias, eps, out, sum, statistics }.launch(plan)
}
