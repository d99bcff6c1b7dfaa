//! Tuning.

use std::cell::RefCell;
use std::ffi::{CString, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null;

use oparg::{Error, Result, Tuning};
use oparg_abi::internal::{Status, c_string, c_text, guard};

thread_local! {
    static STARTED: RefCell<Option<Tuning>> = const { RefCell::new(None) };
    static REPORT: RefCell<CString> = RefCell::default();
}

/// # Safety
/// `path` is null or a C string, which outlives the result.
unsafe fn path_at<'p>(path: *const c_char) -> Result<&'p Path> {
    // SAFETY: the caller's promise.
    Ok(OsStr::from_bytes(unsafe { c_text(path, "path") }?.to_bytes()).as_ref())
}

/// Has phase one on this thread time the candidates of each choice that has no winner, on copies of its tensors, whose
/// memory must then be valid. All threads use the winners. Those in the file at `path` are loaded, and new ones are
/// added to it. NULL means the file in OPARG_TUNING_FILE, if any. See docs/tuning.md.
#[unsafe(no_mangle)]
unsafe extern "C" fn opargStartTuning(path: *const c_char) -> Status {
    guard(|| {
        // SAFETY: the header's rules.
        let path = (!path.is_null()).then(|| unsafe { path_at(path) }).transpose()?;
        STARTED.set(Some(Tuning::start(path)?));
        Ok(())
    })
}

/// Ends this thread's tuning. Unless `report` is NULL it gets a table of each choice, which lasts until the next call.
#[unsafe(no_mangle)]
unsafe extern "C" fn opargFinishTuning(report: *mut *const c_char) -> Status {
    guard(|| {
        let mut unwanted = null();
        // SAFETY: the header's rules.
        let report = unsafe { report.as_mut() }.unwrap_or(&mut unwanted);
        *report = null();
        let tuning = STARTED.take().ok_or_else(|| Error::invalid("this thread is not tuning"))?;
        REPORT.set(c_string(&tuning.finish().iter().map(|choice| format!("{choice}\n")).collect::<String>()));
        *report = REPORT.with_borrow(|text| text.as_ptr());
        Ok(())
    })
}

/// Has every thread plan by the winners in a tuning file. It measures nothing, and never writes the file.
#[unsafe(no_mangle)]
unsafe extern "C" fn opargLoadTuning(path: *const c_char) -> Status {
    // SAFETY: the header's rules.
    guard(|| Tuning::load(unsafe { path_at(path) }?))
}
