//! Planning for our own kernels.

use oparg_core::{op_input, op_output};
use oparg_runtime::{Grid, Instance, Kernel, Planner};
use oparg_tensor::Result;

use super::product::{Product, as_stored, runs_along};
use crate::support::dtypes::compute_type;
use crate::support::sums::sum_type;
use crate::support::views::{is_like_amd, vector_width};

pub(super) const HEADERS: &[(&str, &str)] = &[
    crate::support::rows::HEADERS[0],
    ("activations.h", include_str!("../support/activations.h")),
    crate::support::PREFETCH_HEADER,
    ("product.h", include_str!("product.h")),
];

static DOTS: Kernel = Kernel::hip("dots", include_str!("dots.hip")).headers(HEADERS).launch_early();
static STRIPS: Kernel = Kernel::hip("strips", include_str!("strips.hip")).headers(HEADERS).launch_early();
static TILES: Kernel = Kernel::hip("tiles", include_str!("tiles.hip")).headers(HEADERS).launch_early();

/// Up to this m, a product takes as long as reading its right matrix does.
const FEW_ROWS: usize = 4;
/// About as many elements of the right matrix as take no longer to multiply than a library takes to start.
const FEW_WEIGHTS: usize = 1 << 21;
/// The longest k that one block sums about as fast as several would.
const LONG_SUM: usize = 1 << 15;
/// The most threads in a block of `dots` or `strips`.
const MAX_THREADS: usize = 512;
/// The most vectors that a thread of `dots` loads before it uses the first.
const MAX_ITEMS: usize = 4;
/// The largest grid for which `oparg::await_prior_kernels` lets the next kernel start early.
pub(super) const EARLY_BLOCKS: usize = 256;
/// Each kernel loops over what a grid of this size leaves.
const MAX_BLOCKS: usize = 1 << 21;
/// The elements of the right matrix that make a block on `host` worth handing to another core.
const HOST_BLOCK_ELEMENTS: usize = 1 << 16;
/// The columns in a strip on `host`.
const HOST_STRIP: usize = 256;
/// The independent totals of a dot product on `host`.
const HOST_LANES: usize = 32;
/// The rows and columns in a tile, and the threads along each.
const TILE: usize = 64;
const TILE_THREADS: usize = 16;

pub(super) fn suits_few_rows(product: &Product) -> bool {
    product.sizes()[1] <= FEW_ROWS && (runs_along(&product.right, 2) || runs_along(&product.right, 1))
}

/// They start sooner than a library's kernels, but only `dots` with one row, in vectors, keeps up with memory.
pub(super) fn beat_libraries(plan: &Planner, product: &Product) -> bool {
    let ([batch, m, n, k], info) = (product.sizes(), plan.device().info());
    let most_weights = match (runs_along(&product.right, 2), vector_width(&[product.right]) > 1) {
        _ if info.warp_size == 1 => usize::MAX,
        (true, true) if m == 1 => usize::MAX,
        (true, true) => FEW_WEIGHTS,
        (true, false) => FEW_WEIGHTS / 3 / m,
        (false, _) if product.right.dtype().bits() > 16 => FEW_WEIGHTS / 2,
        (false, _) => 0,
    };
    // Only a library splits k over blocks, which very long sums need when they are few.
    let is_spread = k <= LONG_SUM || batch * n >= 32 * info.multiprocessors;
    suits_few_rows(product) && batch * n * k <= most_weights && is_spread
}

/// One pass over the right matrix, for a product that [`suits_few_rows`].
pub(super) fn few_rows(plan: &mut Planner, product: &Product) -> Result<()> {
    let right = &product.right;
    if runs_along(right, 2) && (right.dims()[2] > 1 || !runs_along(right, 1)) {
        dots(plan, product)
    } else {
        strips(plan, product)
    }
}

