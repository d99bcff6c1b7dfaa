//! Batch norm and its gradients.

use oparg_core::{OperandRef, op_attr, op_input, op_output};
use oparg_macros::op;
use oparg_runtime::{Device, Executor, Out, Planner, Stream};
use oparg_tensor::{DataType, Error, Result, Scalar, Tensor, TensorRef};

use super::batch_groups;
use super::channels::{Channels, Moments, Pass, Terms};
use super::floats::are_usual;
use super::gradients::{Gradients, both_or_neither};
use crate::support::coefficient::Coefficient;
use crate::support::dtypes::{FLOATS, compute_type, wide_float};
use crate::support::rows::move_to_end;
use crate::support::views::{reshaped_input, reshaped_output, suggested_layout};
use crate::{COPY, several};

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
#[op(in_place(out = input, next_mean = running_mean, next_var = running_var), functions = false)]
pub fn batch_norm(
    plan: &mut Planner,
    #[arg(dims(n, c, ..), dtypes(FLOATS))] input: TensorRef,
    #[arg(dims(c), dtypes(FLOATS))] running_mean: Option<TensorRef>,
    #[arg(dims(c), dtypes(FLOATS))] running_var: Option<TensorRef>,
    #[arg(dims(c), dtypes(FLOATS))] weight: Option<TensorRef>,
    #[arg(dims(c), dtypes(FLOATS))] bias: Option<TensorRef>,
    #[default(false)] training: bool,
    #[arg(dtypes(FLOATS), default(0.1))] momentum: OperandRef,
    #[arg(dtypes(FLOATS), default(1e-5))] eps: OperandRef,
    #[arg(keyword_only, default(false))] is_rstd: bool,
    #[arg(like(input), dtype(out || input), dtypes(FLOATS), follows(suggested_layout(&[input])))] out: Out,
    #[arg(when(training), dims(c), dtype(mean || compute_type(input.dtype())), dtypes(FLOATS))] mean: Option<Out>,
    #[arg(when(training), dims(c), dtype(rstd || compute_type(input.dtype())), dtypes(FLOATS))] rstd: Option<Out>,
    #[arg(when(training && running_mean.is_some()), dims(c), dtype(next_mean || running_mean || F32), dtypes(FLOATS))]
    next_mean: Option<Out>,
    #[arg(when(training && running_var.is_some()), dims(c), dtype(next_var || running_var || F32), dtypes(FLOATS))]
    next_var: Option<Out>,
) -> Result<()> {
    let (running, saved, next) = ([running_mean, running_var], [mean, rstd], [next_mean, next_var]);
    if !both_or_neither(running, "`running_mean` and `running_var`")? && !training {
        return Err(Error::invalid("it needs `running_mean` and `running_var` unless `training`, but has neither"));
    }
    if training && is_rstd {
        return Err(Error::invalid("`is_rstd` is for inference, but `training` is set too"));
    }
    let wide = compute_type(input.dtype());
    let (momentum, eps) = (Coefficient::new(plan, momentum, wide)?, Coefficient::new(plan, eps, wide)?);
    if input.is_empty() {
        for (running, next) in running.into_iter().zip(next).filter(|(_, next)| next.is_some()) {
            plan.call(&COPY, (op_input!(running), op_output!(next)))?;
        }
        return saved.into_iter().flatten().try_for_each(|statistic| plan.zero(statistic));
    }

    let layout = Layout::of(input);
    let (channels, out) = (layout.channels(plan, input, wide)?, layout.output(plan, out)?);
    let moments = Moments { centered: true, eps, momentum, running, next };
    if are_usual(plan, &[input, out], [running, [weight, bias], saved, next].as_flattened())
        && let Some([input, out]) = layout.planes([channels.input, out])
    {
        return if training {
            batch_groups::train(plan, input, moments, [weight, bias], [mean, None, rstd], Some(out))
        } else {
            batch_groups::infer(plan, input, moments, [weight, bias], is_rstd, out)
        };
    }
    let statistics =
        if training { channels.statistics(plan, moments, saved)? } else { channels.saved(plan, running)? };
    let terms = Terms { weight: channels.spread(plan, weight)?, ..statistics };
    let variance_eps = (!training && !is_rstd).then_some(eps);
    let pass = Pass::Forward { bias: channels.spread(plan, bias)?, variance_eps };
    channels.apply(plan, terms, pass, out)
}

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
#[op(in_place(grad_input = grad_out), functions = false)]
pub fn batch_norm_backward(
    plan: &mut Planner,
    #[arg(dims(..input), dtypes(FLOATS))] grad_out: TensorRef,
    #[arg(dims(n, c, ..), dtypes(FLOATS))] input: TensorRef,
    #[arg(dims(c), dtypes(FLOATS))] weight: Option<TensorRef>,
    #[arg(keyword_only, dims(c), dtypes(FLOATS))] mean: Option<TensorRef>,
    #[arg(dims(c), dtypes(FLOATS))] rstd: Option<TensorRef>,
    #[arg(dtypes(FLOATS), default(1e-5))] eps: OperandRef,
    #[arg(like(input), dtype(grad_input || input), dtypes(FLOATS), follows(suggested_layout(&[input])))]
    grad_input: Out,
    #[arg(dims(c), dtype(grad_weight || weight || input), dtypes(FLOATS))] grad_weight: Option<Out>,
    #[arg(dims(c), dtype(grad_bias || weight || input), dtypes(FLOATS))] grad_bias: Option<Out>,
) -> Result<()> {
    let gradients = Gradients { input: grad_input, weight: grad_weight, bias: grad_bias };
    let (saved, wide) = ([mean, rstd], wide_float([Some(input), Some(grad_out)]));
    let is_saved = both_or_neither(saved, "`mean` and `rstd`")?;
    let eps = Coefficient::new(plan, eps, wide)?;
    if input.is_empty() {
        return gradients.zero(plan);
    }

    let layout = Layout::of(input);
    let (channels, out) = (layout.channels(plan, input, wide)?, layout.output(plan, gradients.input)?);
    let gradient = layout.input(plan, grad_out)?;
    if are_usual(plan, &[input, gradient, out], &[weight, mean, rstd, grad_weight, grad_bias])
        && let Some([input, gradient, out]) = layout.planes([channels.input, gradient, out])
    {
        let statistics = if is_saved { [mean, None, rstd] } else { batch_groups::statistics(plan, input, eps)? };
        let gradients = Gradients { input: out, ..gradients };
        return batch_groups::differentiate(plan, input, gradient, weight, statistics, gradients);
    }
    let statistics = if is_saved {
        channels.saved(plan, saved)?
    } else {
        channels.statistics(plan, Moments::new(true, eps), [None; 2])?
    };
    let terms = Terms { gradient: Some(gradient), ..statistics };
    let sums = channels.sums(plan, terms, [gradients.bias, gradients.weight])?;
    let terms = Terms { weight: channels.spread(plan, weight)?, ..terms };
    channels.apply(plan, terms, Pass::Backward { sums, lacks_weight: true }, out)
}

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

    /// Tensors of these dims as `[rows, channels, inner]`, if they are contiguous and a 32-bit index reaches all.
    fn planes<const N: usize>(&self, mut tensors: [TensorRef; N]) -> Option<[TensorRef; N]> {
        let dims = if self.channels_last { [self.dims[1], self.dims[2], 1] } else { self.dims };
        for tensor in &mut tensors {
            *tensor = tensor.reshape(&dims).ok().filter(|planes| planes.is_contiguous() && planes.len() < 1 << 31)?;
        }
        Some(tensors)
    }

    fn channels(&self, plan: &mut Planner, input: TensorRef, wide: DataType) -> Result<Channels> {
        Ok(Channels { input: self.input(plan, input)?, axis: 1 + usize::from(self.channels_last), wide })
    }
}
