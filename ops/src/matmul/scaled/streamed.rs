//! Scaled products whose operands run along k in whole vectors, and are decoded in registers.

use oparg_runtime::{Capability, DeviceInfo, Kernel, Planner, Platform};
use oparg_tensor::{DataType, Result};

use super::product::{Blocks, FROM_L2, FROM_MEMORY, HEADERS, MIN_SPAN, Operand, ScaledProduct};
use crate::support::block_product::has_matrix_cores;

static KERNEL: Kernel = Kernel::hip("multiply_streamed", include_str!("streamed.hip")).headers(HEADERS).launch_early();

/// The terms that a warp takes in a step.
const WARP_DEPTH: usize = 128;
const MAX_HEIGHT: usize = 64;
/// How many schedules are offered for tuning.
const OFFERED: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq)]
struct Schedule {
    /// Those of a warp.
    columns: usize,
    /// The warps side by side, and those that share each step's terms.
    across: usize,
    along: usize,
    stages: usize,
    splits: usize,
}

impl Schedule {
    /// A block's rows and columns, and the terms of a step.
    fn tile(self, product: &ScaledProduct) -> [usize; 3] {
        let depth = self.along * WARP_DEPTH;
        // A shared tile has at least 512 bytes.
        let least = (512 / product.left.dtype().bytes(depth)).max(4);
        [product.sizes()[1].next_power_of_two().clamp(least, MAX_HEIGHT), self.across * self.columns, depth]
    }

    fn stage_bytes(self, product: &ScaledProduct) -> usize {
        let [height, width, depth] = self.tile(product);
        product.left.dtype().bytes(height * depth) + product.right.dtype().bytes(width * depth)
    }

    /// The size of the kernel's `Ring` or of its `Shares`, whichever is larger.
    fn bytes(self, product: &ScaledProduct) -> usize {
        let [height, width, depth] = self.tile(product);
        let scales = DataType::F32.bytes(2 * depth / product.span(WARP_DEPTH) * (height.max(16) + width));
        let ring = (self.stages * self.stage_bytes(product) + scales).next_multiple_of(1024);
        ring.max(DataType::F32.bytes(self.along * height * (width + 8)))
    }

    /// A rough count of an H100's cycles.
    fn cost(self, product: &ScaledProduct, units: usize) -> usize {
        const START: usize = 2500;
        const LATENCY: usize = 2400;
        const SECOND_LAUNCH: usize = 3500;

        let ([batch, m, n, k], [height, width, depth]) = (product.sizes(), self.tile(product));
        // A warp's instructions in a step of i4. Too few warps leave the four schedulers idle.
        let instructions = 100 + 4 * height.max(8) + self.columns * (7 + height / 16);
        let computing = instructions * (self.across * self.along + 1).max(8) / 4;
        let fetching = self.stage_bytes(product) / FROM_L2;
        // With two stages, a step's copies have only that step in which to arrive.
        let step = computing.max(fetching).max(LATENCY / (self.stages - 1)) + computing.min(fetching) / 8;
        let blocks = self.splits * batch * m.div_ceil(height) * n.div_ceil(width);
        let work = blocks.div_ceil(units) * (START + k.div_ceil(self.splits * depth) * step);
        let reading = START + product.right.dtype().bytes(batch * n * k) / (FROM_MEMORY * units);
        let adding = SECOND_LAUNCH + product.adding_cycles(self.splits, units);
        // The last term only settles ties.
        work.max(reading) + if self.splits > 1 { adding } else { 0 } + work / 16
    }
}

/// Those that fit the device, with the fastest first.
fn schedules(device: &DeviceInfo, product: &ScaledProduct) -> Vec<Schedule> {
    // Without such copies the codes wait in registers, and only one step is ever on its way.
    let copies = device.supports(Capability::AsyncCopy) || device.platform == Platform::Host && device.warp_size == 32;
    let most_stages = if copies { 4 } else { 2 };
    // Each warp's columns, and the most warps that then have enough registers.
    let forms: &[_] = match product.sizes()[1] {
        _ if !copies => &[(32, 4)],
        ..=16 => &[(64, 8), (32, 16)],
        _ => &[(32, 8)],
    };
    let shapes = forms.iter().flat_map(|&(columns, most)| {
        let all =
            [1, 2, 4, 8].into_iter().flat_map(move |across| [1, 2, 4, 8, 16].map(|along| (columns, across, along)));
        all.filter(move |(_, across, along)| (4..=most).contains(&(across * along)))
    });
    let mut found = Vec::new();
    for (columns, across, along) in shapes {
        let mut staged = (2..=most_stages).rev().map(|stages| Schedule { columns, across, along, stages, splits: 1 });
        let Some(schedule) = staged.find(|schedule| schedule.bytes(product) <= device.max_shared_memory) else {
            continue;
        };
        let [least, most] = product.split_range(along * WARP_DEPTH);
        let splits = [1, 2, 3, 4, 6, 8, 16, 32].map(|times| times * least).into_iter().filter(|&splits| splits <= most);
        found.extend(splits.map(|splits| Schedule { splits, ..schedule }));
    }
    found.sort_by_key(|schedule| schedule.cost(product, device.multiprocessors));
    found.truncate(OFFERED);
    found
}

pub(super) fn suits(device: &DeviceInfo, product: &ScaledProduct) -> bool {
    has_matrix_cores(device)
        && product.sizes()[3] > 0
        && [product.left, product.right].iter().all(Operand::streams)
        && product.common_half().is_some()
        && product.span(WARP_DEPTH) >= MIN_SPAN
        && !schedules(device, product).is_empty()
}

/// For a product that [`suits`].
pub(super) fn multiply(plan: &mut Planner, product: &ScaledProduct) -> Result<()> {
    let device = *plan.device();
    let schedule = plan.choose("streamed", &schedules(device.info(), product))?;
    let (tile, bytes) = (schedule.tile(product), schedule.bytes(product));
    let half = product.common_half().expect("the product suits this kernel");
    let [left, right] = [product.left, product.right];
    let kernel = KERNEL
        .instantiate((left.dtype() as i32, right.dtype() as i32, half, product.total_dtype()))
        .define("HEIGHT", tile[0])
        .define("WARPS_ACROSS", schedule.across)
        .define("WARPS_ALONG", schedule.along)
        .define("WARP_COLUMNS", schedule.columns)
        .define("WARP_DEPTH", WARP_DEPTH)
        .define("SPAN", product.span(WARP_DEPTH))
        .define("STAGES", schedule.stages)
        .define("BYTES", bytes)
        .define("LEFT_SCALE_BYTES", left.scale_bytes())
        .define("RIGHT_SCALE_BYTES", right.scale_bytes());
    let threads = schedule.across * schedule.along * device.info().warp_size;
    let blocks = Blocks { tile, splits: schedule.splits, threads, bytes, takes_any_dtype: false };
    // SAFETY: the rows are whole, aligned vectors, and the kernel checks every index against the views' dims.
    unsafe { product.launch(plan, kernel, blocks) }
}
