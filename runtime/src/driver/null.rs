//! The real GPU code over driver calls that do nothing. Bundles are made on it.
//!
//! With the `null-device` feature it also has names. `null` measures the runtime's own cost.
//! `null:gfx942` and `null:sm_90` also compile every kernel that is planned for that architecture, which needs no GPU.

use std::ffi::{c_int, c_void};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};

use oparg_tensor::Result;

use super::gpu::{Gpu, Vendor};
use super::info::{base_architecture, max_cluster_blocks};
use super::table::{self, Common, HipOnly, Status};
use super::{Driver, Handle, Target, host};
use crate::{DeviceInfo, Platform};

extern "C" fn succeed() -> Status {
    0
}

/// Hands out addresses that are distinct but name no memory.
extern "C" fn allocate(out: &mut u64, bytes: usize) -> Status {
    static NEXT: AtomicU64 = AtomicU64::new(1 << 32);
    *out = NEXT.fetch_add(bytes.next_multiple_of(256) as u64, Ordering::Relaxed);
    0
}

extern "C" fn allocate_mapped(out: &mut u64, bytes: usize) -> Status {
    *out = vec![0u64; bytes / 8].leak().as_mut_ptr().expose_provenance() as u64;
    0
}

extern "C" fn function_attribute(out: &mut c_int, which: c_int, _: Handle) -> Status {
    *out = if which == table::FUNCTION_MAX_THREADS { 1024 } else { 0 };
    0
}

/// As many blocks as any GPU has threads for, so that no launch is refused here that a real device would take.
extern "C" fn occupancy(out: &mut c_int, _: Handle, threads: c_int) -> Status {
    *out = 2560 / threads;
    0
}

fn resolve(name: &str) -> Option<NonNull<c_void>> {
    NonNull::new(match name {
        "hipMalloc" => allocate as *mut c_void,
        "hipHostMalloc" => allocate_mapped as *mut c_void,
        "hipFuncGetAttribute" => function_attribute as *mut c_void,
        "hipModuleOccupancyMaxActiveBlocksPerMultiprocessor" => occupancy as *mut c_void,
        _ => succeed as *mut c_void,
    })
}

#[cfg(feature = "null-device")]
pub(crate) fn open(architecture: Option<&str>) -> Result<super::Opened> {
    let (info, target) = describe(architecture);
    Ok(super::Opened { driver: driver(&info)?, info, target, toolkit: None })
}

pub(crate) fn describe(architecture: Option<&str>) -> (DeviceInfo, Target) {
    let (platform, target, warp_size) = match architecture {
        None => (Platform::Host, Target::Host, 32),
        Some(name) if name.starts_with("sm_") => (Platform::Nvidia, Target::nvidia(name, u32::MAX), 32),
        Some(name) => (Platform::Amd, Target::Amd(name.into()), if name.starts_with("gfx9") { 64 } else { 32 }),
    };
    let mut info = host::info(warp_size);
    (info.model, info.platform) = ("a driver that does nothing".into(), platform);
    if let Some(name) = architecture {
        info.architecture = base_architecture(name).into();
        info.max_cluster_blocks = max_cluster_blocks(name);
    }
    (info, target)
}

pub(crate) fn driver(info: &DeviceInfo) -> Result<Box<dyn Driver>> {
    // SAFETY: in the C ABIs that we run on, a function may ignore trailing arguments.
    let (calls, hip) = unsafe { (Common::load(&resolve, table::HIP)?, HipOnly::load(&resolve, 0)?) };
    let gpu = Gpu {
        calls,
        vendor: Vendor::Amd { calls: hip, cooperative: None, ordinal: 0 },
        graphs: None,
        max_shared: info.max_shared_memory,
        units_in_multiprocessor: 1,
        waits: Default::default(),
    };
    Ok(Box::new(gpu))
}
