//! Deals matrix products out to blocks that use matrix cores. `block_product.h` is the kernels' side.

use oparg_core::{ByValue, op_attr, op_input};
use oparg_runtime::{Capability, DeviceInfo, Grid, Instance, Planner, Platform};
use oparg_tensor::{DataType, Result, TensorRef};

use super::rows::flat_grid;
use super::sums::MAX_F32_TERMS;
use crate::SUM;

pub(crate) const HEADER: (&str, &str) = ("block_product.h", include_str!("block_product.h"));

/// How much of the inner dim a block takes in one step.
const DEPTH: usize = 32;
/// The rows and columns that a block may take, from the most to the fewest.
const TILES: [[usize; 2]; 4] = [[128, 128], [128, 64], [64, 128], [64, 64]];
/// The shortest span of the inner dim that repays a result of its own.
const MIN_SPAN: usize = 512;
/// The longest that is summed in f32 at once, where it can be split.
pub(crate) const MAX_SPAN: usize = MAX_F32_TERMS * DEPTH;

/// Whether it has them, or is a host device that stands in for a GPU that does.
pub(crate) fn has_matrix_cores(info: &DeviceInfo) -> bool {
    match info.platform {
        Platform::Host => info.warp_size > 1,
        _ => [Capability::Mfma, Capability::Wmma, Capability::WarpMma].into_iter().any(|cores| info.supports(cores)),
    }
}

/// Whether it is Hopper, or the host device that runs Hopper's kernels.
pub(crate) fn is_like_hopper(info: &DeviceInfo) -> bool {
    info.supports(Capability::WarpgroupMma) || info.platform == Platform::Host && info.warp_size == 32
}

/// `kernel` with what the header needs defined.
pub(crate) fn with_defines(kernel: Instance, [rows, columns]: [usize; 2], warps: usize) -> Instance {
    kernel.define("BLOCK_ROWS", rows).define("BLOCK_COLUMNS", columns).define("DEPTH", DEPTH).define("WARPS", warps)
}

/// Whether to compute products of this dtype with the tile header.
pub(crate) fn takes_tiles(plan: &mut Planner, dtype: DataType) -> Result<bool> {
    let is_possible = has_matrix_cores(plan.device().info()) && matches!(dtype, DataType::F16 | DataType::BF16);
    if is_possible { plan.choose("tiles", &[true, false]) } else { Ok(false) }
}

pub(crate) struct Blocks {
    tile: [usize; 2],
    warps: usize,
    /// Into how many spans the inner dim is cut. Each gives a result of its own, for [`Blocks::add_splits`].
    pub splits: usize,
    pub grid: Grid,
    /// The kernel's `Products`.
    pub products: ByValue<[u64; 6]>,
}

impl Blocks {
    /// Unless `may_split`, there is one result.
    pub(crate) fn new(plan: &mut Planner, sizes: [usize; 4], may_split: bool) -> Result<Self> {
        let [batch, rows, columns, inner] = sizes;
        let (units, warp) = (plan.device().info().multiprocessors, plan.device().info().warp_size);
        let count = |[down, across]: [usize; 2]| batch * rows.div_ceil(down) * columns.div_ceil(across);
        let most_splits = if may_split { inner.div_ceil(MIN_SPAN) } else { 1 };
        // The largest tile comes first that is over half full, and leaves no compute unit idle.
        let is_full = |side: usize, size: usize| side == 64 || size > 64;
        let suits = |&tile: &[usize; 2]| {
            is_full(tile[0], rows) && is_full(tile[1], columns) && count(tile) * most_splits >= units
        };
        let mut tiles = TILES;
        tiles.swap(0, TILES.iter().position(suits).unwrap_or(TILES.len() - 1));
        let tile = plan.choose("tile", &tiles)?;

        let wanted = (2 * units / count(tile)).max(inner.div_ceil(MAX_SPAN));
        let span = inner.div_ceil(wanted.min(most_splits)).next_multiple_of(DEPTH);
        let splits = inner.div_ceil(span);
        // That makes at most 64 sums for each thread.
        let warps = if warp == 32 && tile == TILES[0] { 8 } else { 4 };
        let products = ByValue([batch, rows, columns, inner, splits, span].map(|size| size as u64));
        Ok(Self { tile, warps, splits, grid: flat_grid(splits * count(tile), warps * warp), products })
    }

    pub(crate) fn with_defines(&self, kernel: Instance) -> Instance {
        with_defines(kernel, self.tile, self.warps)
    }

    /// The sum of the results, which lie one after another along the first dim of a temporary.
    pub(crate) fn add_splits(&self, plan: &mut Planner, results: TensorRef, dims: &[usize]) -> Result<TensorRef> {
        if self.splits == 1 {
            return results.reshape(dims);
        }
        let rows = results.reshape(&[self.splits, results.len() / self.splits])?;
        plan.call(&SUM, (op_input!(rows), op_attr!([0i64])))?[0].reshape(dims)
    }
}
