//! Where a call runs: a device, and a stream of it that belongs to the caller's library.

use std::cell::Cell;
use std::ptr::with_exposed_provenance_mut;
use std::sync::{Mutex, OnceLock, PoisonError};

use dlpack_ffi::{DLDevice, DLDeviceType as Type};
use oparg::{Device, Error, Executor, Result, Stream, Workspace};
use oparg_runtime::internal::LentStream;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use super::recorded_uses::RecordedUses;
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
    /// The same stream, for calls in an `oparg.batch()`.
    batching: OnceLock<Result<LentStream>>,
    pub(super) torch_allocator: PyOnceLock<Py<PyAny>>,
    pub(super) torch_stream: PyOnceLock<Py<PyAny>>,
    pub(super) recorded_uses: RecordedUses,
}

static SITES: Mutex<Vec<&'static Site>> = Mutex::new(Vec::new());

thread_local! {
    /// What runs this thread's CPU arrays, unless that is the `host` device.
    static CHOSEN: Cell<Option<&'static Site>> = const { Cell::new(None) };
}

/// Has `device` run this thread's CPU arrays, or `host` for `None`. Gives the one that did.
pub(crate) fn choose_cpu_device(device: Option<Device>) -> Option<Device> {
    let site =
        |device: Device| Site::find_or_add(|site| site.device == device, || Site::new(Place::Host, device, 0, None));
    CHOSEN.replace(device.map(site)).map(|site| site.device)
}

impl Site {
    #[inline]
    pub(crate) fn get(py: Python<'_>, place: Place, handle: usize) -> PyResult<&'static Self> {
        if place == Place::Host
            && let Some(chosen) = CHOSEN.get()
        {
            return Ok(chosen);
        }
        let is_it = |site: &Self| {
            site.place == place && site.handle == handle && (place != Place::Host || site.device.name() == "host")
        };
        if let Some(site) = SITES.lock().unwrap_or_else(PoisonError::into_inner).iter().find(|site| is_it(site)) {
            return Ok(site);
        }
        let opened = py.detach(|| Self::open(place, handle)).map_err(raise)?;
        // If two threads opened it at once, both take the first, where any faults will be.
        Ok(Self::find_or_add(is_it, || opened))
    }

    fn find_or_add(is_it: impl Fn(&Self) -> bool, new: impl FnOnce() -> Self) -> &'static Self {
        let mut sites = SITES.lock().unwrap_or_else(PoisonError::into_inner);
        let found = sites.iter().copied().find(|site| is_it(site));
        found.unwrap_or_else(|| {
            let site = &*Box::leak(Box::new(new()));
            sites.push(site);
            site
        })
    }

    #[cold]
    fn open(place: Place, handle: usize) -> Result<Self> {
        let device = Device::new(&place.name())?;
        Ok(Self::new(place, device, handle, place.ordinal().map(|_| lend(device, handle)).transpose()?))
    }

    fn new(place: Place, device: Device, handle: usize, stream: Option<LentStream>) -> Self {
        let (torch_allocator, torch_stream) = (PyOnceLock::new(), PyOnceLock::new());
        let (batching, recorded_uses) = Default::default();
        Self { place, device, handle, stream, batching, torch_allocator, torch_stream, recorded_uses }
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

    /// Lends `work` the stream. On the host the work is then done, so what its kernels found is reported at once.
    #[inline]
    pub(crate) fn queue(&self, manner: Manner, work: impl FnOnce(&Stream) -> Result<()>) -> Result<()> {
        let Some(lent) = &self.stream else { return self.run_on_cpu(work) };
        match manner {
            Manner::Plain => work(lent.stream()),
            // A failed call may have queued some of its steps.
            Manner::HoldsMemory => work(lent.stream()).and(lent.mark()),
            Manner::Batched => {
                // SAFETY: `oparg.batch()` flushes before PyTorch can do anything with the stream.
                let open = || unsafe { lend(self.device, self.handle)?.into_batching() };
                work(self.batching.get_or_init(open).as_ref().map_err(Clone::clone)?.stream())
            }
        }
    }

    fn run_on_cpu(&self, work: impl FnOnce(&Stream) -> Result<()>) -> Result<()> {
        thread_local! {
            static STREAM: Cell<Option<Stream>> = const { Cell::new(None) };
        }
        let kept = STREAM.take().filter(|stream| *stream.device() == self.device);
        let stream = kept.map_or_else(|| self.device.stream(), Ok)?;
        let outcome = work(&stream).and_then(|()| stream.synchronize());
        STREAM.set(Some(stream));
        outcome
    }

    fn batching_stream(&self) -> Option<&Stream> {
        Some(self.batching.get()?.as_ref().ok()?.stream())
    }

    /// Submits the batched calls.
    pub(crate) fn flush(&self) -> Result<()> {
        self.batching_stream().map_or(Ok(()), Stream::flush)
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
        // Each has its own cells for faults.
        let streams = self.batching_stream().into_iter().chain(self.stream.as_ref().map(LentStream::stream));
        self.flush().and_then(|()| streams.into_iter().try_for_each(Stream::synchronize))
    }
}

fn lend(device: Device, handle: usize) -> Result<LentStream> {
    // SAFETY: the array's library names it as a stream of this device. The result is never dropped, and is used
    // only while the library names it again. A capture's tensors are the caller's to keep, as in that library.
    unsafe { LentStream::new(&device, with_exposed_provenance_mut(handle)) }
}

/// How work goes to a GPU's stream.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Manner {
    Plain,
    /// The runtime holds one of its arrays or its workspace, and must learn when the work is done.
    HoldsMemory,
    Batched,
}
