//! Batching streams, which hold launches back and give them to the driver many at a time.
//!
//! Held launches form a *segment*. A full one goes to the pool of chains, or where there are no driver graphs to the
//! courier's thread. Whoever could observe the work flushes first.

mod chain;
mod courier;
mod outlet;
mod outline;
mod pool;
mod segment;

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use oparg_tensor::Result;

use self::chain::Retired;
use self::courier::Courier;
use self::outlet::Outlet;
use self::pool::Pool;
pub(crate) use self::segment::Origin;
use self::segment::{Segment, Step};
use crate::driver::gpu::Gpu;
use crate::driver::{Driver, Handle, Launch};
use crate::lock;

/// The first segment after a flush is short, since the device may be idle.
const FIRST_SEGMENT: usize = 16;
const MAX_SEGMENT: usize = 64;
/// After so many launches with no flush, the program is taken to be in a loop that has none.
const LONG_RUN: usize = 512;
const NOTHING_HELD: u64 = u64::MAX;

/// Steps that have been submitted, for dropping under no lock.
type Spent = Vec<Step>;

thread_local! {
    /// It is empty, and kept for its room. A flush may launch all the segments that wait for the courier.
    static SPENT: Cell<Spent> = const { Cell::new(Vec::new()) };
}

/// Drops the steps once `submit` has returned, and so let go of its locks.
fn with_spent<T>(submit: impl FnOnce(&mut Spent) -> T) -> T {
    let mut spent = SPENT.try_with(Cell::take).unwrap_or_default();
    let outcome = submit(&mut spent);
    spent.clear();
    // A thread that is ending has no use for the room.
    let _ = SPENT.try_with(|kept| kept.set(spent));
    outcome
}

struct Open {
    segment: Segment,
    /// The length at which it is submitted.
    limit: usize,
    /// Launches that were submitted since the last flush.
    run: usize,
    /// `None` where there is a courier.
    pool: Option<Pool>,
}

pub(crate) struct Batch {
    outlet: Arc<Outlet>,
    open: Mutex<Open>,
    courier: Option<Arc<Courier>>,
    /// [`Segment::since`] of the open segment, for those who must not wait for its lock.
    since: AtomicU64,
}

impl Batch {
    pub(super) fn new(gpu: &'static Gpu, stream: Handle) -> Result<Self> {
        let outlet = Arc::new(Outlet::new(gpu, stream));
        let courier = (!gpu.uses_graphs()).then(|| Courier::start(outlet.clone())).transpose()?;
        let pool = courier.is_none().then(Pool::new);
        let open = Open { segment: Segment::default(), limit: FIRST_SEGMENT, run: 0, pool };
        Ok(Self { outlet, open: open.into(), courier, since: NOTHING_HELD.into() })
    }

    /// Holds a launch, which is step number `step` of `origin`. Gives false, with nothing held, if the stream is being
    /// captured: the capture might end before the next flush.
    ///
    /// # Safety
    /// As for [`Driver::launch`], until the stream has passed it. `clock` is the one that dropped memory takes ticks from.
    #[inline(always)]
    pub(crate) unsafe fn hold(
        &self,
        clock: &AtomicU64,
        launch: &Launch,
        arguments: &[u8],
        origin: Arc<dyn Origin>,
        step: usize,
    ) -> Result<bool> {
        let mut open = lock(&self.open);
        if open.segment.len() == 0 && !self.begin(&mut open.segment, clock)? {
            return Ok(false);
        }
        open.segment.push(launch, arguments, (origin, step));
        if open.segment.len() >= open.limit {
            self.submit_full(open);
        }
        Ok(true)
    }

    #[cold]
    fn begin(&self, segment: &mut Segment, clock: &AtomicU64) -> Result<bool> {
        if self.outlet.gpu.is_capturing(self.outlet.stream)? {
            return Ok(false);
        }
        segment.since = clock.load(Ordering::SeqCst);
        self.since.store(segment.since, Ordering::SeqCst);
        Ok(true)
    }

    #[cold]
    fn submit_full(&self, open: MutexGuard<'_, Open>) {
        with_spent(|spent| self.submit(open, false, spent));
    }

    /// Gives the driver all that is held. A failure waits for [`Batch::take_failure`].
    pub(crate) fn flush(&self) {
        with_spent(|spent| self.submit(lock(&self.open), true, spent));
    }

    fn submit(&self, mut open: MutexGuard<'_, Open>, is_flush: bool, spent: &mut Spent) {
        let mut retired = Retired::new();
        let Open { segment, limit, run, pool } = &mut *open;
        match (pool, &self.courier) {
            (Some(pool), _) => {
                let count = pool.submit(&self.outlet, segment, !is_flush && *run >= LONG_RUN, &mut retired);
                segment.remove_first(count, spent);
                *run += count;
            }
            (None, Some(courier)) if is_flush => courier.flush(segment, spent),
            (None, Some(courier)) => courier.send(segment, spent),
            (None, None) => unreachable!("a batch has one or the other"),
        }
        (*limit, *run) = if is_flush { (FIRST_SEGMENT, 0) } else { (MAX_SEGMENT, *run) };
        if segment.len() == 0 {
            self.since.store(NOTHING_HELD, Ordering::SeqCst);
        }
        drop(open);
    }

    /// Whether a step that cannot be held is to be left out, since an earlier step of its call has failed. Ask after a flush.
    pub(crate) fn skips(&self, step: usize) -> bool {
        self.outlet.skips(step)
    }

    /// Memory that was dropped by this tick is named by no held launch.
    pub(super) fn held_since(&self) -> u64 {
        // A segment moves from the first to the second, so this order cannot miss it.
        let open = self.since.load(Ordering::SeqCst);
        self.courier.as_ref().map_or(open, |courier| open.min(courier.since.load(Ordering::SeqCst)))
    }

    /// Reports the first held launch that the driver has refused.
    pub(super) fn take_failure(&self) -> Result<()> {
        self.outlet.take_failure()
    }

    /// Gives up the chains or the thread, once the stream is flushed for the last time.
    pub(super) fn close(&self) {
        let mut retired = Retired::new();
        lock(&self.open).pool.iter_mut().for_each(|pool| pool.clear(&self.outlet, &mut retired));
        self.courier.iter().for_each(|courier| courier.close());
    }
}
