//! Attention for any dtype and head size, from matrix products over slices of the scores.

use std::ops::Range;

use oparg_core::{OpArgContext, op_attr, op_input, op_output};
use oparg_runtime::{Grid, Kernel, Planner};
use oparg_tensor::{DataType, Result, TensorRef};

use super::backward::Backward;
use super::forward::Forward;
use super::modifiers::Modified;
use super::scoring::{Scale, Scoring};
use super::{HEADERS, MAX_HEAD_SIZE, Sizes};
use crate::support::dtypes::compute_type;
use crate::{ADD, COPY, MATMUL, MUL, SUM};

const SOURCE: &str = include_str!("sliced.hip");
static WIDEN: Kernel = Kernel::hip("widen_heads", SOURCE).headers(HEADERS).launch_early();
static FOLD: Kernel = Kernel::hip("fold_heads", SOURCE).headers(HEADERS).launch_early();
static WEIGH: Kernel = Kernel::hip("weigh_rows", SOURCE).headers(HEADERS).launch_early();
static DIFFERENTIATE: Kernel = Kernel::hip("differentiate_rows", SOURCE).headers(HEADERS).launch_early();

const SCORES_IN_A_SLICE: usize = 1 << 24;
/// With more queries than this, a slice would hold many scores outside a band.
const QUERIES_IN_A_BAND: usize = 512;
/// Along the queries, and along the heads. Beyond it slices grow, so that the plan does not.
const MAX_CUTS: usize = 128;

/// Ranges of batch entries, heads, queries and keys. Its queries see no other keys.
struct Slice([Range<usize>; 4]);

impl Slice {
    fn all(sizes: &Sizes, scoring: &Scoring) -> Vec<Self> {
        let rows = SCORES_IN_A_SLICE / sizes.keys.max(1);
        let height = rows.min(if scoring.is_banded() { QUERIES_IN_A_BAND } else { usize::MAX });
        let height = height.clamp(sizes.queries.div_ceil(MAX_CUTS), sizes.queries);
        let heads = (rows / height).max((sizes.batch * sizes.heads).div_ceil(MAX_CUTS));
        let cuts = |all: usize, step: usize| (0..all).step_by(step).map(move |first| first..all.min(first + step));
        let mut slices = Vec::new();
        for batch in cuts(sizes.batch, (heads / sizes.heads).max(1)) {
            for heads in cuts(sizes.heads, heads) {
                slices.extend(cuts(sizes.queries, height).map(|queries| {
                    let keys = scoring.keys_of(&queries);
                    Self([batch.clone(), heads.clone(), queries, keys])
                }));
            }
        }
        slices
    }

    /// Its part of a tensor. Each pair is an axis of the tensor, and the axis of the scores that runs along it.
    fn part(&self, tensor: TensorRef, axes: impl IntoIterator<Item = (usize, usize)>) -> Result<TensorRef> {
        axes.into_iter().try_fold(tensor, |part, (axis, along)| part.slice(axis, self.0[along].clone(), 1))
    }

    fn of_queries(&self, tensor: TensorRef) -> Result<TensorRef> {
        self.part(tensor, [(0, 0), (1, 1), (2, 2)])
    }

    fn of_keys(&self, tensor: TensorRef) -> Result<TensorRef> {
        self.part(tensor, [(0, 0), (1, 1), (2, 3)])
    }

    /// The dot products of its rows of two tensors, in a contiguous temporary.
    fn dots(&self, plan: &mut Planner, by_query: TensorRef, by_key: TensorRef) -> Result<TensorRef> {
        let (left, right) = (self.of_queries(by_query)?, self.of_keys(by_key)?.transpose(2, 3)?);
        Ok(plan.call(&MATMUL, op_input!(left, right))?[0])
    }

    fn corner(&self) -> [usize; 4] {
        self.0.each_ref().map(|range| range.start)
    }

