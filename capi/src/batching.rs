//! Batching.

use std::ffi::c_void;

use oparg::Stream;
use oparg_abi::internal::{Handle, Status, guard, start_batching, stop_batching, with_stream};

use crate::device::OpargDevice;

/// From now on, calls on this stream are checked at once but held back, and go to the driver many at a time.
/// Call opargFlush before anything but this library uses the stream or the calls' memory. The stream must live until
/// opargFinishBatching.
#[unsafe(no_mangle)]
unsafe extern "C" fn opargStartBatching(device: *const OpargDevice, stream: *mut c_void) -> Status {
    // SAFETY: the header's rules.
    guard(|| unsafe { start_batching(Handle::get(device, "device")?.device, stream) })
}

/// Submits a stream's held calls, and reports the first that the driver has refused. It does not wait for them.
#[unsafe(no_mangle)]
unsafe extern "C" fn opargFlush(device: *const OpargDevice, stream: *mut c_void) -> Status {
    // SAFETY: the header's rules.
    guard(|| unsafe { with_stream(Handle::get(device, "device")?.device, stream, Stream::flush) })
}

/// Waits for a batching stream, and makes it a plain one again, even if it reports a failure.
#[unsafe(no_mangle)]
unsafe extern "C" fn opargFinishBatching(device: *const OpargDevice, stream: *mut c_void) -> Status {
    // SAFETY: the header's rules.
    guard(|| stop_batching(unsafe { Handle::get(device, "device") }?.device, stream))
}
