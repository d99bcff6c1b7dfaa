//! Errors and panics as a status and a message for each thread.

use std::any::Any;
use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};

use oparg_tensor::{Error, ErrorKind, Result};

/// `opargStatus`.
pub type Status = i32;

const SUCCESS: Status = 0;
const INTERNAL: Status = 9;
const KINDS: [(Status, ErrorKind); 8] = [
    (1, ErrorKind::InvalidArgument),
    (2, ErrorKind::WrongType),
    (3, ErrorKind::InvalidLaunch),
    (4, ErrorKind::Compile),
    (5, ErrorKind::Unavailable),
    (6, ErrorKind::OutOfMemory),
    (7, ErrorKind::Driver),
    (8, ErrorKind::Unsupported),
];

thread_local! {
    static MESSAGE: RefCell<CString> = RefCell::default();
    /// Serves once `MESSAGE` is destroyed, which is before `atexit` handlers and C++'s static destructors run.
    static LATE_MESSAGE: ManuallyDrop<RefCell<Option<CString>>> = const { ManuallyDrop::new(RefCell::new(None)) };
}

/// Runs the body of a C function.
#[inline(always)]
pub fn guard(body: impl FnOnce() -> Result<()>) -> Status {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => SUCCESS,
        Ok(Err(error)) => failed(error),
        Err(payload) => panicked(payload),
    }
}

#[cold]
fn failed(error: Error) -> Status {
    set_last_error(&error.to_string());
    KINDS.iter().find(|&&(_, kind)| kind == error.kind()).map_or(INTERNAL, |&(status, _)| status)
}

#[cold]
fn panicked(payload: Box<dyn Any + Send>) -> Status {
    let message = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
    set_last_error(&format!("a panic, which is a bug in oparg or in the op: {}", message.unwrap_or("no message")));
    if message.is_none() {
        // Its `Drop` could panic again.
        std::mem::forget(payload);
    }
    INTERNAL
}

/// The text with any NUL written out.
pub fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

fn set_last_error(message: &str) {
    if MESSAGE.try_with(|last| last.replace(c_string(message))).is_err() {
        LATE_MESSAGE.with(|last| last.replace(Some(c_string(message))));
    }
}

/// The message of this thread's last failure. It lasts until the next.
pub extern "C" fn last_error() -> *const c_char {
    let late = |_| LATE_MESSAGE.with(|last| last.borrow().as_deref().unwrap_or(c"").as_ptr());
    MESSAGE.try_with(|last| last.borrow().as_ptr()).unwrap_or_else(late)
}

/// The inverse of [`guard`], for a status from another library.
pub(crate) fn result_of(status: Status, message: impl FnOnce() -> String) -> Result<()> {
    if status == SUCCESS {
        return Ok(());
    }
    let kind = KINDS.iter().find(|&&(known, _)| known == status).map_or(ErrorKind::Driver, |&(_, kind)| kind);
    Err(Error::new(kind, message()))
}
