//! The class `Repeatable`.

use oparg_runtime::internal::{duplicate, rebind_as};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::errors::raise;
use crate::executor::Executor;

/// A planned call whose arrays and scalars can be replaced. On NVIDIA it runs as a driver graph.
#[pyclass(generic, module = "oparg")]
pub(crate) struct Repeatable {
    /// The op or the graph.
    callee: Py<PyAny>,
    /// The call with its present arguments.
    executor: Py<Executor>,
    repeatable: oparg::Repeatable,
}

impl Repeatable {
    pub(crate) fn new(callee: &Bound<'_, PyAny>, executor: Executor) -> PyResult<Self> {
        let (py, planned) = (callee.py(), duplicate(&executor.planned));
        let repeatable = py.detach(|| planned.into_repeatable()).map_err(raise)?;
        Ok(Self { callee: callee.clone().unbind(), executor: Py::new(py, executor)?, repeatable })
    }
}

#[pymethods]
impl Repeatable {
    /// The bytes of workspace that `execute` needs. Rebinding never changes it.
    #[getter]
    fn workspace_size(&self) -> usize {
        self.repeatable.workspace_size()
    }

    /// Takes the arguments of another call. If that needs another plan, the error says why, and nothing changes.
    #[pyo3(signature = (*args, **kwargs))]
    fn rebind(&mut self, args: &Bound<'_, PyTuple>, kwargs: Option<&Bound<'_, PyDict>>) -> PyResult<()> {
        let py = args.py();
        let executor = self.callee.bind(py).call_method(pyo3::intern!(py, "get_workspace_size"), args, kwargs)?;
        let executor = executor.cast_into::<Executor>()?;
        rebind_as(&mut self.repeatable, duplicate(&executor.get().planned)).map_err(raise)?;
        self.executor = executor.unbind();
        Ok(())
    }

    /// As `Executor.execute`.
    #[pyo3(signature = (workspace = None))]
    fn execute(&mut self, py: Python<'_>, workspace: Option<&Bound<'_, PyAny>>) -> PyResult<Py<PyAny>> {
        self.executor.get().execute_with(py, workspace, |workspace, stream| self.repeatable.execute(workspace, stream))
    }

    fn __repr__(&self) -> String {
        format!("<oparg.Repeatable of {}>", self.executor.get().name)
    }
}
