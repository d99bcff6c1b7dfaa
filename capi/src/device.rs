//! Devices and memory.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_void};
use std::ptr::{null, null_mut, with_exposed_provenance_mut};
use std::sync::{Mutex, MutexGuard, PoisonError};

use oparg::{DataType, Device, Error, Geometry, Result, Stream, Tensor};
use oparg_abi::internal::{Handle, Held, Status, c_string, device_named, guard, items, out, text, with_stream};

use crate::{create, destroy};

pub(crate) struct Opened {
    pub device: Device,
    name: CString,
}

impl Held for Opened {
    const NAME: &'static str = "opargDevice";
}

pub(crate) type OpargDevice = Handle<Opened>;

/// What `opargMalloc` gave, by device and address.
fn blocks() -> MutexGuard<'static, BTreeMap<(&'static str, u64), Tensor>> {
    static BLOCKS: Mutex<BTreeMap<(&str, u64), Tensor>> = Mutex::new(BTreeMap::new());
    BLOCKS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Opens "hip:N", "cuda:N", "host", or "auto": the first GPU, or else the host. "" is what OPARG_DEVICE names, or auto.
#[unsafe(no_mangle)]
unsafe extern "C" fn opargCreateDevice(name: *const c_char, device: *mut *mut OpargDevice) -> Status {
    // SAFETY: the header's rules.
    unsafe {
        create(device, "device", || {
            let device = device_named(text(name, "name")?)?;
            Ok(Opened { device, name: c_string(device.name()) })
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn opargDestroyDevice(device: *mut OpargDevice) -> Status {
    // SAFETY: the header's rules.
    unsafe { destroy(device, "device") }
}

/// Which device it is, such as "cuda:0". The text lasts as long as the handle.
#[unsafe(no_mangle)]
unsafe extern "C" fn opargGetDeviceName(device: *const OpargDevice, name: *mut *const c_char) -> Status {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        let name = out(name, null(), "name")?;
        *name = Handle::get(device, "device")?.name.as_ptr();
        Ok(())
    })
}

/// Waits for a stream, and reports what only a kernel could see, such as an index out of range, on any of the device's.
#[unsafe(no_mangle)]
unsafe extern "C" fn opargSynchronize(device: *const OpargDevice, stream: *mut c_void) -> Status {
    // SAFETY: the header's rules.
    guard(|| unsafe { waited(device, stream).map(drop) })
}

/// # Safety
/// The header's rules.
unsafe fn waited(device: *const OpargDevice, stream: *mut c_void) -> Result<Device> {
    // SAFETY: the caller's promise.
    unsafe {
        let device = Handle::get(device, "device")?.device;
        with_stream(device, stream, Stream::synchronize).map(|()| device)
    }
}

/// Device memory that is fit for any tensor or workspace, for programs with no GPU toolkit. 0 bytes give NULL.
#[unsafe(no_mangle)]
unsafe extern "C" fn opargMalloc(device: *const OpargDevice, bytes: usize, memory: *mut *mut c_void) -> Status {
    guard(|| {
        // SAFETY: the header's rules.
        let (memory, device) = unsafe { (out(memory, null_mut(), "memory")?, Handle::get(device, "device")?.device) };
        let block = device.uninitialized(Geometry::contiguous(DataType::U8, &[bytes])?)?;
        if let Some(address) = block.address().filter(|_| bytes != 0) {
            blocks().insert((device.name(), address), block);
            *memory = with_exposed_provenance_mut(address as usize);
        }
        Ok(())
    })
}

/// Frees what opargMalloc gave, NULL included. It does not wait: all work that uses the memory must be done.
#[unsafe(no_mangle)]
unsafe extern "C" fn opargFree(device: *const OpargDevice, memory: *mut c_void) -> Status {
    guard(|| {
        // SAFETY: the header's rules.
        let device = unsafe { Handle::get(device, "device") }?.device;
        let block = blocks().remove(&(device.name(), memory.addr() as u64));
        if block.is_none() && !memory.is_null() {
            return Err(Error::invalid(format!("`memory` must be from opargMalloc on {device}, but is {memory:?}")));
        }
        Ok(())
    })
}

/// # Safety
/// As for `Device::wrap_untracked`.
unsafe fn bytes_at(device: Device, start: *const c_void, bytes: usize, name: &str) -> Result<Tensor> {
    let geometry = Geometry::contiguous(DataType::U8, &[bytes])?;
    // SAFETY: the caller's promise.
    let tensor = unsafe { device.wrap_untracked(start.expose_provenance() as u64, geometry) };
    tensor.map_err(|error| error.context(format_args!("`{name}`")))
}

/// Does opargSynchronize, and then copies from the host. The copy is done when it returns.
#[unsafe(no_mangle)]
unsafe extern "C" fn opargCopyToDevice(
    device: *const OpargDevice,
    to: *mut c_void,
    from: *const c_void,
    bytes: usize,
    stream: *mut c_void,
) -> Status {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        bytes_at(waited(device, stream)?, to, bytes, "to")?.write_bytes(items(from.cast(), bytes, "from")?)
    })
}

/// Does opargSynchronize, and then copies to the host. The copy is done when it returns.
#[unsafe(no_mangle)]
unsafe extern "C" fn opargCopyFromDevice(
    device: *const OpargDevice,
    to: *mut c_void,
    from: *const c_void,
    bytes: usize,
    stream: *mut c_void,
) -> Status {
    // SAFETY: the header's rules, and `to` is not null unless there is nothing to copy.
    guard(|| unsafe {
        if to.is_null() && bytes != 0 {
            return Err(Error::invalid("`to` must not be null"));
        }
        let read = bytes_at(waited(device, stream)?, from, bytes, "from")?.to_bytes()?;
        read.as_ptr().copy_to(to.cast(), bytes);
        Ok(())
    })
}
