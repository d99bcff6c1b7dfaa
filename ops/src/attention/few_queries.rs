//! Attention for a few queries against many keys, as in decoding. Each key head is read once for all that share it.

use oparg_core::{op_attr, op_input, op_output};
use oparg_runtime::{Kernel, Planner};
use oparg_tensor::{DataType, Result};

use super::forward::Forward;
use super::tiled::{self, Variant};
use super::{HEADERS, Sizes};
use crate::support::block_product::MAX_SPAN;

static MERGE: Kernel = Kernel::hip("merge_with_statistics", include_str!("merge.hip")).headers(HEADERS).launch_early();

const MAX_QUERIES: usize = 16;
/// The fewest keys that are worth a block.
const MIN_SPLIT: usize = 256;
const MAX_SPLITS: usize = 64;

pub(super) fn suits(sizes: &Sizes) -> bool {
    sizes.queries <= MAX_QUERIES && sizes.key_heads == sizes.value_heads
}

/// For a call that [`suits`], and that the kernels on the tile header take.
pub(super) fn forward(plan: &mut Planner, call: &Forward, variant: Variant) -> Result<()> {
    let Forward { ref sizes, ref scoring, query, key, value, out, logsumexp, max_score } = *call;
    let seen = scoring.most_keys_seen();
    let to_fill = (2 * plan.device().info().multiprocessors / (sizes.batch * sizes.key_heads)).min(MAX_SPLITS);
    let splits = to_fill.min(seen / MIN_SPLIT).max(seen.div_ceil(MAX_SPAN)).max(1);
    let dims = [sizes.rows() * splits, 2 + sizes.value_size];
    let partials = (splits > 1).then(|| plan.temporary(DataType::F32, &dims)).transpose()?;

    let (kernel, grid) = tiled::few_queries(plan, sizes, variant, splits);
    let own = (op_input!(query, key, value), op_output!(out, logsumexp, max_score, partials), op_attr!(splits));
    // SAFETY: the dims fit together, every view of heads allows vectors, and the kernel goes by the dims and by clamped
    // lengths. `partials` has a row for each query and split.
    unsafe { scoring.launch(plan, kernel, grid, own) }?;
    let Some(partials) = partials else { return Ok(()) };
    let (kernel, grid) = (MERGE.instantiate((variant.0, variant.2)), plan.grid_for(out.len()));
    // SAFETY: as above.
    unsafe { plan.launch(kernel, grid, (op_input!(partials), op_output!(out, logsumexp, max_score), op_attr!(splits))) }
}
