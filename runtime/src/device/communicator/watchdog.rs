//! The thread that aborts a GPU's communicator when its work is stuck, which lets the stream and its waiters go on.
//!
//! It times three things: a call into the library, a wait for the device, and a *mark*, which is an event after a
//! collective. Whoever lends us a stream may wait for it unseen, so there each collective gets a mark. On our own
//! streams we see every wait, and the rare marks only serve a thread that the driver holds up on a full queue.

use std::io::Write;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use oparg_tensor::Result;

use super::health::{Health, spawn, timed_out};
use super::over_nccl::Raw;
use crate::driver::waits::{Waits, Watcher};
use crate::driver::{Driver, Handle};
use crate::{Device, Platform, lock};

const PERIOD: Duration = Duration::from_millis(50);
/// How long a call that is not stuck gets to return before an abort.
const GRACE: Duration = Duration::from_millis(500);
/// How long a drop waits for an end that may never come.
const DOUBTFUL_END: Duration = Duration::from_secs(5);
const CALLS_PER_MARK: u32 = 32;

pub(super) struct Watchdog {
    raw: Raw,
    pub health: Arc<Health>,
    waits: &'static Waits,
    marker: Marker,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    is_in_call: bool,
    /// When the last call began, and its stream.
    last_call: Option<(Instant, Handle)>,
    /// Calls since the last mark or wait. They are all on streams of our own.
    unmarked: u32,
    /// A graph may run its collectives at any time.
    was_captured: bool,
    /// The event that calls record, and whether one has since the two last traded places.
    latest: usize,
    has_latest: bool,
    /// Since when the other event has been seen unfinished.
    watched_since: Option<Instant>,
    is_closed: bool,
    has_ended: bool,
}

impl Watchdog {
    pub(super) fn start(raw: Raw, health: Arc<Health>) -> Result<Arc<Self>> {
        let waits = &raw.device.driver().as_gpu().expect("it is on a GPU").waits;
        let (marker, (state, changed)) = (Marker::new(raw.device)?, Default::default());
        let watchdog = Arc::new(Self { raw, health, waits, marker, state, changed });
        let on_thread = watchdog.clone();
        spawn(move || on_thread.run())?;
        waits.add_watcher(watchdog.clone());
        Ok(watchdog)
    }

    /// Makes a call that queues a collective. Only one may be under way.
    #[inline]
    pub(super) fn watch(&self, stream: Handle, queue: impl FnOnce() -> Result<()>) -> Result<()> {
        let (device, mut state) = (self.raw.device, lock(&self.state));
        self.health.check()?;
        let is_known = state.unmarked > 0 && state.last_call.is_some_and(|(_, last)| last == stream);
        let (unmarked, latest) = (state.unmarked + 1, state.latest);
        (state.is_in_call, state.last_call) = (true, Some((Instant::now(), stream)));
        drop(state);

        let needs_mark = unmarked == CALLS_PER_MARK || !is_known && !device.0.progress.owns(stream);
        let marked = queue().and_then(|()| needs_mark.then(|| self.marker.mark(latest, stream)).transpose());
        let mut state = lock(&self.state);
        state.is_in_call = false;
        match marked? {
            None => state.unmarked = unmarked,
            Some(true) => (state.unmarked, state.has_latest) = (0, true),
            Some(false) => (state.unmarked, state.was_captured) = (0, true),
        }
        // An aborted call may claim success.
        self.health.check()
    }

