//! Where a call runs: a device, and a stream of it that belongs to the caller's library.

use std::ptr::with_exposed_provenance_mut;
use std::sync::{Mutex, PoisonError};

use dlpack_ffi::{DLDevice, DLDeviceType as Type};
use oparg::{Device, Error, Executor, Result, Stream, Workspace};
use oparg_runtime::internal::LentStream;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::errors::{Label, raise};

/// A device, as far as DLPack tells them apart.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Place {
    Host,
    Cuda(i32),
    Hip(i32),
}

impl Place {
    #[inline]
    pub(super) fn of(DLDevice { device_type, device_id }: DLDevice, label: &Label) -> PyResult<Self> {
        match device_type {
            Type::kDLCPU | Type::kDLCUDAHost | Type::kDLROCMHost => Ok(Self::Host),
            Type::kDLCUDA | Type::kDLCUDAManaged => Ok(Self::Cuda(device_id)),
            Type::kDLROCM => Ok(Self::Hip(device_id)),
            Type(other) => Err(label.value_error(format_args!(
                "is on a device of DLPack's type {other}, but must be on the CPU or a CUDA or ROCm GPU"
            ))),
        }
    }

    pub(super) fn ordinal(self) -> Option<i32> {
        match self {
            Self::Host => None,
            Self::Cuda(ordinal) | Self::Hip(ordinal) => Some(ordinal),
        }
    }

    /// The name of its device.
    pub(super) fn name(self) -> String {
        match self {
            Self::Host => "host".into(),
            Self::Cuda(ordinal) => format!("cuda:{ordinal}"),
            Self::Hip(ordinal) => format!("hip:{ordinal}"),
        }
    }
}

/// There is one for each device and stream that was ever seen, since the stream's owner never says when it is gone.
pub(crate) struct Site {
    pub(crate) place: Place,
    pub(crate) device: Device,
    /// Zero for the default stream, and on the host.
    pub(super) handle: usize,
    /// `None` on the host, where each thread has its own.
    stream: Option<LentStream>,
    pub(super) torch_device: PyOnceLock<Py<PyAny>>,
    pub(super) torch_stream: PyOnceLock<Py<PyAny>>,
}

impl Site {
    #[inline]
    pub(crate) fn get(py: Python<'_>, place: Place, handle: usize) -> PyResult<&'static Self> {
        static SITES: Mutex<Vec<&'static Site>> = Mutex::new(Vec::new());
        let sites = || SITES.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(site) = sites().iter().find(|site| site.place == place && site.handle == handle) {
            return Ok(site);
        }
        let site = Box::leak(Box::new(py.detach(|| Self::open(place, handle)).map_err(raise)?));
        let mut sites = sites();
        sites.push(site);
        // If two threads opened it at once, both take the first, where any faults will be.
        Ok(sites.iter().find(|site| site.place == place && site.handle == handle).expect("it was just added"))
    }

    #[cold]
    fn open(place: Place, handle: usize) -> Result<Self> {
        let device = Device::new(&place.name())?;
        // SAFETY: the array's library names it as a stream of this device. The result is never dropped, and is used
        // only while the library names it again. A capture's tensors are the caller's to keep, as in that library.
        let wrap = |_| unsafe { LentStream::new(&device, with_exposed_provenance_mut(handle)) };
        let stream = place.ordinal().map(wrap).transpose()?;
        Ok(Self { place, device, handle, stream, torch_device: PyOnceLock::new(), torch_stream: PyOnceLock::new() })
    }

    /// Its stream as `__dlpack__` takes it.
    pub(super) fn dlpack_stream(&self) -> Option<usize> {
        match self.place {
            Place::Host => None,
            Place::Cuda(_) => Some(self.handle.max(1)),
            Place::Hip(_) => Some(self.handle),
        }
    }

    /// Phase one, which must know if the stream is being captured.
    #[inline]
    pub(crate) fn plan(&self, plan: impl FnOnce(&Device) -> Result<Executor>) -> Result<Executor> {
        match &self.stream {
            Some(lent) => lent.in_use(|| plan(&self.device)),
            None => plan(&self.device),
        }
    }

    /// `holds_memory` says that the runtime holds an array or the workspace. On the host the work is then done, so what
    /// its kernels found is reported at once.
    #[inline]
    pub(crate) fn execute(&self, executor: &Executor, workspace: &Workspace, holds_memory: bool) -> Result<()> {
        if let Some(lent) = &self.stream {
            // A failed call may have queued some of its steps.
            let queued = executor.execute(workspace, lent.stream());
            return if holds_memory { queued.and(lent.mark()) } else { queued };
        }
        thread_local! {
            static STREAM: Result<Stream> = Device::new("host").and_then(|host| host.stream());
        }
        STREAM.with(|stream| {
            let stream = stream.as_ref().map_err(Clone::clone)?;
            executor.execute(workspace, stream)?;
            stream.synchronize()
        })
    }

    /// A workspace from oparg's own allocator.
    pub(crate) fn workspace(&self, bytes: usize) -> Result<Workspace> {
        match &self.stream {
            Some(lent) if bytes > 0 && lent.stream().is_capturing()? => Err(Error::invalid(
                "under a stream capture, only PyTorch's tensors get a workspace: use both phases, and give one",
            )),
            _ => self.device.alloc(bytes),
        }
    }

    pub(crate) fn synchronize(&self) -> Result<()> {
        self.stream.as_ref().map_or(Ok(()), |lent| lent.stream().synchronize())
    }
}
