//! What `oparg.Communicator` is built on.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use oparg::{Communicator, Device, Error, ErrorKind};
use oparg_runtime::internal::collective::{HostEngine, Message, Pattern, Transfer, handle_of, over};
use pyo3::exceptions::{PyException, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arrays::{Place, Site};
use crate::errors::{carry, raise};

/// A communicator, until it is closed.
#[pyclass(frozen, module = "oparg._native")]
pub(crate) struct Link(Mutex<Option<Communicator>>);

/// `cpu` is whatever runs this thread's CPU arrays.
fn open(py: Python<'_>, name: &str) -> PyResult<Device> {
    if name == "cpu" {
        Ok(Site::get(py, Place::Host, 0)?.device)
    } else {
        py.detach(|| Device::new(name)).map_err(raise)
    }
}

fn duration(seconds: f64) -> PyResult<Duration> {
    let refuse = |_| PyValueError::new_err(format!("a communicator's `timeout` must be positive, but is {seconds}"));
    Duration::try_from_secs_f64(seconds).map_err(refuse)
}

impl Link {
    fn new(
        py: Python<'_>,
        device: &str,
        timeout: Option<f64>,
        make: impl FnOnce(&Device, Option<Duration>) -> oparg::Result<Communicator> + Send,
    ) -> PyResult<Self> {
        let (device, timeout) = (open(py, device)?, timeout.map(duration).transpose()?);
        py.detach(|| make(&device, timeout)).map(|made| Self(Some(made).into())).map_err(raise)
    }

    fn held(&self) -> MutexGuard<'_, Option<Communicator>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn get(&self) -> PyResult<Communicator> {
        self.held().clone().ok_or_else(|| PyValueError::new_err("the communicator is closed"))
    }
}

#[pymethods]
impl Link {
    #[staticmethod]
    fn new_id(py: Python<'_>, device: &str) -> PyResult<Vec<u8>> {
        let device = open(py, device)?;
        py.detach(|| Communicator::new_id(&device)).map(Vec::from).map_err(raise)
    }

    #[staticmethod]
    fn from_id(py: Python<'_>, device: &str, id: &[u8], place: [usize; 2], timeout: Option<f64>) -> PyResult<Self> {
        Self::new(py, device, timeout, |device, timeout| Communicator::from_id(device, id, place[0], place[1], timeout))
    }

    #[staticmethod]
    fn from_mpi(py: Python<'_>, device: &str, timeout: Option<f64>) -> PyResult<Self> {
        Self::new(py, device, timeout, Communicator::from_mpi)
    }

    #[staticmethod]
    fn wrap_mpi(py: Python<'_>, device: &str, raw: usize, timeout: Option<f64>) -> PyResult<Self> {
        // SAFETY: the caller vouches for the handle.
        Self::new(py, device, timeout, |device, timeout| unsafe { Communicator::wrap_mpi(device, raw, timeout) })
    }

    #[staticmethod]
    fn wrap_nccl(py: Python<'_>, device: &str, raw: usize, timeout: Option<f64>) -> PyResult<Self> {
        // SAFETY: the caller vouches for the address.
        Self::new(py, device, timeout, |device, timeout| unsafe {
            Communicator::wrap_nccl(device, std::ptr::with_exposed_provenance_mut(raw), timeout)
        })
    }

    /// `group` is a `_torch_group.Group`.
    #[staticmethod]
    fn over(py: Python<'_>, device: &str, group: Py<PyAny>, place: [usize; 2], timeout: Option<f64>) -> PyResult<Self> {
        Self::new(py, device, timeout, |device, timeout| over(device, place.into(), timeout, Box::new(Group(group))))
    }

    /// Its handle, rank, size and device.
    fn describe(&self) -> PyResult<(i64, usize, usize, &'static str)> {
        self.get().map(|own| (handle_of(&own), own.rank(), own.size(), own.device().name()))
    }

    fn set_timeout(&self, seconds: f64) -> PyResult<()> {
        self.get()?.set_timeout(duration(seconds)?).map_err(raise)
    }

    fn check(&self) -> PyResult<()> {
        self.get()?.check().map_err(raise)
    }

    fn close(&self, py: Python<'_>) {
        // It waits for the calls of other threads, which may need the GIL.
        let communicator = self.held().take();
        py.detach(|| drop(communicator));
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        Python::try_attach(|py| self.close(py));
    }
}

/// A group of `torch.distributed`.
struct Group(Py<PyAny>);

impl Group {
    fn call(&self, py: Python<'_>, pattern: &Pattern<'_>, buffers: [(usize, usize); 2], seconds: f64) -> PyResult<()> {
        let listed = |messages: &[Message]| Vec::from_iter(messages.iter().map(|own| (own.peer, own.start, own.bytes)));
        let named = PyDict::new(py);
        let method = match pattern {
            Pattern::AllReduce(dtype, reduction) | Pattern::ReduceScatter(dtype, reduction) => {
                named.set_item("dtype", dtype.name())?;
                named.set_item("op", reduction.name())?;
                "reduce"
            }
            Pattern::AllGather => "gather",
            Pattern::Broadcast { root } => named.set_item("root", root).map(|()| "broadcast")?,
            Pattern::Exchange { sends, receives } => {
                named.set_item("sends", listed(sends))?;
                named.set_item("receives", listed(receives))?;
                "exchange"
            }
        };
        self.0.call_method(py, "run", (method, buffers, seconds), Some(&named)).map(drop)
    }
}

impl HostEngine for Group {
    unsafe fn run(
        &self,
        transfer: &Transfer<'_>,
        input: &mut [u8],
        output: &mut [u8],
        timeout: Duration,
    ) -> oparg::Result<()> {
        let buffers = [input, output].map(|buffer| (buffer.as_mut_ptr().expose_provenance(), buffer.len()));
        // A Ctrl-C stays what it is.
        carry(|py| match self.call(py, &transfer.pattern, buffers, timeout.as_secs_f64()) {
            Err(error) if error.is_instance_of::<PyException>(py) => {
                Ok(Err(Error::new(ErrorKind::Driver, format!("torch.distributed failed: {}", error.value(py)))))
            }
            outcome => outcome.map(Ok),
        })?
    }
}

/// The base of `oparg.Communicator`, by which a call knows one.
#[pyclass(frozen, subclass, module = "oparg._native")]
pub(crate) struct Handled(pub(crate) i64);

#[pymethods]
impl Handled {
    #[new]
    fn new(link: &Link) -> PyResult<Self> {
        Ok(Self(handle_of(&link.get()?)))
    }

    fn __index__(&self) -> i64 {
        self.0
    }
}
