//! Opening a GPU: loading its driver and reading its properties.

use std::ffi::{CStr, c_int};

use oparg_tensor::{Error, ErrorKind, Result};

use super::gpu::{Gpu, Vendor};
use super::info::max_cluster_blocks;
use super::library::{self, Resolver, Search};
use super::table::{
    self, Common, CudaOnly, CudaParameters, Graphs, HipCooperative, HipOnly, HipProperties, HipPropertyBytes,
};
use super::{Handle, Opened, Target};
use crate::environment::{switch, variable};
use crate::{DeviceInfo, Platform};

pub(crate) const HIP_RUNTIME: Search<'_> = Search {
    variable: "OPARG_HIP_LIBRARY",
    names: &["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", "libamdhip64.so"],
    toolkit: library::ROCM,
};
pub(crate) const CUDA_DRIVER: Search<'_> =
    Search { variable: "OPARG_CUDA_LIBRARY", names: &["libcuda.so.1"], toolkit: library::CUDA };

fn unavailable(message: String) -> Error {
    Error::new(ErrorKind::Unavailable, message)
}

fn text(bytes: &[u8]) -> String {
    CStr::from_bytes_until_nul(bytes).unwrap_or_default().to_string_lossy().into_owned()
}

pub(crate) fn hip(ordinal: c_int) -> Result<Opened> {
    #[cfg(feature = "hip-sys")]
    let resolve = super::linked::symbol;
    #[cfg(not(feature = "hip-sys"))]
    let resolve = {
        let library = HIP_RUNTIME.open()?;
        move |name: &str| library.symbol(name)
    };
    // SAFETY: the symbols are HIP's, and the tables follow its headers.
    let (calls, hip, graphs, properties) = unsafe {
        let layout = usize::from(HipProperties::load(&resolve, 0).is_err());
        let graphs = switch("OPARG_DRIVER_GRAPHS", false)?.then(|| Graphs::load(&resolve, table::HIP)).transpose()?;
        (
            Common::load(&resolve, table::HIP)?,
            HipOnly::load(&resolve, 0)?,
            graphs,
            (HipProperties::load(&resolve, layout)?, layout),
        )
    };
    // SAFETY: as above.
    let cooperative = unsafe { HipCooperative::load(&resolve, 0) }.ok();
    let mut gpu = Gpu {
        calls,
        vendor: Vendor::Amd { calls: hip, cooperative, ordinal },
        graphs,
        max_shared: 0,
        units_in_multiprocessor: 1,
        waits: Default::default(),
    };
    let device = find_device(&gpu, ordinal, "AMD")?;

    let mut bytes = HipPropertyBytes([0; _]);
    // SAFETY: the buffer is larger than either layout of the struct.
    gpu.check("describe the device", unsafe { (properties.0.get)(&mut bytes, ordinal) })?;
    // With its features, as in `gfx90a:sramecc+:xnack-`, which the compiler wants too.
    let target_id = text(&bytes.0[table::HIP_ARCH_NAME_OFFSET[properties.1]..]);
    let architecture = target_id.split(':').next().unwrap_or_default().to_owned();
    let mut info = describe(&mut gpu, device, Platform::Amd, architecture)?;
    if counts_pairs(&info.architecture) {
        gpu.units_in_multiprocessor = 2;
        info.multiprocessors *= 2;
    }
    let target = Target::Amd(target_id);
    Ok(Opened { info, driver: Box::new(gpu), target, toolkit: Some(library::ROCM) })
}

/// From gfx10 on, HIP takes two compute units for one multiprocessor, unless a variable of its own says not to.
fn counts_pairs(architecture: &str) -> bool {
    let is_turned_off = variable("GPU_ENABLE_WGP_MODE").is_some_and(|value| value == "0" || value == "false");
    architecture.starts_with("gfx1") && !is_turned_off
}

