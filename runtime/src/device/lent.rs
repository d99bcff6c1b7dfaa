//! Streams that another library names for one call at a time, and may destroy between calls.

use std::cell::Cell;
use std::ffi::c_void;

use oparg_tensor::Result;

use super::stream::{Role, shared_handle};
use crate::driver::Handle;
use crate::{Device, Stream};

thread_local! {
    /// The one that this thread's current call is on.
    static IN_USE: Cell<Option<(Device, Handle)>> = const { Cell::new(None) };
}

/// Its handle reaches the driver only through its own methods. Everyone else follows its work by events.
pub struct LentStream(Stream);

impl LentStream {
    /// What it takes of the device is never given back, so make one for each handle and keep it.
    ///
    /// # Safety
    /// `raw` must be a live stream of the device whenever a method is called.
    pub unsafe fn new(device: &Device, raw: *mut c_void) -> Result<Self> {
        if raw.is_null() {
            // SAFETY: nobody can destroy the default stream.
            return unsafe { device.wrap_stream(raw) }.map(Self);
        }
        let handle = shared_handle(raw)?;
        Ok(Self(Stream { device: *device, handle, track: device.track(None)?, role: Role::Untracked }))
    }

    /// As [`Stream::into_batching`].
    ///
    /// # Safety
    /// The raw stream must also stay alive from any call on the result until the next flush.
    pub unsafe fn into_batching(self) -> Result<Self> {
        self.0.with_batch().map(Self)
    }

    /// After queueing work on it that uses memory which oparg holds, call [`LentStream::mark`].
    #[inline]
    pub fn stream(&self) -> &Stream {
        &self.0
    }

    /// Keeps the memory of all work queued so far from being released until that work is done.
    pub fn mark(&self) -> Result<()> {
        let Stream { device, handle, track, role } = &self.0;
        if !matches!(role, Role::Untracked) || self.0.is_capturing()? {
            return Ok(());
        }
        device.0.progress.mark(device.driver(), track, *handle)
    }

    /// Runs `work`, during which [`Device::is_capturing`] asks this stream too.
    #[inline]
    pub fn in_use<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Restore(Option<(Device, Handle)>);
        impl Drop for Restore {
            #[inline]
            fn drop(&mut self) {
                IN_USE.set(self.0);
            }
        }
        let _restore = Restore(IN_USE.replace(Some((self.0.device, self.0.handle))));
        work()
    }
}

impl Device {
    /// The lent stream that this thread's current call is on.
    pub(super) fn lent_stream(&self) -> Option<Handle> {
        IN_USE.get().filter(|(device, _)| device == self).map(|(_, stream)| stream)
    }

    /// Whether any stream that oparg made or wraps on this device is being captured, or any that synchronizes with the
    /// default stream. A planner must then not call a vendor library that allocates or waits.
    pub fn is_capturing(&self) -> bool {
        // For a capture of the last kind, the question about the default stream fails.
        let is_captured = |stream| self.driver().is_capturing(stream).unwrap_or(true);
        is_captured(Handle(0)) || self.lent_stream().is_some_and(is_captured) || self.0.progress.any(is_captured)
    }
}
