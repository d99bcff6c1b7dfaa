//! NCCL, and RCCL, which has the same interface.

use std::ffi::{CStr, c_char, c_int};
use std::sync::OnceLock;

use oparg_tensor::{DataType, Error, ErrorKind, Result};

use super::Handle;
use super::library::{NCCL, ROCM, Search, function_table};
use crate::Platform;

pub(crate) const ID_BYTES: usize = 128;

#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Id(pub [u8; ID_BYTES]);

/// What a communicator that does not block says of work that it has not queued yet.
pub(crate) const IN_PROGRESS: c_int = 7;

pub(crate) const SUM: c_int = 0;
pub(crate) const PRODUCT: c_int = 1;
pub(crate) const MAX: c_int = 2;
pub(crate) const MIN: c_int = 3;
pub(crate) const AVERAGE: c_int = 4;

pub(crate) const BYTE: c_int = 1;

pub(crate) fn dtype_code(dtype: DataType) -> Option<c_int> {
    Some(match dtype {
        DataType::I8 => 0,
        DataType::U8 => BYTE,
        DataType::I32 => 2,
        DataType::I64 => 4,
        DataType::F16 => 6,
        DataType::F32 => 7,
        DataType::F64 => 8,
        DataType::BF16 => 9,
        _ => return None,
    })
}

function_table! {
    /// A transfer's last two arguments are the communicator and the stream.
    Calls {
        error_string ["ncclGetErrorString"] (c_int) -> *const c_char;
        new_id ["ncclGetUniqueId"] (*mut Id) -> c_int;
        join ["ncclCommInitRank"] (*mut Handle, c_int, Id, c_int) -> c_int;
        size ["ncclCommCount"] (Handle, *mut c_int) -> c_int;
        rank ["ncclCommUserRank"] (Handle, *mut c_int) -> c_int;
        ordinal ["ncclCommCuDevice"] (Handle, *mut c_int) -> c_int;
        status ["ncclCommGetAsyncError"] (Handle, *mut c_int) -> c_int;
        abort ["ncclCommAbort"] (Handle) -> c_int;
        destroy ["ncclCommDestroy"] (Handle) -> c_int;
        all_reduce ["ncclAllReduce"] (u64, u64, usize, c_int, c_int, Handle, Handle) -> c_int;
        reduce_scatter ["ncclReduceScatter"] (u64, u64, usize, c_int, c_int, Handle, Handle) -> c_int;
        all_gather ["ncclAllGather"] (u64, u64, usize, c_int, Handle, Handle) -> c_int;
        broadcast ["ncclBroadcast"] (u64, u64, usize, c_int, c_int, Handle, Handle) -> c_int;
        send ["ncclSend"] (u64, usize, c_int, c_int, Handle, Handle) -> c_int;
        receive ["ncclRecv"] (u64, usize, c_int, c_int, Handle, Handle) -> c_int;
        start_group ["ncclGroupStart"] () -> c_int;
        end_group ["ncclGroupEnd"] () -> c_int;
    }
}

pub(crate) struct Nccl {
    name: &'static str,
    pub calls: Calls,
}

impl Nccl {
    /// The library of this vendor.
    pub(crate) fn of(platform: Platform) -> Result<&'static Self> {
        static LOADED: [OnceLock<Nccl>; 2] = [const { OnceLock::new() }; _];
        let (loaded, name, variable, names, toolkit) = match platform {
            Platform::Amd => (&LOADED[0], "RCCL", "OPARG_RCCL_LIBRARY", ["librccl.so.1", "librccl.so"], ROCM),
            _ => (&LOADED[1], "NCCL", "OPARG_NCCL_LIBRARY", ["libnccl.so.2", "libnccl.so"], NCCL),
        };
        if let Some(nccl) = loaded.get() {
            return Ok(nccl);
        }
        let search = Search { variable, names: &names, toolkit };
        // SAFETY: the signatures are those of `nccl.h` and `rccl.h`.
        let calls = search.find(|library| unsafe { Calls::load(&|symbol| library.symbol(symbol), 0) })?;
        Ok(loaded.get_or_init(|| Self { name, calls }))
    }

    #[inline]
    pub(crate) fn check(&self, action: &str, status: c_int) -> Result<()> {
        if status == 0 { Ok(()) } else { Err(self.error(action, status)) }
    }

    #[cold]
    fn error(&self, action: &str, status: c_int) -> Error {
        // SAFETY: it takes any code, and gives a static string.
        let text = unsafe { CStr::from_ptr((self.calls.error_string)(status)) }.to_string_lossy();
        Error::new(ErrorKind::Driver, format!("{} failed to {action}: {text} ({status})", self.name))
    }
}
