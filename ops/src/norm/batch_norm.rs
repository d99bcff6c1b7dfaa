//! Batch norm and its gradients.

use oparg_core::{op_attr, op_input, op_output};
use oparg_runtime::{Device, Executor, Op, PlanArgs, Planner, Stream, params};
use oparg_tensor::{DataType, Error, Result, Scalar, Tensor, TensorRef};

use crate::norm::channels::{Channels, Moments, Pass, Terms};
use crate::norm::gradients::{Gradients, both_or_neither};
use crate::support::dtypes::{FLOATS, wide_float};
use crate::support::operand::{Coefficient, float_output, optional_float_output, optional_floats};
use crate::support::rows::move_to_end;
use crate::support::views::{reshaped_input, reshaped_output};
use crate::{COPY, several};

const DEFAULT_EPS: f64 = 1e-5;
const DEFAULT_MOMENTUM: f64 = 0.1;

/// `(input - mean) / sqrt(variance + eps) * weight + bias` for each channel of an `input` of dims `[N, C, …]`.
///
/// The other tensors have dims `[C]`, and each may be any float. `momentum` and `eps` may be tensors of one element.
///
/// Unless `training`, it uses `running_mean` and `running_var`, and has only `out`. With `is_rstd`, `running_var` holds
/// `1 / sqrt(variance + eps)` instead.
///
/// In `training` it uses the batch's mean and biased variance, and can give `mean` and `rstd` for
/// [`BATCH_NORM_BACKWARD`]. With running statistics it can also give `next_mean` and `next_var`, which are
/// `(1 - momentum) * running + momentum * own` with the unbiased variance. They may be the running tensors themselves.
pub static BATCH_NORM: Op = Op::new("batch_norm", plan_forward)
    .params(params![
        input: Tensor, running_mean: Tensor?, running_var: Tensor?, weight: Tensor?, bias: Tensor?, training: Bool?,
        momentum: TensorOrScalar?, eps: TensorOrScalar?, *, is_rstd: Bool?
        => out: Tensor, mean: Tensor?, rstd: Tensor?, next_mean: Tensor?, next_var: Tensor?
    ])
    .in_place(&[("out", "input"), ("next_mean", "running_mean"), ("next_var", "running_var")]);

/// Phase one of [`BATCH_NORM`]. `running` and `next` are a mean and a variance, and `saved` is `mean` and `rstd`.
#[expect(clippy::too_many_arguments, reason = "they are the op's")]
pub fn batch_norm_get_workspace_size(
    device: &Device,
    input: &Tensor,
    running: Option<(&Tensor, &Tensor)>,
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
    training: bool,
    momentum: f64,
    eps: f64,
    out: &Tensor,
    saved: Option<(&Tensor, &Tensor)>,
    next: Option<(&Tensor, &Tensor)>,
) -> Result<Executor> {
    let ((running_mean, running_var), (mean, rstd)) = (running.unzip(), saved.unzip());
    let (next_mean, next_var) = next.unzip();
    let inputs = op_input!(input, running_mean, running_var, weight, bias, Scalar::from(momentum), Scalar::from(eps));
    BATCH_NORM
        .get_workspace_size(device, (inputs, op_attr!(training), op_output!(out, mean, rstd, next_mean, next_var)))
}

/// [`BATCH_NORM`] in one call. It returns `out`, `saved` if `training`, and `next` if it has `running` too, which it
/// leaves as it is.
#[expect(clippy::too_many_arguments, clippy::type_complexity, reason = "they are the op's")]
pub fn batch_norm(
    stream: &Stream,
    input: &Tensor,
    running: Option<(&Tensor, &Tensor)>,
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
    training: bool,
    momentum: f64,
    eps: f64,
) -> Result<(Tensor, Option<(Tensor, Tensor)>, Option<(Tensor, Tensor)>)> {
    let (running_mean, running_var) = running.unzip();
    let inputs = op_input!(input, running_mean, running_var, weight, bias, Scalar::from(momentum), Scalar::from(eps));
    let mut outputs = BATCH_NORM.run(stream, (inputs, op_attr!(training)))?.into_iter();
    let out = outputs.next().expect("the op always has `out`");
    Ok((out, outputs.next().zip(outputs.next()), outputs.next().zip(outputs.next())))
}