pub(crate) fn cuda(ordinal: c_int) -> Result<Opened> {
    let library = CUDA_DRIVER.open().map_err(|error| error.context("the NVIDIA driver is missing"))?;
    let resolve: Resolver<'_> = &|name| library.symbol(name);
    // SAFETY: the symbols are the CUDA driver's, and the tables follow its header.
    let mut gpu = unsafe {
        let (calls, parameters) = (CudaOnly::load(resolve, 0)?, CudaParameters::load(resolve, 0).ok());
        Gpu {
            calls: Common::load(resolve, table::CUDA)?,
            vendor: Vendor::Nvidia { calls, parameters, context: Handle(0), launches_early: false },
            graphs: switch("OPARG_DRIVER_GRAPHS", true)?.then(|| Graphs::load(resolve, table::CUDA)).transpose()?,
            max_shared: 0,
            units_in_multiprocessor: 1,
            waits: Default::default(),
        }
    };
    let device = find_device(&gpu, ordinal, "NVIDIA")?;
    let [major, minor] = table::CUDA_COMPUTE_CAPABILITY.map(|which| attribute(&gpu, device, which));
    let (major, minor, mut version) = (major?, minor?, 0);
    let info = describe(&mut gpu, device, Platform::Nvidia, format!("sm_{major}{minor}"))?;
    // The context comes last, so that no failure leaves it held.
    let mut status = 0;
    if let Vendor::Nvidia { calls, context, launches_early, .. } = &mut gpu.vendor {
        *launches_early = switch("OPARG_EARLY_LAUNCH", true)? && major >= 9;
        // SAFETY: the pointers are valid. The primary context is the one that the CUDA runtime uses.
        unsafe {
            (calls.driver_version)(&mut version);
            status = (calls.retain_primary_context)(context, device);
        }
    }
    gpu.check("create a context", status)?;
    let target = Target::nvidia(&info.architecture, version as u32 / 1000);
    Ok(Opened { info, driver: Box::new(gpu), target, toolkit: Some(library::CUDA) })
}

/// Starts the driver and returns its handle for the device.
fn find_device(gpu: &Gpu, ordinal: c_int, vendor: &str) -> Result<c_int> {
    let (mut count, mut device) = (0, 0);
    // SAFETY: the pointer is to a local.
    let status = unsafe {
        match (gpu.calls.init)(0) {
            0 => (gpu.calls.device_count)(&mut count),
            failed => failed,
        }
    };
    if let Err(error) = gpu.check("start", status) {
        let cause = if status == table::ERROR_NO_DEVICE { "there is no" } else { "there is no usable" };
        return Err(unavailable(format!("{cause} {vendor} GPU, or its kernel driver is not loaded: {error}")));
    }
    if ordinal >= count {
        return Err(unavailable(format!("there is no {vendor} GPU number {ordinal}: the driver reports {count}")));
    }
    // SAFETY: the pointer is to a local.
    gpu.check("open the device", unsafe { (gpu.calls.device_get)(&mut device, ordinal) })?;
    Ok(device)
}

fn attribute(gpu: &Gpu, device: c_int, which: c_int) -> Result<usize> {
    let mut value = 0;
    // SAFETY: the pointer is to a local.
    gpu.check("describe the device", unsafe { (gpu.calls.device_attribute)(&mut value, which, device) })?;
    // Some HIP releases report an unsigned limit, which then reads as negative.
    Ok((value as u32).min(i32::MAX as u32) as usize)
}

fn describe(gpu: &mut Gpu, device: c_int, platform: Platform, architecture: String) -> Result<DeviceInfo> {
    let column = gpu.column();
    let one = |which: [c_int; 2]| attribute(gpu, device, which[column]);
    let three = |which: [[c_int; 3]; 2]| -> Result<[usize; 3]> {
        let [x, y, z] = which[column].map(|axis| attribute(gpu, device, axis));
        Ok([x?, y?, z?])
    };
    let (mut name, mut total_memory) = ([0u8; 256], 0);
    // SAFETY: the pointer is to a local.
    gpu.check("describe the device", unsafe { (gpu.calls.total_memory)(&mut total_memory, device) })?;
    // SAFETY: the buffer has the stated length.
    gpu.check("name the device", unsafe { (gpu.calls.device_name)(name.as_mut_ptr().cast(), 255, device) })?;
    let info = DeviceInfo {
        model: text(&name),
        platform,
        max_cluster_blocks: max_cluster_blocks(&architecture),
        launches_cooperatively: one(table::COOPERATIVE_LAUNCH)? != 0
            && !matches!(gpu.vendor, Vendor::Amd { cooperative: None, .. }),
        architecture,
        warp_size: one(table::WARP_SIZE)?,
        multiprocessors: one(table::MULTIPROCESSORS)?,
        max_threads_per_block: one(table::MAX_THREADS)?,
        max_shared_memory: one(table::MAX_SHARED)?,
        max_block: three(table::MAX_BLOCK)?,
        max_grid: three(table::MAX_GRID)?,
        total_memory,
    };
    gpu.max_shared = info.max_shared_memory;
    Ok(info)
}
