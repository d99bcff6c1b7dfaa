//! Warming up.

use std::cell::RefCell;

use oparg::{Error, WarmUp};
use oparg_abi::internal::{Status, guard};

thread_local! {
    static STARTED: RefCell<Option<WarmUp>> = const { RefCell::new(None) };
}

/// Has this thread's calls only planned, while the kernels that they need compile on all cores. Until
/// opargFinishWarmUp, phase two of those calls does nothing, and their workspace sizes mean nothing. After it, their
/// executors can only be destroyed. See docs/running.md.
#[unsafe(no_mangle)]
extern "C" fn opargStartWarmUp() -> Status {
    guard(|| {
        STARTED.set(Some(WarmUp::start()?));
        Ok(())
    })
}

/// Ends this thread's warm-up, and waits until every kernel is loaded. It fails as the first kernel that failed did.
#[unsafe(no_mangle)]
extern "C" fn opargFinishWarmUp() -> Status {
    guard(|| STARTED.take().ok_or_else(|| Error::invalid("this thread is not warming up"))?.finish())
}
