//! Queues of work.

use std::any::Any;
use std::ffi::c_void;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use oparg_tensor::internal::Storage;
use oparg_tensor::{Error, Result};

use crate::Device;
use crate::device::batch::Batch;
use crate::device::memory::progress::{self, Track};
use crate::driver::{Handle, Room};

/// A queue of work on one device. Dropping it waits for that work.
///
/// Work on different streams is unordered until you order it with an [`Event`](crate::Event).
pub struct Stream {
    pub(crate) device: Device,
    pub(crate) handle: Handle,
    pub(crate) track: Arc<Track>,
    pub(crate) role: Role,
}

pub(crate) enum Role {
    Owned,
    Foreign,
    /// Foreign, and never waited for unasked, since its owner may destroy it at any time.
    Untracked,
    /// Stands in for another stream during [`Stream::record`], and holds the list of calls.
    Recorder(Box<dyn Any + Send + Sync>),
}

/// A handle that names the same queue on every thread.
pub(super) fn shared_handle(raw: *mut c_void) -> Result<Handle> {
    const PER_THREAD: Handle = Handle(2);
    match Handle(raw.expose_provenance()) {
        PER_THREAD => Err(Error::invalid(
            "the per-thread default stream cannot be wrapped: it is a different queue on each thread",
        )),
        handle => Ok(handle),
    }
}

impl Device {
    /// A new stream. It does not synchronize with the driver's default stream.
    pub fn stream(&self) -> Result<Stream> {
        let handle = self.0.with_room(|| self.driver().create_stream())?;
        let track = self.track(Some(handle)).inspect_err(|_| self.driver().destroy_stream(handle))?;
        track.is_owned.store(true, Ordering::Relaxed);
        Ok(Stream { device: *self, handle, track, role: Role::Owned })
    }

    /// Uses a `hipStream_t` or `CUstream` that someone else made; null is the default stream.
    ///
    /// # Safety
    /// It must be a stream of this device that outlives the result, and is not being captured when
    /// the result is dropped. Whoever captures it must keep the tensors and workspaces of the
    /// captured calls, and the result, alive for as long as the graph may run.
    pub unsafe fn wrap_stream(&self, raw: *mut c_void) -> Result<Stream> {
        let handle = shared_handle(raw)?;
        Ok(Stream { device: *self, handle, track: self.track(Some(handle))?, role: Role::Foreign })
    }

    pub(super) fn track(&self, stream: Option<Handle>) -> Result<Arc<Track>> {
        self.0.with_room(|| self.0.progress.add(self.driver(), stream))
    }

    /// As [`Device::wrap_stream`], for a stream that comes anew with each call. It allocates nothing and asks nothing
    /// of the driver, and dropping it does not wait. Calls that allocate are refused on it. A kernel's fault is
    /// reported by the next wait for any such stream of the device.
    ///
    /// # Safety
    /// It must be a stream of this device that outlives the result. oparg does not follow its progress, so all memory
    /// that work on it uses must be kept alive, and not be read or written through oparg, until that work is done.
    #[inline]
    pub unsafe fn wrap_stream_untracked(&self, raw: *mut c_void) -> Result<Stream> {
        let track = self.0.progress.untracked(self.driver())?;
        Ok(Stream { device: *self, handle: Handle(raw.expose_provenance()), track, role: Role::Untracked })
    }
}

impl Stream {
    /// The device that it runs on.
    #[inline]
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Makes it a batching stream, on which calls cost a fraction of a launch.
    ///
    /// Each call is checked at once, but its launches are held back and go to the driver many at a time. Whatever could
    /// observe the work submits it first, as does [`Stream::flush`]. A launch that the driver refuses is reported by
    /// the next flush or wait. A host device still runs each call at once.
    pub fn into_batching(self) -> Result<Self> {
        if !matches!(self.role, Role::Owned | Role::Foreign) {
            return Err(Error::invalid("an untracked stream cannot batch, since nothing would flush it in the end"));
        }
        self.with_batch()
    }

    pub(super) fn with_batch(self) -> Result<Self> {
        if let Some(gpu) = self.device.driver().as_gpu().filter(|_| self.track.batch.get().is_none()) {
            let batch = Batch::new(gpu, self.handle)?;
            self.track.batch.get_or_init(|| batch);
            self.device.0.progress.count_batching();
        }
        Ok(self)
    }

    /// Submits the calls that a [batching](Stream::into_batching) stream holds, and does not wait for them.
    pub fn flush(&self) -> Result<()> {
        self.track.flush();
        self.track.batch.get().map_or(Ok(()), Batch::take_failure)
    }

    /// Flushes the other batching streams that hold a write of what is to be read, or have used what is to be written.
    #[inline(never)]
    pub(crate) fn flush_users_of<'s>(
        &self,
        read: impl Iterator<Item = &'s Storage>,
        written: impl Iterator<Item = &'s Storage>,
    ) {
        let state = self.device.0;
        let others = state.progress.batching() & !self.track.bit;
        // All untracked memory is one storage, which says nothing of what a call touches.
        let is_tracked = |storage: &&Storage| !state.address_space.get().is_some_and(|all| all.is(storage));
        let writers = read.filter(is_tracked).map(|storage| storage.take_held_writes(others));
        let users = written.filter(is_tracked).map(|storage| storage.streams() & others);
        match writers.chain(users).fold(0, |all, streams| all | streams) {
            0 => {}
            streams => state.progress.flush(streams),
        }
    }

    /// Its `hipStream_t` or `CUstream`; null on a host device. To capture it, see [`Device::wrap_stream`].
    ///
    /// A batching stream is flushed first, so ask again before each use.
    pub fn raw(&self) -> *mut c_void {
        self.track.flush();
        std::ptr::with_exposed_provenance_mut(self.handle.0)
    }

    /// Whether someone is capturing it into a graph, which would outlive memory that a call allocates for itself.
    pub fn is_capturing(&self) -> Result<bool> {
        self.device.driver().is_capturing(self.handle)
    }

    /// Waits for all queued work, and returns any fault that a kernel reported.
    pub fn synchronize(&self) -> Result<()> {
        self.check_not_recording("wait")?;
        match self.role {
            Role::Untracked => progress::wait_for(self.device.driver(), self.handle),
            _ => self.device.0.progress.finish(self.device.driver(), &self.track),
        }?;
        self.device.0.allocator.drop_owners(self.device.0);
        self.track.take_failure()
    }

    pub(crate) fn check_not_recording(&self, action: &str) -> Result<()> {
        match self.role {
            Role::Recorder(_) => {
                Err(Error::invalid(format!("cannot {action} while recording: nothing runs until the replay")))
            }
            _ => Ok(()),
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if matches!(self.role, Role::Owned | Role::Foreign) {
            self.device.0.progress.remove(self.device.driver(), &self.track);
            self.device.0.allocator.drop_owners(self.device.0);
        }
        if matches!(self.role, Role::Owned) {
            self.device.driver().destroy_stream(self.handle);
        }
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stream({:#x} on {})", self.handle.0, self.device)
    }
}
