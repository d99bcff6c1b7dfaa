//! The gradient of an embedding's table.

use oparg_macros::op;
use oparg_runtime::{Out, Planner};
use oparg_tensor::{Error, Result, TensorRef};

use super::destinations::{Choice, Combine, Transfer};
use super::offsets::offsets;
use crate::support::dtypes::{FLOATS, INDICES, own_or_wide};

/// The gradient of [`EMBEDDING`](crate::EMBEDDING) for a `weight` of `num_weights` rows. That of halves may go to an
/// f32 `out`.
///
/// The row `padding_idx`, which may count from the end, gets zeros. `scale_grad_by_freq` divides each row by how often
/// `input` names it. A bad index adds nothing, and the next wait for the stream fails.
#[op]
pub fn embedding_backward(
    plan: &mut Planner,
    #[arg(dims(..tokens, columns), dtypes(FLOATS))] grad_out: TensorRef,
    #[arg(dims(..tokens), dtypes(INDICES))] input: TensorRef,
    num_weights: usize,
    padding_idx: Option<i64>,
    #[default(false)] scale_grad_by_freq: bool,
    #[arg(dims(num_weights, columns), dtype(own_or_wide(grad_out, out)))] out: Out,
) -> Result<()> {
    let rows = num_weights as i64;
    if let Some(index) = padding_idx.filter(|index| !(-rows..rows).contains(index)) {
        return Err(Error::invalid(format!("`padding_idx` must name one of {rows} rows, but is {index}")));
    }
    plan.zero(out)?;
    if grad_out.is_empty() {
        return Ok(());
    }
    let skipped = padding_idx.map(|index| index.rem_euclid(rows) as usize);
    let choice = Choice { ids: input, size: num_weights, stride: 1, counts_from_end: false, skipped };
    let combine = if scale_grad_by_freq { Combine::Mean } else { Combine::Sum };
    let rule = "each index in `input` must be at least 0 and less than `num_weights`";
    Transfer { source: grad_out, out, columns, combine }.by_indices(plan, offsets(&[], &[]), &[choice], rule)
}
