//! Products of halves with few rows, as in decoding, by our own kernel on matrix cores.

use oparg_core::{op_attr, op_input, op_output};
use oparg_runtime::{DeviceInfo, Grid, Kernel, Planner};
use oparg_tensor::{DataType, Result, TensorRef};

use super::kernels::{EARLY_BLOCKS, HEADERS};
use super::product::Product;
use crate::support::block_product::MAX_SPAN;

static KERNEL: Kernel = Kernel::hip("multiply_few_rows", include_str!("few_rows.hip")).headers(HEADERS).launch_early();

/// The most rows and columns that a block takes at once.
const HEIGHT: usize = 16;
const WIDTH: usize = 32;
/// Up to this k, even few columns take less time than a library's second launch does.
const SHORT_SUM: usize = 3072;
/// Up to so many weights, one row is bound by latency, of which `dots` has less.
const FEW_WEIGHTS: usize = 1 << 22;

#[derive(Clone, Copy, Debug, PartialEq)]
struct Schedule {
    /// Blocks for each multiprocessor.
    blocks: usize,
    warps: usize,
    /// The terms in a stage of the ring.
    depth: usize,
    stages: usize,
}

/// Both keep as many bytes in flight as Hopper's shared memory holds.
const ALONE: Schedule = Schedule { blocks: 1, warps: 8, depth: 512, stages: 4 };
const PAIRED: Schedule = Schedule { blocks: 2, warps: 8, depth: 256, stages: 4 };
/// For any other GPU.
const SMALL: Schedule = Schedule { blocks: 1, warps: 4, depth: 256, stages: 2 };

impl Schedule {
    /// The size of the kernel's `Tiles`.
    fn bytes(self) -> usize {
        let ring = DataType::F16.bytes(self.stages * (HEIGHT + WIDTH) * self.depth);
        ring + DataType::F32.bytes(self.warps * HEIGHT * WIDTH)
    }

    fn fits(self, device: &DeviceInfo) -> bool {
        self.blocks * self.bytes() <= device.max_shared_memory
    }
}

/// Whether the kernel takes a product whose m is at most its n, and no other of ours is better made for it.
pub(super) fn suits(device: &DeviceInfo, product: &Product) -> bool {
    let [batch, m, n, k] = product.sizes();
    let is_in_vectors = |operand: &TensorRef| operand.dtype().bits() == 16 && operand.is_vectorizable(8);
    let is_possible = [product.left, product.right].iter().all(is_in_vectors) && !product.widens();
    // No two blocks share a sum, so long ones need enough columns to keep memory busy.
    let is_spread = k <= SHORT_SUM.max(4 * n) || n >= WIDTH / 2 * device.multiprocessors;
    let has_sizes = batch == 1 && m <= HEIGHT && (ALONE.depth..=SMALL.warps * MAX_SPAN).contains(&k);
    is_possible && has_sizes && is_spread && (m > 1 || n * k > FEW_WEIGHTS)
}

/// With less shared memory it has not been measured.
pub(super) fn beats_libraries(device: &DeviceInfo, product: &Product) -> bool {
    suits(device, product) && PAIRED.fits(device)
}

/// For a product that [`suits`].
pub(super) fn multiply(plan: &mut Planner, product: &Product) -> Result<()> {
    let (device, [_, _, n, k]) = (*plan.device(), product.sizes());
    let info = device.info();
    // A step costs the same however empty its stage is. Pairs fill theirs better where one block would have two panels
    // that are half empty, or few steps for each.
    let one_each = WIDTH * info.multiprocessors;
    let is_paired = n > one_each && (4 * n < 5 * one_each || k <= 3 * PAIRED.depth);
    let schedules = if is_paired { [PAIRED, ALONE, SMALL] } else { [ALONE, PAIRED, SMALL] };
    let schedules: Vec<_> = schedules.into_iter().filter(|schedule| schedule.fits(info)).collect();
    let schedule = plan.choose("few_rows", &schedules)?;

    let blocks = (schedule.blocks * info.multiprocessors).min(EARLY_BLOCKS.max(info.multiprocessors));
    // Narrower panels give every block the same number of them.
    let panel = n.div_ceil(blocks * n.div_ceil(blocks * WIDTH));
    let grid = Grid::new(blocks.min(n.div_ceil(panel)), schedule.warps * info.warp_size);

    let matrix = |matrices: TensorRef| matrices.select(0, 0);
    let (left, right, out) = (matrix(product.left)?, matrix(product.right)?, matrix(product.out)?);
    let bias = product.bias.map(matrix).transpose()?;
    let kernel = KERNEL.instantiate((out.dtype(), plan.index_type(&[left, right, out, bias.unwrap_or(out)])));
    let kernel = kernel.define("HEIGHT", HEIGHT).define("WIDTH", WIDTH).define("DEPTH", schedule.depth);
    let kernel = kernel.define("STAGES", schedule.stages).define("WARPS", schedule.warps);
    let kernel = kernel.define("ACTIVATION", product.activation.function(out.dtype()));
    let arguments = (op_input!(left, right, bias), op_output!(out), op_attr!(panel));
    // SAFETY: the kernel checks every index against the views' dims, and vectors are whole and aligned.
    unsafe { plan.launch(kernel, grid.shared_memory(schedule.bytes()), arguments) }
}
