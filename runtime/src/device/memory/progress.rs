//! How far each stream has come.
//!
//! Each stream has a bit, which `execute` sets on the storage that it uses. Dropping storage takes
//! a tick from a clock. The memory is free once every stream with one of its bits has finished what
//! was queued at that tick. Events are recorded only when someone asks, never for a launch.
//! Launches that a batching stream still holds count as queued, and no event covers them.
//! A lent stream cannot be asked later, so it gets a mark, which is an event, after each launch that needs one.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock};

use oparg_tensor::{Error, Result};
use smallvec::SmallVec;

use super::faults::FaultPage;
use crate::device::batch::Batch;
use crate::driver::{Driver, Handle};
use crate::lock;

/// Streams past the first 63 share this bit, so waiting for one waits for them all.
pub(crate) const SHARED_BIT: u64 = 1 << 63;

/// One stream's progress.
pub(crate) struct Track {
    pub bit: u64,
    pub faults: FaultPage,
    /// `None` once the stream is gone, which other threads holding the track must notice, and for a lent stream.
    handle: RwLock<Option<Handle>>,
    /// The stream has finished everything that was queued at this tick.
    passed: AtomicU64,
    fence: Mutex<Fence>,
    /// What a batching stream holds back.
    pub batch: OnceLock<Batch>,
    /// Whether oparg made the stream.
    pub is_owned: AtomicBool,
}

impl Track {
    fn new(bit: u64, faults: FaultPage, handle: Option<Handle>, passed: u64) -> Arc<Self> {
        let (fence, batch, is_owned) = Default::default();
        Arc::new(Self { bit, faults, handle: handle.into(), passed: passed.into(), fence, batch, is_owned })
    }

    /// Submits any held launches.
    pub(crate) fn flush(&self) {
        self.batch.get().into_iter().for_each(Batch::flush);
    }

    /// Reports the first held launch that was refused, or else the first fault that a kernel has raised.
    pub(crate) fn take_failure(&self) -> Result<()> {
        self.batch.get().map_or(Ok(()), Batch::take_failure).and_then(|()| self.faults.take())
    }
}

#[derive(Default)]
struct Fence {
    event: Option<Handle>,
    /// The tick at which the event was recorded, while it is outstanding.
    tick: Option<u64>,
    /// A lent stream's marks with their ticks, oldest first.
    marks: VecDeque<(Handle, u64)>,
}

impl Fence {
    /// Forgets the marks that have been reached, and gives the tick of the oldest that is left.
    fn oldest_mark(&mut self, driver: &dyn Driver) -> Result<Option<u64>> {
        while let Some(&(event, tick)) = self.marks.front() {
            if !driver.is_reached(event)? {
                return Ok(Some(tick));
            }
            self.marks.pop_front();
            // One is kept for the next mark.
            self.event.replace(event).into_iter().for_each(|spare| driver.destroy_event(spare));
        }
        Ok(None)
    }
}

/// A word that every call reads, kept off the cache lines of those that change.
#[derive(Default)]
#[repr(align(64))]
struct Apart(AtomicU64);

#[derive(Default)]
pub(crate) struct Progress {
    /// The bits of the batching streams.
    batching: Apart,
    clock: AtomicU64,
    tracks: Mutex<Vec<Arc<Track>>>,
    spare_pages: Mutex<Vec<FaultPage>>,
    /// Failures of streams that were dropped before anyone saw them, with those streams' bits.
    unreported: Mutex<Vec<(u64, Error)>>,
    /// What all untracked streams share: a page for faults, and no bit.
    untracked: OnceLock<Arc<Track>>,
}

/// Waits for all that is queued on a stream.
pub(crate) fn wait_for(driver: &dyn Driver, stream: Handle) -> Result<()> {
    // Waiting would not only fail, but also ruin the caller's capture.
    if driver.is_capturing(stream)? {
        return Err(Error::invalid("cannot wait for a stream while it is being captured"));
    }
    driver.synchronize(stream)
}

