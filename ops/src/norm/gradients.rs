//! The gradients of layer norm and RMS norm, and what they share with those of batch norm.

use oparg_core::{op_attr, op_input, op_output};
use oparg_runtime::{Device, Executor, Op, PlanArgs, Planner, Stream, params};
use oparg_tensor::{Error, Result, Scalar, Tensor, TensorRef};

use crate::norm::channels::{Channels, Moments, Pass, Terms};
use crate::norm::launch::{default_eps, normalized_columns, statistic_dims};
use crate::several;
use crate::support::dtypes::{FLOATS, wide_float};
use crate::support::operand::{Coefficient, float_output, optional_float_output, optional_floats};
use crate::support::views::{reshaped_input, reshaped_output};

/// The gradients of [`NATIVE_LAYER_NORM`](crate::NATIVE_LAYER_NORM), whose `mean` and `rstd` it takes. Without them, it
/// works them out again with `eps`, which may be a tensor of one element.
///
/// Each tensor may be any float. The gradients default to the dtypes of `input` and `weight`.
pub static LAYER_NORM_BACKWARD: Op = Op::new("layer_norm_backward", |args, plan| plan_backward(args, plan, true))
    .params(params![
        grad_out: Tensor, input: Tensor, normalized_shape: Ints, mean: Tensor?, rstd: Tensor?, weight: Tensor?,
        *, eps: TensorOrScalar? => grad_input: Tensor, grad_weight: Tensor?, grad_bias: Tensor?
    ])
    .in_place(&[("grad_input", "grad_out")]);

/// Phase one of [`LAYER_NORM_BACKWARD`]. `saved` is `mean` and `rstd`.
#[expect(clippy::too_many_arguments, reason = "they are the op's")]
pub fn layer_norm_backward_get_workspace_size(
    device: &Device,
    grad_out: &Tensor,
    input: &Tensor,
    normalized_shape: &[usize],
    saved: Option<(&Tensor, &Tensor)>,
    weight: Option<&Tensor>,
    eps: f64,
    grad_input: &Tensor,
    grad_weight: Option<&Tensor>,
    grad_bias: Option<&Tensor>,
) -> Result<Executor> {
    let (mean, rstd) = saved.unzip();
    let inputs = op_input!(grad_out, input, mean, rstd, weight, Scalar::from(eps));
    let outputs = op_output!(grad_input, grad_weight, grad_bias);
    LAYER_NORM_BACKWARD.get_workspace_size(device, (inputs, op_attr!(normalized_shape), outputs))
}

/// [`LAYER_NORM_BACKWARD`] in one call. It returns the gradients of the input, the weight and the bias.
pub fn layer_norm_backward(
    stream: &Stream,
    grad_out: &Tensor,
    input: &Tensor,
    normalized_shape: &[usize],
    saved: Option<(&Tensor, &Tensor)>,
    weight: Option<&Tensor>,
    eps: f64,
) -> Result<(Tensor, Tensor, Tensor)> {
    let (mean, rstd) = saved.unzip();
    let inputs = op_input!(grad_out, input, mean, rstd, weight, Scalar::from(eps));
    several(LAYER_NORM_BACKWARD.run(stream, (inputs, op_attr!(normalized_shape)))).map(Into::into)
}

/// As [`LAYER_NORM_BACKWARD`], for [`NATIVE_RMS_NORM`](crate::NATIVE_RMS_NORM).
pub static RMS_NORM_BACKWARD: Op = Op::new("rms_norm_backward", |args, plan| plan_backward(args, plan, false))
    .params(params![
        grad_out: Tensor, input: Tensor, normalized_shape: Ints, rstd: Tensor?, weight: Tensor?,
        *, eps: TensorOrScalar? => grad_input: Tensor, grad_weight: Tensor?, grad_bias: Tensor?
    ])
    .in_place(&[("grad_input", "grad_out")]);

/// Phase one of [`RMS_NORM_BACKWARD`].
#[expect(clippy::too_many_arguments, reason = "they are the op's")]
pub fn rms_norm_backward_get_workspace_size(
    device: &Device,
    grad_out: &Tensor,
    input: &Tensor,
    normalized_shape: &[usize],
    rstd: Option<&Tensor>,
    weight: Option<&Tensor>,
    eps: f64,
    grad_input: &Tensor,
    grad_weight: Option<&Tensor>,
    grad_bias: Option<&Tensor>,
) -> Result<Executor> {
    let inputs = op_input!(grad_out, input, rstd, weight, Scalar::from(eps));
    let outputs = op_output!(grad_input, grad_weight, grad_bias);
    RMS_NORM_BACKWARD.get_workspace_size(device, (inputs, op_attr!(normalized_shape), outputs))
}

