//! Picking entries by index.

use oparg_core::{op_input, op_output, op_workspace};
use oparg_macros::op;
use oparg_runtime::{Dim, Kernel, Out, Planner, TensorType};
use oparg_tensor::{Error, Result, TensorRef};

use super::{BAD_INDEX, at_least_vector};
use crate::support::dtypes::{INDICES, WHOLE_BYTES};
use crate::support::views::{as_widest_bits, reshaped_input, reshaped_output};

static KERNEL: Kernel = Kernel::hip("index_select", include_str!("index_select.hip")).launch_early();

/// The entries of `input` along `dim` that `index` names. `index` is i32 or i64, of rank 0 or 1.
///
/// An index that is negative or too large gives zeros, and the next wait for the stream fails.
#[op]
pub fn index_select(
    plan: &mut Planner,
    #[dtypes(WHOLE_BYTES)] input: TensorRef,
    dim: i64,
    #[dtypes(INDICES)] index: TensorRef,
    #[arg(dims(..selected_dims(input, dim, index)?), dtype(input))] out: Out,
) -> Result<()> {
    let table = at_least_vector(input)?;
    let axis = table.axis(dim).map_err(|error| error.context(input))?;
    gather(plan, table, axis, index, out, BAD_INDEX)
}

fn selected_dims(input: TensorType, dim: i64, index: TensorType) -> Result<Vec<Dim>> {
    let (mut dims, count) = (input.dims().to_vec(), index.len());
    if index.rank() > 1 {
        return Err(Error::invalid(format!("{index} must have rank 0 or 1, but has dims {:?}", index.dims())));
    }
    if input.rank() > 0 {
        dims[input.axis(dim).map_err(|error| error.context(input))?] = count;
    } else if count != 1 {
        return Err(Error::invalid(format!("{input} has rank 0, so {index} must have 1 element, but has {count}")));
    }
    Ok(dims)
}

/// The row of the matrix `weight` for each index in `input`, which is i32 or i64 and has any dims.
///
/// A bad index is treated as in [`INDEX_SELECT`].
#[op]
pub fn embedding(
    plan: &mut Planner,
    #[dtypes(INDICES)] input: TensorRef,
    #[arg(dims(rows, columns), dtypes(WHOLE_BYTES))] weight: TensorRef,
    #[arg(dims(..input, columns), dtype(weight))] out: Out,
) -> Result<()> {
    gather(plan, weight, 0, input, out, "each index in `input` must be at least 0 and less than the rows of `weight`")
}

/// Fills `out` with the entries of `table` along `axis`. A bad one of `ids` raises the fault `rule`.
fn gather(
    plan: &mut Planner,
    table: TensorRef,
    axis: usize,
    ids: TensorRef,
    out: TensorRef,
    rule: &'static str,
) -> Result<()> {
    if out.is_empty() {
        return Ok(());
    }
    let (outer, inner) = (table.dims()[..axis].iter().product(), table.dims()[axis + 1..].iter().product());
    let table = reshaped_input(plan, table, &[outer, table.dims()[axis], inner])?;
    let ids = reshaped_input(plan, ids, &[ids.len()])?;
    let dims = [outer, ids.len(), inner];
    let mut views = [table, reshaped_output(plan, out, &dims)?];
    let width = as_widest_bits(&mut views)?;
    let ([table, out], fault) = (views, plan.fault(rule)?);
    let kernel = KERNEL.instantiate((out.dtype(), width, ids.dtype(), plan.index_type(&[table, ids, out])));
    // SAFETY: the views are aligned for `width`, and the kernel checks each index before it reads with it.
    unsafe {
        plan.launch(
            kernel,
            plan.grid_for(out.len() / width),
            (op_input!(table, ids), op_output!(out), op_workspace!(fault)),
        )
    }
}
