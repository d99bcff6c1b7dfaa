//! Instructions as text, from comgr, the library that hiprtc is built on.

use std::ffi::{CStr, CString, c_char, c_int};
use std::path::Path;
use std::sync::Mutex;

use crate::{Error, ErrorKind, Result, lock};

type Read = extern "C" fn(u64, *mut u8, u64, &mut Request<'_>) -> u64;
type Print = extern "C" fn(*const c_char, &mut Request<'_>);
type Annotate = extern "C" fn(u64, &mut Request<'_>);
type Create = unsafe extern "C" fn(*const c_char, Read, Print, Annotate, *mut u64) -> c_int;
type Next = unsafe extern "C" fn(u64, u64, &mut Request<'_>, *mut u64) -> c_int;
type Destroy = unsafe extern "C" fn(u64) -> c_int;

struct Request<'c> {
    code: &'c [u8],
    text: String,
    target: Option<u64>,
}

extern "C" fn read(address: u64, to: *mut u8, size: u64, request: &mut Request<'_>) -> u64 {
    let rest = request.code.get(address as usize..).unwrap_or_default();
    let count = rest.len().min(size as usize);
    // SAFETY: comgr gives room for `size` bytes.
    unsafe { to.copy_from(rest.as_ptr(), count) };
    count as u64
}

extern "C" fn print(instruction: *const c_char, request: &mut Request<'_>) {
    // SAFETY: comgr gives a C string.
    request.text = unsafe { CStr::from_ptr(instruction) }.to_string_lossy().trim().into();
}

extern "C" fn annotate(target: u64, request: &mut Request<'_>) {
    request.target = Some(target);
}

/// comgr's disassembler for one architecture, which need not be one that can be emulated.
pub struct Disassembler {
    handle: Mutex<u64>,
    next: Next,
    destroy: Destroy,
}

pub(crate) struct Line {
    pub text: String,
    pub size: usize,
    /// Where a branch goes.
    target: Option<u64>,
}

impl Disassembler {
    /// `comgr` is the file of that library, which stays loaded.
    pub fn new(architecture: &str, comgr: &Path) -> Result<Self> {
        let unavailable = |message| Error::new(ErrorKind::Unavailable, message);
        let cannot_load = |error: libloading::Error| {
            let reason = std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string);
            unavailable(format!("could not load comgr: {reason}"))
        };
        // SAFETY: the caller names comgr, whose functions have these types. It is never unloaded.
        let (create, next, destroy) = unsafe {
            let library = std::mem::ManuallyDrop::new(libloading::Library::new(comgr).map_err(cannot_load)?);
            (
                *library.get::<Create>("amd_comgr_create_disassembly_info").map_err(cannot_load)?,
                *library.get::<Next>("amd_comgr_disassemble_instruction").map_err(cannot_load)?,
                *library.get::<Destroy>("amd_comgr_destroy_disassembly_info").map_err(cannot_load)?,
            )
        };
        let instruction_set = CString::new(format!("amdgcn-amd-amdhsa--{architecture}")).unwrap_or_default();
        let mut handle = 0;
        // SAFETY: the callbacks have comgr's types, and the pointer is to a local.
        if unsafe { create(instruction_set.as_ptr(), read, print, annotate, &mut handle) } != 0 {
            return Err(unavailable(format!("{} does not know {architecture}; a newer ROCm may", comgr.display())));
        }
        Ok(Self { handle: Mutex::new(handle), next, destroy })
    }

    /// The instruction that starts `offset` bytes into `code`, if those bytes are one.
    pub(crate) fn line(&self, code: &[u8], offset: usize) -> Option<Line> {
        let (mut request, mut size) = (Request { code, text: String::new(), target: None }, 0);
        // SAFETY: the handle is live and held, and the callbacks get the request that they expect.
        let status = unsafe { (self.next)(*lock(&self.handle), offset as u64, &mut request, &mut size) };
        (status == 0 && size > 0).then_some(Line { text: request.text, size: size as usize, target: request.target })
    }

    /// One line for each instruction of `code`, after its offset.
    pub fn listing(&self, code: &[u8]) -> String {
        let (mut listing, mut offset) = (String::new(), 0);
        while offset < code.len() {
            // Every instruction is a whole number of words.
            let line = self.line(code, offset).unwrap_or(Line { text: "(unknown)".into(), size: 4, target: None });
            let target = line.target.map(|target| format!(" ; to {target:x}")).unwrap_or_default();
            listing += &format!("{offset:6x}\t{}{target}\n", line.text);
            offset += line.size;
        }
        listing
    }
}

impl Drop for Disassembler {
    fn drop(&mut self) {
        // SAFETY: this is the handle's last use.
        unsafe { (self.destroy)(*lock(&self.handle)) };
    }
}
