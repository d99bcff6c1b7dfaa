//! Scaled products of any dtypes, strides and blocks.

use oparg_runtime::{Kernel, Planner, Platform};
use oparg_tensor::{DataType, Result};

use super::product::{Blocks, HEADERS, MIN_SPAN, ScaledProduct};
use crate::matmul::cpu_tile;
use crate::support::block_product::has_matrix_cores;

static KERNEL: Kernel = Kernel::hip("multiply_any_codes", include_str!("general.hip")).headers(HEADERS).launch_early();
static CPU_KERNEL: Kernel = Kernel::hip("multiply_on_cpu", include_str!("cpu.hip")).headers(HEADERS);

/// The fewest terms that repay a result of their own.
const MIN_TERMS: usize = 256;

pub(super) fn multiply(plan: &mut Planner, product: &ScaledProduct) -> Result<()> {
    let (device, [batch, m, n, k]) = (*plan.device(), product.sizes());
    let info = device.info();
    if info.warp_size == 1 {
        return multiply_on_cpu(plan, product);
    }
    let ([height, width], [down, across]) = if m <= 32 { ([16, 128], [1, 4]) } else { ([64, 64], [2, 2]) };
    let scales_elements = product.span(MIN_SPAN) < MIN_SPAN;
    let half = product.common_half().filter(|_| has_matrix_cores(info) && !scales_elements);

    // A host device is slow to compile, so one kernel there serves every dtype.
    let is_host = info.platform == Platform::Host;
    let kernel = KERNEL.instantiate((half.unwrap_or(DataType::F32), product.total_dtype()));
    let kernel = kernel.define("HEIGHT", height).define("WIDTH", width).define("SPAN", MIN_SPAN);
    let kernel = kernel.define("WARPS_DOWN", down).define("WARPS_ACROSS", across);
    let kernel = kernel.define("SCALES_ELEMENTS", u8::from(scales_elements || is_host));

    let [least, most] = product.split_range(MIN_SPAN);
    let wanted = if is_host { 1 } else { 4 * info.multiprocessors / (batch * m.div_ceil(height) * n.div_ceil(width)) };
    let splits = wanted.min(k / MIN_TERMS).clamp(least, most);
    let threads = down * across * info.warp_size;
    let blocks = Blocks { tile: [height, width, MIN_SPAN], splits, threads, bytes: 0, takes_any_dtype: is_host };
    // SAFETY: the kernel checks every index against the views' dims.
    unsafe { product.launch(plan, kernel, blocks) }
}

fn multiply_on_cpu(plan: &mut Planner, product: &ScaledProduct) -> Result<()> {
    let kernel = cpu_tile::with_defines(CPU_KERNEL.instantiate(product.total_dtype()));
    let tile = [cpu_tile::HEIGHT, cpu_tile::WIDTH, 1];
    let blocks = Blocks { tile, splits: 1, threads: 1, bytes: cpu_tile::BYTES, takes_any_dtype: true };
    // SAFETY: the kernel keeps within the views' dims.
    unsafe { product.launch(plan, kernel, blocks) }
}
