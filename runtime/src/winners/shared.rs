//! The winners that every thread plans by, and the cached plans that a change to them outdates.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock, Weak};

use super::{DeviceClass, Labels, Winners};
use crate::{DeviceInfo, lock};

static WINNERS: RwLock<Winners> = RwLock::new(Winners::new());
/// How often they have changed.
static CHANGES: AtomicU64 = AtomicU64::new(0);
static DEPENDENTS: Mutex<Vec<Weak<dyn Expires>>> = Mutex::new(Vec::new());

/// A plan in which a choice was made.
pub(crate) trait Expires: Send + Sync {
    /// Keeps the cache that holds it from finding it again.
    fn expire(&self);
}

/// Which state of the winners a plan is made by. Take it before the winners themselves.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Revision(u64);

#[inline]
pub(crate) fn revision() -> Revision {
    Revision(CHANGES.load(Ordering::Acquire))
}

pub(crate) fn all() -> Winners {
    WINNERS.read().unwrap_or_else(PoisonError::into_inner).clone()
}

/// A process that has never had a winner takes no lock.
#[inline]
pub(crate) fn labels(info: &DeviceInfo) -> Option<Arc<Labels>> {
    if revision() == Revision(0) {
        return None;
    }
    WINNERS.read().unwrap_or_else(PoisonError::into_inner).labels(&DeviceClass::of(info)).cloned()
}

/// If `change` makes a difference, every plan that depends on the winners expires.
pub(crate) fn change(change: impl FnOnce(&mut Winners)) {
    let mut winners = WINNERS.write().unwrap_or_else(PoisonError::into_inner);
    let before = winners.clone();
    change(&mut winners);
    if *winners == before {
        return;
    }
    let mut dependents = lock(&DEPENDENTS);
    CHANGES.fetch_add(1, Ordering::Release);
    let outdated = std::mem::take(&mut *dependents);
    // This may drop a plan, and with it an author's closures.
    drop((winners, dependents));
    outdated.iter().filter_map(Weak::upgrade).for_each(|plan| plan.expire());
}

/// Has `plan` expire at the first change after `revision`, which may already have come.
pub(crate) fn expire_on_change(plan: &Arc<impl Expires + 'static>, made_by: Revision) {
    let mut dependents = lock(&DEPENDENTS);
    if revision() != made_by {
        return plan.expire();
    }
    if dependents.len() == dependents.capacity() {
        dependents.retain(|plan| plan.strong_count() > 0);
        // So that many more come before the next sweep.
        let live = dependents.len();
        dependents.reserve(live);
    }
    let weak = Arc::downgrade(plan);
    dependents.push(weak);
}
