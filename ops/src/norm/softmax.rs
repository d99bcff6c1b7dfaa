//! Softmax and its logarithm.

use oparg_core::{op_attr, op_input, op_output};
use oparg_macros::op;
use oparg_runtime::{Kernel, Out, Planner};
use oparg_tensor::{DataType, Result, TensorRef};

use crate::support::dtypes::{FLOATS, compute_type, own_or_wide};
use crate::support::rows::{HEADERS, RowShare, axis_of, input_rows, move_to_end, output_rows};

const SOURCE: &str = include_str!("softmax.hip");
static KERNEL: Kernel = Kernel::hip("softmax", SOURCE).headers(HEADERS).launch_early();
static BY_THREAD_KERNEL: Kernel = Kernel::hip("softmax_by_thread", SOURCE).headers(HEADERS).launch_early();

/// A row that is too long for registers is cut into parts of this length, or of a multiple.
const PART_COLUMNS: usize = 4096;
/// Every part reads the summaries of all, so they must stay few.
const MAX_PARTS: usize = 512;

/// `exp(input) / sum(exp(input))` along `dim`. A row that has a NaN, +inf, or only -inf gives NaNs.
/// Halves may go to an f32 `out`.
#[op(in_place(out = input))]
pub fn softmax(
    plan: &mut Planner,
    #[dtypes(FLOATS)] input: TensorRef,
    dim: i64,
    #[arg(like(input), dtype(own_or_wide(input, out)), follows())] out: Out,
) -> Result<()> {
    launch(plan, input, dim, out, false)
}

/// The logarithm of [`SOFTMAX`], which stays finite where that rounds to 0.
#[op(in_place(out = input))]
pub fn log_softmax(
    plan: &mut Planner,
    #[dtypes(FLOATS)] input: TensorRef,
    dim: i64,
    #[arg(like(input), dtype(own_or_wide(input, out)), follows())] out: Out,
) -> Result<()> {
    launch(plan, input, dim, out, true)
}

fn launch(plan: &mut Planner, input: TensorRef, dim: i64, out: TensorRef, log: bool) -> Result<()> {
    let axis = axis_of(input.into(), dim)?;
    let (types, wide) = ((input.dtype(), out.dtype()), compute_type(input.dtype()));
    if input.is_empty() {
        return Ok(());
    }
    let columns = input.dims().get(axis).copied().unwrap_or(1);
    let input = input_rows(plan, move_to_end(input, axis)?, columns)?;
    let out = output_rows(plan, move_to_end(out, axis)?, columns)?;
    let share_parts = |span| RowShare::in_parts(plan, &[input, out], span, wide == DataType::F32);
    let whole = share_parts(columns);
    if plan.device().info().warp_size == 1 {
        let kernel = BY_THREAD_KERNEL.instantiate((types, wide, log));
        // SAFETY: both views have rows of `columns` neighbouring elements.
        return unsafe { plan.launch(kernel, whole.grid, (op_input!(input), op_output!(out))) };
    }

    let span = if whole.items > 0 { columns } else { columns.div_ceil(MAX_PARTS).next_multiple_of(PART_COLUMNS) };
    let share = share_parts(span);
    let summaries =
        (span < columns).then(|| plan.temporary(wide, &[input.dims()[0], columns.div_ceil(span), 2])).transpose()?;
    let mut launch = |parts: Option<TensorRef>, out: Option<TensorRef>, summaries: Option<TensorRef>| {
        let kernel = KERNEL.instantiate((types, wide, share.width, share.items, log));
        let kernel = kernel.define("MAX_THREADS", share.max_threads());
        // SAFETY: both views have rows of `columns` neighbouring elements. They and `span` suit `share.width`, and
        // there are two values in `parts` or `summaries` for each part of each row.
        unsafe {
            plan.launch(kernel, share.grid, (op_input!(input, parts), op_output!(out, summaries), op_attr!(span)))
        }
    };
    if summaries.is_some() {
        launch(None, None, summaries)?;
    }
    launch(summaries, Some(out), None)
}
