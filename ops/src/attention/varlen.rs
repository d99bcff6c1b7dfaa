//! Attention over sequences that are packed end to end.

use oparg_core::{ImplMode, OperandRef, op_input, op_output};
use oparg_macros::op;
use oparg_runtime::{Device, Executor, Out, Planner, Stream};
use oparg_tensor::{Error, Result, Tensor, TensorRef};

use super::VarlenAttentionOptions;
use super::dropout::Dropout;
use super::general::{Attention, Gradients, Results};
use super::modifiers::Modifiers;
use super::placed::{Offsets, Place, Placed};
use super::scoring::Band;
use crate::several;
use crate::support::dtypes::{FLOATS, INDICES, compute_type};

/// Attention within each of `B` sequences of different lengths, whose positions are packed end to end.
///
/// `query` is `[Tq, H, D]`, `key` is `[Tk, Hk, D]`, `value` is `[Tk, Hv, Dv]` and `out` is `[Tq, H, Dv]`. The optional
/// `logsumexp` is `[H, Tq]`. Each sequence's diagonal ends at its last query and key. The options are as for
/// [`EXTENDED_ATTENTION`](super::EXTENDED_ATTENTION), with `max_queries` and `max_keys` for `Sq` and `Skv`.
///
/// Rows before the first sequence and after the last give zeros. Offsets that are out of order or out of range, or a
/// sequence over its maximum, are reported at the next wait. Nothing outside the tensors is touched, but `out` is then
/// undefined.
#[op(functions = false)]
pub fn varlen_attention(
    plan: &mut Planner,
    mode: ImplMode,
    #[arg(dims(queries, heads, head_size), dtypes(FLOATS))] query: TensorRef,
    #[arg(dims(keys, key_heads, head_size), dtype(query))] key: TensorRef,
    #[arg(dims(keys, value_heads, value_size), dtype(query))] value: TensorRef,
    /// `[B + 1]`, i32 or i64: the row at which each sequence's queries start, and then where the last one's end.
    #[arg(dims(bounds), dtypes(INDICES))]
    query_offsets: TensorRef,
    /// Likewise for the keys and values.
    #[arg(dims(bounds), dtypes(INDICES))]
    key_offsets: TensorRef,
    /// The most queries that a sequence has, if fewer than `Tq`. A close bound saves time and workspace.
    max_queries: Option<usize>,
    /// Likewise the most keys.
    max_keys: Option<usize>,
    #[arg(keyword_only, dtypes(FLOATS))] scale: Option<OperandRef>,
    window_left: Option<usize>,
    window_right: Option<usize>,
    softcap: Option<f64>,
    #[dtypes(FLOATS)] alibi_slopes: Option<TensorRef>,
    #[arg(dims(heads), dtypes(FLOATS))] sinks: Option<TensorRef>,
    #[default(0.0)] dropout_p: f64,
    seed: Option<OperandRef>,
    offset: Option<OperandRef>,
    #[arg(dims(queries, heads, value_size), dtype(query))] out: Out,
    #[arg(dims(heads, queries), dtype(compute_type(query.dtype())))] logsumexp: Option<Out>,
) -> Result<()> {
    let dropout = Dropout { probability: dropout_p, seed, offset, ..Dropout::default() };
    let call = Attention {
        scale,
        band: Band { left: window_left, right: window_right, is_bottom_right: true, diagonal: 0 },
        modifiers: Modifiers { softcap, alibi_slopes, sinks, dropout, ..Modifiers::default() },
        ..packed_call([query, key, value], [query_offsets, key_offsets], [max_queries, max_keys])?
    };
    let results = Results {
        statistics: [logsumexp.map(|rows| rows.unsqueeze(0)).transpose()?, None],
        has_packed_statistics: true,
        clears_other_rows: true,
        ..Results::new(packed(out, query_offsets)?)
    };
    call.forward(plan, mode, results)
}

/// `[rows, heads, columns]`, as the kernels take it.
pub(super) fn packed(rows: TensorRef, offsets: TensorRef) -> Result<Placed> {
    Ok(Placed { tensor: rows.transpose(0, 1)?.unsqueeze(0)?, place: Place::Packed(Offsets::of_rows(offsets)) })
}

fn packed_call(
    [query, key, value]: [TensorRef; 3],
    [query_offsets, key_offsets]: [TensorRef; 2],
    [max_queries, max_keys]: [Option<usize>; 2],
) -> Result<Attention> {
    let Some(batch) = query_offsets.len().checked_sub(1) else {
        return Err(Error::invalid(format!("{query_offsets} must have at least one element, but has none")));
    };
    let counts = [batch, max_queries.unwrap_or(query.dims()[0]), max_keys.unwrap_or(key.dims()[0])];
    let tensors = [packed(query, query_offsets)?, packed(key, key_offsets)?, packed(value, key_offsets)?];
    Ok(Attention { counts, ..Attention::new(tensors) })
}

/// Phase one of [`VARLEN_ATTENTION`].
#[expect(clippy::too_many_arguments, reason = "they are the op's")]
pub fn varlen_attention_get_workspace_size(
    device: &Device,
    query: &Tensor,
    key: &Tensor,
    value: &Tensor,
    query_offsets: &Tensor,
    key_offsets: &Tensor,
    options: &VarlenAttentionOptions,
    out: &Tensor,
    logsumexp: Option<&Tensor>,
) -> Result<Executor> {
    let tensors = op_input!(query, key, value, query_offsets, key_offsets);
    VARLEN_ATTENTION.get_workspace_size(device, (tensors, options.groups(), op_output!(out, logsumexp)))
}

