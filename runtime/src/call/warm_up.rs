//! Compiling the kernels of many calls at once.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::marker::PhantomData;

use oparg_tensor::{Error, Result};

use super::key::Key;
use crate::planner::COPY;
use crate::planner::builders::Builders;
use crate::{Device, Instance, PlanCache};

/// While this lives, calls on its thread are only planned, and the kernels that they need compile on all cores.
///
/// Executing such a call does nothing, so its outputs are not written, and its workspace size means nothing. After the
/// warm-up it is an error. Reads, writes and [`Stream::copy`](crate::Stream::copy) still happen, as does whatever was
/// planned before. The manual's page `docs/running.md` has the rest.
///
/// ```
/// # use oparg_runtime::WarmUp;
/// let warm_up = WarmUp::start()?;
/// // The calls to warm up go here.
/// warm_up.finish()?;
/// # Ok::<(), oparg_tensor::Error>(())
/// ```
#[must_use = "the warm-up ends when this is dropped"]
pub struct WarmUp(PhantomData<*const ()>);

thread_local! {
    /// Whether there are builders. Every miss asks, and this needs no destructor.
    static IS_ON: Cell<bool> = const { Cell::new(false) };
    static BUILDERS: RefCell<Option<Builders>> = const { RefCell::new(None) };
}

impl WarmUp {
    /// Starts a warm-up on this thread, and empties the thread's plan cache.
    pub fn start() -> Result<Self> {
        if is_on() {
            return Err(Error::invalid("this thread is warming up already"));
        }
        BUILDERS
            .try_with(|builders| builders.replace(Some(Builders::default())))
            .map_err(|_| Error::invalid("a thread that is ending cannot warm up"))?;
        IS_ON.set(true);
        // A call that found its plan would run.
        PlanCache::clear();
        Ok(Self(PhantomData))
    }

    /// Ends it, and waits until every kernel is loaded. The error is that of the first kernel that failed.
    pub fn finish(self) -> Result<()> {
        let failures = end().map(Builders::finish).unwrap_or_default();
        failures.into_iter().next().map_or(Ok(()), |failure| Err(failure.error))
    }
}

/// Gives up the kernels that have not started, and waits for the others.
impl Drop for WarmUp {
    fn drop(&mut self) {
        drop(end());
    }
}

impl fmt::Debug for WarmUp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WarmUp").finish_non_exhaustive()
    }
}

fn end() -> Option<Builders> {
    IS_ON.set(false);
    BUILDERS.try_with(RefCell::take).ok().flatten()
}

#[inline]
pub(super) fn is_on() -> bool {
    IS_ON.get()
}

/// Whether a call is only to be warmed up. Reads and writes need their copies, and a bundle needs whole plans.
#[inline]
pub(super) fn takes(key: &Key) -> bool {
    is_on() && !std::ptr::eq(key.op, &COPY) && !key.device.0.compiler.is_collecting()
}

#[cold]
pub(super) fn start_on(device: Device, kernels: &[Instance]) {
    let _ = BUILDERS.try_with(|builders| {
        if let Some(builders) = &mut *builders.borrow_mut() {
            kernels.iter().for_each(|kernel| builders.start(device, kernel));
        }
    });
}
