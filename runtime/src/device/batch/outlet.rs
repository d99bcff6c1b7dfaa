//! The driver's stream behind a batching stream, and what has gone wrong on the way to it.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use oparg_tensor::{Error, Result};

use super::segment::Segment;
use crate::driver::gpu::Gpu;
use crate::driver::{Driver, Handle};
use crate::lock;

/// Only one thread at a time launches through it.
pub(super) struct Outlet {
    pub gpu: &'static Gpu,
    pub stream: Handle,
    /// The first that nobody has been told of.
    failure: Mutex<Option<Error>>,
    /// Whether a step of the latest call has failed. Its later steps might follow pointers that were never written.
    is_skipping: AtomicBool,
}

impl Outlet {
    pub(super) fn new(gpu: &'static Gpu, stream: Handle) -> Self {
        Self { gpu, stream, failure: Mutex::default(), is_skipping: false.into() }
    }

    pub(super) fn take_failure(&self) -> Result<()> {
        lock(&self.failure).take().map_or(Ok(()), Err)
    }

    /// Whether a step with this number is left out, since an earlier one of its call has failed.
    pub(super) fn skips(&self, step: usize) -> bool {
        if step == 0 {
            self.is_skipping.store(false, Relaxed);
        }
        self.is_skipping.load(Relaxed)
    }

    /// Launches the first `count` one by one. A failure costs only its own call, as on a plain stream.
    pub(super) fn launch_each(&self, segment: &Segment, count: usize) {
        for (index, (origin, step)) in segment.steps[..count].iter().enumerate() {
            let packed = segment.launches.get(index);
            if self.skips(*step) {
                continue;
            }
            // SAFETY: whoever held it vouched for the launch, and its memory is not reused while it is held.
            if let Err(error) = unsafe { self.gpu.launch(&packed.launch(), packed.arguments(), self.stream) } {
                self.is_skipping.store(true, Relaxed);
                lock(&self.failure).get_or_insert(origin.blame(*step, error));
            }
        }
    }
}
