//! The class `Executor`: a call between its two phases.

use oparg::{Stream, Workspace};
use pyo3::prelude::*;

use crate::arrays::{Access, Arrays};
use crate::errors::Label;
use crate::job::{self, Scratch};
use crate::results::Results;

/// A planned call, which `get_workspace_size` gives. It keeps its arrays alive, and can run any number of times.
#[pyclass(frozen, generic, module = "oparg")]
pub(crate) struct Executor {
    pub(crate) name: &'static str,
    pub(crate) planned: oparg::Executor,
    arrays: Arrays,
    results: Results,
}

impl Executor {
    pub(crate) fn new(name: &'static str, planned: oparg::Executor, arrays: Arrays, results: Results) -> Self {
        Self { name, planned, arrays, results }
    }

    /// Phase two, which `work` carries out.
    pub(crate) fn execute_with(
        &self,
        py: Python<'_>,
        workspace: Option<&Bound<'_, PyAny>>,
        work: impl FnOnce(&Workspace, &Stream) -> oparg::Result<()> + Send,
    ) -> PyResult<Py<PyAny>> {
        let (mut arrays, label) = (self.arrays.revisit(py)?, &Label::new(self.name, "workspace"));
        let at = workspace.map(|array| arrays.import(array, label, Access::Write)).transpose()?;
        let workspace = at.map(|at| Workspace::from_tensor(&arrays.tensors()[at])).transpose();
        let workspace = workspace.map_err(|error| label.raise(error))?;
        let scratch = workspace.as_ref().map_or(Scratch::Bytes(self.workspace_size()), Scratch::Given);
        job::execute(py, self.name, &mut arrays, (&self.planned, scratch), work)?;
        self.results.collect(py, &arrays)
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
        self.execute_with(py, workspace, |workspace, stream| self.planned.execute(workspace, stream))
    }

    /// The plan's steps.
    fn __str__(&self) -> String {
        self.planned.to_string()
    }

    fn __repr__(&self) -> String {
        format!("<oparg.Executor of {} with a workspace of {} bytes>", self.name, self.workspace_size())
    }
}
