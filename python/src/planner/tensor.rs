//! The class `Tensor`: what a planner sees of an array.

use std::sync::OnceLock;

use oparg::TensorRef;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::dtypes::{self, DType};
use crate::errors::{Label, raise};
use crate::values::{each, int, is_list, sizes};

/// A stand-in for a tensor. It has a dtype, a shape, strides and an alignment, but no address and no values.
#[pyclass(frozen, module = "oparg")]
pub(crate) struct Tensor {
    pub(crate) stand_in: TensorRef,
    /// For an argument that the op updates, its contiguous form once that has been asked for.
    pub(super) staged: Option<OnceLock<TensorRef>>,
}

impl Tensor {
    pub(super) fn new(stand_in: TensorRef) -> Self {
        Self { stand_in, staged: None }
    }

    pub(super) fn updated(stand_in: TensorRef) -> Self {
        Self { stand_in, staged: Some(OnceLock::new()) }
    }

    fn view(&self, view: impl FnOnce(&TensorRef) -> oparg::Result<TensorRef>) -> PyResult<Self> {
        view(&self.stand_in).map(Self::new).map_err(raise)
    }
}

/// The numbers of `f(2, 3)` or of `f((2, 3))`.
fn numbers(arguments: &Bound<'_, PyTuple>, label: &Label) -> PyResult<Vec<i64>> {
    let list = arguments.get_item(0).ok().filter(|first| arguments.len() == 1 && is_list(first));
    each(&list.unwrap_or_else(|| arguments.clone().into_any()), label, int)
}

#[pymethods]
impl Tensor {
    #[getter]
    fn dtype(&self) -> DType {
        DType(self.stand_in.dtype())
    }

    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.stand_in.dims())
    }

    /// In elements.
    #[getter]
    fn strides<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.stand_in.strides())
    }

    #[getter]
    fn ndim(&self) -> usize {
        self.stand_in.rank()
    }

    /// The number of its elements.
    #[getter]
    fn size(&self) -> usize {
        self.stand_in.len()
    }

    #[getter]
    fn is_contiguous(&self) -> bool {
        self.stand_in.is_contiguous()
    }

    /// The bytes that its address is a multiple of in every call, up to 16.
    #[getter]
    fn alignment(&self) -> usize {
        self.stand_in.alignment()
    }

    /// Whether its last dim can be read in aligned vectors of `width` elements.
    fn is_vectorizable(&self, width: usize) -> bool {
        width > 0 && self.stand_in.is_vectorizable(width)
    }

    /// A view with another shape, in which one dim may be -1. It never copies.
    #[pyo3(signature = (*shape))]
    fn reshape(&self, shape: &Bound<'_, PyTuple>) -> PyResult<Self> {
        let label = &Label::new("reshape", "shape");
        let shape = numbers(shape, label)?;
        let known = shape.iter().filter_map(|&dim| usize::try_from(dim).ok()).fold(1, usize::saturating_mul);
        let unknown: Vec<_> = shape.iter().filter(|&&dim| dim < 0).collect();
        if !matches!(unknown[..], [] | [-1]) || !unknown.is_empty() && known == 0 {
            return Err(label.value_error(format_args!("may have one -1, beside sizes above 0, but is {shape:?}")));
        }
        let dims = shape.iter().map(|&dim| usize::try_from(dim).unwrap_or_else(|_| self.size() / known));
        self.view(|tensor| tensor.reshape(&Vec::from_iter(dims)))
    }

    /// A view with its dims in this order.
    #[pyo3(signature = (*dims))]
    fn permute(&self, dims: &Bound<'_, PyTuple>) -> PyResult<Self> {
        let dims = numbers(dims, &Label::new("permute", "dims"))?;
        self.view(|tensor| {
            tensor.permute(&dims.iter().map(|&dim| tensor.axis(dim)).collect::<oparg::Result<Vec<_>>>()?)
        })
    }

    fn transpose(&self, dim0: i64, dim1: i64) -> PyResult<Self> {
        self.view(|tensor| tensor.transpose(tensor.axis(dim0)?, tensor.axis(dim1)?))
    }

    fn narrow(&self, dim: i64, start: usize, length: usize) -> PyResult<Self> {
        self.view(|tensor| tensor.narrow(tensor.axis(dim)?, start, length))
    }

    fn select(&self, dim: i64, index: usize) -> PyResult<Self> {
        self.view(|tensor| tensor.select(tensor.axis(dim)?, index))
    }

    fn unsqueeze(&self, dim: i64) -> PyResult<Self> {
        self.view(|tensor| tensor.unsqueeze(tensor.unsqueeze(0)?.axis(dim)?))
    }

    /// A view with strides of 0 where it repeats. It is an error if the shapes do not broadcast.
    fn broadcast_to(&self, shape: &Bound<'_, PyAny>) -> PyResult<Self> {
        let dims = sizes(shape, &Label::new("broadcast_to", "shape"))?;
        self.view(|tensor| tensor.broadcast_to(&dims))
    }

    /// Any view within this one's span. It starts `offset` elements after its first.
    #[pyo3(signature = (shape, strides, offset = 0))]
    fn as_strided(&self, shape: Vec<usize>, strides: Vec<usize>, offset: usize) -> PyResult<Self> {
        self.view(|tensor| tensor.as_strided(&shape, &strides, offset))
    }

    /// The same bytes as another dtype. If the sizes differ, the last dim grows or shrinks.
    fn reinterpret(&self, dtype: &Bound<'_, PyAny>) -> PyResult<Self> {
        let dtype = dtypes::read(dtype, &Label::new("reinterpret", "dtype"))?;
        self.view(|tensor| tensor.reinterpret(dtype))
    }

    /// The same input, which may go to a pointer that is not const. You promise that the kernel only reads it.
    fn assume_read_only(&self) -> Self {
        Self::new(self.stand_in.assume_read_only())
    }

    /// The same tensor, which may go to a pointer to any type. Its alignment is still checked.
    fn untyped(&self) -> Self {
        Self::new(self.stand_in.untyped())
    }

    fn __repr__(&self) -> String {
        format!("<oparg.Tensor {}: {}>", self.stand_in, self.stand_in.geometry())
    }
}
