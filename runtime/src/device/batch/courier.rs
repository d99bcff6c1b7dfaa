//! A thread that makes a batching stream's launches, where there are no driver graphs.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use oparg_tensor::{Error, ErrorKind, Result};

use super::outlet::Outlet;
use super::segment::Segment;
use super::{NOTHING_HELD, Spent, with_spent};
use crate::lock;

/// A caller that gets this many segments ahead launches one itself.
const MAX_WAITING: usize = 15;

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Segment>,
    /// Empty ones, whose buffers are used again.
    spare: Vec<Segment>,
    is_asleep: bool,
    is_closed: bool,
}

pub(super) struct Courier {
    outlet: Arc<Outlet>,
    queue: Mutex<Queue>,
    wake: Condvar,
    /// Whoever holds this launches, so segments keep their order.
    launching: Mutex<()>,
    /// [`Segment::since`] of the oldest that has not been launched in full.
    pub since: AtomicU64,
}

impl Courier {
    pub(super) fn start(outlet: Arc<Outlet>) -> Result<Arc<Self>> {
        let (queue, wake, launching) = Default::default();
        let courier = Arc::new(Self { outlet, queue, wake, launching, since: NOTHING_HELD.into() });
        let own = courier.clone();
        match std::thread::Builder::new().name("oparg-batch".into()).spawn(move || own.serve()) {
            Ok(_) => Ok(courier),
            Err(error) => Err(Error::new(ErrorKind::OutOfMemory, format!("no thread for a batching stream: {error}"))),
        }
    }

    fn serve(&self) {
        loop {
            while with_spent(|spent| self.launch_next(spent)) {}
            let mut queue = lock(&self.queue);
            while queue.waiting.is_empty() {
                if queue.is_closed {
                    return;
                }
                queue.is_asleep = true;
                queue = self.wake.wait(queue).unwrap_or_else(PoisonError::into_inner);
            }
        }
    }

    /// Takes all that is in `segment`. Gives how many now wait, and whether the thread sleeps.
    fn enqueue(&self, segment: &mut Segment) -> (usize, bool) {
        let mut queue = lock(&self.queue);
        let taken = std::mem::replace(segment, queue.spare.pop().unwrap_or_default());
        self.since.fetch_min(taken.since, SeqCst);
        queue.waiting.push_back(taken);
        (queue.waiting.len(), queue.is_asleep)
    }

    /// Has the thread launch all that is in `segment`.
    pub(super) fn send(&self, segment: &mut Segment, spent: &mut Spent) {
        let (waiting, is_asleep) = self.enqueue(segment);
        if is_asleep {
            lock(&self.queue).is_asleep = false;
            self.wake.notify_one();
        }
        if waiting >= MAX_WAITING {
            self.launch_next(spent);
        }
    }

    /// Launches all that waits and then `segment`, on this thread: waking the other would take longer.
    pub(super) fn flush(&self, segment: &mut Segment, spent: &mut Spent) {
        if segment.len() > 0 {
            self.enqueue(segment);
        }
        while self.launch_next(spent) {}
    }

    /// False if none was waiting. Then all that were sent have been launched.
    fn launch_next(&self, spent: &mut Spent) -> bool {
        let _launching = lock(&self.launching);
        let Some(mut segment) = lock(&self.queue).waiting.pop_front() else { return false };
        self.outlet.launch_each(&segment, segment.len());
        segment.remove_first(segment.len(), spent);
        let mut queue = lock(&self.queue);
        self.since.store(queue.waiting.front().map_or(NOTHING_HELD, |next| next.since), SeqCst);
        queue.spare.push(segment);
        true
    }

    pub(super) fn close(&self) {
        lock(&self.queue).is_closed = true;
        self.wake.notify_one();
    }
}
