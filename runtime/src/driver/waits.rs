//! The threads that wait for a GPU. A collective whose peer is gone would keep them for ever, so its communicator
//! watches them, and ends its work when one has waited too long.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use oparg_tensor::{Error, Result};

use super::Handle;
use crate::lock;

pub(crate) trait Watcher: Send + Sync {
    /// The stream has finished what was queued before `began`.
    fn note_passed(&self, stream: Handle, began: Instant);
    /// An error if it has given up work, which then seems to be finished.
    fn check(&self) -> Result<()>;
}

#[derive(Default)]
pub(crate) struct Waits {
    was_ever_watched: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    watchers: Vec<Arc<dyn Watcher>>,
    /// When each of the present waits began.
    began: Vec<Instant>,
    /// The failure of a watcher that left before anyone could see it.
    unreported: Option<Error>,
}

impl Waits {
    pub(crate) fn add_watcher(&self, watcher: Arc<dyn Watcher>) {
        lock(&self.state).watchers.push(watcher);
        self.was_ever_watched.store(true, Ordering::Relaxed);
    }

    /// The next wait gives `unreported`.
    pub(crate) fn remove_watcher(&self, watcher: &dyn Watcher, unreported: Option<Error>) {
        let mut state = lock(&self.state);
        state.watchers.retain(|other| !std::ptr::addr_eq(Arc::as_ptr(other), watcher));
        state.unreported = state.unreported.take().or(unreported);
    }

    pub(crate) fn longest(&self) -> Duration {
        lock(&self.state).began.iter().map(Instant::elapsed).max().unwrap_or_default()
    }

    /// Makes a call in which the driver may wait for queued work.
    pub(super) fn during<T>(&self, call: impl FnOnce() -> T) -> T {
        if !self.was_ever_watched.load(Ordering::Relaxed) {
            return call();
        }
        let began = Instant::now();
        lock(&self.state).began.push(began);
        let result = call();
        let mut state = lock(&self.state);
        if let Some(at) = state.began.iter().position(|&other| other == began) {
            state.began.swap_remove(at);
        }
        result
    }

    /// Makes a call that waits for a stream, or else for an event, and reports work that was given up.
    pub(super) fn finish(&self, stream: Option<Handle>, wait: impl FnOnce() -> Result<()>) -> Result<()> {
        if !self.was_ever_watched.load(Ordering::Relaxed) {
            return wait();
        }
        let (began, waited) = (Instant::now(), self.during(wait));
        let mut state = lock(&self.state);
        state.watchers.iter().try_for_each(|watcher| watcher.check())?;
        state.unreported.take().map_or(waited, Err)?;
        if let Some(stream) = stream {
            state.watchers.iter().for_each(|watcher| watcher.note_passed(stream, began));
        }
        Ok(())
    }
}
