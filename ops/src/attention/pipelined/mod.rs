//! Hopper's kernels, in which one warp copies tiles while groups of others multiply them.

mod backward;
mod forward;
mod schedule;

use oparg_runtime::{Planner, TensorMap};
use oparg_tensor::{Result, TensorRef};

pub(super) use self::backward::backward;
pub(super) use self::forward::{forward, takes};
use self::schedule::GROUP_ROWS;
use super::{HEADERS, Sizes};
use crate::support::block_product::is_like_hopper;

/// Up to this many positions, the other kernels keep more of the weights' precision.
const SHORT: usize = 128;
/// Up to this many keys, or with heads up to this size, most of a tile would be padding.
const FEW_KEYS: usize = 16;
const NARROW: usize = 32;
/// The kernels count positions and jobs in an `int`, and add a few.
const MAX_COUNT: usize = 1 << 29;

/// For a call that suits matrix cores. `host-warp32` stands for Hopper, so that these kernels are tested.
pub(super) fn suits(plan: &mut Planner, sizes: &Sizes) -> Result<bool> {
    let info = plan.device().info();
    let is_hopper = is_like_hopper(info);
    let longest = sizes.queries.max(sizes.keys);
    let fits = longest < MAX_COUNT && sizes.batch * sizes.heads * longest.div_ceil(GROUP_ROWS) < MAX_COUNT;
    if !is_hopper || !fits || sizes.keys == 0 {
        return Ok(false);
    }
    // Short sequences go by their speed too, once there are enough to fill the device.
    let jobs = sizes.batch * sizes.heads * sizes.queries.div_ceil(GROUP_ROWS);
    let is_worth_it =
        longest > SHORT || sizes.keys > FEW_KEYS && sizes.head_size > NARROW && jobs >= 2 * info.multiprocessors;
    plan.choose("pipeline", &[is_worth_it, !is_worth_it])
}

/// The columns of a tile.
fn tile_size(sizes: &Sizes) -> usize {
    match sizes.head_size.max(sizes.value_size) {
        65..=96 => 96,
        widest => widest.next_multiple_of(64),
    }
}

/// For shared tiles of these rows and columns.
fn map(heads: TensorRef, rows: usize, columns: usize) -> TensorMap {
    let element = heads.dtype().bytes(1);
    let panel = (element << columns.trailing_zeros()).min(128);
    TensorMap::new(heads, &[1, 1, rows, panel / element]).swizzle(panel).l2_promotion(128)
}
