//! Planning for the kernels that are written for NVIDIA's tensor cores.

use oparg_runtime::{Capability, Grid, Instance, Kernel, Planner, Platform};
use oparg_tensor::DataType;

use super::tiled::Variant;
use super::{HEADERS, Sizes};
use crate::support::rows::flat_grid;

const SOURCE: &str = include_str!("flash.hip");
static FORWARD: Kernel = Kernel::hip("flash_forward", SOURCE).headers(HEADERS).launch_early();
static BACKWARD: Kernel = Kernel::hip("flash_backward", SOURCE).headers(HEADERS).launch_early();

const THREADS: usize = 128;
/// The positions in a tile.
const SIDE: usize = 64;
const MAX_HEAD_SIZE: usize = 128;

fn with_defines(kernel: Instance) -> Instance {
    kernel.define("THREADS", THREADS).define("SIDE", SIDE)
}

/// Whether `host-warp32` runs these kernels, so that they are tested.
pub(super) fn is_modelled(plan: &Planner, sizes: &Sizes) -> bool {
    let device = plan.device().info();
    device.platform == Platform::Host && device.warp_size == 32 && sizes.has_heads_up_to(MAX_HEAD_SIZE)
}

pub(super) fn suits(plan: &Planner, sizes: &Sizes) -> bool {
    plan.device().info().supports(Capability::WarpMma) && sizes.has_heads_up_to(MAX_HEAD_SIZE)
        || is_modelled(plan, sizes)
}

/// The columns of a tile.
fn tile_size(sizes: &Sizes) -> usize {
    sizes.head_size.max(sizes.value_size).next_multiple_of(64)
}

fn tile_bytes(sizes: &Sizes, rows: usize) -> usize {
    rows * (tile_size(sizes) + 8) * 2
}

pub(super) fn forward(plan: &Planner, sizes: &Sizes, variant: Variant) -> (Instance, Grid) {
    let is_masked = variant.3;
    let blocks = |strips: usize| sizes.batch * sizes.heads * sizes.queries.div_ceil(strips * SIDE);
    // Two strips use each loaded key twice, but halve the blocks, and leave no registers for a mask.
    let is_tall = !is_masked && sizes.queries > SIDE && blocks(2) >= 2 * plan.device().info().multiprocessors;
    let strips = if is_tall { 2 } else { 1 };
    let grid = flat_grid(blocks(strips), THREADS).shared_memory(tile_bytes(sizes, (strips + 2) * SIDE));
    (with_defines(FORWARD.instantiate((variant, tile_size(sizes), strips))), grid)
}

pub(super) fn backward(sizes: &Sizes, variant: Variant, for_keys: bool) -> (Instance, Grid) {
    let (heads, positions) = if for_keys { (sizes.key_heads, sizes.keys) } else { (sizes.heads, sizes.queries) };
    let bytes = tile_bytes(sizes, 4 * SIDE) + DataType::F32.bytes(2 * SIDE);
    let grid = flat_grid(sizes.batch * heads * positions.div_ceil(SIDE), THREADS).shared_memory(bytes);
    (with_defines(BACKWARD.instantiate((variant, tile_size(sizes), for_keys))), grid)
}
