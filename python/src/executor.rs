//! The class `Executor`: a call between its two phases.

use oparg::{Device, Tensor, Workspace};
use pyo3::prelude::*;

use crate::arrays::{Access, Arrays};
use crate::errors::{Label, raise};
use crate::job::{self, Results};

/// A planned call, which `get_workspace_size` gives. It keeps its arrays alive, and can run any number of times.
#[pyclass(frozen, generic, module = "oparg")]
pub(crate) struct Executor {
    name: &'static str,
    planned: oparg::Executor,
    arrays: Arrays,
    results: Results,
}

impl Executor {
    /// Phase one. It may compile, so other threads run meanwhile.
    pub(crate) fn new(
        py: Python<'_>,
        name: &'static str,
        arrays: Arrays,
        results: Results,
        plan: impl FnOnce(&Device, &[Tensor]) -> oparg::Result<oparg::Executor> + Send,
    ) -> PyResult<Self> {
        let (site, tensors) = (arrays.site(py)?, arrays.tensors());
        let planned = py.detach(|| site.plan(|device| plan(device, tensors))).map_err(raise)?;
        Ok(Self { name, planned, arrays, results })
    }
}

#[pymethods]
impl Executor {
    /// The bytes of workspace that `execute` needs.
    #[getter]
    fn workspace_size(&self) -> usize {
        self.planned.workspace_size()
    }

    /// Queues the work on the current stream, and returns what the one-call form would.
    ///
    /// `workspace` is a contiguous array of at least `workspace_size` bytes, aligned to 16. By default it is allocated.
    #[pyo3(signature = (workspace = None))]
    fn execute(&self, py: Python<'_>, workspace: Option<&Bound<'_, PyAny>>) -> PyResult<Py<PyAny>> {
        let mut arrays = self.arrays.revisit(py)?;
        let label = &Label::new(self.name, "workspace");
        let at = workspace.map(|array| arrays.import(array, label, Access::Write)).transpose()?;
        let workspace = at.map(|at| Workspace::from_tensor(&arrays.tensors()[at])).transpose();
        let workspace = workspace.map_err(|error| label.raise(error))?;
        job::execute(py, &mut arrays, &self.planned, workspace)?;
        self.results.collect(py, &arrays)
    }

    fn __repr__(&self) -> String {
        format!("<oparg.Executor of {} with a workspace of {} bytes>", self.name, self.workspace_size())
    }
}
