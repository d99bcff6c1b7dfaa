//! The architectures that a run-time compiler knows.

use std::ffi::{CStr, c_char, c_int};
use std::path::Path;

use oparg_tensor::Result;

use super::disassembly::comgr_beside;
use crate::driver::library::{Library, function_table};

function_table! {
    Comgr {
        count ["amd_comgr_get_isa_count"] (&mut usize) -> c_int;
        name ["amd_comgr_get_isa_name"] (usize, &mut *const c_char) -> c_int;
    }
}

function_table! {
    Nvrtc {
        count ["nvrtcGetNumSupportedArchs"] (&mut c_int) -> c_int;
        numbers ["nvrtcGetSupportedArchs"] (*mut c_int) -> c_int;
    }
}

/// From the comgr beside hiprtc's file, if there is one. That stays loaded, so hiprtc then takes it and no other.
pub(super) fn of_hiprtc(file: &Path) -> Option<Vec<String>> {
    let mut count = 0;
    // SAFETY: it is part of the ROCm that is loaded. The table follows its header, and each name is a static C string.
    unsafe {
        let library = Library::open(&comgr_beside(file)?)?;
        let calls = Comgr::load(&|name| library.symbol(name), 0).ok()?;
        (calls.count)(&mut count);
        let name = |index| {
            let mut name = c"".as_ptr();
            (calls.name)(index, &mut name);
            CStr::from_ptr(name).to_string_lossy().trim_start_matches("amdgcn-amd-amdhsa--").to_owned()
        };
        Some((0..count).map(name).collect())
    }
}

pub(super) fn of_nvrtc(library: Library) -> Result<Vec<String>> {
    let mut count = 0;
    // SAFETY: the table follows NVRTC's header, and the array has the length that it asks for.
    unsafe {
        let calls = Nvrtc::load(&|name| library.symbol(name), 0)?;
        (calls.count)(&mut count);
        let mut numbers = vec![0; count as usize];
        (calls.numbers)(numbers.as_mut_ptr());
        Ok(numbers.iter().map(|number| format!("sm_{number}")).collect())
    }
}