    /// Blocks of one warp, which share out its rows.
    fn grid(&self, plan: &Planner) -> Grid {
        let rows: usize = self.0[..3].iter().map(Range::len).product();
        Grid::new(rows.min(1 << 20), plan.device().info().warp_size)
    }
}

/// Whether no other kernels take these sizes and inputs of `dtype`.
pub(super) fn is_needed(sizes: &Sizes, dtype: DataType) -> bool {
    dtype == DataType::F64 || !sizes.has_heads_up_to(MAX_HEAD_SIZE)
}

/// For a call with at least one query, whose tensors are dense.
pub(super) fn forward(plan: &mut Planner, call: &Forward) -> Result<()> {
    let Forward { ref sizes, ref scoring, query, key, value, out, logsumexp, max_score } = *call;
    let (mask, wide) = (scoring.mask_type(query.dtype()), compute_type(query.dtype()));
    let [query, key, value] = widen_inputs(plan, scoring, [query, key, value])?;
    let sums = plan.temporary(wide, out.dims())?;
    for slice in Slice::all(sizes, scoring) {
        let (weights, corner, grid) = (slice.dots(plan, query, key)?, slice.corner(), slice.grid(plan));
        let arguments = (op_output!(weights, logsumexp, max_score), op_attr!(corner));
        // SAFETY: the slice is contiguous and lies within the scores, and each row has one warp.
        unsafe { scoring.launch(plan, WEIGH.instantiate((mask, wide, DataType::U64)), grid, arguments) }?;
        let (values, part) = (slice.of_keys(value)?, slice.of_queries(sums)?);
        plan.call(&MATMUL, (op_input!(weights, values), op_output!(part)))?;
    }
    fold(plan, sums, &Scale::constant(1.0), out)
}

pub(super) fn backward(plan: &mut Planner, call: &Backward) -> Result<()> {
    let Backward { ref sizes, ref scoring, logsumexp, grads, grad_mask, .. } = *call;
    let (mask, wide) = (scoring.mask_type(call.out.dtype()), logsumexp.dtype());
    let grad_out = widen(plan, call.grad_out, wide, sizes.heads, scoring.query_lengths)?;
    let out = widen(plan, call.out, wide, sizes.heads, scoring.query_lengths)?;
    let terms = plan.call(&MUL, op_input!(out, grad_out))?[0];
    let deltas = plan.call(&SUM, (op_input!(terms), op_attr!([3i64])))?[0];
    let [query, key, value] = widen_inputs(plan, scoring, call.inputs)?;
    let mut zeros = |dims: &[usize]| plan.temporary(wide, dims).and_then(|sums| plan.zero(sums).map(|()| sums));
    let [query_sums, key_sums, value_sums] = [zeros(query.dims())?, zeros(key.dims())?, zeros(value.dims())?];
    let mask_sums = grad_mask.map(|grad| zeros(grad.dims())).transpose()?;

    for slice in Slice::all(sizes, scoring).into_iter().filter(|slice| !slice.0[3].is_empty()) {
        let (weights, gradients) = (slice.dots(plan, query, key)?, slice.dots(plan, grad_out, value)?);
        let (kernel, corner, grid) =
            (DIFFERENTIATE.instantiate((mask, wide, DataType::U64)), slice.corner(), slice.grid(plan));
        let differs = grad_mask.is_some() && scoring.modifiers.as_ref().is_some_and(Modified::has_soft_cap);
        let mask_gradients = differs.then(|| plan.temporary(wide, gradients.dims())).transpose()?;
        let arguments =
            (op_input!(logsumexp, deltas), op_output!(weights, gradients, mask_gradients), op_attr!(corner));
        // SAFETY: the slices are contiguous and lie within the scores, and each element has one thread.
        unsafe { scoring.launch(plan, kernel, grid, arguments) }?;
        let (keys, part) = (slice.of_keys(key)?, slice.of_queries(query_sums)?);
        plan.call(&MATMUL, (op_input!(gradients, keys), op_output!(part)))?;
        for (factors, rows, sums) in [(weights, grad_out, value_sums), (gradients, query, key_sums)] {
            let (left, right) = (factors.transpose(2, 3)?, slice.of_queries(rows)?);
            let product = plan.call(&MATMUL, op_input!(left, right))?[0];
            accumulate(plan, product, slice.of_keys(sums)?)?;
        }
        mask_sums.map(|sums| add_to_mask(plan, &slice, mask_gradients.unwrap_or(gradients), sums)).transpose()?;
    }

    fold(plan, query_sums, &scoring.scale, grads[0])?;
    fold(plan, key_sums, &scoring.scale, grads[1])?;
    fold(plan, value_sums, &Scale::constant(1.0), grads[2])?;
    let Some((sums, grad)) = mask_sums.zip(grad_mask) else { return Ok(()) };
    plan.call(&COPY, (op_input!(sums), op_output!(grad))).map(drop)
}

