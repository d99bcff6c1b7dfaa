//! The instructions of an AMD kernel, from comgr, the library that hiprtc is built on.

use std::ffi::{CStr, CString, c_char, c_int};
use std::path::Path;

use object::{Object, ObjectSection, ObjectSymbol};
use oparg_tensor::{Error, ErrorKind, Result};

use crate::driver::library::{describe, function_table};
use crate::driver::{Binary, elf};

type Read = extern "C" fn(u64, *mut u8, u64, &mut Listing<'_>) -> u64;
type Print = extern "C" fn(*const c_char, &mut Listing<'_>);
type Annotate = extern "C" fn(u64, &mut Listing<'_>);

function_table! {
    Calls {
        create ["amd_comgr_create_disassembly_info"] (*const c_char, Read, Print, Annotate, *mut u64) -> c_int;
        next ["amd_comgr_disassemble_instruction"] (u64, u64, &mut Listing<'_>, *mut u64) -> c_int;
        destroy ["amd_comgr_destroy_disassembly_info"] (u64) -> c_int;
    }
}

/// Addresses count from the kernel's start.
pub(crate) struct Listing<'c> {
    code: &'c [u8],
    text: String,
}

extern "C" fn read(address: u64, to: *mut u8, size: u64, listing: &mut Listing<'_>) -> u64 {
    let rest = listing.code.get(address as usize..).unwrap_or_default();
    let count = rest.len().min(size as usize);
    // SAFETY: comgr gives room for `size` bytes.
    unsafe { to.copy_from(rest.as_ptr(), count) };
    count as u64
}

extern "C" fn print(instruction: *const c_char, listing: &mut Listing<'_>) {
    // SAFETY: comgr gives a C string.
    listing.text += &unsafe { CStr::from_ptr(instruction) }.to_string_lossy();
}

extern "C" fn annotate(target: u64, listing: &mut Listing<'_>) {
    listing.text += &format!(" ; to {target:x}");
}

fn machine_code(binary: &Binary) -> Option<&[u8]> {
    let file = elf(&binary.image).ok()?;
    let symbol = file.symbol_by_name(&binary.symbol)?;
    file.section_by_index(symbol.section_index()?).ok()?.data_range(symbol.address(), symbol.size()).ok()?
}

/// `hiprtc` is the file of that library.
pub(super) fn disassemble(binary: &Binary, architecture: &str, hiprtc: &Path) -> Result<String> {
    let failure = |reason: &str| Error::new(ErrorKind::Unavailable, format!("cannot disassemble the kernel: {reason}"));
    // SAFETY: it is part of the ROCm that is already loaded.
    let open = |name| unsafe { libloading::Library::new(hiprtc.with_file_name(name)) };
    let library = open("libamd_comgr.so.3").or_else(|_| open("libamd_comgr.so.2"));
    let library = library.map_err(|error| failure(&describe(&error)))?;
    // SAFETY: each symbol is read as a plain address, and the table follows comgr's header.
    let calls = unsafe { Calls::load(&|name| std::ptr::NonNull::new(*library.get(name).ok()?), 0) }?;

    let code = machine_code(binary).ok_or_else(|| failure("the binary lacks its code"))?;
    let instruction_set = CString::new(format!("amdgcn-amd-amdhsa--{architecture}")).unwrap_or_default();
    let (mut listing, mut handle) = (Listing { code, text: format!("{}:\n", binary.symbol) }, 0);
    // SAFETY: the callbacks have comgr's types, and the pointer is to a local.
    if unsafe { (calls.create)(instruction_set.as_ptr(), read, print, annotate, &mut handle) } != 0 {
        return Err(failure("comgr does not know the architecture"));
    }
    let mut address = 0;
    while address < code.len() as u64 {
        let mut size = 0;
        listing.text += &format!("{address:6x}");
        // SAFETY: the handle is live, and the callbacks get the listing that they expect.
        if unsafe { (calls.next)(handle, address, &mut listing, &mut size) } != 0 {
            // Every instruction is a whole number of words.
            size = 4;
            listing.text += "\t(unknown)";
        }
        listing.text += "\n";
        address += size;
    }
    // SAFETY: this is the handle's last use.
    unsafe { (calls.destroy)(handle) };
    Ok(listing.text)
}
