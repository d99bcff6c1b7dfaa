//! What a call returns.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyList, PySlice, PyTuple};
use smallvec::SmallVec;

use crate::arrays::Arrays;
use crate::{job, recording};

#[derive(Default)]
pub(crate) struct Results {
    /// `None` for one that was declined, or that the op does not make.
    pub(crate) outputs: SmallVec<[Option<Py<PyAny>>; 2]>,
    shapes: Vec<Shape>,
    pub(crate) packing: Packing,
}

/// What the outputs are returned in.
#[derive(Clone, Default)]
pub(crate) enum Packing {
    /// Nothing for one, and a tuple for several.
    #[default]
    Plain,
    Tuple,
    List,
    /// A dict with these keys.
    Keyed(Vec<&'static str>),
}

impl Packing {
    #[inline]
    pub(crate) fn pack(
        &self,
        py: Python<'_>,
        mut outputs: impl ExactSizeIterator<Item = PyResult<Py<PyAny>>>,
    ) -> PyResult<Py<PyAny>> {
        if matches!(self, Self::Plain) && outputs.len() <= 1 {
            return outputs.next().unwrap_or_else(|| Ok(py.None()));
        }
        let outputs = outputs.collect::<PyResult<Vec<_>>>()?;
        let packed = match self {
            Self::Plain | Self::Tuple => PyTuple::new(py, outputs)?.into_any(),
            Self::List => PyList::new(py, outputs)?.into_any(),
            Self::Keyed(keys) => keys.iter().zip(outputs).into_py_dict(py)?.into_any(),
        };
        Ok(packed.unbind())
    }
}

/// The data-dependent shape of an output, which was made at its largest size.
struct Shape {
    output: usize,
    dims: Py<PyAny>,
    is_allocated: bool,
}

impl Results {
    pub(crate) fn keyed(keys: Vec<&'static str>, outputs: impl Iterator<Item = Py<PyAny>>) -> Self {
        Self { outputs: outputs.map(Some).collect(), shapes: Vec::new(), packing: Packing::Keyed(keys) }
    }

    pub(crate) fn add_shape(&mut self, output: usize, dims: Py<PyAny>, is_allocated: bool) {
        self.shapes.push(Shape { output, dims, is_allocated });
    }

    /// The one result, or a tuple of several. If a shape depends on the data, it waits for the stream.
    #[inline]
    pub(crate) fn collect(&self, py: Python<'_>, arrays: &Arrays) -> PyResult<Py<PyAny>> {
        let result = |number: usize| match (&self.outputs[number], self.shapes.iter().find(|own| own.output == number))
        {
            (None, _) => Ok(py.None()),
            (Some(output), None) => Ok(output.clone_ref(py)),
            (Some(largest), Some(shape)) => shape.filled_part(largest.bind(py), arrays).map(Bound::unbind),
        };
        self.packing.pack(py, (0..self.outputs.len()).map(result))
    }
}

impl Shape {
    #[cold]
    fn filled_part<'py>(&self, largest: &Bound<'py, PyAny>, arrays: &Arrays) -> PyResult<Bound<'py, PyAny>> {
        let (py, site) = (largest.py(), arrays.site(largest.py())?);
        if recording::is_on() {
            return Err(PyValueError::new_err("a result whose shape depends on the data cannot be recorded"));
        }
        job::synchronize(py, site)?;
        let dims: Vec<isize> = self.dims.call_method0(py, "tolist")?.extract(py)?;
        let part = largest.get_item(PyTuple::new(py, dims.iter().map(|&dim| PySlice::new(py, 0, dim, 1)))?)?;
        if !self.is_allocated {
            return Ok(part);
        }
        // A view would keep the largest size alive.
        part.call_method0(if part.hasattr("clone")? { "clone" } else { "copy" })
    }
}