/// Adds a slice of the scores' gradients to `sums`, which broadcasts to the scores.
fn add_to_mask(plan: &mut Planner, slice: &Slice, gradients: TensorRef, sums: TensorRef) -> Result<()> {
    let sums = (sums.rank()..4).try_fold(sums, |sums, _| sums.unsqueeze(0))?;
    let (summed, kept): (Vec<_>, Vec<_>) = (0..4).partition(|&axis| sums.dims()[axis] == 1);
    let terms = if summed.iter().all(|&axis| gradients.dims()[axis] == 1) {
        gradients
    } else {
        plan.call(&SUM, (op_input!(gradients), op_attr!(summed, true)))?[0]
    };
    accumulate(plan, terms, slice.part(sums, kept.into_iter().map(|axis| (axis, axis)))?)
}

fn accumulate(plan: &mut Planner, terms: TensorRef, sums: TensorRef) -> Result<()> {
    plan.call(&ADD, (op_input!(sums, terms), op_output!(sums))).map(drop)
}

fn widen_inputs(plan: &mut Planner, scoring: &Scoring, [query, key, value]: [TensorRef; 3]) -> Result<[TensorRef; 3]> {
    let mut widened = |tensor, lengths| widen(plan, tensor, compute_type(query.dtype()), query.dims()[1], lengths);
    Ok([
        widened(query, scoring.query_lengths)?,
        widened(key, scoring.key_lengths)?,
        widened(value, scoring.key_lengths)?,
    ])
}

/// A contiguous copy in the dtype `wide`, with this many heads and zeros past `lengths`.
fn widen(
    plan: &mut Planner,
    from: TensorRef,
    wide: DataType,
    heads: usize,
    lengths: Option<TensorRef>,
) -> Result<TensorRef> {
    let dims = [from.dims()[0], heads, from.dims()[2], from.dims()[3]];
    if lengths.is_none() && from.dtype() == wide && from.dims() == dims && from.is_contiguous() {
        return Ok(from);
    }
    let to = plan.temporary(wide, &dims)?;
    let (kernel, grid) =
        (WIDEN.instantiate((from.dtype(), wide, plan.index_type(&[from, to]))), plan.grid_for(to.len()));
    // SAFETY: the dims are equal, but for `heads`, which is a multiple. There is a length for each batch entry.
    unsafe { plan.launch(kernel, grid, (op_input!(from, lengths), op_output!(to))) }?;
    Ok(to)
}

/// Undoes [`widen`] for results, by summing shared heads.
fn fold(plan: &mut Planner, from: TensorRef, scale: &Scale, to: TensorRef) -> Result<()> {
    let kernel = FOLD.instantiate((to.dtype(), from.dtype(), plan.index_type(&[from, to])));
    let mut arguments = OpArgContext::new((op_input!(from), op_output!(to)));
    scale.push_to(&mut arguments)?;
    // SAFETY: the dims are equal, but for the heads of `from`, which are a multiple.
    unsafe { plan.launch(kernel, plan.grid_for(to.len()), &arguments) }
}
