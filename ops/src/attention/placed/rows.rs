//! Copies between dense tensors and packed or paged ones, for the steps that take only dense ones.

use oparg_core::{op_attr, op_input, op_output};
use oparg_runtime::{Fields, Instance, Kernel, Planner};
use oparg_tensor::{DataType, MAX_RANK, Result, TensorRef};

use super::{Offsets, integers, page_table, paged_lengths};
use crate::attention::HEADERS;
use crate::attention::general::Attention;
use crate::support::views::{as_widest_bits, unsigned_of};

const SOURCE: &str = include_str!("rows.hip");
static FIND: Kernel = Kernel::hip("find_packed_rows", SOURCE).headers(HEADERS).launch_early();
static FIND_PAGED: Kernel = Kernel::hip("find_paged_rows", SOURCE).headers(HEADERS).launch_early();
static GATHER: Kernel = Kernel::hip("gather_rows", SOURCE).headers(HEADERS).launch_early();
static SCATTER: Kernel = Kernel::hip("scatter_rows", SOURCE).headers(HEADERS).launch_early();

/// The checked rows of each sequence in a packed tensor, whose dim 0 is 1.
#[derive(Clone, Copy)]
pub struct PackedRows {
    /// The dim that counts rows.
    axis: usize,
    starts: TensorRef,
    /// An i64 for each sequence.
    pub counts: TensorRef,
}

impl PackedRows {
    /// For so many `rows` along `axis`. The sequences have the i32 or i64 `lengths` if those are given, and at most `longest` rows.
    pub fn find(
        plan: &mut Planner,
        rows: usize,
        axis: usize,
        offsets: Offsets,
        lengths: Option<TensorRef>,
        longest: usize,
    ) -> Result<Self> {
        let batch = offsets.numbers.len() - 1;
        let (starts, counts) = (plan.temporary(DataType::I64, &[batch])?, plan.temporary(DataType::I64, &[batch])?);
        let (offsets, lengths) = (offsets.fields(plan, rows, longest)?, integers(lengths));
        let arguments = (op_attr!(offsets, lengths), op_output!(starts, counts), op_attr!(batch));
        // SAFETY: each tensor has an element for each sequence, and the offsets one more.
        unsafe { plan.launch(&FIND, plan.grid_for(batch), arguments) }?;
        Ok(Self { axis, starts, counts })
    }

    /// Fills `dense`, with zeros past each sequence's end. Both tensors have one dtype of whole bytes, and the dims
    /// that [`find`](Self::find) was told of.
    pub fn gather(&self, plan: &mut Planner, packed: TensorRef, dense: TensorRef) -> Result<()> {
        gather(plan, [packed, dense], self.axis, self.starts, self.counts, Fields::new())
    }

    /// The other way. Rows that are no sequence's stay as they are.
    pub fn scatter(&self, plan: &mut Planner, dense: TensorRef, packed: TensorRef) -> Result<()> {
        let (kernel, [packed, dense], vectors) = for_moving(plan, &SCATTER, [packed, dense], self.axis)?;
        let arguments = (op_input!(dense, self.starts, self.counts), op_output!(packed));
        // SAFETY: the rows were checked against these dims, and both views allow the vectors.
        unsafe { plan.launch(kernel, plan.grid_for(vectors), arguments) }
    }
}

/// Fills `dense` with what the queries of `call` see of a pool of pages, and gives the checked lengths as i64. Those
/// queries are dense.
pub(in crate::attention) fn gather_pages(
    plan: &mut Planner,
    call: &Attention,
    pool: TensorRef,
    table: TensorRef,
    dense: TensorRef,
) -> Result<TensorRef> {
    let [batch, queries, keys] = call.counts;
    let is_windowed = call.band.is_bottom_right && call.band.diagonal == 0;
    let window = call.band.left.filter(|_| is_windowed).map_or(keys, |left| left.min(keys));
    let (lengths, query_lengths) = (paged_lengths(plan, call.lengths[1], keys)?, integers(call.lengths[0]));
    let (firsts, counts) = (plan.temporary(DataType::I64, &[batch])?, plan.temporary(DataType::I64, &[batch])?);
    let arguments = (op_attr!(lengths, query_lengths, queries, window), op_output!(firsts, counts), op_attr!(batch));
    // SAFETY: each tensor has an element for each sequence.
    unsafe { plan.launch(&FIND_PAGED, plan.grid_for(batch), arguments) }?;
    let table = page_table(plan, table, pool.dims()[0], pool.dims()[2])?;
    gather(plan, [pool, dense], 2, firsts, counts, table)?;
    Ok(counts)
}

fn gather(
    plan: &mut Planner,
    views: [TensorRef; 2],
    axis: usize,
    starts: TensorRef,
    counts: TensorRef,
    table: Fields,
) -> Result<()> {
    let (kernel, [from, dense], vectors) = for_moving(plan, &GATHER, views, axis)?;
    let arguments = (op_input!(from, starts, counts), op_attr!(table), op_output!(dense));
    // SAFETY: packed rows were checked against these dims, the kernel checks each page, and both views allow the vectors.
    unsafe { plan.launch(kernel, plan.grid_for(vectors), arguments) }
}

/// The kernel, the views as plain bits with their rows along dim 1, and the vectors of the second, which is dense.
fn for_moving(
    plan: &Planner,
    kernel: &'static Kernel,
    mut views: [TensorRef; 2],
    axis: usize,
) -> Result<(Instance, [TensorRef; 2], usize)> {
    // Most share a kernel of rank 4.
    let rank = if views[0].rank() <= 4 { 4 } else { MAX_RANK };
    for view in &mut views {
        *view = view.reinterpret(unsigned_of(view.dtype().bytes(1)))?.transpose(1, axis)?;
        *view = (view.rank()..rank).try_fold(*view, |view, _| view.unsqueeze(2))?;
    }
    let width = as_widest_bits(&mut views)?;
    let dense = views[1];
    Ok((kernel.instantiate((dense.dtype(), width, rank, plan.index_type(&views))), views, dense.len() / width))
}
