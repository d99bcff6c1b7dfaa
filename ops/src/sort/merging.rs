//! The steps of a merge sort.

use oparg_core::{op_attr, op_input, op_output};
use oparg_runtime::{Grid, Instance, Kernel, Planner};
use oparg_tensor::{DataType, Result, TensorRef};

use crate::support::entries::{HEADERS, entries, word_type};
use crate::support::views::unsigned_of;

const SOURCE: &str = include_str!("merging.hip");
static SORT_TILES: Kernel = Kernel::hip("sort_tiles", SOURCE).headers(HEADERS).launch_early();
static MERGE_RUNS: Kernel = Kernel::hip("merge_runs", SOURCE).headers(HEADERS).launch_early();

const WORKERS: usize = 256;

/// The entries that a block sorts at once, in 16 KiB.
pub(super) fn tile_length(word: DataType) -> usize {
    (16 << 10) / word.bytes(2)
}

/// An op's tensors, as rows that are not empty. Those of `input` are of neighbouring elements.
#[derive(Clone, Copy)]
pub(super) struct Ranking {
    pub input: TensorRef,
    pub is_descending: bool,
    pub values: Option<TensorRef>,
    /// It gets as many of the first indices as it has columns.
    pub indices: TensorRef,
}

impl Ranking {
    pub(super) fn word(&self) -> DataType {
        word_type(self.input.dtype().bits(), self.input.dims()[1])
    }

    /// Fills the outputs from rows of `candidates`, or else from all the input's entries.
    pub(super) fn finish(self, plan: &mut Planner, candidates: Option<TensorRef>) -> Result<()> {
        let dims = candidates.unwrap_or(self.input);
        sort(plan, self.word(), [dims.dims()[0], dims.dims()[1]], candidates, Some(self)).map(drop)
    }
}

/// A sorted copy of rows of entries, which are not empty.
pub(crate) fn sorted_entries(plan: &mut Planner, given: TensorRef) -> Result<TensorRef> {
    let sorted = sort(plan, given.dtype(), [given.dims()[0], given.dims()[1]], Some(given), None)?;
    Ok(sorted.expect("without outputs the last step writes entries"))
}

/// The last step writes the outputs of `ranking`, or else the entries that this returns.
fn sort(
    plan: &mut Planner,
    word: DataType,
    [rows, length]: [usize; 2],
    mut given: Option<TensorRef>,
    ranking: Option<Ranking>,
) -> Result<Option<TensorRef>> {
    let tile = tile_length(word);
    let threads = if plan.device().info().warp_size == 1 { 1 } else { WORKERS };
    let variant = |kernel: &'static Kernel, input: Option<TensorRef>| -> Instance {
        let dtype = input.map_or(DataType::U32, |input| input.dtype());
        kernel.instantiate((dtype, word)).define("TILE", tile).define("WORKERS", WORKERS)
    };
    // Gives the values, indices and entries that a step writes, if it leaves runs of this length.
    let targets = |plan: &mut Planner, run: usize| match ranking {
        Some(ranking) if run >= length => Ok((ranking.values, Some(ranking.indices), None)),
        _ => entries(plan, word, rows, length).map(|entries| (None, None, Some(entries))),
    };

    let mut run = length.next_power_of_two().clamp(tile / WORKERS, tile);
    let grid = Grid::new(rows.div_ceil(tile / run) * length.div_ceil(tile), threads);
    let (input, (values, indices, sorted)) = (ranking.map(|ranking| ranking.input), targets(plan, run)?);
    let attrs = op_attr!(rows, length, run.ilog2(), ranking.is_some_and(|ranking| ranking.is_descending));
    let arguments = (op_input!(input, given), op_output!(values, indices, sorted), attrs);
    // SAFETY: every tensor has `rows`, entries have `length` in each, and an index is clamped before it is read with.
    unsafe { plan.launch(variant(&SORT_TILES, input), grid, arguments)? };
    given = sorted;

    while run < length {
        let (values, indices, merged) = targets(plan, 2 * run)?;
        // Merging only moves elements, so dtypes of one size share a kernel.
        let as_bits = |view: TensorRef| view.reinterpret(unsigned_of(view.dtype().bytes(1)));
        let (input, values) = (input.map(as_bits).transpose()?, values.map(as_bits).transpose()?);
        let arguments = (op_input!(input, given), op_output!(values, indices, merged), op_attr!(length, run));
        // SAFETY: as above, and places are clamped to the row even if the runs are not sorted.
        unsafe { plan.launch(variant(&MERGE_RUNS, input), grid, arguments)? };
        (given, run) = (merged, 2 * run);
    }
    Ok(given)
}
