//! PyTorch's form of attention, for any rank.

use oparg_core::{ImplMode, op_attr, op_input, op_output};
use oparg_macros::op;
use oparg_runtime::{Device, Dim, Executor, Out, Planner, Stream, TensorType};
use oparg_tensor::{Error, Result, Tensor, TensorRef};

use super::Sizes;
use super::forward::Forward;
use super::scoring::{Band, Scale, Scoring};
use crate::only;
use crate::support::dtypes::FLOATS;
use crate::support::views::{reshaped_input, reshaped_output};

/// `softmax(query · keyᵀ * scale + attn_mask) · value`. [`ATTENTION`](super::ATTENTION) has more options.
///
/// `query` is `[.., Sq, D]`, `key` is `[.., Skv, D]`, `value` is `[.., Skv, Dv]` and `out` is `[.., Sq, Dv]`.
/// Leading dims broadcast. The last of them counts heads, and with `enable_gqa` neighbouring heads may share a key or
/// value head. `scale` defaults to `1 / sqrt(D)`, and `dropout_p` must be 0. The Rust functions set `enable_gqa`.
///
/// The optional `attn_mask` broadcasts to `[.., Sq, Skv]`. It is added if it is f32 or of the dtype of `query`, and
/// says which keys take part if it is bool. With `is_causal`, query `i` also sees no key after `i`. A query that sees
/// no key gives zeros.
#[op(functions = false)]
pub fn scaled_dot_product_attention(
    plan: &mut Planner,
    mode: ImplMode,
    #[arg(dims(.., positions, head_size), dtypes(FLOATS))] query: TensorRef,
    #[arg(dims(.., keys, head_size), dtype(query))] key: TensorRef,
    #[arg(dims(.., keys, value_size), dtype(query))] value: TensorRef,
    attn_mask: Option<TensorRef>,
    #[default(0.0)] dropout_p: f64,
    #[default(false)] is_causal: bool,
    scale: Option<f64>,
    #[default(false)] enable_gqa: bool,
    #[arg(dims(..leading_dims([query, key, value], enable_gqa)?, positions, value_size), dtype(query), follows(query))]
    out: Out,
) -> Result<()> {
    if dropout_p != 0.0 {
        return Err(Error::invalid(format!("`dropout_p` must be 0, but is {dropout_p}")));
    }
    let leading = &out.dims()[..out.rank() - 2];
    let batch = &leading[..leading.len().saturating_sub(1)];
    let query = as_heads(plan, query.broadcast_to(&[leading, &[positions, head_size]].concat())?, batch)?;
    let (key, value) = (as_heads(plan, key, batch)?, as_heads(plan, value, batch)?);
    let sizes = Sizes::new(query, key, value)?;

    attn_mask.map(|mask| mask.broadcast_to(&[leading, &[positions, keys]].concat())).transpose()?;
    let mask = attn_mask.map(|mask| as_heads(plan, mask, batch)).transpose()?;
    let band = Band { right: is_causal.then_some(0), ..Band::default() };
    let scoring = Scoring::new(&sizes, query.dtype(), mask, Scale::constant(sizes.scale(scale)), band)?;
    let out = reshaped_output(plan, out, &sizes.out_dims())?;
    Forward { sizes, scoring, query, key, value, out, logsumexp: None, max_score: None }.plan(plan, mode)
}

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

/// The result's dims before the last two.
fn leading_dims(inputs: [TensorType; 3], enable_gqa: bool) -> Result<Vec<Dim>> {
    let refuse = || {
        let all = inputs.map(|input| format!("{input} {:?}", input.dims())).join(", ");
        Error::invalid(format!("leading dims must be equal or 1 to broadcast, but for heads with `enable_gqa`: {all}"))
    };
    let mut leading = vec![Dim::from(1); inputs.iter().map(|input| input.rank() - 2).max().unwrap_or(0)];
    for (index, input) in inputs.iter().enumerate() {
        let pairs = leading.iter_mut().rev().zip(input.dims().iter().rev().skip(2));
        // Shared heads are checked later.
        for (dim, &own) in pairs.skip(usize::from(enable_gqa && index > 0)) {
            *dim = dim.broadcast(own).ok_or_else(refuse)?;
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
    reshaped_input(plan, whole, &dims)
}