    fn wait_while(&self, limit: Duration, condition: impl FnMut(&mut State) -> bool) -> MutexGuard<'_, State> {
        self.changed.wait_timeout_while(lock(&self.state), limit, condition).unwrap_or_else(PoisonError::into_inner).0
    }

    fn run(&self) {
        while !self.wait_while(PERIOD, |state| !state.is_closed).is_closed && self.health.check().is_ok() {
            if let Err(error) = self.inspect() {
                // Whoever waits for the stream in another library is told nothing else.
                let _ = writeln!(std::io::stderr(), "oparg: on {}, {}", self.raw.device, self.health.fail(error));
            }
        }
        let has_failed = self.health.check().is_err();
        drop(self.wait_while(GRACE, |state| state.is_in_call));
        // SAFETY: it is closed or has failed, and `watch` begins no call after either.
        unsafe { self.raw.end(has_failed) };
        lock(&self.state).has_ended = true;
        self.changed.notify_all();
    }

    fn inspect(&self) -> Result<()> {
        // SAFETY: only this thread ends it.
        unsafe { self.raw.is_busy() }?;
        let (timeout, longest_wait) = (self.health.timeout(), self.waits.longest());
        let mut state = lock(&self.state);
        let last_call = state.last_call.map(|(began, _)| began.elapsed()).unwrap_or_default();
        let may_be_queued = state.unmarked > 0 || state.was_captured;
        if state.is_in_call && last_call > timeout || may_be_queued && longest_wait > timeout {
            return Err(timed_out(timeout));
        }
        if state.watched_since.is_none() && state.has_latest && !state.is_in_call {
            (state.latest, state.has_latest, state.watched_since) = (1 - state.latest, false, Some(Instant::now()));
        }
        let (Some(since), watched) = (state.watched_since, self.marker.events[1 - state.latest]) else { return Ok(()) };
        drop(state);
        if self.raw.device.driver().is_reached(watched)? {
            lock(&self.state).watched_since = None;
        } else if since.elapsed() > timeout {
            return Err(timed_out(timeout));
        }
        Ok(())
    }

    /// Waits for the queued collectives, and ends the communicator.
    pub(super) fn close(&self) {
        let (device, was_healthy, state) = (self.raw.device, self.health.check().is_ok(), lock(&self.state));
        let (unmarked, was_captured) = (state.unmarked, state.was_captured);
        drop(state);
        if was_healthy {
            if unmarked > 0 || was_captured {
                device.await_quietly(u64::MAX);
            }
            device.despite_captures(|| self.marker.events.map(|event| drop(device.driver().synchronize_event(event))));
        }
        let failure = self.health.check().err();
        // The library does not let go of a communicator while a graph has its work.
        let limit = if was_captured || failure.is_some() { DOUBTFUL_END } else { self.health.timeout() };
        self.waits.remove_watcher(self, failure.filter(|_| was_healthy));
        lock(&self.state).is_closed = true;
        self.changed.notify_all();
        drop(self.wait_while(limit, |state| !state.has_ended));
    }
}

impl Watcher for Watchdog {
    fn note_passed(&self, stream: Handle, began: Instant) {
        let mut state = lock(&self.state);
        // The library runs a communicator's collectives in order, so the last one stands for them all.
        if !state.is_in_call && state.last_call.is_some_and(|(called, last)| last == stream && called < began) {
            state.unmarked = 0;
        }
    }

    fn check(&self) -> Result<()> {
        self.health.check()
    }
}

/// The two events that take turns as marks.
struct Marker {
    driver: &'static dyn Driver,
    events: [Handle; 2],
    /// HIP ruins a stream's capture when it is asked about any event that was last recorded there. So on AMD the marks
    /// are on this stream, which first waits for this event.
    relay: Option<(Handle, Handle)>,
}

impl Marker {
    fn new(device: Device) -> Result<Self> {
        let driver = device.driver();
        let mut marker = Self { driver, events: [Handle(0); 2], relay: None };
        for event in &mut marker.events {
            *event = driver.create_event(false)?;
        }
        if device.info().platform == Platform::Amd {
            let (_, event) = marker.relay.insert((driver.create_stream()?, Handle(0)));
            *event = driver.create_event(false)?;
        }
        Ok(marker)
    }

    /// False, and no mark, if the stream is being captured.
    #[inline(never)]
    fn mark(&self, event: usize, stream: Handle) -> Result<bool> {
        if self.driver.is_capturing(stream)? {
            return Ok(false);
        }
        if let Some((relay, passed)) = self.relay {
            self.driver.record_event(passed, stream)?;
            self.driver.wait_for_event(relay, passed)?;
        }
        self.driver.record_event(self.events[event], self.relay.map_or(stream, |(relay, _)| relay)).map(|()| true)
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        let events = self.events.into_iter().chain(self.relay.map(|(_, event)| event));
        events.filter(|&event| event != Handle(0)).for_each(|event| self.driver.destroy_event(event));
        self.relay.into_iter().for_each(|(stream, _)| self.driver.destroy_stream(stream));
    }
}