fn dots(plan: &mut Planner, product: &Product) -> Result<()> {
    let left = if runs_along(&product.left, 2) { product.left } else { plan.contiguous(product.left)? };
    let ([batch, m, n, k], dtype, warp) = (product.sizes(), left.dtype(), plan.device().info().warp_size);
    let columns = batch * n;
    let (width, items, totals, grid) = if warp == 1 {
        (1, 1, HOST_LANES, host_grid(columns, k))
    } else {
        let width = vector_width(&[left, product.right]);
        let across = match (k / width).div_ceil(MAX_ITEMS) {
            threads if threads <= warp => threads.next_power_of_two(),
            threads => threads.next_multiple_of(warp).min(MAX_THREADS),
        };
        // Blocks are whole warps, and as small as an early start of the next kernel allows.
        let down = match columns.div_ceil(EARLY_BLOCKS) {
            down if down * across <= MAX_THREADS => down,
            _ => (MAX_THREADS / 2 / across).max(1),
        };
        let down = down.next_multiple_of(warp.div_ceil(across));
        let grid = Grid::xyz([columns.div_ceil(down).min(MAX_BLOCKS), 1, 1], [across, down, 1]);
        (width, (k / width).div_ceil(across).min(MAX_ITEMS), across * width, grid)
    };
    let kernel = DOTS.instantiate((dtype, sum_type(dtype, k / totals), m.next_power_of_two(), width, items));
    let kernel = kernel.define("HOST_LANES", HOST_LANES);
    // SAFETY: both operands run along k, in aligned vectors of `width`.
    unsafe { launch(plan, kernel, grid, &Product { left, ..*product }) }
}

fn strips(plan: &mut Planner, product: &Product) -> Result<()> {
    let ([batch, m, n, k], dtype, warp) = (product.sizes(), product.left.dtype(), plan.device().info().warp_size);
    let (width, across, totals, grid) = if warp == 1 {
        (1, HOST_STRIP, 1, host_grid(batch * n.div_ceil(HOST_STRIP), k * n.min(HOST_STRIP)))
    } else {
        let width = vector_width(&[product.right.transpose(1, 2)?]);
        // Narrow strips make enough blocks, and still read whole 32-byte sectors.
        let across = if width > 1 { 4 } else { 16 };
        let threads = (k * across).div_ceil(MAX_ITEMS).next_multiple_of(warp).min(MAX_THREADS);
        (width, across, threads / across, Grid::new((batch * n.div_ceil(across * width)).min(MAX_BLOCKS), threads))
    };
    let kernel = STRIPS.instantiate((dtype, sum_type(dtype, k / totals), m.next_power_of_two(), width, across));
    // SAFETY: the right operand runs along n, in aligned vectors of `width`, and blocks are whole warps.
    unsafe { launch(plan, kernel, grid, product) }
}

/// For any sizes and strides.
pub(super) fn tiled(plan: &mut Planner, product: &Product) -> Result<()> {
    let ([batch, m, n, k], dtype) = (product.sizes(), product.left.dtype());
    let blocks = (batch * m.div_ceil(TILE) * n.div_ceil(TILE)).min(MAX_BLOCKS);
    let grid = Grid::xyz([blocks, 1, 1], [TILE_THREADS, TILE_THREADS, 1]);
    let kernel = TILES.instantiate((dtype, compute_type(dtype), sum_type(dtype, k / TILE_THREADS)));
    let width =
        if is_like_amd(plan) { vector_width(&[as_stored(product.left)?, as_stored(product.right)?]) } else { 1 };
    let kernel = kernel.define("TILE", TILE).define("TILE_THREADS", TILE_THREADS).define("WIDTH", width);
    // SAFETY: the kernel checks every index against the views' dims, and vectors are whole and aligned.
    unsafe { launch(plan, kernel, grid, product) }
}

fn host_grid(tasks: usize, elements_each: usize) -> Grid {
    Grid::new(tasks.saturating_mul(elements_each).div_ceil(HOST_BLOCK_ELEMENTS).min(tasks).min(MAX_BLOCKS), 1)
}

/// # Safety
/// The product's strides and the grid must be what the kernel expects.
unsafe fn launch(plan: &mut Planner, kernel: Instance, grid: Grid, product: &Product) -> Result<()> {
    let Product { left, right, bias, activation, out, .. } = *product;
    let kernel = kernel.define("ACTIVATION", activation.function(out.dtype())).define("MAX_THREADS", MAX_THREADS);
    // SAFETY: the caller's promise.
    unsafe { plan.launch(kernel, grid, (op_input!(left, right, bias), op_output!(out))) }
}
