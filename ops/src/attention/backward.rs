//! The gradients of attention, and the choice of what computes them.

use oparg_core::{ImplMode, OperandRef, op_input, op_output};
use oparg_macros::op;
use oparg_runtime::{Device, Executor, Out, Planner, Stream};
use oparg_tensor::{Result, Tensor, TensorRef};

use super::scoring::{Band, Scale, Scoring};
use super::{AttentionOptions, Sizes, cores, sliced};
use crate::support::dtypes::{FLOATS, INDICES, compute_type};

/// The gradients of [`ATTENTION`](super::ATTENTION), from its arguments, its `out` and `logsumexp`, and the gradient of
/// `out`. Those of shared heads are summed.
///
/// The optional `grad_mask` is the scores' gradient, summed along the dims that it broadcasts. It may have any float
/// dtype. If a call leaves it out, it is like a float `attn_mask`, and else there is none.
#[op(functions = false)]
pub fn attention_backward(
    plan: &mut Planner,
    mode: ImplMode,
    #[arg(dims(..[batch, heads, queries, value_size]), dtype(query))] grad_out: TensorRef,
    #[arg(dims(batch, heads, queries, head_size), dtypes(FLOATS))] query: TensorRef,
    #[arg(dims(batch, key_heads, keys, head_size), dtype(query))] key: TensorRef,
    #[arg(dims(batch, value_heads, keys, value_size), dtype(query))] value: TensorRef,
    #[arg(dims(batch, heads, queries, value_size), dtype(query))] out: TensorRef,
    #[arg(dims(batch, heads, queries), dtype(compute_type(query.dtype())))] logsumexp: TensorRef,
    attn_mask: Option<TensorRef>,
    #[arg(keyword_only, dims(batch), dtypes(INDICES))] query_lengths: Option<TensorRef>,
    #[arg(dims(batch), dtypes(INDICES))] key_lengths: Option<TensorRef>,
    #[dtypes(FLOATS)] scale: Option<OperandRef>,
    window_left: Option<usize>,
    window_right: Option<usize>,
    #[default(false)] bottom_right: bool,
    #[default(0)] diagonal: i64,
    #[like(query)] grad_query: Out,
    #[like(key)] grad_key: Out,
    #[like(value)] grad_value: Out,
    #[when(grad_mask.is_some() || attn_mask.is_some_and(|mask| mask.dtype().is_float()))]
    #[arg(like(grad_mask || attn_mask || query), dtypes(FLOATS), follows())]
    grad_mask: Option<Out>,
) -> Result<()> {
    let sizes = Sizes::new(query, key, value)?;
    let band = Band { left: window_left, right: window_right, is_bottom_right: bottom_right, diagonal };
    let scale = Scale::new(plan, scale, &sizes, query.dtype())?;
    let scoring = Scoring::new(&sizes, query.dtype(), attn_mask, scale, band)?;
    let scoring = scoring.with_lengths(plan, query_lengths, key_lengths)?;
    let grads = [grad_query, grad_key, grad_value];
    Backward { sizes, scoring, grad_out, inputs: [query, key, value], out, logsumexp, grads, grad_mask }
        .plan(plan, mode)
}

/// Phase one of [`ATTENTION_BACKWARD`].
#[expect(clippy::too_many_arguments, reason = "they are the op's")]
pub fn attention_backward_get_workspace_size(
    device: &Device,
    grad_out: &Tensor,
    query: &Tensor,
    key: &Tensor,
    value: &Tensor,
    out: &Tensor,
    logsumexp: &Tensor,
    options: &AttentionOptions,
    grad_query: &Tensor,
    grad_key: &Tensor,
    grad_value: &Tensor,
    grad_mask: Option<&Tensor>,
) -> Result<Executor> {
    let tensors = op_input!(grad_out, query, key, value, out, logsumexp);
    let outputs = op_output!(grad_query, grad_key, grad_value, grad_mask);
    ATTENTION_BACKWARD.get_workspace_size(device, (tensors, options.groups(), outputs))
}

/// [`ATTENTION_BACKWARD`] in one call. It returns the gradients of `query`, `key`, `value` and any float `attn_mask`.
#[expect(clippy::too_many_arguments, reason = "they are the op's")]
pub fn attention_backward(
    stream: &Stream,
    grad_out: &Tensor,
    query: &Tensor,
    key: &Tensor,
    value: &Tensor,
    out: &Tensor,
    logsumexp: &Tensor,
    options: &AttentionOptions,
) -> Result<(Tensor, Tensor, Tensor, Option<Tensor>)> {
    let tensors = op_input!(grad_out, query, key, value, out, logsumexp);
    let mut grads = ATTENTION_BACKWARD.run(stream, (tensors, options.groups()))?;
    let grad_mask = grads.split_off(3).pop();
    let [grad_query, grad_key, grad_value] = grads.try_into().expect("three are left");
    Ok((grad_query, grad_key, grad_value, grad_mask))
}

/// The arguments of [`ATTENTION_BACKWARD`] or one like it, once checked. All tensors are dense.
pub(super) struct Backward {
    pub sizes: Sizes,
    pub scoring: Scoring,
    pub grad_out: TensorRef,
    /// The query, key and value.
    pub inputs: [TensorRef; 3],
    pub out: TensorRef,
    pub logsumexp: TensorRef,
    /// Those of `inputs`.
    pub grads: [TensorRef; 3],
    pub grad_mask: Option<TensorRef>,
}

impl Backward {
    pub(super) fn plan(&self, plan: &mut Planner, mode: ImplMode) -> Result<()> {
        let Self { ref sizes, grad_out, inputs: [query, key, value], out, grads, grad_mask, .. } = *self;
        grad_mask.map(|grad| grad.broadcast_to(&sizes.score_dims())).transpose()?;
        if sizes.score_dims().contains(&0) {
            return grads.into_iter().chain(grad_mask).try_for_each(|grad| plan.zero(grad));
        }
        let heads = [grad_out, query, key, value, out, grads[0], grads[1], grads[2]];
        let may_fuse = grad_mask.is_none() && sizes.key_heads == sizes.value_heads;
        let is_on_cores = may_fuse && cores::suit(plan, mode, sizes, &heads)?;
        if is_on_cores { cores::backward(plan, self) } else { sliced::backward(plan, self) }
    }
}
