//! Few rows of halves times quantized weights, on Hopper and on `host-warp32` in its place.

use oparg_runtime::{DeviceInfo, Kernel, Planner};
use oparg_tensor::DataType::{BF16, F16, F32};
use oparg_tensor::Result;

use super::product::{Blocks, FROM_L2, FROM_MEMORY, HEADERS, MIN_SPAN, Operand, ScaledProduct};
use crate::support::block_product::is_like_hopper;

static KERNEL: Kernel =
    Kernel::hip("multiply_few_scaled_rows", include_str!("few_rows.hip")).headers(HEADERS).launch_early();

const MAX_HEIGHT: usize = 16;
/// The fewest terms that a warp takes in a step.
const DEPTH: usize = 128;
const MAX_PANEL: usize = 256;
const MAX_WARPS: usize = 16;
/// How many schedules are offered for tuning.
const OFFERED: usize = 4;

#[derive(Clone, Copy, Debug)]
struct Schedule {
    /// The columns of a block, and of each warp.
    panel: usize,
    columns: usize,
    /// The warps that share each column's terms.
    along: usize,
    /// The terms of a step.
    depth: usize,
    splits: usize,
}

fn height(product: &ScaledProduct) -> usize {
    product.sizes()[1].next_multiple_of(8)
}

impl Schedule {
    fn across(self) -> usize {
        self.panel.div_ceil(self.columns)
    }

    /// A rough count of an H100's cycles.
    fn cost(self, product: &ScaledProduct, units: usize) -> usize {
        const START: usize = 2000;
        const SECOND_LAUNCH: usize = 3000;

        let [batch, m, n, k] = product.sizes();
        let (terms, step) = (k.div_ceil(self.splits), 10 * (self.columns + height(product)) * self.depth / DEPTH);
        let busiest_scheduler = (self.across() * self.along).div_ceil(4).max(3);
        let computing = step * terms.div_ceil(self.depth * self.along) * busiest_scheduler;
        let reading = product.right.dtype().bytes(self.panel * terms) / FROM_MEMORY;
        let block = START + F16.bytes(m * terms) / FROM_L2 + computing.max(reading) + computing.min(reading) / 4;
        let adding = SECOND_LAUNCH + product.adding_cycles(self.splits, units);
        (self.splits * batch * n.div_ceil(self.panel)).div_ceil(units) * block + usize::from(self.splits > 1) * adding
    }
}

/// With the fastest first.
fn schedules(device: &DeviceInfo, product: &ScaledProduct) -> Vec<Schedule> {
    let ([batch, _, n, k], units) = (product.sizes(), device.multiprocessors);
    let [least, most] = product.split_range(DEPTH);
    let mut found = Vec::new();
    for splits in [1, 2, 4, 8, 16].map(|times| times * least).into_iter().filter(|&splits| splits <= most) {
        // Whole waves of blocks, with as many columns in each.
        let waves = (splits * batch * n.div_ceil(MAX_PANEL)).div_ceil(units);
        let panel = n.div_ceil((waves * units / (splits * batch)).max(1)).next_multiple_of(8).min(MAX_PANEL);
        for columns in [16, 32, 48] {
            // A warp waits for its loads once in each step, so steps are as long as its registers allow.
            let has_room = height(product) == 8 && product.right.dtype().bytes(columns) <= 16;
            let depth = if has_room && k.is_multiple_of(2 * DEPTH) { 2 * DEPTH } else { DEPTH };
            let (steps, most_along) = (k.div_ceil(splits * depth), MAX_WARPS / panel.div_ceil(columns));
            found.push(Schedule { panel, columns, along: steps.div_ceil(steps.div_ceil(most_along)), depth, splits });
        }
    }
    found.sort_by_key(|schedule| schedule.cost(product, device.multiprocessors));
    found.truncate(OFFERED);
    found
}

pub(super) fn suits(device: &DeviceInfo, product: &ScaledProduct) -> bool {
    let ([_, m, _, k], left, right) = (product.sizes(), product.left, product.right);
    is_like_hopper(device)
        && m <= MAX_HEIGHT
        && k > 0
        && k.is_multiple_of(DEPTH)
        && matches!(left.dtype(), F16 | BF16)
        && left.scales.is_none()
        && right.dtype().bits() <= 8
        && [left, right].iter().all(Operand::streams)
        && right.scales.is_none_or(|scales| scales.dtype().bytes(scales.span()) < 1 << 32)
        && product.span(DEPTH) >= MIN_SPAN
}

/// For a product that [`suits`].
pub(super) fn multiply(plan: &mut Planner, product: &ScaledProduct) -> Result<()> {
    let device = *plan.device();
    let schedule = plan.choose("few_rows", &schedules(device.info(), product))?;
    let (height, span, right) = (height(product), product.span(DEPTH), product.right);
    let kernel = KERNEL
        .instantiate((product.left.dtype() as i32, right.dtype() as i32))
        .define("HEIGHT", height)
        .define("WARPS_ACROSS", schedule.across())
        .define("WARPS_ALONG", schedule.along)
        .define("DEPTH", schedule.depth)
        .define("SPAN", span)
        .define("WARP_COLUMNS", schedule.columns)
        .define("RIGHT_SCALE_BYTES", right.scale_bytes());
    let blocks = Blocks {
        tile: [height, schedule.panel, schedule.depth],
        splits: schedule.splits,
        threads: schedule.across() * schedule.along * device.info().warp_size,
        // The kernel's `Shares`.
        bytes: F32.bytes(schedule.along * height * (schedule.across() * schedule.columns + 8)),
        takes_any_dtype: false,
    };
    // SAFETY: the rows are whole steps of aligned vectors, and the kernel keeps every index within the views' dims.
    unsafe { product.launch(plan, kernel, blocks) }
}