/// [`RMS_NORM_BACKWARD`] in one call. It returns the gradients of the input, the weight and the bias.
pub fn rms_norm_backward(
    stream: &Stream,
    grad_out: &Tensor,
    input: &Tensor,
    normalized_shape: &[usize],
    rstd: Option<&Tensor>,
    weight: Option<&Tensor>,
    eps: f64,
) -> Result<(Tensor, Tensor, Tensor)> {
    let inputs = op_input!(grad_out, input, rstd, weight, Scalar::from(eps));
    several(RMS_NORM_BACKWARD.run(stream, (inputs, op_attr!(normalized_shape)))).map(Into::into)
}

fn plan_backward(args: &PlanArgs, plan: &mut Planner, centered: bool) -> Result<()> {
    let input = args.input::<TensorRef>(1)?.expect_dtype(FLOATS)?;
    let grad_out = args.input::<TensorRef>(0)?.expect_dtype(FLOATS)?.expect_dims(input.dims())?;
    let (shape, wide) = (args.attr::<Vec<usize>>(0)?, wide_float([Some(input), Some(grad_out)]));
    let columns = normalized_columns(input, &shape)?;
    let (each_row, rstd_index) = (statistic_dims(input, shape.len()), 2 + usize::from(centered));
    let rstd = optional_floats(args, rstd_index, &each_row)?;
    let mean = if centered { optional_floats(args, 2, &each_row)? } else { None };
    let is_saved = if centered { both_or_neither([mean, rstd], "`mean` and `rstd`")? } else { rstd.is_some() };
    let weight = optional_floats(args, rstd_index + 1, &shape)?;
    let eps = Coefficient::read(args, plan, rstd_index + 2, default_eps(centered, wide), wide)?;
    let Some(gradients) = Gradients::state(args, plan, input, weight, &shape)? else { return Ok(()) };

    let dims = [1, input.len() / columns, columns];
    let rows = Channels { input: reshaped_input(plan, input, &dims)?, axis: 1, wide };
    let columns = Channels { axis: 2, ..rows };
    let [mean, rstd] = if is_saved {
        [rows.spread(plan, mean)?, rows.spread(plan, rstd)?]
    } else {
        rows.statistics(plan, Moments::new(centered, eps), [None; 2])?
    };
    let gradient = Some(reshaped_input(plan, grad_out, &dims)?);
    let terms = Terms { mean: mean.filter(|_| centered), rstd, gradient, weight: None };
    if gradients.weight.or(gradients.bias).is_some() {
        columns.sums(plan, terms, [gradients.bias, gradients.weight])?;
    }
    let terms = Terms { weight: columns.spread(plan, weight)?, ..terms };
    let [shift, slope] = rows.sums(plan, terms, [None; 2])?;
    let out = reshaped_output(plan, gradients.input, &dims)?;
    rows.apply(plan, terms, Pass::Backward { sums: [shift.filter(|_| centered), slope], lacks_weight: false }, out)
}

/// The three outputs of a norm's backward op.
pub(crate) struct Gradients {
    pub input: TensorRef,
    pub weight: Option<TensorRef>,
    pub bias: Option<TensorRef>,
}

impl Gradients {
    /// States them. If `input` is empty, it zeroes them and returns `None`.
    pub(crate) fn state(
        args: &PlanArgs,
        plan: &mut Planner,
        input: TensorRef,
        weight: Option<TensorRef>,
        weight_dims: &[usize],
    ) -> Result<Option<Self>> {
        let weight_dtype = weight.unwrap_or(input).dtype();
        let gradients = Self {
            input: float_output(args, plan, 0, input.dims(), input.dtype())?,
            weight: optional_float_output(args, plan, 1, weight_dims, weight_dtype)?,
            bias: optional_float_output(args, plan, 2, weight_dims, weight_dtype)?,
        };
        if input.is_empty() {
            [gradients.weight, gradients.bias].into_iter().flatten().try_for_each(|sum| plan.zero(sum))?;
        }
        Ok((!input.is_empty()).then_some(gradients))
    }
}

/// Whether both are present. One alone is an error.
pub(crate) fn both_or_neither(pair: [Option<TensorRef>; 2], names: &str) -> Result<bool> {
    match pair {
        [Some(only), None] | [None, Some(only)] => {
            Err(Error::invalid(format!("{names} must come both or neither, but there is only {only}")))
        }
        [first, _] => Ok(first.is_some()),
    }
}
