//! What a planner sees in place of tensors and scalars: only facts that are in the plan's key.

use std::fmt;
use std::ops::Deref;

use crate::tensor::VECTOR_ALIGNMENT;
use crate::views::{View, view_methods};
use crate::{DataType, Error, ErrorKind, Geometry, MAX_RANK, Result};

/// A planner's stand-in for a tensor: a geometry and an alignment, but no address.
///
/// It displays as the argument's name, for error messages.
#[derive(Clone, Copy)]
pub struct TensorRef {
    geometry: Geometry,
    origin: Origin,
}

/// The argument or temporary that a [`TensorRef`] is a view of.
#[derive(Clone, Copy)]
pub struct Origin {
    /// The planning run that made it.
    pub plan: u64,
    /// The planner's index for the argument or temporary.
    pub base: u32,
    /// In bytes from the start of the base.
    pub offset: usize,
    /// Whether the base has [`VECTOR_ALIGNMENT`].
    pub aligned: bool,
    /// Whether kernels may write to it.
    pub writable: bool,
    /// Its name in messages.
    pub label: Label,
    /// The checks of a kernel's parameter that the author has waived for it.
    pub waived: Waived,
}

/// See [`TensorRef::assume_read_only`] and [`TensorRef::untyped`].
#[derive(Clone, Copy, Default)]
pub struct Waived {
    /// An input may go to a pointer that is not const.
    pub constness: bool,
    /// It may go to a pointer to any type.
    pub pointee: bool,
    /// An output may go to a pointer to const, and then counts as an input.
    pub direction: bool,
}

/// An argument's name, and its index if it is part of a list.
#[derive(Clone, Copy)]
pub struct Label(pub &'static str, pub Option<u32>);

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.1 {
            Some(index) => write!(f, "`{}[{index}]`", self.0),
            None => write!(f, "`{}`", self.0),
        }
    }
}

/// Makes a stand-in.
#[inline]
pub fn tensor_ref(geometry: Geometry, origin: Origin) -> TensorRef {
    TensorRef { geometry, origin }
}

/// What a stand-in is a view of.
#[inline]
pub fn origin(tensor: &TensorRef) -> &Origin {
    &tensor.origin
}

/// The error for a tensor whose dtype is not among those `allowed`.
#[cold]
pub fn refuse_dtype(tensor: Label, found: DataType, allowed: &[DataType]) -> Error {
    let names = allowed.iter().map(|dtype| dtype.name()).collect::<Vec<_>>().join(", ");
    let rule = if allowed.len() == 1 { "be" } else { "be one of" };
    Error::new(ErrorKind::WrongType, format!("{tensor} must {rule} {names}, but is {found}"))
}

/// As [`TensorRef::expect_dims`], without the copies.
#[inline]
pub fn check_dims(tensor: &TensorRef, dims: &[usize]) -> Result<()> {
    if tensor.has_dims(dims) { Ok(()) } else { Err(refuse_dims(tensor, dims)) }
}

#[cold]
fn refuse_dims(tensor: &TensorRef, dims: &[usize]) -> Error {
    Error::invalid(format!("{tensor} must have dims {dims:?}, but has {:?}", tensor.dims()))
}

impl TensorRef {
    #[inline]
    fn view(&self, view: Result<View>) -> Result<Self> {
        let (geometry, skipped) = view.map_err(|error| error.context(self))?;
        let offset = self.origin.offset + geometry.byte_offset(skipped).map_err(|error| error.context(self))?;
        Ok(Self { geometry, origin: Origin { offset, ..self.origin } })
    }

    view_methods!();

    /// Any view within this one's span. It starts `skip` elements after its first. An output with
    /// gaps is refused, since the gaps belong to someone else.
    pub fn as_strided(&self, dims: &[usize], strides: &[usize], skip: usize) -> Result<Self> {
        self.view(Geometry::strided(self.dtype, dims, strides).and_then(|view| {
            if skip.saturating_add(view.span()) > self.span() || (self.origin.writable && !self.is_dense()) {
                return Err(Error::invalid(format!("{view} at element {skip} does not stay inside {}", self.geometry)));
            }
            Ok((view, skip))
        }))
    }

    /// The same bytes as another dtype. If the sizes differ, the last dim grows or shrinks.
    pub fn reinterpret(&self, dtype: DataType) -> Result<Self> {
        if self.alignment() < dtype.bytes(1) {
            return Err(Error::invalid(format!("{self} may not be aligned for {dtype}")));
        }
        self.view(self.geometry.reinterpreted(dtype).map(|view| (view, 0)))
    }

    /// The same tensor, which as an input of a launch may go to a pointer that is not const. The launch's promise then
    /// includes that the kernel does not write through that pointer.
    #[must_use]
    pub fn assume_read_only(mut self) -> Self {
        self.origin.waived.constness = true;
        self
    }

