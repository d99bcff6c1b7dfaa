//! What tuning needs of a device.

use oparg_tensor::Result;

use super::memory::progress::wait_for;
use crate::{Device, Stream};

impl Device {
    /// It is kept, since a vendor's library may set something aside for each stream that it has seen.
    pub(crate) fn tuning_stream(&self) -> Result<&'static Stream> {
        if let Some(stream) = self.0.tuning.get() {
            return Ok(stream);
        }
        let stream = self.stream()?;
        Ok(self.0.tuning.get_or_init(|| stream))
    }

    /// Whether its driver only pretends, as that of a bundle does.
    pub(crate) fn runs_nothing(&self) -> bool {
        self.0.toolkit.is_none() && self.driver().as_gpu().is_some()
    }

    pub(crate) fn is_emulated(&self) -> bool {
        self.driver().checks_bounds()
    }

    /// Waits for these streams and for the one that the current call is lent. Their failures stay for their owners.
    pub(crate) fn await_quietly(&self, streams: u64) {
        self.0.progress.drain(self.driver(), streams);
        drop(self.lent_stream().map(|stream| wait_for(self.driver(), stream)));
    }

    /// Runs `work`, which may allocate and wait on streams of its own, so that it does not ruin the capture of a stream
    /// which oparg has never seen.
    pub(crate) fn despite_captures<T>(&self, work: impl FnOnce() -> T) -> T {
        match self.driver().as_gpu() {
            Some(gpu) => gpu.despite_captures(work),
            None => work(),
        }
    }
}