impl Progress {
    #[inline]
    pub(crate) fn untracked(&self, driver: &dyn Driver) -> Result<Arc<Track>> {
        if let Some(track) = self.untracked.get() {
            return Ok(track.clone());
        }
        let faults = FaultPage::untracked(driver)?;
        Ok(self.untracked.get_or_init(|| Track::new(0, faults, None, 0)).clone())
    }

    pub(crate) fn add(&self, driver: &dyn Driver, stream: Option<Handle>) -> Result<Arc<Track>> {
        let spare = lock(&self.spare_pages).pop();
        let faults = spare.map_or_else(|| FaultPage::new(driver), Ok)?;
        let unseen = lock(&self.unreported).iter().fold(0, |bits, (bit, _)| bits | bit);
        let mut tracks = lock(&self.tracks);
        let taken = tracks.iter().fold(unseen, |bits, track| bits | track.bit);
        // Going round keeps a new stream from inheriting the stamps of the one just dropped.
        let turn = (self.tick() % 63) as u32;
        let bit = (0..63).map(|step| 1 << ((turn + step) % 63)).find(|bit| taken & bit == 0).unwrap_or(SHARED_BIT);
        let track = Track::new(bit, faults, stream, self.clock.load(SeqCst));
        tracks.push(track.clone());
        Ok(track)
    }

    /// Waits for a stream and forgets it.
    pub(crate) fn remove(&self, driver: &dyn Driver, track: &Arc<Track>) {
        if let Err(failure) = self.insist(driver, track).and(track.take_failure()) {
            lock(&self.unreported).push((track.bit, failure));
        }
        track.batch.get().into_iter().for_each(Batch::close);
        *track.handle.write().unwrap_or_else(PoisonError::into_inner) = None;
        lock(&self.tracks).retain(|other| !Arc::ptr_eq(other, track));
        self.count_batching();
        lock(&track.fence).event.take().into_iter().for_each(|event| driver.destroy_event(event));
        lock(&self.spare_pages).push(track.faults);
    }

    /// The bits of the batching streams.
    #[inline(always)]
    pub(crate) fn batching(&self) -> u64 {
        self.batching.0.load(Relaxed)
    }

    /// Call it when a stream has begun to batch, or is gone.
    pub(crate) fn count_batching(&self) {
        let tracks = lock(&self.tracks);
        let batching = tracks.iter().filter(|track| track.batch.get().is_some());
        self.batching.0.store(batching.fold(0, |bits, track| bits | track.bit), Relaxed);
    }

    /// Submits what these streams hold.
    pub(crate) fn flush(&self, streams: u64) {
        self.tracks(streams).iter().for_each(|track| track.flush());
    }

    #[inline]
    pub(crate) fn clock(&self) -> &AtomicU64 {
        &self.clock
    }

    /// A tick that is later than all work queued so far.
    pub(crate) fn tick(&self) -> u64 {
        self.clock.fetch_add(1, SeqCst) + 1
    }

    pub(crate) fn mark(&self, driver: &dyn Driver, track: &Track, stream: Handle) -> Result<()> {
        let mut fence = lock(&track.fence);
        fence.oldest_mark(driver)?;
        let event = fence.event.map_or_else(|| driver.create_event(false), Ok)?;
        fence.event = Some(event);
        driver.record_event(event, stream)?;
        fence.event = None;
        fence.marks.push_back((event, self.tick()));
        Ok(())
    }

    /// Whether `test` holds for any stream that is known to be alive.
    pub(crate) fn any(&self, test: impl Fn(Handle) -> bool) -> bool {
        let holds = |track: &Arc<Track>| {
            let handle = track.handle.read().unwrap_or_else(PoisonError::into_inner);
            handle.is_some_and(&test)
        };
        self.tracks(u64::MAX).iter().any(holds)
    }

