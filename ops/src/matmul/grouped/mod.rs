//! Products whose rows fall into uneven groups, each with a matrix of its own, as in a mixture of experts.

mod kernels;
mod routing;

use oparg_macros::op;
use oparg_runtime::{Dim, Out, Planner, TensorType};
use oparg_tensor::{Error, Result, TensorRef};

use self::kernels::{Grouped, Grouping};
use self::routing::Groups;
use crate::support::dtypes::{FLOATS, INDICES, own_or_wide};

/// Kernels count rows, columns and tiles in 32 bits.
const MAX_SIZE: usize = 1 << 30;

/// Multiplies each group of the rows of `input` `[m, k]` by its own matrix of `weight` `[experts, k, n]`.
///
/// `offsets` has the row at which each group ends, as for `torch._grouped_mm`; or, if `offsets_are_starts`, that at
/// which it starts, and the last group then ends with the rows. It is read on the device, so new values need no new
/// plan. Group `g` takes the matrix `g % experts`. A row in no group gives zeros. For f16 or bf16, a given `out` may
/// also be f32.
///
/// With `input_index`, row `r` is row `input_index[r]` of `input`, and there are as many rows as indices. With
/// `out_index`, its result goes to row `out_index[r]` of `out`, and rows that none goes to are zeros.
///
/// Offsets that decrease or lie outside the rows make all groups empty. An index out of range leaves its row out, and
/// of rows with one `out_index` the last is kept. In each case the next wait for the stream fails.
///
/// The gradient for `input` is this op with each matrix transposed, and that for `weight` is
/// [`GROUPED_MATMUL_GRAD_WEIGHT`].
#[op]
pub fn grouped_matmul(
    plan: &mut Planner,
    #[arg(dims(_, k), dtypes(FLOATS))] input: TensorRef,
    #[arg(dims(experts, k, n), dtype(input))] weight: TensorRef,
    #[arg(dims(count), dtypes(INDICES))] offsets: TensorRef,
    #[arg(dims(_), dtypes(INDICES))] input_index: Option<TensorRef>,
    #[arg(dims(row_count(input, input_index)), dtypes(INDICES))] out_index: Option<TensorRef>,
    #[arg(keyword_only, default(false))] offsets_are_starts: bool,
    #[arg(dims(row_count(input, input_index), n), dtype(own_or_wide(input, out)))] out: Out,
) -> Result<()> {
    if !count.is_multiple_of(experts) {
        return Err(Error::invalid(format!(
            "the length of {offsets} must be a multiple of the {experts} matrices of {weight}, but is {count}"
        )));
    }
    check_sizes([input, weight, offsets, out])?;
    if out.is_empty() {
        return Ok(());
    }
    if k == 0 || count == 0 {
        return plan.zero(out);
    }
    let mut product = Grouped { grouping: Grouping::Rows, left: input, right: weight.transpose(1, 2)?, out };
    if input_index.is_some() {
        product.left = plan.temporary(input.dtype(), &[out.dims()[0], k])?;
    }
    if out_index.is_some() {
        product.out = plan.temporary(out.dtype(), out.dims())?;
    }
    let method = product.method(plan)?;
    let groups = Groups::find(plan, offsets, offsets_are_starts, out.dims()[0], Some(method.height()))?;
    if let Some(index) = input_index {
        groups.gather(plan, input, index, product.left)?;
    }
    product.multiply(plan, method, &groups)?;
    out_index.map_or(Ok(()), |index| groups.scatter(plan, product.out, index, out))
}

fn row_count(input: TensorType, index: Option<TensorType>) -> Dim {
    index.unwrap_or(input).dims()[0]
}

/// The gradient of [`GROUPED_MATMUL`] for its `weight`: `inputᵀ × grad_out` over the rows of each group.
///
/// `input` is `[m, k]`, `grad_out` is `[m, n]`, and the result has a matrix `[k, n]` for each group, which is zeros for
/// an empty one. Offsets and dtypes are as for that op.
#[op]
pub fn grouped_matmul_grad_weight(
    plan: &mut Planner,
    #[arg(dims(m, k), dtypes(FLOATS))] input: TensorRef,
    #[arg(dims(m, n), dtype(input))] grad_out: TensorRef,
    #[arg(dims(count), dtypes(INDICES))] offsets: TensorRef,
    #[arg(keyword_only, default(false))] offsets_are_starts: bool,
    #[arg(dims(count, k, n), dtype(own_or_wide(input, out)))] out: Out,
) -> Result<()> {
    check_sizes([input, grad_out, offsets, out])?;
    if out.is_empty() {
        return Ok(());
    }
    if m == 0 {
        return plan.zero(out);
    }
    // Kernels store rows fastest.
    let (left, right, out) = match super::product::is_by_rows(&out) {
        true => (input, grad_out, out),
        false => (grad_out, input, out.transpose(1, 2)?),
    };
    let product = Grouped {
        grouping: Grouping::Terms,
        left: left.transpose(0, 1)?,
        right: right.transpose(0, 1)?.unsqueeze(0)?,
        out,
    };
    let method = product.method(plan)?;
    let groups = Groups::find(plan, offsets, offsets_are_starts, m, None)?;
    product.multiply(plan, method, &groups)
}

fn check_sizes(tensors: [TensorRef; 4]) -> Result<()> {
    match tensors.iter().find(|tensor| tensor.dims().iter().any(|&dim| dim >= MAX_SIZE)) {
        Some(large) => {
            Err(Error::invalid(format!("each dim of {large} must be below 2^30, but it has {:?}", large.dims())))
        }
        None => Ok(()),
    }
}
