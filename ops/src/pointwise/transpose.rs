//! Transposing copies on a GPU whose sides are not whole vectors, as between the layouts of a 7 × 7 map.

use oparg_core::{op_input, op_output};
use oparg_runtime::{Grid, Kernel, Planner};
use oparg_tensor::{DataType, Result, TensorRef};

use crate::support::views::unsigned_of;

static KERNEL: Kernel = Kernel::hip("transpose", include_str!("transpose.hip")).launch_early();

/// The side of the square that a block copies, and its threads along y.
const SIDE: usize = 64;
const DOWN: usize = 4;
/// Shorter sides would leave most threads idle.
const SHORTEST: usize = 16;

/// Adds the copy if it is such a one, and says whether it was. The views have equal dims and dtype, of whole bytes.
pub(super) fn try_transpose(plan: &mut Planner, from: TensorRef, to: TensorRef) -> Result<bool> {
    if plan.device().info().warp_size == 1 || from.is_empty() || plan.index_type(&[from, to]) != DataType::U32 {
        return Ok(false);
    }
    let mut views = [to, from];
    TensorRef::coalesce(&mut views)?;
    let [to, from] = match views[0].rank() {
        2 => [views[0].unsqueeze(0)?, views[1].unsqueeze(0)?],
        3 => views,
        _ => return Ok(false),
    };
    let [matrices, rows, columns] = [0, 1, 2].map(|axis| to.dims()[axis]);
    let size = to.dtype().bytes(1);
    // `Planner::copy` turns whole vectors in registers, which is faster.
    let width = (16 / size).min(8);
    let has_vectors = to.is_vectorizable(width) && from.transpose(1, 2)?.is_vectorizable(width);
    if has_vectors || to.strides()[2] != 1 || from.strides()[1] != 1 || rows.min(columns) < SHORTEST {
        return Ok(false);
    }

    let bits = unsigned_of(size);
    let grid = Grid::xyz([matrices * rows.div_ceil(SIDE) * columns.div_ceil(SIDE), 1, 1], [SIDE, DOWN, 1]);
    let arguments = (op_input!(from.reinterpret(bits)?), op_output!(to.reinterpret(bits)?));
    // SAFETY: the squares cover each matrix once, and the kernel stays inside its edges.
    unsafe { plan.launch(KERNEL.instantiate((bits, SIDE, DOWN)), grid, arguments)? };
    Ok(true)
}
