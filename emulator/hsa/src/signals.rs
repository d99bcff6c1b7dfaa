//! Signals: the numbers by which HIP and the GPUs wait for each other.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::system::ticks;
use crate::{Answer, Status, lock, succeed};

/// `amd_signal_t`, which HIP also reads directly.
#[derive(Default)]
#[repr(C, align(64))]
pub(crate) struct Signal {
    _kind: u64,
    value: AtomicI64,
    _mailbox: [u64; 2],
    started: AtomicU64,
    ended: AtomicU64,
    is_doorbell: bool,
}

/// How many changes any signal has had. All waiters wake at each.
static CHANGES: Mutex<u64> = Mutex::new(0);
static CHANGED: Condvar = Condvar::new();

pub(crate) fn announce_change() {
    *lock(&CHANGES) += 1;
    CHANGED.notify_all();
}

pub(crate) fn wait_until(mut is_ready: impl FnMut() -> bool) {
    /// Kernels, and HIP itself, can change a signal unannounced.
    const LOOK_AGAIN: Duration = Duration::from_millis(10);
    loop {
        let seen = *lock(&CHANGES);
        if is_ready() {
            return;
        }
        let woken = CHANGED.wait_timeout_while(lock(&CHANGES), LOOK_AGAIN, |changes| *changes == seen);
        drop(woken.unwrap_or_else(PoisonError::into_inner));
    }
}

impl Signal {
    /// It is never freed, since a queue may still be finishing with one that HIP has seen complete.
    pub(crate) fn new(value: i64) -> &'static Self {
        Box::leak(Box::new(Self { value: value.into(), ..Self::default() }))
    }

    /// A queue's signal for the number of its latest packet. Threads that share the queue may ring it out of order, so
    /// it never goes back.
    pub(crate) fn doorbell() -> &'static Self {
        Box::leak(Box::new(Self { value: (-1).into(), is_doorbell: true, ..Self::default() }))
    }

    pub(crate) fn value(&self) -> i64 {
        self.value.load(SeqCst)
    }

    /// Says that work which began at the tick `started` is done.
    pub(crate) fn complete(&self, started: u64) {
        self.started.store(started, SeqCst);
        self.ended.store(ticks(), SeqCst);
        hsa_signal_subtract_relaxed(self, 1);
    }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Condition(u32);

impl Condition {
    pub(crate) fn holds(self, value: i64, bound: i64) -> bool {
        match self.0 {
            0 => value == bound,
            1 => value != bound,
            2 => value < bound,
            _ => value >= bound,
        }
    }
}

succeed!(hsa_signal_destroy hsa_amd_profiling_set_profiler_enabled hsa_amd_profiling_async_copy_enable);

#[unsafe(no_mangle)]
extern "C" fn hsa_signal_create(value: i64, _consumer_count: u32, _consumers: usize, answer: Answer) -> Status {
    answer.give(Signal::new(value))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_signal_create(value: i64, _: u32, _: usize, _attributes: u64, answer: Answer) -> Status {
    answer.give(Signal::new(value))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_signal_load_relaxed(signal: &Signal) -> i64 {
    signal.value()
}

#[unsafe(no_mangle)]
extern "C" fn hsa_signal_silent_store_relaxed(signal: &Signal, value: i64) {
    signal.value.store(value, SeqCst);
}

#[unsafe(no_mangle)]
extern "C" fn hsa_signal_store_screlease(signal: &Signal, value: i64) {
    if signal.is_doorbell {
        signal.value.fetch_max(value, SeqCst);
    } else {
        signal.value.store(value, SeqCst);
    }
    announce_change();
}

#[unsafe(no_mangle)]
extern "C" fn hsa_signal_store_relaxed(signal: &Signal, value: i64) {
    hsa_signal_store_screlease(signal, value);
}

#[unsafe(no_mangle)]
extern "C" fn hsa_signal_add_relaxed(signal: &Signal, amount: i64) {
    signal.value.fetch_add(amount, SeqCst);
    announce_change();
}

#[unsafe(no_mangle)]
extern "C" fn hsa_signal_subtract_relaxed(signal: &Signal, amount: i64) {
    hsa_signal_add_relaxed(signal, -amount);
}

#[unsafe(no_mangle)]
extern "C" fn hsa_signal_wait_scacquire(signal: &Signal, condition: Condition, bound: i64, timeout: u64) -> i64 {
    let (start, mut value) = (Instant::now(), 0);
    wait_until(|| {
        value = signal.value();
        condition.holds(value, bound) || start.elapsed() >= Duration::from_nanos(timeout)
    });
    value
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_profiling_get_async_copy_time(signal: &Signal, answer: Answer) -> Status {
    answer.give([signal.started.load(SeqCst), signal.ended.load(SeqCst)])
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_profiling_get_dispatch_time(_agent: usize, signal: &Signal, answer: Answer) -> Status {
    hsa_amd_profiling_get_async_copy_time(signal, answer)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_doorbell_keeps_the_higher_of_two_stores() {
        let signals = [Signal::doorbell(), Signal::new(-1)];
        for signal in signals {
            hsa_signal_store_screlease(signal, 8);
            hsa_signal_store_relaxed(signal, 7);
        }
        assert_eq!(signals.map(Signal::value), [8, 7]);
    }
}
