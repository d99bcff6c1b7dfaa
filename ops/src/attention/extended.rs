//! Attention over padded sequences, with every feature.

use oparg_core::{ImplMode, OperandRef, op_input, op_output};
use oparg_macros::op;
use oparg_runtime::{Device, Executor, Out, Planner, Stream, TensorType};
use oparg_tensor::{DataType, Error, Result, Tensor, TensorRef};

use super::dropout::Dropout;
use super::general::{Attention, Gradients, Results};
use super::modifiers::Modifiers;
use super::placed::Placed;
use super::scoring::Band;
use super::{ExtendedAttentionOptions, FP8};
use crate::support::coefficient::single;
use crate::support::dtypes::{FLOATS, INDICES, compute_type};

/// [`ATTENTION`](super::ATTENTION) with more ways to change its scores and weights, and with fp8 tensors.
///
/// A score is `query · key * scale`, bent by `softcap`, plus `attn_mask` and ALiBi's term. The band, the lengths and
/// `block_mask` hide some. The softmax counts any sink, and then dropout applies. Numbers *by head* have one element, or
/// dims `[n]` or `[B, n]`, where each of the `n` serves `H / n` neighbouring heads.
///
/// `key` and `value` may be fp8, and then `query` too, whose result is bf16 unless `out` is given. `out` may have any
/// float dtype of whole bytes, and saturates if that is fp8. Products are never made in less than 16 bits.
///
/// `logsumexp` and `max_score` count the sink. The other outputs are made only if they are given: `amax_weights` gets the
/// largest weight before its division by the total, `amax_out` the largest magnitude before `out_scale`, and `kept` 1
/// for each weight that random dropout keeps and 0 for the others.
#[op(functions = false)]
pub fn extended_attention(
    plan: &mut Planner,
    mode: ImplMode,
    #[arg(dims(batch, heads, queries, head_size), dtypes(FLOATS, FP8))] query: TensorRef,
    #[arg(dims(batch, key_heads, keys, head_size), dtypes(query, FP8))] key: TensorRef,
    #[arg(dims(batch, value_heads, keys, value_size), dtype(key))] value: TensorRef,
    attn_mask: Option<TensorRef>,
    #[arg(keyword_only, dims(batch), dtypes(INDICES))] query_lengths: Option<TensorRef>,
    #[arg(dims(batch), dtypes(INDICES))] key_lengths: Option<TensorRef>,
    #[dtypes(FLOATS)] scale: Option<OperandRef>,
    window_left: Option<usize>,
    window_right: Option<usize>,
    #[default(false)] bottom_right: bool,
    #[default(0)] diagonal: i64,
    /// A score `s` becomes `softcap * tanh(s / softcap)`.
    softcap: Option<f64>,
    /// By head: a score loses this for each key between its own and the diagonal, as that lies before `diagonal` moves it.
    #[dtypes(FLOATS)]
    alibi_slopes: Option<TensorRef>,
    /// `[H]`: one more score for each live query, which takes its share of the weight but has no value.
    #[arg(dims(heads), dtypes(FLOATS))]
    sinks: Option<TensorRef>,
    /// u8 that broadcasts to `[B, H, ceil(Sq / 128), ceil(Skv / 1024)]`: a bit for each block of 128 queries and 128 keys,
    /// from the lowest. A clear one hides its block.
    #[dtypes(U8)]
    block_mask: Option<TensorRef>,
    /// The share of weights that are zeroed. Query `i` of head `h` of entry `b` keeps key `j` if word `j % 4` of
    /// Philox4x32-10 at the counter `offset + ((b * H + h) * Sq + i) * ceil(Skv / 4) + j / 4`, as an i32, is over
    /// `(dropout_p - 0.5) * 2³²`. That is hipDNN's rule.
    #[default(0.0)]
    dropout_p: f64,
    /// An integer, or a tensor of one. The default is 0.
    seed: Option<OperandRef>,
    /// Likewise.
    offset: Option<OperandRef>,
    /// Factors of the weights, such as bools, that broadcast to `[B, H, Sq, Skv]`.
    #[dtypes(FLOATS, Bool, U8)]
    dropout_mask: Option<TensorRef>,
    /// With either kind of dropout, the factor of the weights that stay. The default is `1 / (1 - dropout_p)`.
    #[dtypes(FLOATS)]
    dropout_scale: Option<OperandRef>,
    /// By head: what the elements of `query` are multiplied by. `key_scale` and `value_scale` are the like.
    #[dtypes(FLOATS)]
    query_scale: Option<TensorRef>,
    #[dtypes(FLOATS)] key_scale: Option<TensorRef>,
    #[dtypes(FLOATS)] value_scale: Option<TensorRef>,
    /// By head. With this or `weight_descale`, each `exp(score - max_score)` is multiplied by this, rounded to the dtype
    /// of an fp8 `query`, and multiplied by that. It takes a second pass.
    #[dtypes(FLOATS)]
    weight_scale: Option<TensorRef>,
    #[dtypes(FLOATS)] weight_descale: Option<TensorRef>,
    /// One element, which the result is multiplied by.
    #[dtypes(FLOATS)]
    out_scale: Option<TensorRef>,
    #[arg(
        dims(batch, heads, queries, value_size),
        dtype(result_dtype(query, out)),
        dtypes(FLOATS, FP8),
        follows(query)
    )]
    out: Out,
    #[arg(dims(batch, heads, queries), dtype(compute_type(query.dtype())))] logsumexp: Option<Out>,
    #[like(logsumexp)] max_score: Option<Out>,
    #[arg(when(amax_weights.is_some()), dims(1), dtype(F32))] amax_weights: Option<Out>,
    #[arg(when(amax_out.is_some()), dims(1), dtype(F32))] amax_out: Option<Out>,
    #[arg(when(kept.is_some()), dims(batch, heads, queries, keys), dtype(kept || query), dtypes(FLOATS, Bool, U8))]
    kept: Option<Out>,
) -> Result<()> {
    let dropout = Dropout { probability: dropout_p, seed, offset, mask: dropout_mask, scale: dropout_scale };
    let modifiers = Modifiers { softcap, alibi_slopes, sinks, block_mask, dropout, ..Modifiers::default() };
    let call = Attention {
        attn_mask,
        lengths: [query_lengths, key_lengths],
        scale,
        band: Band { left: window_left, right: window_right, is_bottom_right: bottom_right, diagonal },
        modifiers: Modifiers { query_scale, key_scale, value_scale, ..modifiers },
        ..Attention::new([query, key, value].map(Placed::dense))
    };
    let out_scale = out_scale.map(|factor| single(plan, factor.into(), factor.dtype())).transpose()?.flatten();
    let results = Results {
        statistics: [logsumexp, max_score],
        weight_scales: [weight_scale, weight_descale],
        out_scale,
        amax_weights,
        amax_out,
        kept,
        ..Results::new(Placed::dense(out))
    };
    call.forward(plan, mode, results)
}

