//! hipBLASLt's handles. An algorithm that splits k over a workspace keeps counters in one, so two streams cannot share it.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

use oparg_tensor::{Error, ErrorKind, Result};

use super::blaslt::{Functions, Handle, Symbols, symbol};

/// All are made at once, since executing must not allocate.
const HANDLES: usize = 4;
/// A handle takes 25 MiB in ROCm 7.2.
const BYTES_EACH: usize = 32 << 20;

pub(super) struct HipHandles {
    /// Each with the stream that took it.
    handles: Vec<(Handle, OnceLock<usize>)>,
    is_capturing: extern "C" fn(*mut c_void, &mut c_int) -> c_int,
    synchronize: extern "C" fn(usize) -> c_int,
}

impl HipHandles {
    /// `hipblasLtCreate` allocates and clears memory, and ends the process if either fails. So this tries both first.
    ///
    /// # Safety
    /// `file` must be hipBLASLt, whose symbols include those of the HIP that it needs.
    pub(super) unsafe fn find_room(file: Symbols<'_>) -> Result<Self> {
        // SAFETY: the signatures are HIP's.
        let attempt = || unsafe {
            let allocate: extern "C" fn(&mut usize, usize) -> c_int = symbol(file, "hip", "Malloc")?;
            let clear: extern "C" fn(usize, c_int, usize) -> c_int = symbol(file, "hip", "Memset")?;
            let free: extern "C" fn(usize) -> c_int = symbol(file, "hip", "Free")?;
            let forget_failure: extern "C" fn() -> c_int = symbol(file, "hip", "GetLastError")?;
            let (is_capturing, synchronize) =
                (symbol(file, "hip", "StreamIsCapturing")?, symbol(file, "hip", "StreamSynchronize")?);
            let mut block = 0;
            let has_room = allocate(&mut block, HANDLES * BYTES_EACH) == 0 && (clear(block, 0, 1) | free(block)) == 0;
            forget_failure();
            Some(has_room.then_some(Self { handles: Vec::new(), is_capturing, synchronize }))
        };
        let found = attempt().ok_or_else(|| Error::new(ErrorKind::Unavailable, "it does not use HIP"))?;
        found.ok_or_else(|| Error::new(ErrorKind::OutOfMemory, "there is no memory for its handles now"))
    }

    pub(super) fn fill(&mut self, first: Handle, functions: &Functions) {
        let create = |_| {
            let mut handle = Handle::default();
            // SAFETY: the pointer is to a local, and `find_room` has found the memory.
            (unsafe { (functions.create)(&mut handle) } == 0).then_some(handle)
        };
        let handles = [first].into_iter().chain((1..HANDLES).map_while(create));
        self.handles = handles.map(|handle| (handle, OnceLock::new())).collect();
        // The counters are cleared on the default stream, which ours do not wait for.
        (self.synchronize)(0);
    }

    /// The handle that only this stream uses. A captured call has none, since its graph may run on any stream.
    pub(super) fn own(&self, stream: *mut c_void) -> Option<Handle> {
        let mut status = 0;
        let is_eager = (self.is_capturing)(stream, &mut status) == 0 && status == 0;
        let is_own = |owner: &OnceLock<usize>| is_eager && *owner.get_or_init(|| stream.addr()) == stream.addr();
        self.handles.iter().find(|(_, owner)| is_own(owner)).map(|&(handle, _)| handle)
    }
}
