//! What the collectives share.

use oparg_runtime::internal::collective::{Claims, Pattern, add_collective};
use oparg_runtime::{Communicator, Dim, Planner, TensorType};
use oparg_tensor::{DataType, Error, Result, TensorRef};

/// A tensor as the ranks compare it.
pub(super) fn described(dtype: DataType, dims: &[usize]) -> String {
    format!("{dtype} {dims:?}")
}

pub(super) fn check_rank(communicator: &Communicator, name: &str, rank: usize) -> Result<()> {
    match communicator.size() {
        size if rank < size => Ok(()),
        size => Err(Error::invalid(format!("`{name}` must be a rank below {size}, but is {rank}"))),
    }
}

/// The ranks but this one.
pub(super) fn peers(communicator: &Communicator) -> impl Iterator<Item = usize> {
    (0..communicator.size()).filter(|&peer| peer != communicator.rank())
}

/// Adds a step that all ranks must describe by the same `call`. It packs and unpacks strided tensors.
///
/// # Safety
/// The sizes of the tensors, and their overlap, fit the pattern.
pub(super) unsafe fn add_for_all(
    plan: &mut Planner,
    communicator: &Communicator,
    pattern: Pattern<'static>,
    tensors: [Option<TensorRef>; 2],
    call: &str,
) -> Result<()> {
    let told: Vec<_> = peers(communicator).map(|peer| (peer, call.to_owned())).collect();
    // SAFETY: the caller's promise.
    unsafe { add(plan, communicator, pattern, tensors, Claims { expected: told.clone(), told }) }
}

/// As [`add_for_all`], with a claim for each rank.
///
/// # Safety
/// The same.
pub(super) unsafe fn add(
    plan: &mut Planner,
    communicator: &Communicator,
    pattern: Pattern<'static>,
    [input, output]: [Option<TensorRef>; 2],
    claims: Claims,
) -> Result<()> {
    let input = input.map(|input| plan.contiguous(input)).transpose()?;
    let output = output.map(|output| plan.contiguous_target(output)).transpose()?;
    // SAFETY: both are now contiguous, and the caller vouches for the rest.
    unsafe { add_collective(plan, communicator, pattern, [input, output], claims) }
}

/// A view in which the equal parts of `axis`, one for each rank, follow one another.
pub(super) fn by_rank(tensor: TensorRef, axis: usize, ranks: usize) -> Result<TensorRef> {
    if axis == 0 || ranks == 1 || tensor.is_empty() {
        return Ok(tensor);
    }
    let mut dims = tensor.dims().to_vec();
    dims[axis] /= ranks;
    dims.insert(axis, ranks);
    let order: Vec<_> = [axis].into_iter().chain((0..dims.len()).filter(|&other| other != axis)).collect();
    tensor.reshape(&dims)?.permute(&order)
}

/// The size of each rank's equal part of a dim.
pub(super) fn share_of(input: TensorType, axis: usize, communicator: &Communicator) -> Result<Dim> {
    let (whole, ranks) = (input.dims()[axis], Dim::from(communicator.size()));
    if whole % ranks != 0 {
        return Err(Error::invalid(format!("dim {axis} of {input} must divide among {ranks} ranks, but is {whole}")));
    }
    Ok(whole / ranks)
}

pub(super) fn with_dim(input: TensorType, axis: usize, size: Dim) -> Vec<Dim> {
    let mut dims = input.dims().to_vec();
    dims[axis] = size;
    dims
}

/// The index of a dim that is split or joined, which a tensor of rank 0 does not have.
pub(super) fn split_axis(input: TensorType, dim: i64) -> Result<usize> {
    if input.rank() == 0 {
        Err(Error::invalid(format!("{input} must have a dim, but has none")))
    } else {
        input.axis(dim)
    }
}
