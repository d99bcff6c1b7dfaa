//! The native part of the Python module `oparg`.

mod arrays;
mod batch;
mod builder;
mod call;
mod check;
mod communicator;
mod devices;
mod dtypes;
mod errors;
mod executor;
mod graph;
mod job;
mod operator;
mod options;
mod planner;
mod recording;
mod repeatable;
mod results;
mod signature;
mod tuning;
mod values;
mod vectorcall;

use pyo3::prelude::*;

use crate::arrays::{Access, Arrays};
use crate::errors::{Label, raise};

/// Waits for the stream on which an op would now run on `tensor`, and raises any error that its kernels found.
#[pyfunction]
#[pyo3(signature = (tensor, /))]
fn synchronize(tensor: &Bound<'_, PyAny>) -> PyResult<()> {
    let mut arrays = Arrays::default();
    arrays.import(tensor, &Label::new("synchronize", "tensor"), Access::Locate)?;
    job::synchronize(tensor.py(), arrays.site(tensor.py())?)
}

/// Says where this Python imports packages from, among which pip's GPU libraries may be.
#[pyfunction]
#[pyo3(signature = (folders, /))]
fn add_python_path(folders: Vec<std::path::PathBuf>) {
    oparg_runtime::internal::add_python_path(folders);
}

#[pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use super::batch::hold_calls;
    #[pymodule_export]
    use super::builder::{Draft, describe_array};
    #[pymodule_export]
    use super::check::{Wanted, run_check};
    #[pymodule_export]
    use super::communicator::{Handled, Link};
    #[pymodule_export]
    use super::devices::{Bundle, CpuDevice, load_bundle, run_cpu_arrays_on};
    #[pymodule_export]
    use super::dtypes::{DType, dtype_names};
    #[pymodule_export]
    use super::executor::Executor;
    #[pymodule_export]
    use super::graph::{Graph, Port};
    #[pymodule_export]
    use super::operator::{Op, built_in_ops, load_ops};
    #[pymodule_export]
    use super::planner::{Grid, Kernel, Planner, Scalar, Tensor, TensorMap, define_op};
    #[pymodule_export]
    use super::recording::{Recording, finish_recording, is_written_by_recorded_call, start_recording};
    #[pymodule_export]
    use super::repeatable::Repeatable;
    #[pymodule_export]
    use super::tuning::{finish_tuning, load_tuning, start_tuning};
    #[pymodule_export]
    use super::values::StandIn;
    #[pymodule_export]
    use super::{add_python_path, synchronize};

    #[pymodule_export]
    #[expect(non_upper_case_globals, reason = "it is Python's name")]
    const __version__: &str = env!("CARGO_PKG_VERSION");
}