fn result_dtype(query: TensorType, out: Option<TensorType>) -> DataType {
    let usual = if query.dtype().bits() == 8 { DataType::BF16 } else { query.dtype() };
    out.map_or(usual, |out| out.dtype())
}

/// Phase one of [`EXTENDED_ATTENTION`].
#[expect(clippy::too_many_arguments, reason = "they are the op's")]
pub fn extended_attention_get_workspace_size(
    device: &Device,
    query: &Tensor,
    key: &Tensor,
    value: &Tensor,
    options: &ExtendedAttentionOptions,
    out: &Tensor,
    logsumexp: Option<&Tensor>,
    max_score: Option<&Tensor>,
    amax_weights: Option<&Tensor>,
    amax_out: Option<&Tensor>,
    kept: Option<&Tensor>,
) -> Result<Executor> {
    let outputs = op_output!(out, logsumexp, max_score, amax_weights, amax_out, kept);
    EXTENDED_ATTENTION
        .get_workspace_size(device, (op_input!(query, key, value), options.groups(), options.scales(), outputs))
}

/// [`EXTENDED_ATTENTION`] in one call. It returns `out` and `logsumexp`.
pub fn extended_attention(
    stream: &Stream,
    query: &Tensor,
    key: &Tensor,
    value: &Tensor,
    options: &ExtendedAttentionOptions,
) -> Result<(Tensor, Tensor)> {
    let arguments = (op_input!(query, key, value), options.groups(), options.scales());
    let [out, logsumexp, _] = crate::several(EXTENDED_ATTENTION.run(stream, arguments))?;
    Ok((out, logsumexp))
}

