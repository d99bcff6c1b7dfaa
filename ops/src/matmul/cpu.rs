//! Products on `host`, by the `gemm` crate.

use oparg_core::{op_input, op_output};
use oparg_runtime::Planner;
use oparg_tensor::{DataType, Result, TensorRef};

use super::product::Product;
use crate::elementwise;
use crate::support::dtypes::compute_type;

/// The multiplications that make a piece worth handing to another core.
const PIECE_WORK: usize = 1 << 20;
/// Pieces are a multiple of this many columns wide, so that they fill the crate's register tiles.
const PIECE_COLUMNS: usize = 64;

/// It shares the work among cores along the batch and n.
pub(super) fn multiply(plan: &mut Planner, product: &Product) -> Result<()> {
    let (left, right, out) = (widened(plan, product.left)?, widened(plan, product.right)?, product.out);
    let sums = if out.dtype() == left.dtype() { out } else { temporary_like(plan, out)? };
    let plain = Product { left, right, bias: None, out: sums, ..*product };
    // SAFETY: the three views have the dtype that is named.
    unsafe { if sums.dtype() == DataType::F64 { call(plan, &plain, 1f64) } else { call(plan, &plain, 1f32) } }?;
    product.finish(plan, sums)
}

/// The operand as f32 if it is narrower. A matrix that the whole batch shares is converted once.
pub(super) fn widened(plan: &mut Planner, operand: TensorRef) -> Result<TensorRef> {
    let wide = compute_type(operand.dtype());
    if wide == operand.dtype() {
        return Ok(operand);
    }
    let distinct = if operand.strides()[0] == 0 { operand.narrow(0, 0, 1)? } else { operand };
    let copy = temporary_like(plan, distinct)?;
    // SAFETY: the code is one assignment.
    unsafe { elementwise(plan, "y[0] = x[0];", wide, (op_input!(distinct), op_output!(copy))) }?;
    copy.broadcast_to(operand.dims())
}

/// An f32 temporary with the same inner dim, so that converting is a plain pass over both.
fn temporary_like(plan: &mut Planner, matrices: TensorRef) -> Result<TensorRef> {
    let inner = if matrices.strides()[1] < matrices.strides()[2] { 1 } else { 2 };
    plan.temporary(DataType::F32, matrices.transpose(inner, 2)?.dims())?.transpose(inner, 2)
}

/// Adds the sums alone, without the bias or the activation.
///
/// # Safety
/// The operands and the output must hold `T`.
unsafe fn call<T: Copy + Send + Sync + 'static>(plan: &mut Planner, product: &Product, one: T) -> Result<()> {
    let (Product { left, right, out, .. }, [batch, m, n, k]) = (*product, product.sizes());
    let strides = [left, right, out].map(|view| [0, 1, 2].map(|axis| view.strides()[axis] as isize));
    let wanted =
        (m * n).saturating_mul(k).div_ceil(PIECE_WORK).min(plan.device().info().multiprocessors.div_ceil(batch));
    let width = n.div_ceil(wanted).next_multiple_of(PIECE_COLUMNS);
    let pieces = n.div_ceil(width);
    // SAFETY: each piece reads and writes inside the views, and writes its own columns of its own matrix.
    unsafe {
        plan.library_call("gemm", (op_input!(left, right), op_output!(out)), move |call| {
            let addresses = [call.address(0)?, call.address(1)?, call.address(2)?].map(|at| at.expose_provenance());
            call.parallel_for(batch * pieces, |piece| {
                let [left, right, out] = addresses.map(std::ptr::with_exposed_provenance_mut::<T>);
                let [[left_batch, left_m, left_k], [right_batch, right_n, right_k], [out_batch, out_m, out_n]] =
                    strides;
                let (matrix, first) = ((piece / pieces) as isize, piece % pieces * width);
                let left = left.offset(matrix * left_batch);
                let right = right.offset(matrix * right_batch + first as isize * right_n);
                let out = out.offset(matrix * out_batch + first as isize * out_n);
                let (columns, reads_out, conjugate) = (width.min(n - first), false, false);
                #[rustfmt::skip]
                gemm::gemm(
                    m, columns, k,
                    out, out_n, out_m, reads_out,
                    left, left_k, left_m,
                    right, right_n, right_k,
                    one, one, conjugate, conjugate, conjugate, gemm::Parallelism::None,
                );
            });
            Ok(())
        })
    }
}
