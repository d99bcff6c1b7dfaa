//! Puts together the results of blocks that split a query's keys. `splits.h` is the kernels' side.

use oparg_core::{op_attr, op_input, op_output};
use oparg_runtime::{Kernel, Planner};
use oparg_tensor::{DataType, Result, TensorRef};

use super::placed::Placement;
use super::{HEADERS, Sizes};
use crate::support::rows::flat_grid;

static KERNEL: Kernel = Kernel::hip("merge_splits", include_str!("merge.hip")).headers(HEADERS).launch_early();

/// Where the sums start in a row, so that they can be moved in vectors of as many.
pub(super) const SUMS_AT: usize = 4;
const THREADS: usize = 256;
/// The rows that a thread loads at once.
const ROWS_EACH: usize = 4;

/// A row for each query and split, if there are several splits.
pub(super) fn partials(plan: &mut Planner, sizes: &Sizes, splits: usize) -> Result<Option<TensorRef>> {
    let dims = [sizes.rows(), splits, SUMS_AT + sizes.value_size];
    (splits > 1).then(|| plan.temporary(DataType::F32, &dims)).transpose()
}

/// Writes the results that [`partials`] hold. `packed` says where, if they are packed.
pub(super) fn merge_splits(
    plan: &mut Planner,
    partials: TensorRef,
    out: TensorRef,
    [logsumexp, max_score]: [Option<TensorRef>; 2],
    packed: Option<&Placement>,
) -> Result<()> {
    let (splits, width) = (partials.dims()[1], if out.is_vectorizable(SUMS_AT) { SUMS_AT } else { 1 });
    let lanes = splits.div_ceil(ROWS_EACH).next_power_of_two().min(plan.device().info().warp_size);
    let index =
        plan.index_type(&[out, logsumexp.unwrap_or(out), max_score.unwrap_or(out), packed.map_or(out, |_| partials)]);
    let kernel = KERNEL.instantiate((out.dtype(), index, width)).define("SUMS_AT", SUMS_AT);
    let grid = flat_grid((partials.dims()[0] * out.dims()[3] / width * lanes).div_ceil(THREADS), THREADS);
    let arguments = (op_input!(partials), op_output!(out, logsumexp, max_score), op_attr!(splits, lanes));
    // SAFETY: `partials` has `splits` rows for each row of `out`, and both allow vectors of `width`.
    unsafe {
        match packed {
            Some(packed) => plan.launch(packed.with_defines(kernel), grid, (arguments, op_attr!(packed.fields))),
            None => plan.launch(kernel, grid, arguments),
        }
    }
}
