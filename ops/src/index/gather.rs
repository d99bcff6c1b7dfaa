//! Picking an element for each index.

use oparg_core::{op_attr, op_input, op_output, op_workspace};
use oparg_macros::op;
use oparg_runtime::{Kernel, Out, Planner};
use oparg_tensor::{Result, TensorRef};

use super::offsets::{HEADER, line_starts, offsets_of};
use super::{BAD_INDEX, at_least_vector, expect_within};
use crate::support::dtypes::{INDICES, WHOLE_BYTES};
use crate::support::rows::axis_of;
use crate::support::views::unsigned_of;

static KERNEL: Kernel = Kernel::hip("gather", include_str!("gather.hip")).headers(&[HEADER]).launch_early();

/// For each element of `index`, the element of `input` at the same position, but at that index along `dim`.
///
/// `index` is i32 or i64. It has the rank of `input`, and is no larger in any other dim. A bad index is treated as in
/// [`INDEX_SELECT`](crate::INDEX_SELECT).
#[op]
pub fn gather(
    plan: &mut Planner,
    #[dtypes(WHOLE_BYTES)] input: TensorRef,
    dim: i64,
    #[dtypes(INDICES)] index: TensorRef,
    #[arg(like(index), dtype(input), follows())] out: Out,
) -> Result<()> {
    let axis = axis_of(input.into(), dim)?;
    if index.is_empty() {
        return Ok(());
    }
    let (input, index) = (at_least_vector(input)?, at_least_vector(index)?);
    expect_within(index, input, Some(axis))?;
    let (bits, fault) = (unsigned_of(input.dtype().bytes(1)), plan.fault(BAD_INDEX)?);
    let items = if plan.device().info().warp_size == 1 { 1 } else { 4 };
    let arguments = (
        op_input!(input.reinterpret(bits)?, index),
        op_output!(out.reinterpret(bits)?),
        op_workspace!(fault),
        op_attr!(line_starts(index.dims(), input.strides(), axis), offsets_of(index), offsets_of(out)),
        op_attr!(out.len(), input.dims()[axis], input.strides()[axis]),
    );
    let kernel = KERNEL.instantiate((bits, index.dtype())).define("ITEMS", items);
    // SAFETY: `index` lies within `input` in the other dims, and the kernel checks each index before it reads with it.
    unsafe { plan.launch(kernel, plan.grid_for(out.len().div_ceil(items)), arguments) }
}
