//! Writing to the places that several tensors of indices, or a mask, name.

use oparg_core::{OperandRef, op_input, op_output};
use oparg_macros::op;
use oparg_runtime::{Out, Planner, TensorType};
use oparg_tensor::{DataType, Error, Result, TensorRef};

use super::destinations::{Choice, Combine, Transfer, as_tensor, dense_strides};
use super::offsets::offsets;
use crate::support::dtypes::{INDICES, NUMBERS_AND_BOOL, WHOLE_BYTES};
use crate::{ADD, WHERE};

/// `input` after `input[indices] = values`, or `+=` with `accumulate`. `values` broadcast, and may be a scalar. Of
/// those that go to one place the last stays, or all are added.
///
/// `indices` are i32 or i64 tensors for the first dims, which broadcast together and may count from the end. Or they
/// are one bool mask with those dims. An index out of range writes nothing, and the next wait for the stream fails. So
/// does a mask that picks another number of places than `values` has.
#[op(in_place(out = input))]
pub fn index_put(
    plan: &mut Planner,
    #[dtypes(WHOLE_BYTES)] input: TensorRef,
    #[dtypes(INDICES, Bool)] indices: Vec<TensorRef>,
    values: OperandRef,
    #[default(false)] accumulate: bool,
    #[like(input)] out: Out,
) -> Result<()> {
    if accumulate {
        input.expect_dtype(NUMBERS_AND_BOOL)?;
    }
    let combine = if accumulate { Combine::Sum } else { Combine::Last };
    let mut values = as_tensor(plan, values, out)?;
    while values.dims().first() == Some(&1) {
        values = values.select(0, 0)?;
    }
    match indices[..] {
        [mask] if mask.dtype() == DataType::Bool => put_by_mask(plan, [input, mask, values, out], combine),
        _ => put_by_indices(plan, [input, values, out], &indices, combine),
    }
}

fn put_by_indices(
    plan: &mut Planner,
    [input, values, out]: [TensorRef; 3],
    indices: &[TensorRef],
    combine: Combine,
) -> Result<()> {
    if !(1..=input.rank()).contains(&indices.len()) {
        let (rank, count) = (input.rank(), indices.len());
        return Err(Error::invalid(format!(
            "`indices` must have 1 to {rank} tensors, as {input} has dims, but has {count}"
        )));
    }
    let types = indices.iter().map(|&ids| Ok(ids.expect_dtype(INDICES)?.into())).collect::<Result<Vec<_>>>()?;
    let dims =
        TensorType::broadcast(&types)?.iter().map(|dim| Ok(dim.value()? as usize)).collect::<Result<Vec<_>>>()?;
    let (indexed, row) = out.dims().split_at(indices.len());
    let source = values.broadcast_to(&[&dims, row].concat())?;
    plan.copy(input, out)?;
    if source.is_empty() {
        return Ok(());
    }
    let choice = |((ids, &size), stride): ((&TensorRef, &usize), usize)| {
        Ok(Choice { ids: ids.broadcast_to(&dims)?, size, stride, counts_from_end: true, skipped: None })
    };
    let choices = indices.iter().zip(indexed).zip(dense_strides(indexed)).map(choice).collect::<Result<Vec<_>>>()?;
    let rule = "each of `indices` must be less than the size of its dim in `input`, and at least minus that";
    Transfer { source, out, columns: row.iter().product(), combine }.by_indices(plan, offsets(&[], &[]), &choices, rule)
}

fn put_by_mask(plan: &mut Planner, [input, mask, values, out]: [TensorRef; 4], combine: Combine) -> Result<()> {
    let Some(row) = input.dims().strip_prefix(mask.dims()) else {
        let (own, dims) = (mask.dims(), input.dims());
        return Err(Error::invalid(format!("{mask} must have the first dims of {input} {dims:?}, but has {own:?}")));
    };
    if values.rank() <= row.len() {
        // Every place gets the same values, so the places need not be counted.
        let mut chosen = values.broadcast_to(row)?;
        if combine == Combine::Sum {
            chosen = plan.call(&ADD, op_input!(input, chosen))?[0];
        }
        let mask = row.iter().try_fold(mask, |mask, _| mask.unsqueeze(mask.rank()))?;
        return plan.call(&WHERE, (op_input!(mask, chosen, input), op_output!(out))).map(drop);
    }
    let (count, places) = (values.dims()[0], mask.len());
    let source = values.broadcast_to(&[&[count], row].concat())?;
    if count > places {
        return Err(Error::invalid(format!(
            "{values} must be for at most the {places} places of {mask}, but has {count}"
        )));
    }
    plan.copy(input, out)?;
    if source.is_empty() {
        return Ok(());
    }
    let rule = "the mask in `indices` must be true as many times as `values` has rows";
    Transfer { source, out, columns: row.iter().product(), combine }.by_mask(plan, mask, rule)
}
