//! Host kernels that are built to report their use of shared memory, so that a missing barrier is found.

use std::cell::RefCell;
use std::sync::Arc;

use super::{Function, scan};
use crate::driver::host::races::FOUND;

/// What a host kernel does before each access to memory. See `oparg/host/watch.h`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Watch {
    Nothing,
    /// Its warp keeps in step at volatile shared memory.
    Lockstep,
    /// As well, it reports each access.
    Races,
}

impl Watch {
    pub(super) fn flags<'f>(self) -> &'f [&'f str] {
        match self {
            Self::Nothing => &[],
            Self::Lockstep => &["-DOPARG_WATCHED"],
            // Optimising could move a read to before the test that guards it.
            Self::Races => &["-DOPARG_WATCHED", "-DOPARG_REPORT_ACCESSES", "-Og"],
        }
    }

    /// What a kernel needs to give a GPU's result.
    pub(super) fn needed_by<'t>(texts: impl Iterator<Item = &'t str>, warp_size: usize) -> Self {
        let texts: Vec<_> = texts.collect();
        let has_volatile_data = |text: &&str| {
            let after = || scan::words(text).skip(1);
            text.contains("volatile")
                && scan::words(text).zip(after()).any(|(before, word)| word == "volatile" && !before.contains("asm"))
        };
        let has_shared = || texts.iter().any(|text| text.contains("__shared__") || text.contains("HIP_DYNAMIC_SHARED"));
        if warp_size > 1 && texts.iter().any(has_volatile_data) && has_shared() {
            Self::Lockstep
        } else {
            Self::Nothing
        }
    }
}

thread_local! {
    /// Inside [`find_races`], the watched kernels that this thread has planned.
    static WATCHED: RefCell<Option<Vec<Arc<Function>>>> = const { RefCell::new(None) };
}

#[inline]
pub(crate) fn is_finding_races() -> bool {
    WATCHED.try_with(|watched| watched.borrow().is_some()).unwrap_or(false)
}

pub(super) fn note(function: &Arc<Function>) {
    WATCHED.with_borrow_mut(|watched| watched.iter_mut().for_each(|watched| watched.push(function.clone())));
}

/// What [`find_races`] saw.
#[derive(Debug)]
pub enum Races {
    /// No host kernel with shared memory was planned, so the plans are ordinary ones.
    NothingToWatch,
    /// Some were, and no two threads clashed.
    NoneFound,
    /// The first clash, with the kernel's name.
    Found(String),
}

/// Runs `work`, in which host kernels with shared memory are planned in a slow form that looks for races. Clear the
/// plan cache before and after. `work` must not unwind.
pub fn find_races<T>(work: impl FnOnce() -> T) -> (T, Races) {
    WATCHED.set(Some(Vec::new()));
    FOUND.take();
    let outcome = work();
    let watched = WATCHED.take().unwrap_or_default();
    let first = FOUND.take().into_iter().find_map(|(handle, race)| {
        let function = watched.iter().find(|function| function.loaded.handle == handle)?;
        Some(format!("kernel `{}` has a race, as a missing barrier gives: {race}", function.name))
    });
    (outcome, first.map_or(if watched.is_empty() { Races::NothingToWatch } else { Races::NoneFound }, Races::Found))
}
