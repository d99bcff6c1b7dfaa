//! The instructions of an AMD kernel, from comgr, the library that hiprtc is built on.

use std::path::{Path, PathBuf};

use object::{Object, ObjectSection, ObjectSymbol};
use oparg_emulator::Disassembler;
use oparg_tensor::{Error, ErrorKind, Result};

use crate::driver::{Binary, Target, elf};

const NO_COMGR: &str = "there is no libamd_comgr beside hiprtc";

fn machine_code(binary: &Binary) -> Option<&[u8]> {
    let file = elf(&binary.image).ok()?;
    let symbol = file.symbol_by_name(&binary.symbol)?;
    file.section_by_index(symbol.section_index()?).ok()?.data_range(symbol.address(), symbol.size()).ok()?
}

/// The file of the comgr that belongs to hiprtc's file.
pub(super) fn comgr_beside(hiprtc: &Path) -> Option<PathBuf> {
    let is_rocm_7 = hiprtc.to_string_lossy().contains("libhiprtc.so.7");
    let names = ["libamd_comgr.so.2", "libamd_comgr.so.3", "libamd_comgr.so"];
    names[usize::from(is_rocm_7)..].iter().map(|name| hiprtc.with_file_name(name)).find(|file| file.exists())
}

/// The file of the comgr under the hiprtc that compiles for an architecture.
pub(crate) fn find_comgr(architecture: &str) -> Result<PathBuf> {
    let (_, hiprtc) = Target::Amd(architecture.into()).find_toolchain()?.describe();
    comgr_beside(hiprtc.as_ref()).ok_or_else(|| Error::new(ErrorKind::Unavailable, NO_COMGR))
}

/// `hiprtc` is the file of that library.
pub(super) fn disassemble(binary: &Binary, architecture: &str, hiprtc: &Path) -> Result<String> {
    let failure = |reason: &str| Error::new(ErrorKind::Unavailable, format!("cannot disassemble the kernel: {reason}"));
    let comgr = comgr_beside(hiprtc).ok_or_else(|| failure(NO_COMGR))?;
    let disassembler = Disassembler::new(architecture, &comgr).map_err(|error| failure(&error.to_string()))?;
    let code = machine_code(binary).ok_or_else(|| failure("the binary lacks its code"))?;
    Ok(format!("{}:\n{}", binary.symbol, disassembler.listing(code)))
}
