//! Ops that pick, place and join elements.

mod destinations;
mod offsets;
mod scatter_rows;

use oparg_tensor::{Error, Result, TensorRef};

ops! {
    cat: CAT;
    index_select: INDEX_SELECT EMBEDDING;
    embedding_backward: EMBEDDING_BACKWARD;
    gather: GATHER;
    scatter: SCATTER SCATTER_ADD;
    index_put: INDEX_PUT;
    nonzero: NONZERO MASKED_SELECT;
}

const BAD_INDEX: &str = "each `index` must be at least 0 and less than the size of `dim` in `input`";

/// As in PyTorch, rank 0 counts as rank 1.
fn at_least_vector(tensor: TensorRef) -> Result<TensorRef> {
    if tensor.rank() == 0 { tensor.unsqueeze(0) } else { Ok(tensor) }
}

/// Checks that `index` has the rank of `other`, and is no larger in any dim but `free_axis`.
fn expect_within(index: TensorRef, other: TensorRef, free_axis: Option<usize>) -> Result<()> {
    let (own, dims) = (index.dims(), other.dims());
    if own.len() == dims.len() && (0..own.len()).all(|axis| own[axis] <= dims[axis] || Some(axis) == free_axis) {
        return Ok(());
    }
    let exception = if free_axis.is_some() { " but `dim`" } else { "" };
    Err(Error::invalid(format!(
        "{index} must have the rank of {other} {dims:?} and be no larger in any dim{exception}, but has dims {own:?}"
    )))
}
