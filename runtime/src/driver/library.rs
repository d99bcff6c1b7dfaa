//! Finding and loading vendor libraries at run time.

mod python;
mod search;

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fs;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::path::{Path, PathBuf};
use std::ptr::NonNull;

use libloading::os::unix;
use oparg_tensor::{Error, ErrorKind, Result};

pub use self::python::add_python_path;
pub(crate) use self::search::{CUDA, MPI, NCCL, ROCM, Search, Toolkit};

/// A library that stays loaded until the process ends.
#[derive(Clone, Copy)]
pub(crate) struct Library(*mut c_void);

/// The loader's own words, which `libloading` keeps in the error's source.
pub(crate) fn describe(error: &libloading::Error) -> String {
    std::error::Error::source(error).map_or_else(|| error.to_string(), ToString::to_string)
}

impl Library {
    /// # Safety
    /// Running the file's initialisers must be sound.
    pub(crate) unsafe fn open(file: &Path) -> Option<Self> {
        // SAFETY: the caller's promise.
        unsafe { unix::Library::new(file) }.ok().map(|library| Self(library.into_raw()))
    }

    /// The program, and all that it has loaded for everyone to see.
    pub(crate) fn of_program() -> Self {
        Self(unix::Library::this().into_raw())
    }

    pub(crate) fn symbol(self, name: &str) -> Option<NonNull<c_void>> {
        // SAFETY: the handle came from `into_raw` and is never closed. The symbol is read as a plain address.
        let symbol = unsafe { ManuallyDrop::new(unix::Library::from_raw(self.0)).get::<*mut c_void>(name) };
        NonNull::new(*symbol.ok()?)
    }

    /// The real path of the file that holds `symbol`.
    pub(crate) fn path(self, symbol: &str) -> Option<PathBuf> {
        file_of(self.symbol(symbol)?)
    }
}

pub(crate) fn file_of(symbol: NonNull<c_void>) -> Option<PathBuf> {
    unsafe extern "C" {
        fn dladdr(address: *const c_void, info: *mut [*const c_char; 4]) -> c_int;
    }
    let mut info = [std::ptr::null(); 4];
    // SAFETY: `Dl_info` is four pointers, and on success the first is the file's name.
    let name = unsafe { (dladdr(symbol.as_ptr(), &mut info) != 0).then(|| CStr::from_ptr(info[0])) }?;
    fs::canonicalize(name.to_str().ok()?).ok()
}

/// Finds a function by name.
pub(crate) type Resolver<'a> = &'a dyn Fn(&str) -> Option<NonNull<c_void>>;

pub(crate) fn require(resolve: Resolver<'_>, name: &str) -> Result<NonNull<c_void>> {
    resolve(name).ok_or_else(|| Error::new(ErrorKind::Unavailable, format!("the library is too old: it lacks {name}")))
}

/// Declares a struct of C function pointers, and a `load` that fills it. Where a function has
/// several names, `load` takes the one in the given column.
macro_rules! function_table {
    ($(#[$doc:meta])* $table:ident { $($field:ident [$($name:literal),+] ($($parameter:ty),*) -> $result:ty;)* }) => {
        $(#[$doc])*
        pub(crate) struct $table {
            $(pub $field: unsafe extern "C" fn($($parameter),*) -> $result,)*
        }

        impl $table {
            /// # Safety
            /// Each symbol that `resolve` finds must have the signature declared here.
            pub(crate) unsafe fn load(
                resolve: $crate::driver::library::Resolver<'_>,
                column: usize,
            ) -> oparg_tensor::Result<Self> {
                Ok(Self {$(
                    $field: {
                        type Function = unsafe extern "C" fn($($parameter),*) -> $result;
                        let address = $crate::driver::library::require(resolve, [$($name),+][column])?;
                        // SAFETY: the caller vouches for the signature.
                        unsafe { std::mem::transmute::<std::ptr::NonNull<std::ffi::c_void>, Function>(address) }
                    },
                )*})
            }
        }
    };
}

pub(crate) use function_table;

/// Why a library in `folder` did not load. Where the folder allows no code to run, the loader says only that it
/// "failed to map segment".
pub fn load_failure(folder: &Path, error: &libloading::Error) -> String {
    let reason = describe(error);
    if reason.contains("failed to map segment") && is_mounted_noexec(folder) {
        return format!("{} is mounted noexec, so no code in it can run", folder.display());
    }
    reason
}

fn is_mounted_noexec(folder: &Path) -> bool {
    let Ok(path) = CString::new(folder.as_os_str().as_encoded_bytes()) else { return false };
    let mut mount = MaybeUninit::<libc::statvfs>::uninit();
    // SAFETY: the path is a C string, and a call that succeeds fills `mount`.
    unsafe {
        libc::statvfs(path.as_ptr(), mount.as_mut_ptr()) == 0 && mount.assume_init().f_flag & libc::ST_NOEXEC != 0
    }
}
