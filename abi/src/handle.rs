//! Opaque pointers that know their kind.

use std::any::TypeId;
use std::ffi::c_void;
use std::mem::MaybeUninit;

use oparg_tensor::{Error, ErrorKind, Result};

use crate::pointers::null;

/// What a handle can hold.
pub trait Held: Sized + 'static {
    /// Its type in C.
    const NAME: &'static str;

    /// Memory for a handle.
    fn take_memory() -> Box<MaybeUninit<Handle<Self>>> {
        Box::new_uninit()
    }

    /// Takes back what [`Held::take_memory`] gave.
    fn return_memory(memory: Box<MaybeUninit<Handle<Self>>>) {
        drop(memory);
    }
}

/// Its address marks the live handles of this copy of the crate; another library has another.
static LIVE: u8 = 0;

#[repr(C)]
struct Tag {
    live: *const u8,
    kind: TypeId,
    name: &'static str,
}

/// A value that C owns.
#[repr(C)]
pub struct Handle<T> {
    tag: Tag,
    value: T,
}

impl<T: Held> Handle<T> {
    /// Hands a value to C.
    #[inline]
    pub fn create(value: T) -> *mut Self {
        let tag = Tag { live: &raw const LIVE, kind: TypeId::of::<T>(), name: T::NAME };
        Box::into_raw(Box::write(T::take_memory(), Self { tag, value }))
    }

    /// The value, if the handle is of this kind.
    ///
    /// # Safety
    /// `handle` is null, or leads to eight readable bytes. If it is a handle, it lives and is not changed for `'a`.
    #[inline]
    pub unsafe fn try_get<'a>(handle: *const Self) -> Option<&'a T> {
        // SAFETY: the caller's promise, and the tag says that it holds a `T`.
        unsafe { tag(handle.cast()).filter(|tag| tag.kind == TypeId::of::<T>()).map(|_| &(*handle).value) }
    }

    /// As [`Handle::try_get`], with an error that names the argument.
    ///
    /// # Safety
    /// The same.
    #[inline]
    pub unsafe fn get<'a>(handle: *const Self, name: &str) -> Result<&'a T> {
        // SAFETY: the caller's promise.
        unsafe { Self::try_get(handle).ok_or_else(|| Self::refuse(handle, name, &format!("an {}", T::NAME))) }
    }

    /// As [`Handle::get`].
    ///
    /// # Safety
    /// The same, and nothing else uses the handle for `'a`.
    #[inline]
    pub unsafe fn get_mut<'a>(handle: *mut Self, name: &str) -> Result<&'a mut T> {
        // SAFETY: the caller's promise, and `get` checks the kind.
        unsafe { Self::get(handle, name).map(drop).map(|()| &mut (*handle).value) }
    }

    /// Drops the value and frees the handle.
    ///
    /// # Safety
    /// As for [`Handle::get_mut`], for ever.
    #[inline]
    pub unsafe fn destroy(handle: *mut Self, name: &str) -> Result<()> {
        // SAFETY: the caller's promise, `get` checks the kind, and `create` made it from a box.
        unsafe {
            Self::get(handle, name)?;
            // A second destroy is then noticed, unless the memory was reused.
            (&raw mut (*handle).tag.live).write_volatile(std::ptr::null());
            (&raw mut (*handle).value).drop_in_place();
            T::return_memory(Box::from_raw(handle.cast()));
        }
        Ok(())
    }

    /// The error for a handle that is not what is `expected`.
    ///
    /// # Safety
    /// As for [`Handle::try_get`].
    #[cold]
    pub unsafe fn refuse(handle: *const Self, name: &str, expected: &str) -> Error {
        if handle.is_null() {
            return null(name);
        }
        // SAFETY: the caller's promise.
        let found = unsafe { tag(handle.cast()) }
            .map_or("no live handle of this library".into(), |tag| format!("an {}", tag.name));
        Error::new(ErrorKind::WrongType, format!("`{name}` must be {expected}, but is {found}"))
    }
}

/// # Safety
/// As for [`Handle::try_get`].
#[inline]
unsafe fn tag<'a>(handle: *const c_void) -> Option<&'a Tag> {
    let tag = handle.cast::<Tag>();
    // SAFETY: the first word can be read, and if it is the mark then a whole tag is there.
    unsafe { (!tag.is_null() && tag.is_aligned() && (*tag).live == &raw const LIVE).then(|| &*tag) }
}
