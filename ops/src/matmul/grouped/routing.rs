//! Which rows belong to which group, and moving rows by an index. It all happens on the device.

use oparg_core::{op_attr, op_input, op_output, op_workspace};
use oparg_runtime::{Grid, Kernel, Planner};
use oparg_tensor::DataType::U32;
use oparg_tensor::{Result, TensorRef};

use crate::support::views::as_widest_bits;

pub(super) const ROW_TILE_HEADER: (&str, &str) = ("row_tile.h", include_str!("row_tile.h"));

const SOURCE: &str = include_str!("routing.hip");
static FIND_GROUPS: Kernel = Kernel::hip("find_groups", SOURCE).headers(&[ROW_TILE_HEADER]).launch_early();
static FIND_SOURCES: Kernel = Kernel::hip("find_sources", SOURCE).headers(&[ROW_TILE_HEADER]).launch_early();
static FIND_TAILS: Kernel = Kernel::hip("find_tails", SOURCE).headers(&[ROW_TILE_HEADER]).launch_early();
static MOVE_ROWS: Kernel = Kernel::hip("move_rows", SOURCE).headers(&[ROW_TILE_HEADER]).launch_early();

const BAD_OFFSET: &str = "each of `offsets` must be at least 0 and the one before it, and at most the number of rows";
const BAD_INPUT_INDEX: &str = "each `input_index` must be at least 0 and less than the rows of `input`";
const BAD_OUT_INDEX: &str = "each `out_index` must be at least 0 and less than the rows of `out`";
const REPEATED_OUT_INDEX: &str = "no two rows may have the same `out_index`";

/// Of the block that finds the groups.
const THREADS: usize = 128;

/// The tables that `routing.hip` describes.
pub(super) struct Groups {
    pub count: usize,
    pub bounds: TensorRef,
    /// A `RowTile` in each row, with room for as many as any offsets give.
    pub tiles: Option<TensorRef>,
}

impl Groups {
    /// With a `height`, it also cuts each group into tiles of so many rows.
    pub(super) fn find(
        plan: &mut Planner,
        offsets: TensorRef,
        are_starts: bool,
        rows: usize,
        height: Option<usize>,
    ) -> Result<Self> {
        let count = offsets.len();
        let bounds = plan.temporary(U32, &[count + 2])?;
        let tiles = height.map(|height| plan.temporary(U32, &[rows.min(rows / height + count + 1), 4])).transpose()?;
        let kernel = FIND_GROUPS.instantiate(offsets.dtype()).define("THREADS", THREADS);
        let (fault, height) = (plan.fault(BAD_OFFSET)?, height.unwrap_or(1));
        let arguments =
            (op_input!(offsets), op_output!(bounds, tiles), op_workspace!(fault), op_attr!(are_starts, rows, height));
        // SAFETY: checked offsets cut the rows into at most `count + 1` runs, each of which has at most one short tile.
        unsafe { plan.launch(kernel, Grid::new(1, THREADS), arguments) }?;
        Ok(Self { count, bounds, tiles })
    }

    /// `out[r] = input[index[r]]`, for the rows in a group.
    pub(super) fn gather(&self, plan: &mut Planner, input: TensorRef, index: TensorRef, out: TensorRef) -> Result<()> {
        let sources = self.sources(plan, index, input.dims()[0], false)?;
        move_rows(plan, input, sources, out)
    }

    /// `out[index[r]] = input[r]`, for the rows in a group.
    pub(super) fn scatter(&self, plan: &mut Planner, input: TensorRef, index: TensorRef, out: TensorRef) -> Result<()> {
        let sources = self.sources(plan, index, index.len(), true)?;
        move_rows(plan, input, sources, out)
    }

    fn sources(&self, plan: &mut Planner, index: TensorRef, limit: usize, scatters: bool) -> Result<TensorRef> {
        let sources = plan.temporary(U32, index.dims())?;
        if scatters {
            plan.zero(sources)?;
        }
        let outside = plan.fault(if scatters { BAD_OUT_INDEX } else { BAD_INPUT_INDEX })?;
        let repeated = plan.fault(REPEATED_OUT_INDEX)?;
        let kernel = FIND_SOURCES.instantiate(index.dtype()).define("THREADS", THREADS);
        let attrs = op_attr!(scatters, self.count, limit);
        let arguments = (op_input!(index, self.bounds), op_output!(sources), op_workspace!(outside, repeated), attrs);
        // SAFETY: a scatter writes only at indices below `limit`, which is the length of `sources`, and does so
        // atomically.
        unsafe { plan.launch(kernel, plan.grid_for(index.len()), arguments) }?;
        Ok(sources)
    }

    /// For each matrix, `[groups, step, columns]`: each group's rows past its last whole `step`, padded with zeros.
    pub(super) fn tails(&self, plan: &mut Planner, matrices: [TensorRef; 2], step: usize) -> Result<[TensorRef; 2]> {
        let sources = plan.temporary(U32, &[self.count * step])?;
        let kernel = FIND_TAILS.instantiate(()).define("THREADS", THREADS);
        let arguments = (op_input!(self.bounds), op_output!(sources), op_attr!(self.count, step));
        // SAFETY: there are `step` sources for each group.
        unsafe { plan.launch(kernel, plan.grid_for(sources.len()), arguments) }?;
        let mut tails_of = |matrix: TensorRef| {
            let tails = plan.temporary(matrix.dtype(), &[sources.len(), matrix.dims()[1]])?;
            move_rows(plan, matrix, sources, tails)?;
            tails.reshape(&[self.count, step, matrix.dims()[1]])
        };
        Ok([tails_of(matrices[0])?, tails_of(matrices[1])?])
    }
}

fn move_rows(plan: &mut Planner, input: TensorRef, sources: TensorRef, out: TensorRef) -> Result<()> {
    let mut views = [input, out];
    let width = as_widest_bits(&mut views)?;
    let [input, out] = views;
    let kernel = MOVE_ROWS.instantiate((out.dtype(), width, plan.index_type(&views))).define("THREADS", THREADS);
    // SAFETY: the views are aligned for `width`, and each row of `out` has a source that an earlier step checked.
    unsafe { plan.launch(kernel, plan.grid_for(out.len() / width), (op_input!(input, sources), op_output!(out))) }
}
