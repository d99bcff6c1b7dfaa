//! Errors that only a kernel can see, such as an index out of range.
//!
//! Each stream has a page of host memory that its kernels can write to, with a cell for each
//! distinct message. Whoever waits for the stream looks at the page.

use std::ptr::with_exposed_provenance;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI64, Ordering};

use oparg_tensor::{Error, Result};

use crate::driver::Driver;
use crate::lock;

/// Whether it was raised, and the offending value.
type Cell = [AtomicI64; 2];

const CELLS: usize = 1024;

/// The op and message of each cell.
static MESSAGES: Mutex<Vec<(&str, &str)>> = Mutex::new(Vec::new());

/// The pages of untracked streams.
static UNTRACKED: Mutex<Vec<FaultPage>> = Mutex::new(Vec::new());

type Check = Box<dyn Fn() -> Result<()> + Send>;

/// Each takes the faults of another copy of the runtime, whose kernels run on this one's streams.
static OTHER_RUNTIMES: Mutex<Vec<Check>> = Mutex::new(Vec::new());

/// Has every wait call `check`, and report its error.
pub fn watch_faults(check: impl Fn() -> Result<()> + Send + 'static) {
    lock(&OTHER_RUNTIMES).push(Box::new(check));
}

/// Reports the first fault that a kernel has raised so far on any untracked stream.
pub fn take_untracked_faults() -> Result<()> {
    lock(&UNTRACKED).iter().try_for_each(|page| page.take())
}

/// The offset in every page of the cell for this message.
pub(crate) fn cell_offset(op: &'static str, message: &'static str) -> Result<usize> {
    let mut messages = lock(&MESSAGES);
    let index = messages.iter().position(|&known| known == (op, message)).unwrap_or(messages.len());
    if index == CELLS {
        return Err(Error::invalid(format!("a process can have at most {CELLS} distinct fault messages")));
    }
    if index == messages.len() {
        messages.push((op, message));
    }
    Ok(index * size_of::<Cell>())
}

#[derive(Clone, Copy)]
pub(crate) struct FaultPage(&'static [Cell; CELLS]);

impl FaultPage {
    pub(super) fn new(driver: &dyn Driver) -> Result<Self> {
        let page =
            with_exposed_provenance::<[Cell; CELLS]>(driver.allocate_mapped(size_of::<[Cell; CELLS]>())? as usize);
        // SAFETY: the memory is the host's, aligned, of this size, and never freed.
        unsafe {
            page.cast_mut().write_bytes(0, 1);
            Ok(Self(&*page))
        }
    }

    #[cold]
    pub(super) fn untracked(driver: &dyn Driver) -> Result<Self> {
        Self::new(driver).inspect(|&page| lock(&UNTRACKED).push(page))
    }

    #[inline]
    pub(crate) fn address(self) -> u64 {
        std::ptr::from_ref(self.0).expose_provenance() as u64
    }

    /// Reports the first fault that was raised, and clears them all.
    pub(crate) fn take(self) -> Result<()> {
        self.take_own().and_then(|()| lock(&OTHER_RUNTIMES).iter().try_for_each(|check| check()))
    }

    /// As [`FaultPage::take`], but it leaves those of other runtimes.
    pub(crate) fn take_own(self) -> Result<()> {
        let mut result = Ok(());
        for ((op, message), [raised, value]) in lock(&MESSAGES).iter().zip(self.0) {
            if raised.load(Ordering::Relaxed) != 0 && raised.swap(0, Ordering::Acquire) != 0 && result.is_ok() {
                result = Err(Error::invalid(format!("{op}: {message}, found {}", value.load(Ordering::Relaxed))));
            }
        }
        result
    }
}
