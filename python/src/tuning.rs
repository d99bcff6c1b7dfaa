//! What `oparg.tuning` and `oparg.load_tuning` call.

use std::cell::RefCell;
use std::path::PathBuf;

use oparg::Tuning;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::errors::raise;

thread_local! {
    static STARTED: RefCell<Option<Tuning>> = const { RefCell::new(None) };
}

#[pyfunction]
#[pyo3(signature = (path, /))]
pub(crate) fn start_tuning(py: Python<'_>, path: Option<PathBuf>) -> PyResult<()> {
    // It may wait for another process's lock on the file.
    py.detach(|| Tuning::start(path.as_deref()).map(|tuning| STARTED.set(Some(tuning)))).map_err(raise)
}

#[pyfunction]
pub(crate) fn finish_tuning() -> PyResult<Vec<String>> {
    let tuning = STARTED.take().ok_or_else(|| PyRuntimeError::new_err("this thread is not tuning"))?;
    Ok(tuning.finish().iter().map(ToString::to_string).collect())
}

/// Has every thread plan by the winners in a tuning file. It measures nothing, and never writes the file.
#[pyfunction]
#[pyo3(signature = (path, /))]
pub(crate) fn load_tuning(py: Python<'_>, path: PathBuf) -> PyResult<()> {
    py.detach(|| Tuning::load(path)).map_err(raise)
}
