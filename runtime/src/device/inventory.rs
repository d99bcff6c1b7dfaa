//! What this machine has installed, for `oparg doctor`. It is not public API.

use std::ffi::c_int;

use oparg_tensor::Result;

pub use crate::compile::bundle::installed::named_bundles;
pub use crate::compile::disk_cache::unusable_cache_entries;
use crate::driver::Target;
use crate::driver::library::{Search, require};
use crate::driver::open::{CUDA_DRIVER, HIP_RUNTIME};
pub use crate::environment::cache_folder;
use crate::{Device, lock};

/// Looks for a tool, and gives its version and its file.
pub type Probe = fn() -> Result<(String, String)>;

/// The tools that devices need, by name. Looking for one loads it.
pub const TOOLS: [(&str, Probe); 7] = [
    ("HIP runtime", || runtime(&HIP_RUNTIME, "hipRuntimeGetVersion", [10_000_000, 100_000])),
    ("hiprtc", || compiler(&Target::Amd(String::new()))),
    ("hipcc", || Ok(Target::Amd(String::new()).find_toolkit()?.describe())),
    ("CUDA driver", || runtime(&CUDA_DRIVER, "cuDriverGetVersion", [1000, 10])),
    ("NVRTC", || compiler(&Target::Nvidia { architecture: String::new(), cuda_major: u32::MAX })),
    ("nvcc", || Ok(Target::Nvidia { architecture: String::new(), cuda_major: u32::MAX }.find_toolkit()?.describe())),
    ("C++ compiler", || compiler(&Target::Host)),
];

fn compiler(target: &Target) -> Result<(String, String)> {
    Ok(target.find_toolchain()?.describe())
}

/// `major` and `minor` are what those parts are multiplied by in the vendor's version number.
fn runtime(search: &Search<'_>, symbol: &str, [major, minor]: [c_int; 2]) -> Result<(String, String)> {
    let (library, mut version) = (search.open()?, 0);
    let address = require(&|name| library.symbol(name), symbol)?;
    // SAFETY: both vendors' functions have this type.
    let status = unsafe {
        std::mem::transmute::<*mut std::ffi::c_void, unsafe extern "C" fn(&mut c_int) -> c_int>(address.as_ptr())(
            &mut version,
        )
    };
    let version = match status {
        0 => format!("{}.{}", version / major, version % major / minor),
        _ => format!("no version (status {status})"),
    };
    Ok((version, library.path(symbol).unwrap_or_default().display().to_string()))
}

/// For each optional library that a device has looked for: its variable, and its file or why there is none.
pub fn libraries(device: &Device) -> Vec<(String, String)> {
    lock(&device.0.searches).clone().into_iter().collect()
}
