//! What plans hold of a communicator. They may outlive it in a cache, so they do not keep its engine.

use std::sync::{Arc, PoisonError, RwLock};

use oparg_tensor::{Error, Result};

use super::agreement::Claims;
use super::health::Health;
use super::transfer::{Engine, Transfer};
use crate::Device;
use crate::driver::Handle;

pub(crate) struct Link {
    pub device: Device,
    pub rank: usize,
    pub size: usize,
    /// Whether the ranks compare their calls.
    pub is_checked: bool,
    pub(super) health: Arc<Health>,
    /// `None` once the communicator is dropped.
    pub(super) engine: RwLock<Option<Box<dyn Engine>>>,
}

impl Link {
    #[inline]
    fn with_engine(&self, work: impl FnOnce(&dyn Engine) -> Result<()>) -> Result<()> {
        let engine = self.engine.read().unwrap_or_else(PoisonError::into_inner);
        let engine = engine.as_deref().ok_or_else(|| Error::invalid("its communicator has been dropped"))?;
        self.health.check()?;
        work(engine).map_err(|error| self.health.fail(error))
    }

    /// An error if a transfer would be refused.
    pub(crate) fn check(&self) -> Result<()> {
        self.with_engine(|_| Ok(()))
    }

    /// # Safety
    /// As for [`Engine::run`].
    #[inline]
    pub(crate) unsafe fn run(
        &self,
        transfer: &Transfer<'_>,
        claims: Option<&Claims>,
        [input, output]: [u64; 2],
        stream: Handle,
    ) -> Result<()> {
        self.with_engine(|engine| {
            claims.map(|claims| claims.check(engine, self.device, self.rank, stream)).transpose()?;
            if transfer.input_bytes == 0 && transfer.output_bytes == 0 {
                return Ok(());
            }
            // SAFETY: the caller's promise.
            unsafe { engine.run(transfer, input, output, stream.0) }
        })
    }

    pub(super) fn close(&self) {
        let engine = self.engine.write().unwrap_or_else(PoisonError::into_inner).take();
        drop(engine);
    }
}