/// The gradients of [`BATCH_NORM`] in training. Without `mean` and `rstd`, it works them out again with `eps`.
///
/// Each tensor may be any float. The gradients default to the dtypes of `input` and `weight`.
pub static BATCH_NORM_BACKWARD: Op = Op::new("batch_norm_backward", plan_backward)
    .params(params![
        grad_out: Tensor, input: Tensor, weight: Tensor?, *, mean: Tensor?, rstd: Tensor?, eps: TensorOrScalar?
        => grad_input: Tensor, grad_weight: Tensor?, grad_bias: Tensor?
    ])
    .in_place(&[("grad_input", "grad_out")]);

/// Phase one of [`BATCH_NORM_BACKWARD`]. `saved` is `mean` and `rstd`.
#[expect(clippy::too_many_arguments, reason = "they are the op's")]
pub fn batch_norm_backward_get_workspace_size(
    device: &Device,
    grad_out: &Tensor,
    input: &Tensor,
    weight: Option<&Tensor>,
    saved: Option<(&Tensor, &Tensor)>,
    eps: f64,
    grad_input: &Tensor,
    grad_weight: Option<&Tensor>,
    grad_bias: Option<&Tensor>,
) -> Result<Executor> {
    let (mean, rstd) = saved.unzip();
    let inputs = op_input!(grad_out, input, weight, mean, rstd, Scalar::from(eps));
    BATCH_NORM_BACKWARD.get_workspace_size(device, (inputs, op_output!(grad_input, grad_weight, grad_bias)))
}

/// [`BATCH_NORM_BACKWARD`] in one call. It returns the gradients of the input, the weight and the bias.
pub fn batch_norm_backward(
    stream: &Stream,
    grad_out: &Tensor,
    input: &Tensor,
    weight: Option<&Tensor>,
    saved: Option<(&Tensor, &Tensor)>,
    eps: f64,
) -> Result<(Tensor, Tensor, Tensor)> {
    let (mean, rstd) = saved.unzip();
    several(BATCH_NORM_BACKWARD.run(stream, op_input!(grad_out, input, weight, mean, rstd, Scalar::from(eps))))
        .map(Into::into)
}

fn plan_forward(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
    let input = batch(args, 0)?;
    let (each, wide) = ([input.dims()[1]], wide_float([Some(input)]));
    let running = [optional_floats(args, 1, &each)?, optional_floats(args, 2, &each)?];
    let (weight, bias) = (optional_floats(args, 3, &each)?, optional_floats(args, 4, &each)?);
    let flag = |index| args.attr::<Option<bool>>(index).map(|flag| flag == Some(true));
    let (training, is_rstd) = (flag(0)?, flag(1)?);
    if !both_or_neither(running, "`running_mean` and `running_var`")? && !training {
        return Err(Error::invalid("it needs `running_mean` and `running_var` unless `training`, but has neither"));
    }
    if training && is_rstd {
        return Err(Error::invalid("`is_rstd` is for inference, but `training` is set too"));
    }
    let out = float_output(args, plan, 0, input.dims(), input.dtype())?;
    let mut output = |index, dtype: Option<DataType>| match dtype.filter(|_| training) {
        Some(dtype) => optional_float_output(args, plan, index, &each, dtype),
        None => Ok(None),
    };
    let saved = [output(1, Some(wide))?, output(2, Some(wide))?];
    let next = [output(3, running[0].map(|mean| mean.dtype()))?, output(4, running[1].map(|var| var.dtype()))?];
    let momentum = Coefficient::read(args, plan, 5, DEFAULT_MOMENTUM, wide)?;
    let eps = Coefficient::read(args, plan, 6, DEFAULT_EPS, wide)?;
    if input.is_empty() {
        for (running, next) in running.into_iter().zip(next).filter(|(_, next)| next.is_some()) {
            plan.call(&COPY, (op_input!(running), op_output!(next)))?;
        }
        return saved.into_iter().flatten().try_for_each(|statistic| plan.zero(statistic));
    }

    let layout = Layout::of(input);
    let (channels, out) = (layout.channels(plan, input, wide)?, layout.output(plan, out)?);
    let [mean, rstd] = if training {
        channels.statistics(plan, Moments { centered: true, eps, momentum, running, next }, saved)?
    } else {
        [channels.spread(plan, running[0])?, channels.spread(plan, running[1])?]
    };
    let terms = Terms { mean, rstd, gradient: None, weight: channels.spread(plan, weight)? };
    let variance_eps = (!training && !is_rstd).then_some(eps);
    let pass = Pass::Forward { bias: channels.spread(plan, bias)?, variance_eps };
    channels.apply(plan, terms, pass, out)
}

