//! Rotary position embedding.

use oparg_core::{op_input, op_output, op_workspace};
use oparg_macros::op;
use oparg_runtime::{Kernel, Out, Planner};
use oparg_tensor::{Error, MAX_RANK, Result, TensorRef};

use crate::elementwise;
use crate::support::dtypes::{FLOATS, INDICES, compute_type};
use crate::support::views::vector_width;

static KERNEL: Kernel = Kernel::hip("rotate_at", include_str!("rotary.hip")).launch_early();

/// Turns each pair `(a, b)` in the last dim of `input` into `(a * cos - b * sin, b * cos + a * sin)`.
///
/// `cos` and `sin` are alike, have the dtype of `input` or f32, and broadcast to its other dims. If their last dim
/// is `n`, the first `2 * n` elements of each row are rotated and the rest copied. Pair `i` is elements `i` and
/// `i + n` or, with `interleaved`, `2 * i` and `2 * i + 1`.
#[op(in_place(out = input))]
pub fn rotary_embedding(
    plan: &mut Planner,
    #[dtypes(FLOATS)] input: TensorRef,
    #[dtypes(F32, input)] cos: TensorRef,
    #[like(cos)] sin: TensorRef,
    #[arg(keyword_only, default(false))] interleaved: bool,
    #[like(input)] out: Out,
) -> Result<()> {
    let (columns, pairs) = match (input.dims(), cos.dims()) {
        (&[.., columns], &[.., pairs]) if pairs <= columns / 2 => (columns, pairs),
        _ => return Err(too_many_pairs(input, cos)),
    };
    let (last, rotated) = (input.rank() - 1, 2 * pairs);

    let side = |tensor: TensorRef, side: usize| match interleaved {
        true => tensor.slice(last, side.min(rotated)..rotated, 2),
        false => tensor.narrow(last, side * pairs, pairs),
    };
    let (a, b, new_a, new_b) = (side(input, 0)?, side(input, 1)?, side(out, 0)?, side(out, 1)?);
    let code = "y[0] = x[0] * x[2] - x[1] * x[3]; y[1] = x[1] * x[2] + x[0] * x[3];";
    // SAFETY: the code is plain arithmetic.
    unsafe {
        elementwise(plan, code, compute_type(input.dtype()), (op_input!(a, b, cos, sin), op_output!(new_a, new_b)))?
    };
    if rotated == columns {
        return Ok(());
    }
    plan.copy(input.slice(last, rotated..columns, 1)?, out.slice(last, rotated..columns, 1)?)
}

/// [`ROTARY_EMBEDDING`], with the angles of each row looked up by its position.
///
/// `cos` and `sin` are `[P, n]`, with a row for each position. `positions` is i32 or i64, and broadcasts to the dims of
/// `input` but the last: for `[tokens, heads, D]` it is `[tokens, 1]`. A position that is negative or not less than `P`
/// gives zeros, and the next wait for the stream fails.
#[op(in_place(out = input))]
pub fn rotary_embedding_at(
    plan: &mut Planner,
    #[arg(dims(..rows, columns), dtypes(FLOATS))] input: TensorRef,
    #[arg(dims(count, pairs), dtypes(F32, input))] cos: TensorRef,
    #[like(cos)] sin: TensorRef,
    #[dtypes(INDICES)] positions: TensorRef,
    #[arg(keyword_only, default(false))] interleaved: bool,
    #[like(input)] out: Out,
) -> Result<()> {
    if pairs > columns / 2 {
        return Err(too_many_pairs(input, cos));
    }
    let positions = positions.broadcast_to(&rows)?.unsqueeze(rows.len())?.broadcast_to(input.dims())?;
    let views = [input, out, cos, sin];
    // Higher ranks are rare, so they share one kernel.
    let (rank, width) = (if input.rank() <= 4 { 4 } else { MAX_RANK }, vector_width(&views));
    let index = plan.index_type(&[input, out, cos, sin, positions]);
    let kernel = KERNEL.instantiate((input.dtype(), cos.dtype(), positions.dtype(), rank, index, width, interleaved));
    let kernel = kernel.define("WIDE", compute_type(input.dtype()) as u32);
    let grid = plan.grid_for(rows.iter().product::<usize>() * columns.div_ceil(2 * width));
    let fault = plan.fault("each of `positions` must be at least 0 and less than the rows of `cos`")?;
    // SAFETY: the views allow the vectors, the kernel checks each position, and a thread writes only what it has read.
    unsafe { plan.launch(kernel, grid, (op_input!(input, cos, sin, positions), op_output!(out), op_workspace!(fault))) }
}

fn too_many_pairs(input: TensorRef, cos: TensorRef) -> Error {
    let (table, dims) = (cos.dims(), input.dims());
    Error::invalid(format!(
        "the last dim of {cos} must be at most half that of {input}, but they have dims {table:?} and {dims:?}"
    ))
}
