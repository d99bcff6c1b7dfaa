//! Softmax and its logarithm.

use oparg_core::{op_attr, op_input, op_output};
use oparg_runtime::{Device, Executor, Kernel, Op, PlanArgs, Planner, Stream, params};
use oparg_tensor::{DataType, Result, Tensor, TensorRef};

use crate::only;
use crate::support::dtypes::{FLOATS, compute_type};
use crate::support::rows::{HEADERS, RowShare, axis_of, input_rows, move_to_end, output_rows};

const SOURCE: &str = include_str!("softmax.hip");
static KERNEL: Kernel = Kernel::hip("softmax", SOURCE).headers(HEADERS).launch_early();
static BY_THREAD_KERNEL: Kernel = Kernel::hip("softmax_by_thread", SOURCE).headers(HEADERS).launch_early();

/// A row that is too long for registers is cut into parts of this length, or of a multiple.
const PART_COLUMNS: usize = 4096;
/// Every part reads the summaries of all, so they must stay few.
const MAX_PARTS: usize = 512;

/// `exp(input) / sum(exp(input))` along `dim`. A row that has a NaN, +inf, or only -inf gives NaNs.
pub static SOFTMAX: Op = Op::new("softmax", |args, plan| plan_softmax(args, plan, false))
    .params(params![input: Tensor, dim: Int => out: Tensor])
    .in_place(&[("out", "input")]);

/// Phase one of [`SOFTMAX`].
pub fn softmax_get_workspace_size(device: &Device, input: &Tensor, dim: i64, out: &Tensor) -> Result<Executor> {
    SOFTMAX.get_workspace_size(device, (op_input!(input), op_attr!(dim), op_output!(out)))
}

/// [`SOFTMAX`] in one call.
pub fn softmax(stream: &Stream, input: &Tensor, dim: i64) -> Result<Tensor> {
    only(SOFTMAX.run(stream, (op_input!(input), op_attr!(dim))))
}

/// The logarithm of [`SOFTMAX`], which stays finite where that rounds to 0.
pub static LOG_SOFTMAX: Op = Op::new("log_softmax", |args, plan| plan_softmax(args, plan, true))
    .params(params![input: Tensor, dim: Int => out: Tensor])
    .in_place(&[("out", "input")]);

/// Phase one of [`LOG_SOFTMAX`].
pub fn log_softmax_get_workspace_size(device: &Device, input: &Tensor, dim: i64, out: &Tensor) -> Result<Executor> {
    LOG_SOFTMAX.get_workspace_size(device, (op_input!(input), op_attr!(dim), op_output!(out)))
}

/// [`LOG_SOFTMAX`] in one call.
pub fn log_softmax(stream: &Stream, input: &Tensor, dim: i64) -> Result<Tensor> {
    only(LOG_SOFTMAX.run(stream, (op_input!(input), op_attr!(dim))))
}

fn plan_softmax(args: &PlanArgs, plan: &mut Planner, log: bool) -> Result<()> {
    let input = args.input::<TensorRef>(0)?.expect_dtype(FLOATS)?;
    let axis = axis_of(input, args.attr(0)?)?;
    let (dtype, wide) = (input.dtype(), compute_type(input.dtype()));
    let out = plan.output(0, input.dims(), dtype)?;
    if input.is_empty() {
        return Ok(());
    }
    let columns = input.dims().get(axis).copied().unwrap_or(1);
    let input = input_rows(plan, move_to_end(input, axis)?, columns)?;
    let out = output_rows(plan, move_to_end(out, axis)?, columns)?;
    let share_parts = |span| RowShare::in_parts(plan, &[input, out], span, wide == DataType::F32);
    let whole = share_parts(columns);
    if plan.device().info().warp_size == 1 {
        let kernel = BY_THREAD_KERNEL.instantiate((dtype, wide, log));
        // SAFETY: both views have rows of `columns` neighbouring elements.
        return unsafe { plan.launch(kernel, whole.grid, (op_input!(input), op_output!(out))) };
    }

    let span = if whole.items > 0 { columns } else { columns.div_ceil(MAX_PARTS).next_multiple_of(PART_COLUMNS) };
    let share = share_parts(span);
    let summaries =
        (span < columns).then(|| plan.temporary(wide, &[input.dims()[0], columns.div_ceil(span), 2])).transpose()?;
    let mut launch = |parts: Option<TensorRef>, out: Option<TensorRef>, summaries: Option<TensorRef>| {
        let kernel = KERNEL.instantiate((dtype, wide, share.width, share.items, log));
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
