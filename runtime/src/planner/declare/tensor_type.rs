//! A tensor as a shape rule sees it.

use std::fmt;

use oparg_core::OperandRef;
use oparg_tensor::internal::{Label, origin, padded_dims};
use oparg_tensor::{DataType, Error, Geometry, MAX_RANK, Result, TensorRef};
use smallvec::SmallVec;

use super::dim::Dim;

/// A dtype and dims: all that the attributes of an `#[op]` function know of a tensor. A scalar input is one of rank 0.
///
/// It displays as the argument's name, for error messages.
#[derive(Clone, Copy)]
pub struct TensorType {
    dims: [Dim; MAX_RANK],
    rank: u8,
    pub(super) dtype: DataType,
    is_scalar: bool,
    pub(super) label: Label,
}

impl TensorType {
    /// One for an output to be `like`. It is an error if no tensor can have these dims.
    #[inline]
    pub fn new(dtype: DataType, dims: &[Dim]) -> Result<Self> {
        check_size(dtype, dims)?;
        let padded = std::array::from_fn(|axis| dims.get(axis).copied().unwrap_or(0.into()));
        Ok(Self { dims: padded, rank: dims.len() as u8, dtype, is_scalar: false, label: Label("tensor", None) })
    }

    #[inline(always)]
    pub(super) fn of(tensor: &Geometry, label: Label) -> Self {
        let dims = std::array::from_fn(|axis| Dim::from(padded_dims(tensor)[axis] as i64));
        Self { dims, rank: tensor.rank() as u8, dtype: tensor.dtype(), is_scalar: false, label }
    }

    #[inline]
    pub(super) fn scalar(dtype: DataType, label: Label) -> Self {
        Self { dims: [Dim::from(0); MAX_RANK], rank: 0, dtype, is_scalar: true, label }
    }

    #[inline]
    pub(super) fn named(self, label: Label) -> Self {
        Self { label, ..self }
    }

    /// An output of these dims. One that is like a scalar is a tensor of rank 0.
    #[inline]
    pub(super) fn into_output(self, label: Label, dtype: DataType) -> Self {
        Self { label, dtype, is_scalar: false, ..self }
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DataType {
        self.dtype
    }

    /// The number of dims.
    #[inline]
    pub fn rank(&self) -> usize {
        self.rank.into()
    }

    /// The size of each dim.
    #[inline]
    pub fn dims(&self) -> &[Dim] {
        &self.dims[..self.rank()]
    }

    /// The product of the dims.
    pub fn len(&self) -> Dim {
        self.dims().iter().copied().reduce(|count, dim| count * dim).unwrap_or(1.into())
    }

    /// Whether the call gave a scalar, and no tensor.
    #[inline]
    pub fn is_scalar(&self) -> bool {
        self.is_scalar
    }

    /// The index of a dim that may be counted from the end, as in Python.
    pub fn axis(&self, dim: i64) -> Result<usize> {
        let rank = i64::from(self.rank);
        if (-rank..rank).contains(&dim) {
            return Ok(dim.rem_euclid(rank) as usize);
        }
        Err(Error::invalid(format!("dim {dim} is out of range for dims {:?}", self.dims())))
    }

    /// The dims that all of `tensors` broadcast to, by NumPy's rule.
    pub fn broadcast(tensors: &[TensorType]) -> Result<Vec<Dim>> {
        let rank = tensors.iter().map(Self::rank).max().unwrap_or(0);
        let mut dims = vec![Dim::from(1); rank];
        for tensor in tensors {
            for (dim, &own) in dims.iter_mut().rev().zip(tensor.dims().iter().rev()) {
                *dim = dim.broadcast(own).ok_or_else(|| refuse_broadcast(tensors))?;
            }
        }
        Ok(dims)
    }
}

/// Checks the limits on the rank and on the number of elements.
fn check_size(dtype: DataType, dims: &[Dim]) -> Result<()> {
    let mut sizes = SmallVec::<[_; MAX_RANK]>::new();
    for dim in dims {
        sizes.push(dim.size().ok_or_else(|| Error::invalid(format!("no tensor has dims {dims:?}")))?);
    }
    Geometry::contiguous(dtype, &sizes).map(drop)
}

#[cold]
fn refuse_broadcast(tensors: &[TensorType]) -> Error {
    let tensors = tensors.iter().filter(|tensor| !tensor.is_scalar);
    let all: Vec<_> = tensors.map(|tensor| format!("{tensor} {:?}", tensor.dims())).collect();
    Error::invalid(format!("dims must be equal or 1, counted from the end, to broadcast: {}", all.join(", ")))
}

/// So that a planner can use the functions that its rules do.
impl From<TensorRef> for TensorType {
    #[inline]
    fn from(tensor: TensorRef) -> Self {
        Self::of(&tensor, origin(&tensor).label)
    }
}

impl From<OperandRef> for TensorType {
    #[inline]
    fn from(operand: OperandRef) -> Self {
        operand.tensor().map_or_else(|| Self::scalar(operand.dtype(), Label("scalar", None)), Self::from)
    }
}

impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.label.fmt(f)
    }
}

impl fmt::Debug for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TensorType({self}: {} {:?})", self.dtype, self.dims())
    }
}
