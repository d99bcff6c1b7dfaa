//! Names a host or AMD kernel that takes the process down, since no error can be returned from that.

use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Mutex, MutexGuard};

use crate::lock;

const SIGNALS: [c_int; 6] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGABRT];

/// What the handler prints. Whoever swaps it out owns it.
static MESSAGE: AtomicPtr<String> = AtomicPtr::new(null_mut());

/// While this lives, a fatal signal names the step before it ends the process.
pub(super) struct Notice {
    previous: [libc::sigaction; SIGNALS.len()],
    /// A kernel runs on many threads, so only one at a time can be blamed.
    _turn: MutexGuard<'static, ()>,
}

impl Notice {
    pub(super) fn post(step: &str) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = lock(&TURN);
        let message = format!("oparg: {step}: it trapped, or touched memory that it does not own\n");
        MESSAGE.store(Box::into_raw(Box::new(message)), Ordering::Release);
        // SAFETY: zeros are a valid `sigaction`, and the handler makes only calls that are safe in one.
        let previous = SIGNALS.map(|signal| unsafe {
            let [mut action, mut previous]: [libc::sigaction; 2] = std::mem::zeroed();
            action.sa_sigaction = announce as extern "C" fn(c_int) as libc::sighandler_t;
            action.sa_flags = libc::SA_ONSTACK;
            libc::sigaction(signal, &action, &mut previous);
            previous
        });
        Self { previous, _turn: turn }
    }
}

extern "C" fn announce(signal: c_int) {
    // SAFETY: the message is this call's alone once swapped out, and all these calls are async-signal-safe.
    unsafe {
        match MESSAGE.swap(null_mut(), Ordering::Acquire).as_ref() {
            Some(message) => _ = libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len()),
            // Another thread of the kernel is printing it.
            None => _ = libc::sleep(1),
        }
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

impl Drop for Notice {
    fn drop(&mut self) {
        for (signal, previous) in SIGNALS.into_iter().zip(&self.previous) {
            // SAFETY: this is the action that `post` replaced.
            unsafe { libc::sigaction(signal, previous, null_mut()) };
        }
        let message = MESSAGE.swap(null_mut(), Ordering::Acquire);
        if !message.is_null() {
            // SAFETY: it is the box that `post` made, and no handler took it.
            drop(unsafe { Box::from_raw(message) });
        }
    }
}
