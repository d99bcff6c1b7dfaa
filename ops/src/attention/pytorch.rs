//! PyTorch's form of attention, for any rank.

use oparg_core::{op_attr, op_input, op_output};
use oparg_runtime::{Device, Executor, Op, PlanArgs, Planner, Stream, params};
use oparg_tensor::{Error, Result, Tensor, TensorRef};

use super::Sizes;
use super::forward::Forward;
use super::scoring::{Band, Scale, Scoring};
use crate::only;
use crate::support::dtypes::FLOATS;

/// `softmax(query · keyᵀ * scale + attn_mask) · value`. [`ATTENTION`](super::ATTENTION) has more options.
///
/// `query` is `[.., Sq, D]`, `key` is `[.., Skv, D]`, `value` is `[.., Skv, Dv]` and `out` is `[.., Sq, Dv]`.
/// Leading dims broadcast. The last of them counts heads, and with `enable_gqa` neighbouring heads may share a key or
/// value head. `scale` defaults to `1 / sqrt(D)`, and `dropout_p` must be 0. The Rust functions set `enable_gqa`.
///
/// The optional `attn_mask` broadcasts to `[.., Sq, Skv]`. It is added if it is f32 or of the dtype of `query`, and
/// says which keys take part if it is bool. With `is_causal`, query `i` also sees no key after `i`. A query that sees
/// no key gives zeros.
pub static SCALED_DOT_PRODUCT_ATTENTION: Op = Op::new("scaled_dot_product_attention", plan_any_rank).params(params![
    query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor?,
    dropout_p: Float?, is_causal: Bool?, scale: Float?, enable_gqa: Bool? => out: Tensor
]);

/// Phase one of [`SCALED_DOT_PRODUCT_ATTENTION`].
#[expect(clippy::too_many_arguments, reason = "they are the op's")]
pub fn scaled_dot_product_attention_get_workspace_size(
    device: &Device,
    query: &Tensor,
    key: &Tensor,
    value: &Tensor,
    attn_mask: Option<&Tensor>,
    is_causal: bool,
    scale: Option<f64>,
    out: &Tensor,
) -> Result<Executor> {
    SCALED_DOT_PRODUCT_ATTENTION.get_workspace_size(
        device,
        (op_input!(query, key, value, attn_mask), op_attr!(0.0, is_causal, scale, true), op_output!(out)),
    )
}

/// [`SCALED_DOT_PRODUCT_ATTENTION`] in one call.
pub fn scaled_dot_product_attention(
    stream: &Stream,
    query: &Tensor,
    key: &Tensor,
    value: &Tensor,
    attn_mask: Option<&Tensor>,
    is_causal: bool,
    scale: Option<f64>,
) -> Result<Tensor> {
    let arguments = (op_input!(query, key, value, attn_mask), op_attr!(0.0, is_causal, scale, true));
    only(SCALED_DOT_PRODUCT_ATTENTION.run(stream, arguments))
}

fn plan_any_rank(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
    let inputs: [TensorRef; 3] = [args.input(0)?, args.input(1)?, args.input(2)?];
    let dtype = inputs[0].expect_dtype(FLOATS)?.dtype();
    if let Some(share) = args.attr::<Option<f64>>(0)?.filter(|&share| share != 0.0) {
        return Err(Error::invalid(format!("`dropout_p` must be 0, but is {share}")));
    }
    if let Some(flat) = inputs.iter().find(|input| input.rank() < 2) {
        return Err(Error::invalid(format!(
            "{flat} must have dims [.., positions, head size], but has {:?}",
            flat.dims()
        )));
    }
    let leading = leading_dims(inputs, args.attr::<Option<bool>>(3)?.unwrap_or(false))?;
    let (heads, batch) = leading.split_last().map_or((1, &[][..]), |(&heads, batch)| (heads, batch));
    let query = inputs[0].broadcast_to(&[&leading, &inputs[0].dims()[inputs[0].rank() - 2..]].concat())?;
    let (query, key, value) =
        (as_heads(plan, query, batch)?, as_heads(plan, inputs[1], batch)?, as_heads(plan, inputs[2], batch)?);
    let sizes = Sizes::new(query, key, value)?;

    let mask = args.input::<Option<TensorRef>>(3)?;
    mask.map(|mask| mask.broadcast_to(&[&leading, &[sizes.queries, sizes.keys][..]].concat())).transpose()?;
    let mask = mask.map(|mask| as_heads(plan, mask, batch)).transpose()?;
    let band = Band { right: args.attr::<Option<bool>>(1)?.unwrap_or(false).then_some(0), ..Band::default() };
    let scoring = Scoring::new(&sizes, dtype, mask, Scale::constant(sizes.scale(args.attr(2)?)), band)?;
    let out = plan.output(0, &[&leading, &[sizes.queries, sizes.value_size][..]].concat(), dtype)?;
    let dims = [sizes.batch, heads, sizes.queries, sizes.value_size];
    let out = out.reshape(&dims).or_else(|_| plan.contiguous_target(out)?.reshape(&dims))?;
    Forward { sizes, scoring, query, key, value, out, logsumexp: None, max_score: None }.plan(plan, args.impl_mode())
}

/// The result's dims before the last two.
fn leading_dims(inputs: [TensorRef; 3], enable_gqa: bool) -> Result<Vec<usize>> {
    let mut leading = vec![1; inputs.iter().map(|input| input.rank() - 2).max().unwrap_or(0)];
    for (index, input) in inputs.iter().enumerate() {
        let pairs = leading.iter_mut().rev().zip(input.dims().iter().rev().skip(2));
        // Shared heads are checked later.
        for (dim, &own) in pairs.skip(usize::from(enable_gqa && index > 0)).filter(|(_, own)| **own != 1) {
            if *dim != 1 && *dim != own {
                let all = inputs.map(|input| format!("{input} {:?}", input.dims())).join(", ");
                return Err(Error::invalid(format!(
                    "leading dims must be equal or 1 to broadcast, but for heads with `enable_gqa`: {all}"
                )));
            }
            *dim = own;
        }
    }
    Ok(leading)
}

/// A tensor of rank 4, whose first dim stands for all of `batch`. It is copied if its strides do not allow that.
fn as_heads(plan: &mut Planner, tensor: TensorRef, batch: &[usize]) -> Result<TensorRef> {
    let tensor = (tensor.rank()..3).try_fold(tensor, |tensor, _| tensor.unsqueeze(0))?;
    let own = &tensor.dims()[tensor.rank() - 3..];
    let whole = tensor.broadcast_to(&[batch, own].concat())?;
    let dims = [batch.iter().product(), own[0], own[1], own[2]];
    whole.reshape(&dims).or_else(|_| plan.contiguous(whole)?.reshape(&dims))
}
