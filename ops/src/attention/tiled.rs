//! Planning for the kernels that are written on the tile header.

use oparg_runtime::{Capability, Grid, Instance, Kernel, Planner};
use oparg_tensor::{DataType, Result};

use super::backward::Backward;
use super::forward::Forward;
use super::placed::Tiling;
use super::{HEADERS, Sizes};
use crate::support::rows::flat_grid;

const SOURCE: &str = include_str!("tiled.hip");
static FORWARD: Kernel = Kernel::hip("attend_on_cores", SOURCE).headers(HEADERS).launch_early();
static BACKWARD: Kernel =
    Kernel::hip("differentiate_on_cores", include_str!("tiled_backward.hip")).headers(HEADERS).launch_early();

pub(super) const MAX_HEAD_SIZE: usize = 256;

/// The template arguments `T`, `Mask`, `Index` and `Masked`.
pub(super) type Variant = (DataType, DataType, DataType, bool);

/// How a block's warps share its work. Four of them give one to each SIMD of an AMD compute unit.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Schedule {
    strips: usize,
    strip_rows: usize,
    /// Warps that share a strip. Each works out all its scores, but holds only a part of its sums.
    parts: usize,
    /// The positions in a tile that streams past.
    side: usize,
}

const USUAL: Schedule = Schedule { strips: 4, strip_rows: 16, parts: 1, side: 32 };

impl Schedule {
    fn height(self) -> usize {
        self.strips * self.strip_rows
    }

    /// The template argument `Size`.
    fn size(self, sizes: &Sizes) -> usize {
        widest(sizes).next_multiple_of(32 * self.parts)
    }

    /// For so many `blocks`, with shared tiles of so many `rows` in all.
    fn launch(self, plan: &Planner, kernel: Instance, sizes: &Sizes, [blocks, rows]: [usize; 2]) -> (Instance, Grid) {
        let kernel = kernel.define("STRIPS", self.strips).define("STRIP_ROWS", self.strip_rows).define("BANDS", 1);
        let threads = self.strips * self.parts * plan.device().info().warp_size;
        let grid = flat_grid(blocks, threads);
        let bytes = DataType::F16.bytes(rows * self.size(sizes));
        (kernel.define("PARTS", self.parts).define("SIDE", self.side), grid.shared_memory(bytes))
    }
}

fn widest(sizes: &Sizes) -> usize {
    sizes.head_size.max(sizes.value_size)
}

/// The schedules' sizes follow from what a thread's registers and a block's 64 KiB hold. It leaves out the packed
/// sequences of up to `few_queries`.
pub(super) fn forward(plan: &mut Planner, call: &Forward, variant: Variant, few_queries: usize) -> Result<()> {
    let (info, sizes) = (plan.device().info(), &call.sizes);
    // Modifiers take as many registers as a mask does.
    let (is_rdna, is_masked) = (info.supports(Capability::Wmma), variant.3 || call.scoring.modifiers.is_some());
    let short = match widest(sizes) {
        ..=128 if !is_masked && !is_rdna => Schedule { side: 64, ..USUAL },
        129.. if info.warp_size == 32 => Schedule { strips: if is_rdna { 8 } else { 4 }, parts: 2, ..USUAL },
        _ => USUAL,
    };
    // Taller strips use each loaded key twice, but halve the blocks.
    let tall = Schedule { strip_rows: 32, ..short };
    let has_registers = !is_masked && widest(sizes) <= 2 * info.warp_size;
    let has_blocks = sizes.queries > short.height() && sizes.rows() >= 2 * info.multiprocessors * tall.height();
    let schedule = plan.choose("schedule", &if has_registers && has_blocks { [tall, short] } else { [short, tall] })?;
    let kernel = FORWARD.instantiate((variant, schedule.size(sizes)));
    let blocks = sizes.heads * call.query_tiles(schedule.height());
    let (kernel, grid) = schedule.launch(plan, kernel, sizes, [blocks, 2 * schedule.side]);
    call.locate(plan, Tiling { height: schedule.height(), few_queries })?;
    // SAFETY: every view of heads allows vectors.
    unsafe { call.launch(plan, kernel, grid) }
}

pub(super) fn backward(plan: &Planner, call: &Backward, variant: Variant, for_keys: bool) -> (Instance, Grid) {
    let (sizes, is_masked) = (&call.sizes, variant.3 || call.scoring.modifiers.is_some());
    let lacks_registers = for_keys && (plan.device().info().warp_size == 32 || is_masked);
    let schedule = match widest(sizes) {
        ..=128 => USUAL,
        _ => Schedule { strips: 2, parts: if lacks_registers { 4 } else { 2 }, ..USUAL },
    };
    let kernel = BACKWARD.instantiate((variant, schedule.size(sizes), for_keys));
    let (heads, positions) = if for_keys { (sizes.key_heads, sizes.keys) } else { (sizes.heads, sizes.queries) };
    let blocks = sizes.batch * heads * positions.div_ceil(schedule.height());
    schedule.launch(plan, kernel, sizes, [blocks, 2 * (schedule.height() + schedule.side)])
}
