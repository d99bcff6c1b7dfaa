//! Pointers from C, with all checked that can be.

use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;

use oparg_tensor::{Error, Result};

#[cold]
pub(crate) fn null(name: &str) -> Error {
    Error::invalid(format!("`{name}` must not be null"))
}

/// An array, which may be null if it is empty.
///
/// # Safety
/// Unless it is null, `pointer` leads to `count` values that stay unchanged for `'a`.
#[inline]
pub unsafe fn items<'a, T>(pointer: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    if pointer.is_null() {
        return Err(null(name));
    }
    if !pointer.is_aligned() || count > isize::MAX as usize / size_of::<T>() {
        return Err(Error::invalid(format!("`{name}` cannot be {count} elements at {pointer:?}")));
    }
    // SAFETY: the caller's promise, and the checks above.
    Ok(unsafe { std::slice::from_raw_parts(pointer, count) })
}

/// A string.
///
/// # Safety
/// Unless it is null, `pointer` leads to a C string that stays unchanged for `'a`.
pub unsafe fn c_text<'a>(pointer: *const c_char, name: &str) -> Result<&'a CStr> {
    // SAFETY: the caller's promise.
    if pointer.is_null() { Err(null(name)) } else { Ok(unsafe { CStr::from_ptr(pointer) }) }
}

/// A string of UTF-8.
///
/// # Safety
/// As for [`c_text`].
pub unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Result<&'a str> {
    // SAFETY: the caller's promise.
    let text = unsafe { c_text(pointer, name) }?;
    text.to_str().map_err(|_| Error::invalid(format!("`{name}` must be UTF-8, but is {text:?}")))
}

/// The place for a result, set to `blank` so that a failure leaves nothing stale there.
///
/// # Safety
/// Unless it is null, `pointer` can be written for `'a`.
#[inline]
pub unsafe fn out<'a, T>(pointer: *mut T, blank: T, name: &str) -> Result<&'a mut T> {
    // SAFETY: the caller's promise.
    unsafe { pointer.cast::<MaybeUninit<T>>().as_mut() }.map(|place| place.write(blank)).ok_or_else(|| null(name))
}
