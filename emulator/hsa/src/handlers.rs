//! The functions that HIP wants called when a signal reaches a value.

use std::sync::{Mutex, Once};
use std::thread;

use crate::signals::{Condition, Signal, announce_change, wait_until};
use crate::{Status, UserData, lock};

/// Says whether it is to be asked again.
type Watch = Box<dyn Fn() -> bool + Send>;

/// Locked while handlers run.
static WATCHES: Mutex<Vec<Watch>> = Mutex::new(Vec::new());
/// Kept apart, since a handler may add another.
static NEW_WATCHES: Mutex<Vec<Watch>> = Mutex::new(Vec::new());

/// Waits for a handler that is running, and calls each whose condition holds.
pub(crate) extern "C" fn call_those_due() {
    let mut watches = lock(&WATCHES);
    watches.append(&mut lock(&NEW_WATCHES));
    watches.retain(|watch| watch());
}

/// Waits for a handler that is running. The others are never called.
pub(crate) fn forget_all() {
    let mut watches = lock(&WATCHES);
    watches.clear();
    lock(&NEW_WATCHES).clear();
}

/// Has `handler` called when the condition holds, until it returns false. As in HSA, one thread calls them in turn.
#[unsafe(no_mangle)]
extern "C" fn hsa_amd_signal_async_handler(
    signal: &'static Signal,
    condition: Condition,
    bound: i64,
    handler: extern "C" fn(i64, UserData) -> bool,
    data: UserData,
) -> Status {
    static WATCHER: Once = Once::new();
    WATCHER.call_once(|| {
        thread::spawn(|| {
            wait_until(|| {
                call_those_due();
                false
            });
        });
    });
    lock(&NEW_WATCHES).push(Box::new(move || {
        let value = signal.value();
        !condition.holds(value, bound) || handler(value, data)
    }));
    announce_change();
    Status::SUCCESS
}
