//! Softmax of rows that are too long for a GPU's registers.

use oparg_core::{op_input, op_output};
use oparg_runtime::{DeviceInfo, Grid, Kernel, Planner};
use oparg_tensor::{Result, TensorRef};

use crate::support::dtypes::compute_type;
use crate::support::rows;
use crate::support::views::PACKED_HEADER;

pub(super) const POWERS_HEADER: (&str, &str) = ("powers.h", include_str!("powers.h"));
const HEADERS: &[(&str, &str)] = &[rows::HEADERS[0], PACKED_HEADER, POWERS_HEADER];
static KERNEL: Kernel = Kernel::hip("softmax_long", include_str!("softmax_long.hip")).headers(HEADERS).launch_early();

const THREADS: usize = 256;
/// The most blocks in a cluster.
const MAX_CLUSTER: usize = 8;
/// The most vectors that a thread adds up, which bounds the rounding error.
const MAX_STEPS: usize = 128;
/// While every block is on a row of no more vectors than this, the rows stay in the cache for their second pass.
const CACHED_VECTORS: usize = 5120;

/// Both views are rows of neighbouring elements.
pub(super) fn launch(plan: &mut Planner, input: TensorRef, out: TensorRef, log: bool) -> Result<()> {
    let ([rows, columns], wide) = ([input.dims()[0], input.dims()[1]], compute_type(input.dtype()));
    let widest = 16 / input.dtype().bytes(1);
    let start_alike = input.alignment().min(out.alignment()) >= 16
        && (rows == 1 || input.strides()[0] % widest == out.strides()[0] % widest);
    let (width, batch) = if start_alike { (widest, 4) } else { (1, 16) };
    let (parts, is_clustered) = share(plan.device().info(), rows, columns / widest);

    let summaries = (parts > 1).then(|| plan.temporary(wide, &[rows, parts, 3])).transpose()?;
    let mut launch = |given: Option<TensorRef>, summaries: Option<TensorRef>| {
        let kernel = KERNEL.instantiate((input.dtype(), out.dtype(), wide, width, batch, log));
        let kernel = kernel.define("MAX_THREADS", THREADS).define("MAX_CLUSTER", MAX_CLUSTER);
        let kernel = kernel.define("CLUSTERED", u32::from(is_clustered));
        let grid = Grid::xyz([rows, parts, 1], [THREADS, 1, 1]);
        let grid = if is_clustered { grid.cluster([1, parts, 1]) } else { grid };
        // SAFETY: both views have rows of `columns` neighbouring elements, whose vectors start at the same columns.
        // There are three values in `given` or `summaries` for each part of each row.
        unsafe { plan.launch(kernel, grid, (op_input!(input, given), op_output!(out, summaries))) }
    };
    launch(None, summaries)?;
    if parts > 1 && !is_clustered {
        launch(summaries, None)?;
    }
    Ok(())
}

/// The blocks on each row, and whether they are a cluster.
fn share(info: &DeviceInfo, rows: usize, vectors: usize) -> (usize, bool) {
    let (steps, blocks) = (vectors.div_ceil(THREADS), 4 * info.multiprocessors);
    let parts = (blocks / rows).min(steps).max(steps.div_ceil(MAX_STEPS)).clamp(1, THREADS);
    let has_clusters = info.max_cluster_blocks >= MAX_CLUSTER && steps <= MAX_CLUSTER * MAX_STEPS;
    // With few rows, clusters would leave most of the device idle.
    if !has_clusters || rows * MAX_CLUSTER < info.multiprocessors || parts == 1 && vectors <= CACHED_VECTORS {
        return (parts, false);
    }
    (parts.max(steps.div_ceil(8)).min(MAX_CLUSTER), true)
}
