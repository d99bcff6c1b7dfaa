//! Writing an element for each index.

use oparg_core::OperandRef;
use oparg_macros::op;
use oparg_runtime::{Out, Planner};
use oparg_tensor::{Error, Result, TensorRef};

use super::destinations::{Choice, Combine, Transfer, as_tensor, dense_strides};
use super::offsets::line_starts;
use super::{BAD_INDEX, at_least_vector, expect_within, scatter_rows};
use crate::support::dtypes::{INDICES, NUMBERS_AND_BOOL, WHOLE_BYTES};
use crate::support::rows::axis_of;

/// `input`, with each element of `src` written where [`GATHER`](crate::GATHER) would read it from. Of those that go to
/// one place the last stays, unless `reduce` is `"add"` or `"multiply"`. `src` is a scalar, or a tensor no smaller than
/// `index`.
///
/// An index that is negative or too large writes nothing, and the next wait for the stream fails.
#[op(in_place(out = input))]
pub fn scatter(
    plan: &mut Planner,
    #[dtypes(WHOLE_BYTES)] input: TensorRef,
    dim: i64,
    #[dtypes(INDICES)] index: TensorRef,
    src: OperandRef,
    #[keyword_only] reduce: Option<&str>,
    #[like(input)] out: Out,
) -> Result<()> {
    let combine = match reduce {
        None => Combine::Last,
        Some("add") => Combine::Sum,
        Some("multiply") => Combine::Product,
        Some(other) => {
            return Err(Error::invalid(format!("`reduce` must be \"add\" or \"multiply\", but is {other:?}")));
        }
    };
    if reduce.is_some() {
        input.expect_dtype(NUMBERS_AND_BOOL)?;
    }
    launch(plan, [input, index, out], dim, src, combine)
}

/// As [`SCATTER`], but all the elements that go to a place are added to it. Integers wrap.
#[op(in_place(out = input))]
pub fn scatter_add(
    plan: &mut Planner,
    #[dtypes(NUMBERS_AND_BOOL)] input: TensorRef,
    dim: i64,
    #[dtypes(INDICES)] index: TensorRef,
    src: OperandRef,
    #[like(input)] out: Out,
) -> Result<()> {
    launch(plan, [input, index, out], dim, src, Combine::Sum)
}

fn launch(
    plan: &mut Planner,
    [input, index, out]: [TensorRef; 3],
    dim: i64,
    src: OperandRef,
    combine: Combine,
) -> Result<()> {
    let axis = axis_of(input.into(), dim)?;
    plan.copy(input, out)?;
    if index.is_empty() {
        return Ok(());
    }
    let (index, out, mut source) = (at_least_vector(index)?, at_least_vector(out)?, as_tensor(plan, src, out)?);
    expect_within(index, at_least_vector(input)?, Some(axis))?;
    source = if src.tensor().is_some() { at_least_vector(source)? } else { source.broadcast_to(index.dims())? };
    expect_within(index, source, None)?;
    for (axis, &size) in index.dims().iter().enumerate() {
        source = source.narrow(axis, 0, size)?;
    }

    if combine == Combine::Last && axis + 1 == out.rank() && scatter_rows::suits(plan, index, out) {
        return scatter_rows::put(plan, index, source, out);
    }
    // An index that is only repeated along the last dims moves whole rows, as a graph's messages or an expert's tokens.
    let is_repeated =
        |at: &usize| index.dims()[*at] == out.dims()[*at] && (index.strides()[*at] == 0 || index.dims()[*at] == 1);
    let rank = index.rank() - (axis + 1..index.rank()).rev().take_while(is_repeated).count();
    let ids = (rank..index.rank()).try_fold(index, |ids, _| ids.select(rank, 0))?;
    let strides = dense_strides(&out.dims()[..rank]);
    let choice = Choice { ids, size: out.dims()[axis], stride: strides[axis], counts_from_end: false, skipped: None };
    let transfer = Transfer { source, out, columns: index.len() / ids.len(), combine };
    transfer.by_indices(plan, line_starts(ids.dims(), &strides, axis), &[choice], BAD_INDEX)
}
