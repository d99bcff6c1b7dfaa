//! Attention against keys and values that are cached in pages.

use oparg_core::{ImplMode, OperandRef, op_input, op_output};
use oparg_macros::op;
use oparg_runtime::{Device, Executor, Out, Planner, Stream};
use oparg_tensor::{Error, Result, Tensor, TensorRef};

use super::general::{Attention, Results};
use super::modifiers::Modifiers;
use super::placed::{Place, Placed};
use super::scoring::Band;
use super::varlen::packed;
use super::{FP8, PagedAttentionOptions};
use crate::only;
use crate::support::dtypes::{FLOATS, INDICES};

/// Attention for the last positions of `B` sequences whose keys and values lie in pages. Prompts, parts of prompts and
/// single tokens may share a call. [`WRITE_PAGES`](super::WRITE_PAGES) fills the pages first.
///
/// `query` is `[T, H, D]`, with each sequence's rows together, and `out` is `[T, H, Dv]`. `key_cache` is
/// `[pages, Hk, page size, D]` and `value_cache` is `[pages, Hv, page size, Dv]`, with any strides. They have the dtype
/// of `query`, or are fp8. Position `j` of sequence `b` is row `j % page size` of page `page_table[b, j / page size]`.
/// On Hopper, prompts are fastest with pages of a multiple of 16. The other options are as for
/// [`EXTENDED_ATTENTION`](super::EXTENDED_ATTENTION).
///
/// All lengths and page numbers are read on the device, so one recording serves every step. What no query sees has no
/// effect: unused rows of a page, and the table's entries past a length or before a window. A page number in use that
/// is negative or too large is reported at the next wait. That page is not read, and counts as zeros. A length that
/// does not fit the table is reported too, and counts as 0.
#[op(functions = false)]
pub fn paged_attention(
    plan: &mut Planner,
    mode: ImplMode,
    #[arg(dims(rows, heads, head_size), dtypes(FLOATS))] query: TensorRef,
    #[arg(dims(pages, key_heads, page_size, head_size), dtypes(query, FP8))] key_cache: TensorRef,
    #[arg(dims(pages, value_heads, page_size, value_size), dtype(key_cache))] value_cache: TensorRef,
    /// `[B, n]`, i32 or i64.
    #[arg(dims(batch, table_size), dtypes(INDICES))]
    page_table: TensorRef,
    /// `[B]`, i32 or i64: each sequence's positions, with those of its queries.
    #[arg(dims(batch), dtypes(INDICES))]
    key_lengths: TensorRef,
    /// `[B + 1]`, as for [`VARLEN_ATTENTION`](super::VARLEN_ATTENTION). Without it each sequence has `T / B` queries.
    #[arg(dims(batch + 1), dtypes(INDICES))]
    query_offsets: Option<TensorRef>,
    /// With `query_offsets`, the most queries that a sequence has, if fewer than `T`.
    #[keyword_only]
    max_queries: Option<usize>,
    #[dtypes(FLOATS)] scale: Option<OperandRef>,
    #[default(true)] is_causal: bool,
    window_left: Option<usize>,
    softcap: Option<f64>,
    #[dtypes(FLOATS)] alibi_slopes: Option<TensorRef>,
    #[arg(dims(heads), dtypes(FLOATS))] sinks: Option<TensorRef>,
    #[dtypes(FLOATS)] key_scale: Option<TensorRef>,
    #[dtypes(FLOATS)] value_scale: Option<TensorRef>,
    #[arg(dims(rows, heads, value_size), dtype(query))] out: Out,
) -> Result<()> {
    let queries = match query_offsets {
        Some(_) => max_queries.unwrap_or(rows).min(rows),
        None => rows_of_each(query, batch)?,
    };
    let placed = |tensor: TensorRef| match query_offsets {
        Some(offsets) => packed(tensor, offsets),
        None => Ok(Placed::dense(tensor.reshape(&[batch, queries, heads, tensor.dims()[2]])?.transpose(1, 2)?)),
    };
    check_pool(key_cache)?;
    let [key, value] = [key_cache, value_cache].map(|tensor| Placed { tensor, place: Place::Paged(page_table) });
    let call = Attention {
        counts: [batch, queries, table_size.saturating_mul(page_size)],
        lengths: [None, Some(key_lengths)],
        scale,
        band: Band { left: window_left, right: is_causal.then_some(0), is_bottom_right: true, diagonal: 0 },
        modifiers: Modifiers { softcap, alibi_slopes, sinks, key_scale, value_scale, ..Modifiers::default() },
        ..Attention::new([placed(query)?, key, value])
    };
    call.forward(plan, mode, Results { clears_other_rows: true, ..Results::new(placed(out)?) })
}

/// How many of the rows of `tensor` each sequence has, where no offsets say.
pub(super) fn rows_of_each(tensor: TensorRef, batch: usize) -> Result<usize> {
    let rows = tensor.dims()[0];
    if rows.is_multiple_of(batch) {
        return Ok(rows / batch.max(1));
    }
    Err(Error::invalid(format!(
        "without `query_offsets`, the rows of {tensor} must be a multiple of the {batch} sequences, but are {rows}"
    )))
}

pub(super) fn check_pool(cache: TensorRef) -> Result<()> {
    if cache.dims()[0] > 0 && cache.dims()[2] > 0 {
        return Ok(());
    }
    Err(Error::invalid(format!("{cache} must have at least one page of one position, but has dims {:?}", cache.dims())))
}

/// Phase one of [`PAGED_ATTENTION`].
#[expect(clippy::too_many_arguments, reason = "they are the op's")]
pub fn paged_attention_get_workspace_size(
    device: &Device,
    query: &Tensor,
    key_cache: &Tensor,
    value_cache: &Tensor,
    page_table: &Tensor,
    key_lengths: &Tensor,
    options: &PagedAttentionOptions,
    out: &Tensor,
) -> Result<Executor> {
    let tensors = op_input!(query, key_cache, value_cache, page_table, key_lengths);
    PAGED_ATTENTION.get_workspace_size(device, (tensors, options.groups(), op_output!(out)))
}

/// [`PAGED_ATTENTION`] in one call.
pub fn paged_attention(
    stream: &Stream,
    query: &Tensor,
    key_cache: &Tensor,
    value_cache: &Tensor,
    page_table: &Tensor,
    key_lengths: &Tensor,
    options: &PagedAttentionOptions,
) -> Result<Tensor> {
    let tensors = op_input!(query, key_cache, value_cache, page_table, key_lengths);
    only(PAGED_ATTENTION.run(stream, (tensors, options.groups())))
}
