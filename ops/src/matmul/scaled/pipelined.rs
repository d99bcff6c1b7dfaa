//! Scaled products of two operands of one 8-bit dtype on Hopper, and on `host-warp32` in its place.

use oparg_core::{ByValue, ImplMode, op_attr, op_input, op_output};
use oparg_runtime::{DeviceInfo, Grid, Kernel, Planner, TensorMap};
use oparg_tensor::DataType::{F8E4M3, F8E5M2, F32, I8};
use oparg_tensor::{Result, TensorRef};

use super::product::{HEADERS, MAX_SIZE, MIN_SPAN, Operand, ScaledProduct, numbers};
use crate::COPY;
use crate::support::block_product::is_like_hopper;

static KERNEL: Kernel = Kernel::hip("multiply_bytes", include_str!("pipelined.hip")).headers(HEADERS).launch_early();

/// The most columns that a group multiplies at once, and the bytes in a row of a box.
const PART: usize = 128;
const PANEL: usize = 128;
/// Sums of fewer products of i8 cannot overflow.
const MAX_TERMS: usize = 1 << 17;
/// From this m and n on, it pays to copy codes that do not run along k.
const COPIED_FROM: usize = 512;
const MAX_STAGES: usize = 12;

#[derive(Clone, Copy, Debug)]
struct Schedule {
    /// Each makes 64 rows.
    groups: usize,
    width: usize,
}

const SCHEDULES: [[usize; 2]; 5] = [[2, 256], [2, 128], [1, 128], [1, 64], [1, 32]];

impl Schedule {
    /// A narrow tile takes longer steps, since each costs a wait.
    fn depth(self) -> usize {
        if self.width < PART { 2 * PANEL } else { PANEL }
    }

    /// The jobs down and across each matrix.
    fn counts(self, product: &ScaledProduct) -> [usize; 2] {
        let [_, m, n, _] = product.sizes();
        [m.div_ceil(64 * self.groups), n.div_ceil(self.width)]
    }

    /// A rough count of cycles for each 128 terms, which matrix cores or the way from L2 take.
    fn cost(self, product: &ScaledProduct, units: usize) -> usize {
        let ([batch, m, ..], [down, across], height) = (product.sizes(), self.counts(product), 64 * self.groups);
        // A group alone leaves the matrix cores idle while it adds.
        let multiplying = height * self.width / 32 + if self.groups == 1 { self.width } else { 0 };
        (batch * down * across).div_ceil(units) * multiplying.max(3 * (m.min(height) + self.width))
    }
}

pub(super) fn suits(device: &DeviceInfo, product: &ScaledProduct) -> bool {
    let ([batch, m, n, k], dtype) = (product.sizes(), product.left.dtype());
    let is_precise_enough = match (dtype, product.mode) {
        (I8, _) | (F8E4M3 | F8E5M2, ImplMode::HighPerformance) => true,
        (F8E4M3 | F8E5M2, mode) => mode != ImplMode::HighPrecision && product.out.dtype() != F32,
        _ => false,
    };
    let is_reachable = |operand: &Operand| has_map(operand) || m.min(n) >= COPIED_FROM && k.is_multiple_of(16);
    is_like_hopper(device)
        && is_precise_enough
        && product.right.dtype() == dtype
        && (1..MAX_TERMS).contains(&k)
        && [product.left, product.right].iter().all(is_reachable)
        && product.span(PANEL) >= MIN_SPAN
        && product.out.is_vectorizable(128 / product.out.dtype().bits())
        && batch * m.div_ceil(64) * n.div_ceil(32) < MAX_SIZE
}

/// A batch of matrices, or its first if they are all the same.
fn distinct_matrices(matrices: TensorRef) -> Result<TensorRef> {
    if matrices.strides()[0] == 0 { matrices.narrow(0, 0, 1) } else { Ok(matrices) }
}

fn has_map(operand: &Operand) -> bool {
    operand.is_in_vectors() && (operand.codes.strides()[1] > 0 || operand.codes.dims()[1] == 1)
}

/// Itself, or a copy of its codes that a tensor map can describe.
fn with_map(plan: &mut Planner, operand: Operand) -> Result<Operand> {
    if has_map(&operand) {
        return Ok(operand);
    }
    let distinct = distinct_matrices(operand.codes)?;
    let copy = plan.temporary(operand.dtype(), distinct.dims())?;
    plan.call(&COPY, (op_input!(distinct), op_output!(copy)))?;
    Ok(Operand { codes: copy.broadcast_to(operand.codes.dims())?, ..operand })
}

/// For a product that [`suits`].
pub(super) fn multiply(plan: &mut Planner, product: &ScaledProduct) -> Result<()> {
    let (device, [batch, m, _, k], out) = (*plan.device(), product.sizes(), product.out);
    let (info, left, right) = (device.info(), with_map(plan, product.left)?, with_map(plan, product.right)?);
    // Scales for each column and span take the registers of a second part.
    let shares_parts = right.varies_along_k() && right.block[0].is_multiple_of(PART);
    let mut schedules = SCHEDULES.map(|[groups, width]| Schedule { groups, width }).to_vec();
    schedules.retain(|schedule| schedule.width <= PART || shares_parts || !right.varies_along_k());
    schedules.sort_by_key(|schedule| schedule.cost(product, info.multiprocessors));
    let schedule @ Schedule { groups, width } = plan.choose("pipelined", &schedules)?;

    let (height, depth, warps) = (64 * groups, schedule.depth(), 4 * groups);
    let stored = width.min(PANEL / out.dtype().bytes(1));
    // The kernel's `Memory`: each warp's staging and columns, the barriers, and as many stages as then fit.
    let fixed = warps * (out.dtype().bytes(16 * stored) + F32.bytes(2 * width)) + 1024;
    let stages = ((info.max_shared_memory - fixed) / ((height + width) * depth)).min(MAX_STAGES);
    let bytes = fixed + stages * (height + width) * depth;
    let kernel = KERNEL
        .instantiate((left.dtype(), out.dtype(), left.varies_along_k(), right.varies_along_k(), shares_parts))
        .define("GROUPS", groups)
        .define("WIDTH", width)
        .define("PART", width.min(PART))
        .define("DEPTH", depth)
        .define("SPAN", product.span(depth))
        .define("STAGES", stages)
        .define("STORED_COLUMNS", stored)
        .define("BYTES", bytes);

    let map = |codes: TensorRef, rows: usize| -> Result<_> {
        Ok(TensorMap::new(distinct_matrices(codes)?, &[1, rows, PANEL]).swizzle(PANEL).l2_promotion(depth))
    };
    // The rows of a tile that a short box leaves unset reach only sums that are not stored.
    let (lefts, rights) = (map(left.codes, m.min(height))?, map(right.codes, width)?);
    let results = TensorMap::new(out, &[1, 16, stored]).swizzle(out.dtype().bytes(stored));
    let [down, across] = schedule.counts(product);
    let count = batch * down * across;
    let jobs = ByValue([count, down, across, k, width].map(|size| size as u32));
    let grid = Grid::new(count.min(info.multiprocessors), (warps + 4) * info.warp_size).shared_memory(bytes);
    let rest = op_attr!(left.fields(), right.fields(), numbers(product.bias), jobs);
    // SAFETY: each box is one panel of its tile, and the kernel keeps its other indices within the views' dims.
    unsafe {
        plan.launch(product.with_defines(kernel, false), grid, (op_input!(lefts, rights), op_output!(results), rest))
    }
}
