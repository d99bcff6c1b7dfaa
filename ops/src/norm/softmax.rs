//! Softmax and its logarithm.

use oparg_core::{op_input, op_output};
use oparg_macros::op;
use oparg_runtime::{Kernel, Out, Planner};
use oparg_tensor::{DataType, Result, TensorRef};

use super::softmax_long::{self, POWERS_HEADER};
use crate::support::dtypes::{FLOATS, compute_type, own_or_wide};
use crate::support::rows::{self, RowShare, axis_of, input_rows, move_to_end, output_rows};

const SOURCE: &str = include_str!("softmax.hip");
const HEADERS: &[(&str, &str)] = &[rows::HEADERS[0], POWERS_HEADER];
static KERNEL: Kernel = Kernel::hip("softmax", SOURCE).headers(HEADERS).launch_early();
static BY_THREAD_KERNEL: Kernel = Kernel::hip("softmax_by_thread", SOURCE).headers(HEADERS).launch_early();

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
    let share = RowShare::with_registers(plan, &[input, out], wide == DataType::F32);
    let kernel = match (plan.device().info().warp_size, share.items) {
        (1, _) => BY_THREAD_KERNEL.instantiate((types, wide, log)),
        (_, 0) => return softmax_long::launch(plan, input, out, log),
        _ => {
            KERNEL.instantiate((types, wide, share.width, share.items, log)).define("MAX_THREADS", share.max_threads())
        }
    };
    // SAFETY: both views have rows of `columns` neighbouring elements, which suit `share.width`.
    unsafe { plan.launch(kernel, share.grid, (op_input!(input), op_output!(out))) }
}
