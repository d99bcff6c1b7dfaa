//! liboparg. `include/oparg.h` is made from these files by `tests/generated.rs`, so the comments on the exported
//! functions are for C programmers.
//!
//! Each of them trusts its caller to keep to that header: a pointer is null or valid, a handle is not used after or
//! while it is destroyed, and memory and streams are the device's. Safety notes call this "the header's rules".

mod arguments;
mod batching;
mod calls;
mod communicators;
mod device;
mod executor;
mod generated;
mod graph;
mod tuning;
mod typed;
mod warm_up;

use std::ffi::c_char;
use std::ptr::null_mut;

use oparg::Result;
use oparg_abi::internal::{Handle, Held, Status, guard, last_error, out};

/// The library's OPARG_ABI_VERSION. It has all that this header declares if opargGetAbiVersion() >= OPARG_ABI_VERSION.
#[unsafe(no_mangle)]
extern "C" fn opargGetAbiVersion() -> u32 {
    2
}

/// The message of this thread's last failure, or "". It lasts until the next failure.
#[unsafe(no_mangle)]
extern "C" fn opargGetLastError() -> *const c_char {
    last_error()
}

/// The body of a function that creates a handle.
///
/// # Safety
/// `handle` is null or can be written.
unsafe fn create<T: Held>(handle: *mut *mut Handle<T>, name: &str, make: impl FnOnce() -> Result<T>) -> Status {
    guard(|| {
        // SAFETY: the caller's promise.
        let handle = unsafe { out(handle, null_mut(), name) }?;
        *handle = Handle::create(make()?);
        Ok(())
    })
}

/// The body of a function that destroys a handle.
///
/// # Safety
/// As for [`Handle::destroy`].
unsafe fn destroy<T: Held>(handle: *mut Handle<T>, name: &str) -> Status {
    // SAFETY: the caller's promise.
    guard(|| unsafe { Handle::destroy(handle, name) })
}
