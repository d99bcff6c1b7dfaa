//! Phase two, for ops and graphs alike: the workspace, the launch and the results.

use oparg::{DataType, Device, Executor, Geometry, Tensor, Workspace};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PySlice, PyTuple};
use smallvec::SmallVec;

use crate::arrays::Arrays;
use crate::errors::{Label, raise};

/// Both phases. Compiling, running on the host and launching into a full queue all take long, so other threads run
/// meanwhile. A call that needs no workspace gives up the GIL only once.
#[inline]
pub(crate) fn run(
    py: Python<'_>,
    arrays: &mut Arrays,
    plan: impl FnOnce(&Device, &[Tensor]) -> oparg::Result<Executor> + Send,
) -> PyResult<()> {
    let (site, tensors, holds_memory) = (arrays.site(py)?, arrays.tensors(), arrays.has_owner);
    let unfinished = py.detach(|| match site.plan(|device| plan(device, tensors))? {
        executor if executor.workspace_size() == 0 => {
            site.execute(&executor, &Workspace::default(), holds_memory).map(|()| None)
        }
        executor => Ok(Some(executor)),
    });
    match unfinished.map_err(raise)? {
        Some(executor) => execute(py, arrays, &executor, None),
        None => arrays.report_use(py),
    }
}

/// With no `workspace`, it allocates one.
pub(crate) fn execute(
    py: Python<'_>,
    arrays: &mut Arrays,
    executor: &Executor,
    workspace: Option<Workspace>,
) -> PyResult<()> {
    let (site, size) = (arrays.site(py)?, executor.workspace_size());
    let workspace = match workspace {
        Some(workspace) => Ok(workspace),
        // Under a capture, only PyTorch's allocator keeps the memory for as long as the graph.
        None if size > 0 && arrays.is_torch_on_gpu() => {
            let geometry = Geometry::contiguous(DataType::U8, &[size]).map_err(raise)?;
            let (_, at) = arrays.allocate(py, &geometry, &Label::new("execute", "workspace"))?;
            Workspace::from_tensor(&arrays.tensors()[at])
        }
        None => site.workspace(size),
    };
    let holds_memory = arrays.has_owner || !arrays.is_torch_on_gpu();
    py.detach(|| site.execute(executor, &workspace?, holds_memory)).map_err(raise)?;
    arrays.report_use(py)
}

/// What a call returns.
#[derive(Default)]
pub(crate) struct Results {
    /// `None` for one that was declined, or that the op does not make.
    pub(crate) outputs: SmallVec<[Option<Py<PyAny>>; 2]>,
    shapes: Vec<Shape>,
    /// A graph's names for the outputs, which make them a dict.
    keys: Option<Vec<&'static str>>,
}

/// The data-dependent shape of an output, which was made at its largest size.
struct Shape {
    output: usize,
    dims: Py<PyAny>,
    is_allocated: bool,
}

impl Results {
    pub(crate) fn keyed(keys: Vec<&'static str>, outputs: impl Iterator<Item = Py<PyAny>>) -> Self {
        Self { outputs: outputs.map(Some).collect(), shapes: Vec::new(), keys: Some(keys) }
    }

    pub(crate) fn add_shape(&mut self, output: usize, dims: Py<PyAny>, is_allocated: bool) {
        self.shapes.push(Shape { output, dims, is_allocated });
    }

    /// The one result, or a tuple of several. If a shape depends on the data, it waits for the stream.
    #[inline]
    pub(crate) fn collect(&self, py: Python<'_>, arrays: &Arrays) -> PyResult<Py<PyAny>> {
        if let Some(keys) = &self.keys {
            return Ok(keys.iter().zip(&self.outputs).into_py_dict(py)?.into_any().unbind());
        }
        let result = |number: usize| match (&self.outputs[number], self.shapes.iter().find(|own| own.output == number))
        {
            (None, _) => Ok(py.None()),
            (Some(output), None) => Ok(output.clone_ref(py)),
            (Some(largest), Some(shape)) => shape.filled_part(largest.bind(py), arrays).map(Bound::unbind),
        };
        match self.outputs.len() {
            0 => Ok(py.None()),
            1 => result(0),
            count => Ok(PyTuple::new(py, (0..count).map(result).collect::<PyResult<Vec<_>>>()?)?.into_any().unbind()),
        }
    }
}

impl Shape {
    #[cold]
    fn filled_part<'py>(&self, largest: &Bound<'py, PyAny>, arrays: &Arrays) -> PyResult<Bound<'py, PyAny>> {
        let (py, site) = (largest.py(), arrays.site(largest.py())?);
        py.detach(|| site.synchronize()).map_err(raise)?;
        let dims: Vec<isize> = self.dims.call_method0(py, "tolist")?.extract(py)?;
        let part = largest.get_item(PyTuple::new(py, dims.iter().map(|&dim| PySlice::new(py, 0, dim, 1)))?)?;
        if !self.is_allocated {
            return Ok(part);
        }
        // A view would keep the largest size alive.
        part.call_method0(if part.hasattr("clone")? { "clone" } else { "copy" })
    }
}
