//! The memory that an emulated kernel may touch.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;

thread_local! {
    /// The tensors and temporaries of the step that this thread is launching.
    static STEP: RefCell<Vec<Range<u64>>> = const { RefCell::new(Vec::new()) };
}

/// While it lives, this thread's emulated launches are held to some tensors.
pub(crate) struct Confinement(Vec<Range<u64>>);

impl Confinement {
    pub(crate) fn to(tensors: impl Iterator<Item = Range<u64>>) -> Self {
        Self(STEP.replace(tensors.filter(|tensor| !tensor.is_empty()).collect()))
    }
}

impl Drop for Confinement {
    fn drop(&mut self) {
        STEP.set(std::mem::take(&mut self.0));
    }
}

pub(super) fn step_tensors() -> Vec<Range<u64>> {
    STEP.with_borrow(Vec::clone)
}

/// The part of each block that is in use: its end, by its start.
#[derive(Default)]
pub(super) struct Allocations(BTreeMap<u64, u64>);

impl Allocations {
    pub(super) fn set(&mut self, address: u64, bytes: usize) {
        if bytes == 0 {
            self.0.remove(&address);
        } else {
            self.0.insert(address, address + bytes as u64);
        }
    }

    /// The range that holds `address`, or else the nearest tensor below it.
    ///
    /// An allocation that holds any of the step's `tensors` counts only where they are. Any other counts whole, since
    /// a kernel may reach it through a pointer that it reads.
    pub(super) fn around(&self, address: u64, tensors: &[Range<u64>]) -> Option<Range<u64>> {
        let nearest = tensors.iter().filter(|tensor| tensor.start <= address).max_by_key(|tensor| tensor.end).cloned();
        if nearest.as_ref().is_some_and(|tensor| tensor.contains(&address)) {
            return nearest;
        }
        let allocation = self.0.range(..=address).next_back().map(|(&start, &end)| start..end);
        let is_apart = |all: &Range<u64>| all.contains(&address) && !tensors.iter().any(|one| all.contains(&one.start));
        allocation.filter(is_apart).or(nearest)
    }
}