fn plan_backward(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
    let input = batch(args, 1)?;
    let grad_out = args.input::<TensorRef>(0)?.expect_dtype(FLOATS)?.expect_dims(input.dims())?;
    let (each, wide) = ([input.dims()[1]], wide_float([Some(input), Some(grad_out)]));
    let weight = optional_floats(args, 2, &each)?;
    let saved = [optional_floats(args, 3, &each)?, optional_floats(args, 4, &each)?];
    let is_saved = both_or_neither(saved, "`mean` and `rstd`")?;
    let eps = Coefficient::read(args, plan, 5, DEFAULT_EPS, wide)?;
    let Some(gradients) = Gradients::state(args, plan, input, weight, &each)? else { return Ok(()) };

    let layout = Layout::of(input);
    let (channels, out) = (layout.channels(plan, input, wide)?, layout.output(plan, gradients.input)?);
    let [mean, rstd] = if is_saved {
        [channels.spread(plan, saved[0])?, channels.spread(plan, saved[1])?]
    } else {
        channels.statistics(plan, Moments::new(true, eps), [None; 2])?
    };
    let terms = Terms { mean, rstd, gradient: Some(layout.input(plan, grad_out)?), weight: None };
    let sums = channels.sums(plan, terms, [gradients.bias, gradients.weight])?;
    let terms = Terms { weight: channels.spread(plan, weight)?, ..terms };
    channels.apply(plan, terms, Pass::Backward { sums, lacks_weight: true }, out)
}

/// The input at `index`, as `[N, C, …]`.
fn batch(args: &PlanArgs, index: usize) -> Result<TensorRef> {
    let input = args.input::<TensorRef>(index)?.expect_dtype(FLOATS)?;
    if input.rank() < 2 {
        return Err(Error::invalid(format!("{input} must have rank 2 or more, but has dims {:?}", input.dims())));
    }
    Ok(input)
}

/// How tensors of the input's dims are seen as three dims, so that the inner one follows the input's memory.
struct Layout {
    channels_last: bool,
    dims: [usize; 3],
}

impl Layout {
    fn of(input: TensorRef) -> Self {
        let (batch, channels) = (input.dims()[0], input.dims()[1]);
        let spatial = input.len() / batch / channels;
        let channels_last = spatial == 1 || channels > 1 && input.strides()[1] == 1;
        Self {
            channels_last,
            dims: if channels_last { [1, batch * spatial, channels] } else { [batch, channels, spatial] },
        }
    }

    fn ordered(&self, tensor: TensorRef) -> Result<TensorRef> {
        if self.channels_last { move_to_end(tensor, 1) } else { Ok(tensor) }
    }

    fn input(&self, plan: &mut Planner, tensor: TensorRef) -> Result<TensorRef> {
        reshaped_input(plan, self.ordered(tensor)?, &self.dims)
    }

    fn output(&self, plan: &mut Planner, tensor: TensorRef) -> Result<TensorRef> {
        reshaped_output(plan, self.ordered(tensor)?, &self.dims)
    }

    fn channels(&self, plan: &mut Planner, input: TensorRef, wide: DataType) -> Result<Channels> {
        Ok(Channels { input: self.input(plan, input)?, axis: 1 + usize::from(self.channels_last), wide })
    }
}
