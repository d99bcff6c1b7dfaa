//! Attention on matrix cores: which kernels take a call, and the steps of its gradients.

use oparg_core::{ImplMode, op_input, op_output};
use oparg_runtime::{Kernel, Planner};
use oparg_tensor::{DataType, Result, TensorRef};

use super::backward::Backward;
use super::forward::Forward;
use super::placed::Tiling;
use super::{HEADERS, Sizes, few_queries, pipelined, tiled};
use crate::support::block_product::takes_tiles;
use crate::support::rows::flat_grid;

static DELTAS: Kernel = Kernel::hip("find_deltas", include_str!("deltas.hip")).headers(HEADERS).launch_early();

const DELTA_THREADS: usize = 128;
/// From so many keys, sharing them among blocks repays the merge.
const MANY_KEYS: usize = 1024;
/// It does so with up to so many queries for each multiprocessor.
const FEW_ROWS_EACH: usize = 16;

/// Whether they take a call with these views of heads, of which the first has the dtype of the products.
pub(super) fn suit(plan: &mut Planner, mode: ImplMode, sizes: &Sizes, heads: &[TensorRef]) -> Result<bool> {
    let is_in_vectors = heads[0].dtype().bits() == 16 && heads.iter().all(|view| view.is_vectorizable(8));
    let is_possible = mode != ImplMode::HighPrecision && is_in_vectors && sizes.has_heads_up_to(tiled::MAX_HEAD_SIZE);
    Ok(is_possible && takes_tiles(plan, heads[0].dtype())?)
}

pub(super) fn forward(plan: &mut Planner, call: &Forward) -> Result<()> {
    let (sizes, (dtype, mask, index)) = (&call.sizes, call.types(plan));
    let variant = (dtype, mask, index, call.scoring.mask.is_some());
    let has_decoding = call.has_plain_weights() && sizes.key_heads == sizes.value_heads;
    if has_decoding && (few_queries::suits(sizes) || shares_keys_out(plan, call)?) {
        call.locate(plan, Tiling::default())?;
        return few_queries::forward(plan, call, variant);
    }
    // Among packed sequences, those that are being decoded would each fill a tile with a query or two.
    let is_mixed = has_decoding && call.has_packed_queries() && sizes.batch > 1 && has_earlier_keys(call);
    let few = if is_mixed { few_queries::in_one_strip(sizes) } else { 0 };
    if pipelined::takes(call) && pipelined::suits(plan, sizes)? {
        pipelined::forward(plan, call, variant, few)?;
    } else {
        tiled::forward(plan, call, variant, few)?;
    }
    if !is_mixed {
        return Ok(());
    }
    let mut rest = call.clone();
    rest.sizes.queries = few;
    rest.scoring.placement = rest.scoring.placement.map(|placement| placement.for_few(few));
    few_queries::forward(plan, &rest, variant)
}

/// Whether a part of a prompt goes to the kernel for few queries. The others give each block all of a query's keys, and
/// so would leave most of the device idle.
fn shares_keys_out(plan: &mut Planner, call: &Forward) -> Result<bool> {
    let (sizes, keys) = (&call.sizes, call.scoring.most_keys_seen());
    let rows_each = sizes.rows().div_ceil(plan.device().info().multiprocessors);
    if call.has_packed_queries() || keys < MANY_KEYS.max(4 * sizes.queries) || rows_each > 2 * FEW_ROWS_EACH {
        return Ok(false);
    }
    let is_faster = rows_each <= FEW_ROWS_EACH;
    plan.choose("shared keys", &[is_faster, !is_faster])
}

/// Whether there can be more keys than queries. If not, a sequence of few queries has few keys.
fn has_earlier_keys(call: &Forward) -> bool {
    let has_packed_keys = call.scoring.placement.as_ref().is_some_and(|placement| placement.has_packed_keys);
    !has_packed_keys || call.key.dims()[2] > call.query.dims()[2]
}

/// For a call with no `grad_mask`, and as many key heads as value heads.
pub(super) fn backward(plan: &mut Planner, call: &Backward) -> Result<()> {
    let Backward { ref sizes, ref scoring, grad_out, inputs: [query, key, value], out, logsumexp, grads, .. } = *call;
    let index = scoring.index_type(plan, [grad_out, query, key, value, out, logsumexp].into_iter().chain(grads));
    let dtype = query.dtype();
    let variant = (dtype, scoring.mask_type(dtype), index, scoring.mask.is_some());
    if scoring.modifiers.is_none() && pipelined::suits(plan, sizes)? {
        return pipelined::backward(plan, call, variant);
    }

    let deltas = plan.temporary(DataType::F32, &sizes.row_dims())?;
    let grid = flat_grid(sizes.rows().div_ceil(DELTA_THREADS / 8), DELTA_THREADS);
    let kernel = DELTAS.instantiate((dtype, index)).define("THREADS", DELTA_THREADS);
    // SAFETY: both inputs allow vectors, and `deltas` has an element for each of their rows.
    unsafe { plan.launch(kernel, grid, (op_input!(out, grad_out), op_output!(deltas))) }?;

    for (grad_factors, grad_terms) in [(grads[1], Some(grads[2])), (grads[0], None)] {
        let (kernel, grid) = tiled::backward(plan, call, variant, grad_terms.is_some());
        let inputs = op_input!(grad_out, query, key, value, logsumexp, deltas);
        // SAFETY: the dims fit together, every view of heads allows vectors, and the kernel goes by the dims and by
        // clamped lengths. Each element of a gradient has one writer.
        unsafe { scoring.launch(plan, kernel, grid, (inputs, op_output!(grad_factors, grad_terms))) }?;
    }
    Ok(())
}
