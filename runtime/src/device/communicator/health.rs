//! A communicator's timeout and its failure, which its engine shares.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::thread;
use std::time::Duration;

use oparg_tensor::{Error, ErrorKind, Result};

use crate::{environment, lock};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

pub(super) struct Health {
    timeout_nanoseconds: AtomicU64,
    /// The first. After it the ranks are out of step, so nothing more is tried.
    failure: OnceLock<Error>,
}

impl Health {
    pub(super) fn new(timeout: Option<Duration>) -> Result<Arc<Self>> {
        let seconds = |text: &str| Duration::try_from_secs_f64(text.parse().ok()?).ok().filter(|time| !time.is_zero());
        let timeout = match timeout {
            None => environment::parsed("OPARG_COLLECTIVE_TIMEOUT", "a positive number of seconds", seconds)?,
            given => given,
        };
        let health = Self { timeout_nanoseconds: AtomicU64::new(0), failure: OnceLock::new() };
        health.set_timeout(timeout.unwrap_or(DEFAULT_TIMEOUT))?;
        Ok(Arc::new(health))
    }

    pub(super) fn timeout(&self) -> Duration {
        Duration::from_nanos(self.timeout_nanoseconds.load(Ordering::Relaxed))
    }

    pub(super) fn set_timeout(&self, timeout: Duration) -> Result<()> {
        if timeout.is_zero() {
            return Err(Error::invalid("a communicator's `timeout` must be positive, but is 0"));
        }
        self.timeout_nanoseconds.store(timeout.as_nanos().try_into().unwrap_or(u64::MAX), Ordering::Relaxed);
        Ok(())
    }

    #[inline]
    pub(super) fn check(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |failure| Err(failure.clone()))
    }

    /// Keeps the first failure, and returns it.
    #[cold]
    pub(super) fn fail(&self, error: Error) -> Error {
        const PREFIX: &str = "the communicator has failed";
        // A library of ops hears of it from its loader.
        let is_named = error.to_string().starts_with(PREFIX);
        self.failure.get_or_init(|| if is_named { error } else { error.context(PREFIX) }).clone()
    }
}

#[cold]
pub(super) fn timed_out(timeout: Duration) -> Error {
    let reason = "another rank has died, has not come, or makes other calls";
    Error::new(ErrorKind::Driver, format!("it timed out after {timeout:?}: {reason}"))
}

pub(super) fn spawn(work: impl FnOnce() + Send + 'static) -> Result<()> {
    let spawned = thread::Builder::new().name("oparg-collective".into()).spawn(work);
    spawned.map(drop).map_err(|error| Error::new(ErrorKind::Unavailable, format!("cannot start a thread: {error}")))
}

/// Makes a call that cannot be interrupted, on a thread that is left behind if the time runs out. That thread then
/// drops the result.
pub(super) fn within<T: Send + 'static>(
    timeout: Duration,
    call: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let own = Arc::new((Mutex::new(None), Condvar::new()));
    let shared = own.clone();
    spawn(move || {
        let result = call();
        *lock(&shared.0) = Some(result);
        shared.1.notify_one();
    })?;
    let waited = own.1.wait_timeout_while(lock(&own.0), timeout, |result| result.is_none());
    let (mut result, _) = waited.unwrap_or_else(PoisonError::into_inner);
    result.take().unwrap_or_else(|| Err(timed_out(timeout)))
}
