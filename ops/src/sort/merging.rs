//! The steps of a merge sort.

use oparg_core::{op_attr, op_input, op_output};
use oparg_runtime::{Grid, Instance, Kernel, Planner};
use oparg_tensor::{DataType, Result, TensorRef};

use super::sorting::{HEADERS, Sort};
use crate::support::views::unsigned_of;

const SOURCE: &str = include_str!("merging.hip");
static SORT_TILES: Kernel = Kernel::hip("sort_tiles", SOURCE).headers(HEADERS).launch_early();
static MERGE_RUNS: Kernel = Kernel::hip("merge_runs", SOURCE).headers(HEADERS).launch_early();

const WORKERS: usize = 256;

/// The entries that a block sorts at once, in 16 KiB.
pub(super) fn tile_length(word: DataType) -> usize {
    (16 << 10) / word.bytes(2)
}

pub(super) fn sort(plan: &mut Planner, sort: &Sort) -> Result<Option<TensorRef>> {
    let (Sort { word, rows, length, mut given, .. }, input) = (*sort, sort.input());
    let tile = tile_length(word);
    let threads = if plan.device().info().warp_size == 1 { 1 } else { WORKERS };
    let variant = |kernel: &'static Kernel, input: Option<TensorRef>| -> Instance {
        kernel.instantiate(sort.types(input)).define("TILE", tile).define("WORKERS", WORKERS)
    };

    let mut run = length.next_power_of_two().clamp(tile / WORKERS, tile);
    let grid = Grid::new(rows.div_ceil(tile / run) * length.div_ceil(tile), threads);
    let [values, indices, sorted] = sort.targets(plan, run >= length)?;
    let attrs = op_attr!(rows, length, run.ilog2(), sort.is_descending());
    let arguments = (op_input!(input, given), op_output!(values, indices, sorted), attrs);
    // SAFETY: every tensor has `rows`, entries have `length` in each, and an index is clamped before it is read with.
    unsafe { plan.launch(variant(&SORT_TILES, input), grid, arguments)? };
    given = sorted;

    while run < length {
        let [values, indices, merged] = sort.targets(plan, 2 * run >= length)?;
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
