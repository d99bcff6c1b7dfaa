use std::fmt;

use crate::{DataType, Error, Result};

/// The most dims that a tensor can have.
pub const MAX_RANK: usize = 8;

/// Keeps every size in bits within an `isize`, so later arithmetic cannot overflow.
const MAX_ELEMENTS: usize = 1 << 56;

/// A dtype, dims and strides: all of a tensor but where it is. Strides count elements.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Geometry {
    // Both arrays are zero past the rank, so that comparing them needs no loop.
    pub(crate) dims: [usize; MAX_RANK],
    pub(crate) strides: [usize; MAX_RANK],
    pub(crate) dtype: DataType,
    pub(crate) rank: u8,
}

impl Geometry {
    /// Row-major with no gaps.
    #[inline]
    pub fn contiguous(dtype: DataType, dims: &[usize]) -> Result<Self> {
        if dims.len() > MAX_RANK {
            return Err(Self::refuse_dims(dims));
        }
        let mut geometry = Self::scalar(dtype);
        geometry.rank = dims.len() as u8;
        let mut stride: usize = 1;
        for (axis, &dim) in dims.iter().enumerate().rev() {
            geometry.dims[axis] = dim;
            geometry.strides[axis] = stride;
            stride = stride.saturating_mul(dim.max(1));
        }
        if stride > MAX_ELEMENTS {
            return Err(Self::refuse_dims(dims));
        }
        Ok(geometry)
    }

    #[cold]
    fn refuse_dims(dims: &[usize]) -> Error {
        Error::invalid(match dims.len() {
            ..=MAX_RANK => format!("dims {dims:?} hold more than 2^56 elements"),
            rank => format!("rank {rank} is over the limit of {MAX_RANK}"),
        })
    }

    /// With any strides, 0 included.
    #[inline]
    pub fn strided(dtype: DataType, dims: &[usize], strides: &[usize]) -> Result<Self> {
        if dims.len() > MAX_RANK || strides.len() != dims.len() {
            return Err(Self::refuse_strided(dtype, dims, strides));
        }
        let (mut geometry, mut elements, mut reach) = (Self::scalar(dtype), 1usize, 0usize);
        for (&dim, &stride) in dims.iter().zip(strides) {
            geometry.push_axis((dim, stride));
            elements = elements.saturating_mul(dim.max(1));
            reach = reach.saturating_add(dim.saturating_sub(1).saturating_mul(stride));
            if elements > MAX_ELEMENTS || reach >= MAX_ELEMENTS || stride > MAX_ELEMENTS {
                return Err(Self::refuse_strided(dtype, dims, strides));
            }
        }
        Ok(geometry)
    }

    #[cold]
    fn refuse_strided(dtype: DataType, dims: &[usize], strides: &[usize]) -> Error {
        Self::contiguous(dtype, dims).err().unwrap_or_else(|| match strides.len() == dims.len() {
            true => Error::invalid(format!("dims {dims:?} with strides {strides:?} span more than 2^56 elements")),
            false => Error::invalid(format!("dims {dims:?} and strides {strides:?} differ in length")),
        })
    }

    #[inline]
    pub(crate) fn scalar(dtype: DataType) -> Self {
        Self { dims: [0; MAX_RANK], strides: [0; MAX_RANK], dtype, rank: 0 }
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
    pub fn dims(&self) -> &[usize] {
        &self.dims[..self.rank()]
    }

    /// The distance in elements between neighbours along each dim.
    #[inline]
    pub fn strides(&self) -> &[usize] {
        &self.strides[..self.rank()]
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.dims().iter().product()
    }

    /// Whether some dim has size 0.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.dims().contains(&0)
    }

    /// The elements from the first to the last, gaps included. Choose an index width by this.
    #[inline]
    pub fn span(&self) -> usize {
        self.axes().try_fold(1, |span, (dim, stride)| Some(span + dim.checked_sub(1)? * stride)).unwrap_or(0)
    }

    /// Whether it is row-major with no gaps. Dims of size 1 may have any stride.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.is_packed_in(0..self.rank())
    }

    /// Whether the elements fill their span exactly once, in any order of dims.
    pub fn is_dense(&self) -> bool {
        self.len() == self.span() && !self.may_overlap_itself()
    }

    /// False only when no two elements share an address. Interleaved dims count as overlapping.
    #[inline]
    pub fn may_overlap_itself(&self) -> bool {
        !self.is_contiguous() && self.has_crowded_axis()
    }

    /// Whether some stride is within what the smaller ones cover.
    fn has_crowded_axis(&self) -> bool {
        let mut axes: [_; MAX_RANK] = std::array::from_fn(|axis| (self.strides[axis], self.dims[axis]));
        axes.sort_unstable();
        let mut covered = 1;
        axes.into_iter().filter(|&(_, dim)| dim > 1).any(|(stride, dim)| {
            let overlaps = stride < covered;
            covered += (dim - 1) * stride;
            overlaps
        })
    }

    /// The index of a dim that may be counted from the end, as in Python.
    pub fn axis(&self, dim: i64) -> Result<usize> {
        let rank = self.rank() as i64;
        if (-rank..rank).contains(&dim) {
            return Ok(dim.rem_euclid(rank) as usize);
        }
        Err(Error::invalid(format!("dim {dim} is out of range for dims {:?}", self.dims())))
    }

    #[inline]
    pub(crate) fn is_packed_in(&self, outermost_first: impl DoubleEndedIterator<Item = usize>) -> bool {
        let mut expected = 1;
        let packed = outermost_first.rev().all(|axis| {
            let fits = self.dims[axis] == 1 || self.strides[axis] == expected;
            expected *= self.dims[axis];
            fits
        });
        packed || self.is_empty()
    }

    /// For so few, a loop beats the call that comparing slices makes.
    #[inline]
    pub(crate) fn has_dims(&self, dims: &[usize]) -> bool {
        dims.len() == self.rank() && dims.iter().zip(&self.dims).all(|(dim, own)| dim == own)
    }

    /// Each dim's size and stride.
    #[inline]
    pub(crate) fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, usize)> {
        self.dims().iter().copied().zip(self.strides().iter().copied())
    }

    #[inline]
    pub(crate) fn push_axis(&mut self, (dim, stride): (usize, usize)) {
        self.dims[self.rank()] = dim;
        self.strides[self.rank()] = stride;
        self.rank += 1;
    }
}

/// The dims, and then zeros.
#[inline]
pub fn padded_dims(geometry: &Geometry) -> &[usize; MAX_RANK] {
    &geometry.dims
}

impl PartialEq for Geometry {
    // Fixed lengths compile to a few vector compares.
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        const LOW: usize = MAX_RANK / 2;
        u16::from_le_bytes([self.dtype as u8, self.rank]) == u16::from_le_bytes([other.dtype as u8, other.rank])
            && self.dims[..LOW] == other.dims[..LOW]
            && self.strides[..LOW] == other.strides[..LOW]
            && (self.rank() <= LOW
                || self.dims[LOW..] == other.dims[LOW..] && self.strides[LOW..] == other.strides[LOW..])
    }
}

impl Eq for Geometry {}

impl fmt::Display for Geometry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.dtype, self.dims())?;
        if self.is_contiguous() { Ok(()) } else { write!(f, " with strides {:?}", self.strides()) }
    }
}

impl fmt::Debug for Geometry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?} with strides {:?}", self.dtype, self.dims(), self.strides())
    }
}
