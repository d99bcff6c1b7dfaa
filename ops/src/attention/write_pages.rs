//! Writing new keys and values into a paged cache.

use oparg_core::op_attr;
use oparg_macros::op;
use oparg_runtime::{Fields, Kernel, Out, Planner};
use oparg_tensor::{DataType, Error, Result, TensorRef};

use super::modifiers::by_head;
use super::paged::{check_pool, rows_of_each};
use super::placed::{self, Offsets, paged_lengths};
use super::{FP8, HEADERS};
use crate::support::dtypes::{FLOATS, INDICES, largest};
use crate::support::views::vector_width;

static KERNEL: Kernel = Kernel::hip("write_pages", include_str!("write_pages.hip")).headers(HEADERS).launch_early();

/// The most threads that share a row of keys.
const MAX_LANES: usize = 128;

/// Writes the last positions of `B` sequences into their pages, for [`PAGED_ATTENTION`](super::PAGED_ATTENTION) to read.
///
/// `key` is `[T, Hk, D]` and `value` is `[T, Hv, Dv]`, with a row for each of that op's queries. The caches, the table,
/// the lengths and the offsets are that op's, so `key_lengths` counts the new positions already. Rows that are no
/// sequence's are left out. For fp8 caches, elements are divided by `key_scale` and `value_scale`, and saturate.
///
/// A page number in use that is negative or too large is reported at the next wait, and nothing is written there. So is
/// a length that does not fit the table or is less than the new positions, and that sequence is not written. No two new
/// positions may share a row of a page.
#[op]
pub fn write_pages(
    plan: &mut Planner,
    #[arg(dims(rows, key_heads, head_size), dtypes(FLOATS))] key: TensorRef,
    #[arg(dims(rows, value_heads, value_size), dtype(key))] value: TensorRef,
    #[arg(dims(pages, key_heads, page_size, head_size), dtypes(key, FP8))] key_cache: TensorRef,
    #[arg(dims(pages, value_heads, page_size, value_size), dtype(key_cache))] value_cache: TensorRef,
    #[arg(dims(batch, table_size), dtypes(INDICES))] page_table: TensorRef,
    #[arg(dims(batch), dtypes(INDICES))] key_lengths: TensorRef,
    #[arg(dims(batch + 1), dtypes(INDICES))] query_offsets: Option<TensorRef>,
    #[arg(keyword_only, dtypes(FLOATS))] key_scale: Option<TensorRef>,
    #[dtypes(FLOATS)] value_scale: Option<TensorRef>,
    #[updates(key_cache)] key_cache_out: Out,
    #[updates(value_cache)] value_cache_out: Out,
) -> Result<()> {
    check_pool(key_cache)?;
    let cached = key_cache.dtype();
    if let Some(scale) = key_scale.or(value_scale).filter(|_| cached.bits() > 8) {
        return Err(Error::invalid(format!("{scale} is only for fp8 caches, but {key_cache} is {cached}")));
    }
    let mut layout = Fields::new().attr("batch", batch);
    layout = match query_offsets {
        Some(offsets) => layout.attr("offsets", Offsets::of_rows(offsets).fields(plan, rows, rows)?),
        None => layout.attr("rows_each", rows_of_each(key, batch)?),
    };
    placed::check_count("new rows", rows)?;
    let layout = layout
        .attr("lengths", paged_lengths(plan, Some(key_lengths), table_size.saturating_mul(page_size))?)
        .attr("table", placed::page_table(plan, page_table, pages, page_size)?)
        .workspace("fault", plan.fault("each of `key_lengths` must count the sequence's new positions")?);
    if batch == 0 {
        return Ok(());
    }

    let mut moving = |new: TensorRef, cache: TensorRef, scale: Option<TensorRef>| {
        let scale = scale.map(|scale| by_head(plan, [batch, new.dims()[1]], scale, DataType::F32)).transpose()?;
        let fields = Fields::new().input("rows", new).output("cache", cache).input("scale", scale);
        Ok::<_, Error>(fields.attr("largest", if cached.bits() == 8 { largest(cached) } else { 0.0 }))
    };
    let (keys, values) = (moving(key, key_cache_out, key_scale)?, moving(value, value_cache_out, value_scale)?);
    let views = [key, value, key_cache_out, value_cache_out];
    let width = vector_width(&views);
    let vectors = (key_heads * head_size).max(value_heads * value_size) / width;
    let lanes = if plan.device().info().warp_size == 1 { 1 } else { vectors.next_power_of_two().min(MAX_LANES) };
    let kernel = KERNEL.instantiate((key.dtype(), cached, plan.index_type(&views), width));
    // SAFETY: the dims fit together, every view allows the vectors, and the kernel checks each offset, length and page.
    unsafe { plan.launch(kernel, plan.grid_for(rows * 2 * lanes), op_attr!(keys, values, layout, lanes)) }
}
