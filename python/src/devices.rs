//! What runs CPU arrays in place of `host`: another host device, an emulated GPU, or the device that gathers a bundle.

use std::path::PathBuf;

use oparg::Device;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arrays::choose_cpu_device;
use crate::errors::{carry, raise};

/// A device for [`run_cpu_arrays_on`].
#[pyclass(frozen, module = "oparg._native")]
pub(crate) struct CpuDevice(Device);

#[pymethods]
impl CpuDevice {
    #[new]
    fn new(py: Python<'_>, name: &str) -> PyResult<Self> {
        let refusal = "`name` must be host, host-warp32, host-warp64 or emulated:ARCHITECTURE";
        if !name.starts_with("host") && !name.starts_with("emulated") {
            return Err(PyValueError::new_err(format!(
                "device: {refusal}, but is {name:?}; a GPU runs its own arrays"
            )));
        }
        py.detach(|| Device::new(name)).map(Self).map_err(raise)
    }
}

/// Has a device run this thread's CPU arrays, or `host` for `None`. Gives the one that did.
#[pyfunction]
#[pyo3(signature = (device, /))]
pub(crate) fn run_cpu_arrays_on(device: Option<&CpuDevice>) -> Option<CpuDevice> {
    choose_cpu_device(device.map(|device| device.0)).map(CpuDevice)
}

/// Compiled kernels in one file, for machines that have a GPU but no compiler. Making one needs no GPU.
#[pyclass(module = "oparg")]
#[derive(Default)]
pub(crate) struct Bundle(oparg::Bundle);

#[pymethods]
impl Bundle {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    /// Adds every kernel that the calls made by `calls()` may need on any GPU of an architecture, such as `gfx942`.
    ///
    /// Make them on CPU arrays with the real dtypes, shapes and strides. They are planned and compiled, but not run.
    #[pyo3(signature = (architecture, calls, /))]
    fn add(&mut self, py: Python<'_>, architecture: &str, calls: Py<PyAny>) -> PyResult<()> {
        let gather = |device: &Device| {
            let before = choose_cpu_device(Some(*device));
            let outcome = carry(|py| calls.call0(py).map(drop));
            choose_cpu_device(before);
            outcome
        };
        py.detach(|| self.0.add(architecture, gather)).map_err(raise)
    }

    /// Writes the file that `OPARG_BUNDLE` and `oparg.load_bundle` take.
    #[pyo3(signature = (path, /))]
    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        path.into_pyobject(py)?.call_method1("write_bytes", (self.0.to_bytes(),)).map(drop)
    }

    /// A line for each kernel.
    fn __str__(&self) -> String {
        self.0.to_string()
    }
}

/// Has every thread take kernels from a bundle. It is machine code: trust it as you would a module.
#[pyfunction]
#[pyo3(signature = (path, /))]
pub(crate) fn load_bundle(py: Python<'_>, path: PathBuf) -> PyResult<()> {
    // SAFETY: the caller trusts the file.
    py.detach(|| oparg::Bundle::from_file(path).map(|bundle| unsafe { bundle.install() })).map_err(raise)
}
