//! Which of a C program's streams batch. A call names its stream by the driver's handle alone.

use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, PoisonError, RwLock};

use oparg_runtime::{Device, Stream};
use oparg_tensor::{Error, Result};

/// Each with its handle.
static STREAMS: RwLock<Vec<(usize, Arc<Stream>)>> = RwLock::new(Vec::new());
/// Spares the lock in a program that has none.
static IS_ANY: AtomicBool = AtomicBool::new(false);

fn position(streams: &[(usize, Arc<Stream>)], device: Device, raw: *mut c_void) -> Option<usize> {
    streams.iter().position(|(handle, stream)| *handle == raw.addr() && *stream.device() == device)
}

/// Has calls on a stream held back from now on.
///
/// # Safety
/// As for [`Device::wrap_stream`], until [`stop_batching`].
pub unsafe fn start_batching(device: Device, raw: *mut c_void) -> Result<()> {
    let mut streams = STREAMS.write().unwrap_or_else(PoisonError::into_inner);
    if position(&streams, device, raw).is_some() {
        return Err(Error::invalid(format!("the stream {raw:?} of {device} is batching already")));
    }
    // SAFETY: the caller's promise.
    streams.push((raw.addr(), unsafe { device.wrap_stream(raw) }?.into_batching()?.into()));
    IS_ANY.store(true, Ordering::Release);
    Ok(())
}

/// Waits for a batching stream, and makes it a plain one again.
pub fn stop_batching(device: Device, raw: *mut c_void) -> Result<()> {
    let mut streams = STREAMS.write().unwrap_or_else(PoisonError::into_inner);
    let index = position(&streams, device, raw);
    let index = index.ok_or_else(|| Error::invalid(format!("the stream {raw:?} of {device} is not batching")))?;
    let (_, stream) = streams.swap_remove(index);
    IS_ANY.store(!streams.is_empty(), Ordering::Release);
    drop(streams);
    stream.synchronize()
}

#[inline(never)]
fn find(device: Device, raw: *mut c_void) -> Option<Arc<Stream>> {
    let streams = STREAMS.read().unwrap_or_else(PoisonError::into_inner);
    position(&streams, device, raw).map(|index| streams[index].1.clone())
}

/// Lends `work` the stream that has this handle.
///
/// # Safety
/// As for [`Device::wrap_stream_untracked`].
#[inline(always)]
pub unsafe fn with_stream<T>(device: Device, raw: *mut c_void, work: impl FnOnce(&Stream) -> Result<T>) -> Result<T> {
    match IS_ANY.load(Ordering::Acquire).then(|| find(device, raw)).flatten() {
        Some(batching) => work(&batching),
        // SAFETY: the caller's promise.
        None => work(&unsafe { device.wrap_stream_untracked(raw) }?),
    }
}