    /// Whether oparg made this stream.
    pub(crate) fn owns(&self, stream: Handle) -> bool {
        let is_it = |track: &Track| *track.handle.read().unwrap_or_else(PoisonError::into_inner) == Some(stream);
        lock(&self.tracks).iter().any(|track| track.is_owned.load(Relaxed) && is_it(track))
    }

    fn tracks(&self, streams: u64) -> SmallVec<[Arc<Track>; 4]> {
        lock(&self.tracks).iter().filter(|track| track.bit & streams != 0).cloned().collect()
    }

    /// Waits for all that is queued on one stream.
    pub(crate) fn finish(&self, driver: &dyn Driver, track: &Track) -> Result<()> {
        let now = self.clock.load(SeqCst);
        track.flush();
        let handle = track.handle.read().unwrap_or_else(PoisonError::into_inner);
        let Some(stream) = *handle else {
            return lock(&track.fence).marks.iter().try_for_each(|&(event, _)| driver.synchronize_event(event));
        };
        wait_for(driver, stream)?;
        track.passed.fetch_max(now, SeqCst);
        Ok(())
    }

    /// As [`Progress::finish`], for a caller that must go on regardless. If two waits fail, the device is lost.
    fn insist(&self, driver: &dyn Driver, track: &Track) -> Result<()> {
        self.finish(driver, track).inspect_err(|_| drop(self.finish(driver, track)))
    }

    /// Waits for the streams, and reports what their kernels did.
    pub(crate) fn wait(&self, driver: &dyn Driver, streams: u64) -> Result<()> {
        if streams == 0 {
            return Ok(());
        }
        // All are waited for, even if one fails.
        let tracks = self.tracks(streams);
        let finished: SmallVec<[_; 4]> = tracks.iter().map(|track| self.finish(driver, track)).collect();
        finished.into_iter().collect::<Result<()>>()?;
        tracks.iter().try_for_each(|track| track.take_failure())?;
        let mut unreported = lock(&self.unreported);
        unreported
            .iter()
            .position(|(bit, _)| bit & streams != 0)
            .map_or(Ok(()), |index| Err(unreported.remove(index).1))
    }

    /// Waits for the streams where that is possible, and leaves their faults for their owners.
    pub(crate) fn drain(&self, driver: &dyn Driver, streams: u64) {
        self.tracks(streams).iter().for_each(|track| drop(self.insist(driver, track)));
    }

    /// The bit of one of the streams that has not finished what was queued at `tick`. It never waits.
    pub(crate) fn first_behind(&self, driver: &dyn Driver, streams: u64, tick: u64) -> Option<u64> {
        if streams == 0 {
            return None;
        }
        let has_passed =
            |track: &Track| track.passed.load(SeqCst) >= tick || self.poll(driver, track, tick).unwrap_or(false);
        self.tracks(streams).iter().find(|track| !has_passed(track)).map(|track| track.bit)
    }

    fn poll(&self, driver: &dyn Driver, track: &Track, tick: u64) -> Result<bool> {
        let handle = track.handle.read().unwrap_or_else(PoisonError::into_inner);
        let Some(stream) = *handle else {
            return Ok(lock(&track.fence).oldest_mark(driver)?.is_none_or(|marked| marked > tick));
        };
        if driver.is_capturing(stream)? {
            return Ok(false);
        }
        let mut fence = lock(&track.fence);
        let event = fence.event.map_or_else(|| driver.create_event(false), Ok)?;
        fence.event = Some(event);
        while track.passed.load(SeqCst) < tick {
            match fence.tick {
                Some(_) if !driver.is_reached(event)? => return Ok(false),
                Some(recorded) => {
                    track.passed.fetch_max(recorded, SeqCst);
                    fence.tick = None;
                }
                None => {
                    let now = self.clock.load(SeqCst).min(track.batch.get().map_or(u64::MAX, Batch::held_since));
                    if now < tick {
                        return Ok(false);
                    }
                    driver.record_event(event, stream)?;
                    fence.tick = Some(now);
                }
            }
        }
        Ok(true)
    }
}
