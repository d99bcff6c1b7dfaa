//! The winners that every thread plans by.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, PoisonError, RwLock};

use super::{DeviceClass, Labels, Winners};
use crate::DeviceInfo;

static WINNERS: RwLock<Winners> = RwLock::new(Winners::new());
/// How often they have changed.
static CHANGES: AtomicU64 = AtomicU64::new(0);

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
    if *winners != before {
        CHANGES.fetch_add(1, Ordering::Release);
    }
}
