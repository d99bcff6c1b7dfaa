//! Running sums.

use oparg_core::{op_attr, op_input, op_output};
use oparg_macros::op;
use oparg_runtime::{Grid, Kernel, Out, Planner};
use oparg_tensor::{DataType, Result, TensorRef};

use super::Form;
use crate::support::SCAN_HEADER;
use crate::support::dtypes::{FLOATS, NUMBERS, NUMBERS_AND_BOOL};
use crate::support::rows::{axis_of, grid_for};
use crate::support::views::{as_dtype, reshaped_input, reshaped_output};

const SOURCE: &str = include_str!("cumsum.hip");
static KERNEL: Kernel = Kernel::hip("cumsum", SOURCE).headers(&[SCAN_HEADER]).launch_early();
static IN_BLOCKS: Kernel = Kernel::hip("cumsum_in_blocks", SOURCE).headers(&[SCAN_HEADER]).launch_early();

/// The neighbouring elements that a lane takes in one step.
const ITEMS: usize = 8;
/// So many threads on each multiprocessor keep memory busy.
const BUSY_THREADS: usize = 1024;
const BLOCK_THREADS: usize = 256;
/// The fewest steps in a part of a line. With few parts, the launches that cutting adds would take longer.
const LEAST_STEPS: usize = 4;
const LEAST_PARTS: usize = 4;
/// On `host`, parts of this length stay in the cache until their neighbours are read.
const HOST_SPAN: usize = 256;

/// The running sums along `dim`. Floats add up in f64. Integers and bool give i64, and wrap.
///
/// With `dtype`, the input is cast to that first, and the result has it.
#[op(in_place(out = input))]
pub fn cumsum(
    plan: &mut Planner,
    #[dtypes(NUMBERS_AND_BOOL)] mut input: TensorRef,
    dim: i64,
    #[keyword_only] dtype: Option<DataType>,
    #[arg(like(input), dtype(dtype || Form::Sum.dtype(input, out)), dtypes(NUMBERS), follows())] out: Out,
) -> Result<()> {
    let axis = axis_of(input.into(), dim)?;
    // Integers wrap to the same sums whether they are cast before or after.
    if let Some(dtype) = dtype.filter(|dtype| dtype.is_float() || input.dtype().is_float()) {
        input = as_dtype(plan, input, dtype)?;
    }
    if input.dtype().is_float() {
        out.expect_dtype(FLOATS)?;
    }
    if input.is_empty() {
        return Ok(());
    }
    let (outer, length) = (input.dims()[..axis].iter().product(), input.dims().get(axis).copied().unwrap_or(1));
    let dims = [outer, length, input.len() / outer / length];
    let (input, out) = (reshaped_input(plan, input, &dims)?, reshaped_output(plan, out, &dims)?);
    scan(plan, input, out)
}

/// Both have dims `[outer, length, inner]`.
fn scan(plan: &mut Planner, input: TensorRef, out: TensorRef) -> Result<()> {
    let (info, [outer, length, inner]) = (plan.device().info(), [0, 1, 2].map(|axis| input.dims()[axis]));
    let wide = if input.dtype().is_float() { DataType::F64 } else { DataType::U64 };
    // The lanes of a warp go side by side along whichever dim has neighbouring elements.
    let side_by_side = if input.strides()[1] == 1 { 1 } else { inner.next_power_of_two() };
    let lanes = (info.warp_size / side_by_side).clamp(1, length.div_ceil(ITEMS).next_power_of_two());
    let (steps, threads) = (length.div_ceil(lanes * ITEMS), outer * inner * lanes);
    let wanted = match info.warp_size {
        1 if side_by_side > 1 => length / HOST_SPAN,
        1 => 1,
        _ => (info.multiprocessors * BUSY_THREADS / threads).min(steps / LEAST_STEPS),
    };
    if wanted >= LEAST_PARTS && inner == 1 && input.strides()[1] == 1 && info.warp_size > 1 {
        return scan_in_blocks(plan, input, out, wide);
    }
    let span = steps.div_ceil(if wanted < LEAST_PARTS { 1 } else { wanted }) * lanes * ITEMS;
    let parts = length.div_ceil(span);

    let (types, grid) = ((input.dtype(), wide, out.dtype()), grid_for(plan, threads * parts, span));
    let launch = |plan: &mut Planner, [carries, out, totals]: [Option<TensorRef>; 3]| {
        let arguments = (op_input!(input, carries), op_output!(out, totals), op_attr!(span, parts, lanes));
        // SAFETY: each part stays within its line, and `carries` and `totals` have an element for each part.
        unsafe { plan.launch(KERNEL.instantiate(types).define("ITEMS", ITEMS), grid, arguments) }
    };
    let totals = (parts > 1).then(|| plan.temporary(wide, &[outer, parts, inner])).transpose()?;
    if let Some(totals) = totals {
        launch(plan, [None, None, Some(totals)])?;
        scan(plan, totals, totals)?;
    }
    launch(plan, [totals, Some(out), None])
}

/// For few long lines of neighbouring elements.
fn scan_in_blocks(plan: &mut Planner, input: TensorRef, out: TensorRef, wide: DataType) -> Result<()> {
    let (lines, length, step) = (input.dims()[0], input.dims()[1], BLOCK_THREADS * ITEMS);
    let wanted = (plan.device().info().multiprocessors * BUSY_THREADS / (BLOCK_THREADS * lines)).max(1);
    let span = length.div_ceil(wanted).next_multiple_of(step);
    let parts = length.div_ceil(span);
    let totals = (parts > 1).then(|| plan.temporary(wide, &[lines, parts])).transpose()?;
    let mut launch = |written: Option<TensorRef>| {
        let kernel = IN_BLOCKS.instantiate((input.dtype(), wide, out.dtype())).define("ITEMS", ITEMS);
        let arguments = (op_input!(input), op_output!(written, totals), op_attr!(span, parts));
        // SAFETY: each part stays within its line, and `totals` has an element for each part if there are several.
        unsafe { plan.launch(kernel, Grid::new(lines * parts, BLOCK_THREADS), arguments) }
    };
    // Without an output, the kernel writes each part's total.
    if totals.is_some() {
        launch(None)?;
    }
    launch(Some(out))
}