/// The gradients of [`EXTENDED_ATTENTION`] without fp8, as [`ATTENTION_BACKWARD`](super::ATTENTION_BACKWARD) gives those
/// of `attention`. The same seed and offset drop the same weights. With `sinks` there is a `grad_sinks` too.
#[op(functions = false)]
pub fn extended_attention_backward(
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
    softcap: Option<f64>,
    #[dtypes(FLOATS)] alibi_slopes: Option<TensorRef>,
    #[arg(dims(heads), dtypes(FLOATS))] sinks: Option<TensorRef>,
    #[dtypes(U8)] block_mask: Option<TensorRef>,
    #[default(0.0)] dropout_p: f64,
    seed: Option<OperandRef>,
    offset: Option<OperandRef>,
    #[dtypes(FLOATS, Bool, U8)] dropout_mask: Option<TensorRef>,
    #[dtypes(FLOATS)] dropout_scale: Option<OperandRef>,
    #[like(query)] grad_query: Out,
    #[like(key)] grad_key: Out,
    #[like(value)] grad_value: Out,
    #[when(grad_mask.is_some() || attn_mask.is_some_and(|mask| mask.dtype().is_float()))]
    #[arg(like(grad_mask || attn_mask || query), dtypes(FLOATS), follows())]
    grad_mask: Option<Out>,
    #[arg(when(sinks.is_some()), like(sinks || query), follows())] grad_sinks: Option<Out>,
) -> Result<()> {
    let dropout = Dropout { probability: dropout_p, seed, offset, mask: dropout_mask, scale: dropout_scale };
    let call = Attention {
        attn_mask,
        lengths: [query_lengths, key_lengths],
        scale,
        band: Band { left: window_left, right: window_right, is_bottom_right: bottom_right, diagonal },
        modifiers: Modifiers { softcap, alibi_slopes, sinks, block_mask, dropout, ..Modifiers::default() },
        ..Attention::new([query, key, value].map(Placed::dense))
    };
    let [out, grad_out, logsumexp] = [out, grad_out, logsumexp].map(Placed::dense);
    let grads = [grad_query, grad_key, grad_value].map(Placed::dense);
    let gradients =
        Gradients { out, grad_out, logsumexp, grads, clears_other_rows: false, grad_mask, grad_sinks, kept: None };
    call.backward(plan, mode, gradients)
}

/// Phase one of [`EXTENDED_ATTENTION_BACKWARD`].
#[expect(clippy::too_many_arguments, reason = "they are the op's")]
pub fn extended_attention_backward_get_workspace_size(
    device: &Device,
    grad_out: &Tensor,
    query: &Tensor,
    key: &Tensor,
    value: &Tensor,
    out: &Tensor,
    logsumexp: &Tensor,
    options: &ExtendedAttentionOptions,
    grad_query: &Tensor,
    grad_key: &Tensor,
    grad_value: &Tensor,
    grad_mask: Option<&Tensor>,
    grad_sinks: Option<&Tensor>,
) -> Result<Executor> {
    refuse_scales(options)?;
    let tensors = op_input!(grad_out, query, key, value, out, logsumexp);
    let outputs = op_output!(grad_query, grad_key, grad_value, grad_mask, grad_sinks);
    EXTENDED_ATTENTION_BACKWARD.get_workspace_size(device, (tensors, options.groups(), outputs))
}

/// [`EXTENDED_ATTENTION_BACKWARD`] in one call. It returns the gradients of the query, the key and the value, of
/// any float `attn_mask`, and of any `sinks`.
#[expect(clippy::too_many_arguments, clippy::type_complexity, reason = "they are the op's")]
pub fn extended_attention_backward(
    stream: &Stream,
    grad_out: &Tensor,
    query: &Tensor,
    key: &Tensor,
    value: &Tensor,
    out: &Tensor,
    logsumexp: &Tensor,
    options: &ExtendedAttentionOptions,
) -> Result<(Tensor, Tensor, Tensor, Option<Tensor>, Option<Tensor>)> {
    refuse_scales(options)?;
    let tensors = op_input!(grad_out, query, key, value, out, logsumexp);
    let mut grads = EXTENDED_ATTENTION_BACKWARD.run(stream, (tensors, options.groups()))?;
    let grad_sinks = options.sinks.and_then(|_| grads.pop());
    let grad_mask = grads.split_off(3).pop();
    let [grad_query, grad_key, grad_value] = grads.try_into().expect("three are left");
    Ok((grad_query, grad_key, grad_value, grad_mask, grad_sinks))
}

fn refuse_scales(options: &ExtendedAttentionOptions) -> Result<()> {
    if !options.has_scales() {
        return Ok(());
    }
    Err(Error::invalid("extended_attention_backward: `options` must have none of the factors for fp8, but has one"))
}