    /// The same tensor, which in a launch may go to a pointer to any type, as `f16` does to a `uint4*`. Its alignment is
    /// still checked.
    #[must_use]
    pub fn untyped(mut self) -> Self {
        self.origin.waived.pointee = true;
        self
    }

    /// The alignment in bytes that the first element has on every call, at most 16.
    #[inline]
    pub fn alignment(&self) -> usize {
        let base = if self.origin.aligned { VECTOR_ALIGNMENT } else { self.dtype.bytes(1) };
        1 << (base | self.origin.offset).trailing_zeros()
    }

    /// Whether the last dim can be read and written in aligned vectors of `width` elements.
    #[inline]
    pub fn is_vectorizable(&self, width: usize) -> bool {
        let mut axes = self.axes().rev();
        width == 1
            || axes.next().is_some_and(|(dim, stride)| stride == 1 && dim.is_multiple_of(width))
                && axes.all(|(dim, stride)| dim == 1 || stride.is_multiple_of(width))
                && self.alignment() >= self.dtype.bytes(width).min(VECTOR_ALIGNMENT)
    }

    /// Itself, if it has one of these dtypes.
    #[inline]
    pub fn expect_dtype(self, dtypes: &[DataType]) -> Result<Self> {
        if dtypes.contains(&self.dtype) {
            return Ok(self);
        }
        Err(refuse_dtype(self.origin.label, self.dtype, dtypes))
    }

    /// Itself, if it has these dims.
    #[inline]
    pub fn expect_dims(self, dims: &[usize]) -> Result<Self> {
        check_dims(&self, dims)?;
        Ok(self)
    }

    /// Itself, if it has the dtype and dims of `other`.
    pub fn expect_like(self, other: TensorRef) -> Result<Self> {
        let checked = self.expect_dtype(&[other.dtype]).and_then(|this| this.expect_dims(other.dims()));
        checked.map_err(|error| error.context(format_args!("to match {other}")))
    }

    /// Rewrites views of equal dims to the lowest rank (at least 1) that still pairs up the same
    /// elements. Dims are reordered so that the first view is walked in memory order.
    pub fn coalesce(views: &mut [TensorRef]) -> Result<()> {
        let [lead, others @ ..] = &*views else { return Ok(()) };
        others.iter().try_for_each(|view| check_dims(view, lead.dims()))?;
        let mut order: [usize; MAX_RANK] = std::array::from_fn(|axis| axis);
        let order = &mut order[..lead.rank()];
        order.sort_unstable_by_key(|&axis| (std::cmp::Reverse(lead.strides[axis]), axis));

        // Each merged dim has a size, and the innermost old dim that gives its stride.
        let (mut dims, mut innermost, mut rank) = ([0; MAX_RANK], [0; MAX_RANK], 0);
        for &axis in order.iter().filter(|&&axis| lead.dims[axis] != 1) {
            let dim = lead.dims[axis];
            let continues =
                |outer: usize| views.iter().all(|view| view.strides[outer] == view.strides[axis].wrapping_mul(dim));
            if rank > 0 && continues(innermost[rank - 1]) {
                dims[rank - 1] *= dim;
            } else {
                dims[rank] = dim;
                rank += 1;
            }
            innermost[rank - 1] = axis;
        }
        for TensorRef { geometry, .. } in views {
            let old_strides = std::mem::take(&mut geometry.strides);
            (geometry.dims, geometry.rank) = (dims, rank as u8);
            for axis in 0..rank {
                geometry.strides[axis] = old_strides[innermost[axis]];
            }
            if rank == 0 {
                geometry.push_axis((1, 1));
            }
        }
        Ok(())
    }
}

impl Deref for TensorRef {
    type Target = Geometry;

    #[inline]
    fn deref(&self) -> &Geometry {
        &self.geometry
    }
}

impl fmt::Display for TensorRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.origin.label.fmt(f)
    }
}

impl fmt::Debug for TensorRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TensorRef({self}: {})", self.geometry)
    }
}

/// A planner's stand-in for a scalar input: a dtype, but no value.
#[derive(Clone, Copy, Debug)]
pub struct ScalarRef {
    plan: u64,
    index: u32,
    dtype: DataType,
}

impl ScalarRef {
    /// The dtype that the scalar has on every call.
    pub fn dtype(self) -> DataType {
        self.dtype
    }
}

/// Makes a stand-in for scalar number `index` of a planning run.
#[inline]
pub fn scalar_ref(plan: u64, index: u32, dtype: DataType) -> ScalarRef {
    ScalarRef { plan, index, dtype }
}

/// The planning run and index that a stand-in was made with.
#[inline]
pub fn scalar_origin(scalar: ScalarRef) -> (u64, u32) {
    (scalar.plan, scalar.index)
}
