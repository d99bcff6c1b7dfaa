//! The gradients of attention, and the choice of what computes them.

use oparg_core::{op_input, op_output};
use oparg_runtime::{Device, Executor, Op, PlanArgs, Planner, Stream, params};
use oparg_tensor::{DataType, Result, Tensor, TensorRef};

use super::options::with_options;
use super::scoring::Scoring;
use super::{AttentionOptions, Sizes, flash, sliced};
use crate::support::dtypes::{FLOATS, compute_type};

/// The gradients of [`ATTENTION`](super::ATTENTION), from its arguments, its `out` and `logsumexp`, and the gradient of
/// `out`. Those of shared heads are summed.
///
/// The optional `grad_mask` is the scores' gradient, summed along the dims that it broadcasts. It may have any float
/// dtype. If a call leaves it out, it is like a float `attn_mask`, and else there is none.
pub static ATTENTION_BACKWARD: Op = Op::new("attention_backward", plan_backward).params(params![
    grad_out: Tensor, query: Tensor, key: Tensor, value: Tensor, out: Tensor, logsumexp: Tensor,
    attn_mask: Tensor?, *, query_lengths: Tensor?, key_lengths: Tensor?,
    scale: TensorOrScalar?, window_left: Int?, window_right: Int?, bottom_right: Bool?, diagonal: Int?
    => grad_query: Tensor, grad_key: Tensor, grad_value: Tensor, grad_mask: Tensor?
]);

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
    with_options!(options as inputs, attrs => {
        ATTENTION_BACKWARD.get_workspace_size(device, (tensors, inputs, attrs, outputs))
    })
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
    let mut grads =
        with_options!(options as inputs, attrs => ATTENTION_BACKWARD.run(stream, (tensors, inputs, attrs)))?;
    let grad_mask = grads.split_off(3).pop();
    let [grad_query, grad_key, grad_value] = grads.try_into().expect("three are left");
    Ok((grad_query, grad_key, grad_value, grad_mask))
}

/// The arguments of [`ATTENTION_BACKWARD`], once checked. There is at least one score.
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

fn plan_backward(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
    let inputs @ [query, key, value]: [TensorRef; 3] = [args.input(1)?, args.input(2)?, args.input(3)?];
    let (sizes, dtype) = (Sizes::new(query, key, value)?, query.dtype());
    let read = |index, dtype: DataType, dims: &[usize]| {
        args.input::<TensorRef>(index)?.expect_dtype(&[dtype])?.expect_dims(dims)
    };
    let (grad_out, out) = (read(0, dtype, &sizes.out_dims())?, read(4, dtype, &sizes.out_dims())?);
    let logsumexp = read(5, compute_type(dtype), &sizes.row_dims())?;
    let scoring = Scoring::read(args, 6, plan, &sizes, dtype)?;
    let mut grad = |index: usize| plan.output(index, inputs[index].dims(), dtype);
    let grads = [grad(0)?, grad(1)?, grad(2)?];
    let float_mask = args.input::<Option<TensorRef>>(6)?.filter(|mask| mask.dtype().is_float());
    let grad_mask = match args.given_output(3)?.or(float_mask.map(|mask| *mask.geometry())) {
        Some(like) => plan.optional_output(3, like.dims(), like.dtype())?,
        None => None,
    };
    grad_mask.map(|grad| grad.expect_dtype(FLOATS)?.broadcast_to(&sizes.score_dims())).transpose()?;
    if sizes.score_dims().contains(&0) {
        return grads.into_iter().chain(grad_mask).try_for_each(|grad| plan.zero(grad));
    }

    let heads = [grad_out, query, key, value, out, grads[0], grads[1], grads[2]];
    let is_fused = grad_mask.is_none()
        && sizes.key_heads == sizes.value_heads
        && flash::suits(plan, args.impl_mode(), &sizes, &heads);
    let backward = Backward { sizes, scoring, grad_out, inputs, out, logsumexp, grads, grad_mask };
    if is_fused { flash::backward(plan, &backward) } else { sliced::backward(plan, &backward) }
}