/// [`VARLEN_ATTENTION`] in one call. It returns `out` and `logsumexp`.
pub fn varlen_attention(
    stream: &Stream,
    query: &Tensor,
    key: &Tensor,
    value: &Tensor,
    query_offsets: &Tensor,
    key_offsets: &Tensor,
    options: &VarlenAttentionOptions,
) -> Result<(Tensor, Tensor)> {
    let tensors = op_input!(query, key, value, query_offsets, key_offsets);
    let [out, logsumexp] = several(VARLEN_ATTENTION.run(stream, (tensors, options.groups())))?;
    Ok((out, logsumexp))
}

/// The gradients of [`VARLEN_ATTENTION`], from its arguments, its `out` and `logsumexp`, and the gradient of `out`. Rows
/// that are no sequence's get zeros. With `sinks` there is a `grad_sinks` too.
///
/// It pads each sequence to `max_queries` and `max_keys` in the workspace, so give those.
#[op(functions = false)]
pub fn varlen_attention_backward(
    plan: &mut Planner,
    mode: ImplMode,
    #[arg(dims(..[queries, heads, value_size]), dtype(query))] grad_out: TensorRef,
    #[arg(dims(queries, heads, head_size), dtypes(FLOATS))] query: TensorRef,
    #[arg(dims(keys, key_heads, head_size), dtype(query))] key: TensorRef,
    #[arg(dims(keys, value_heads, value_size), dtype(query))] value: TensorRef,
    #[arg(dims(queries, heads, value_size), dtype(query))] out: TensorRef,
    #[arg(dims(heads, queries), dtype(compute_type(query.dtype())))] logsumexp: TensorRef,
    #[arg(dims(bounds), dtypes(INDICES))] query_offsets: TensorRef,
    #[arg(dims(bounds), dtypes(INDICES))] key_offsets: TensorRef,
    max_queries: Option<usize>,
    max_keys: Option<usize>,
    #[arg(keyword_only, dtypes(FLOATS))] scale: Option<OperandRef>,
    window_left: Option<usize>,
    window_right: Option<usize>,
    softcap: Option<f64>,
    #[dtypes(FLOATS)] alibi_slopes: Option<TensorRef>,
    #[arg(dims(heads), dtypes(FLOATS))] sinks: Option<TensorRef>,
    #[default(0.0)] dropout_p: f64,
    seed: Option<OperandRef>,
    offset: Option<OperandRef>,
    #[like(query)] grad_query: Out,
    #[like(key)] grad_key: Out,
    #[like(value)] grad_value: Out,
    #[arg(when(sinks.is_some()), like(sinks || query), follows())] grad_sinks: Option<Out>,
) -> Result<()> {
    let dropout = Dropout { probability: dropout_p, seed, offset, ..Dropout::default() };
    let call = Attention {
        scale,
        band: Band { left: window_left, right: window_right, is_bottom_right: true, diagonal: 0 },
        modifiers: Modifiers { softcap, alibi_slopes, sinks, dropout, ..Modifiers::default() },
        ..packed_call([query, key, value], [query_offsets, key_offsets], [max_queries, max_keys])?
    };
    let gradients = Gradients {
        out: packed(out, query_offsets)?,
        grad_out: packed(grad_out, query_offsets)?,
        logsumexp: Placed { tensor: logsumexp.unsqueeze(0)?, ..call.query },
        grads: [packed(grad_query, query_offsets)?, packed(grad_key, key_offsets)?, packed(grad_value, key_offsets)?],
        clears_other_rows: true,
        grad_mask: None,
        grad_sinks,
        kept: None,
    };
    call.backward(plan, mode, gradients)
}

/// Phase one of [`VARLEN_ATTENTION_BACKWARD`].
#[expect(clippy::too_many_arguments, reason = "they are the op's")]
pub fn varlen_attention_backward_get_workspace_size(
    device: &Device,
    grad_out: &Tensor,
    query: &Tensor,
    key: &Tensor,
    value: &Tensor,
    out: &Tensor,
    logsumexp: &Tensor,
    query_offsets: &Tensor,
    key_offsets: &Tensor,
    options: &VarlenAttentionOptions,
    grad_query: &Tensor,
    grad_key: &Tensor,
    grad_value: &Tensor,
    grad_sinks: Option<&Tensor>,
) -> Result<Executor> {
    let tensors = op_input!(grad_out, query, key, value, out, logsumexp, query_offsets, key_offsets);
    let outputs = op_output!(grad_query, grad_key, grad_value, grad_sinks);
    VARLEN_ATTENTION_BACKWARD.get_workspace_size(device, (tensors, options.groups(), outputs))
}

/// [`VARLEN_ATTENTION_BACKWARD`] in one call. It returns the gradients of the query, the key and the value, and of
/// any `sinks`.
#[expect(clippy::too_many_arguments, reason = "they are the op's")]
pub fn varlen_attention_backward(
    stream: &Stream,
    grad_out: &Tensor,
    query: &Tensor,
    key: &Tensor,
    value: &Tensor,
    out: &Tensor,
    logsumexp: &Tensor,
    query_offsets: &Tensor,
    key_offsets: &Tensor,
    options: &VarlenAttentionOptions,
) -> Result<(Tensor, Tensor, Tensor, Option<Tensor>)> {
    let tensors = op_input!(grad_out, query, key, value, out, logsumexp, query_offsets, key_offsets);
    let mut grads = VARLEN_ATTENTION_BACKWARD.run(stream, (tensors, options.groups()))?;
    let grad_sinks = grads.split_off(3).pop();
    let [grad_query, grad_key, grad_value] = grads.try_into().expect("three are left");
    Ok((grad_query, grad_key, grad_value, grad_sinks))
}
