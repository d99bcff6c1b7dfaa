//! The native part of the Python module `oparg`.

mod arrays;
mod call;
mod dtypes;
mod errors;
mod executor;
mod graph;
mod job;
mod operator;
mod options;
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
    let site = arrays.site(tensor.py())?;
    tensor.py().detach(|| site.synchronize()).map_err(raise)
}

#[pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use super::dtypes::dtype_names;
    #[pymodule_export]
    use super::executor::Executor;
    #[pymodule_export]
    use super::graph::{Graph, Port};
    #[pymodule_export]
    use super::operator::{Op, built_in_ops, load_ops};
    #[pymodule_export]
    use super::synchronize;
    #[pymodule_export]
    use super::tuning::{finish_tuning, load_tuning, start_tuning};
    #[pymodule_export]
    use super::values::StandIn;

    #[pymodule_export]
    #[expect(non_upper_case_globals, reason = "it is Python's name")]
    const __version__: &str = env!("CARGO_PKG_VERSION");
}
