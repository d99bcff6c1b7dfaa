//! Moving a tensor's elements between the host and its device.

use oparg_tensor::internal::{Allocation, Memory, Storage, binding};
use oparg_tensor::{Geometry, Result, Tensor};

use crate::device::State;
use crate::driver::Direction;
use crate::{Device, Stream};

impl Device {
    fn transfers(&self) -> Result<&'static Stream> {
        if let Some(stream) = self.0.transfers.get() {
            return Ok(stream);
        }
        let stream = self.stream()?;
        Ok(self.0.transfers.get_or_init(|| stream))
    }

    /// Zeroes a fresh contiguous tensor, and waits.
    pub(crate) fn clear(&self, tensor: &Tensor) -> Result<()> {
        let (binding, stream) = (binding(tensor), self.transfers()?);
        if !tensor.is_empty() {
            // SAFETY: the range is the tensor's, which outlives the wait below.
            unsafe { self.driver().zero(binding.start, (binding.end - binding.start) as usize, stream.handle) }?;
        }
        self.finish_transfer(tensor, stream)
    }

    fn finish_transfer(&self, tensor: &Tensor, stream: &Stream) -> Result<()> {
        // After a failed wait the work may still be running, so the memory must not be reused yet.
        let stamp = |_: &_| binding(tensor).storage.iter().for_each(|storage| storage.stamp(stream.track.bit));
        self.driver().synchronize(stream.handle).inspect_err(stamp)
    }

    /// Copies between a contiguous tensor and the host, and waits.
    ///
    /// # Safety
    /// `host` is the address of `bytes` bytes of host memory, which is the tensor's size.
    unsafe fn transfer(&self, tensor: &Tensor, host: usize, bytes: usize, direction: Direction) -> Result<()> {
        let (stream, own, host) = (self.transfers()?, binding(tensor).start, host as u64);
        let (to, from) = if matches!(direction, Direction::ToHost) { (host, own) } else { (own, host) };
        if bytes != 0 {
            // SAFETY: the caller's ranges outlive the wait below.
            unsafe { self.driver().copy(to, from, bytes, direction, stream.handle) }?;
        }
        self.finish_transfer(tensor, stream)
    }

    fn wait_for_users(&self, tensor: &Tensor) -> Result<()> {
        self.0.progress.wait(self.driver(), binding(tensor).storage.as_ref().map_or(0, Storage::streams))
    }

    fn packed_like(&self, tensor: &Tensor) -> Result<Tensor> {
        self.uninitialized(Geometry::contiguous(tensor.dtype(), tensor.dims())?)
    }
}

impl Memory for State {
    fn device_name(&'static self) -> &'static str {
        &self.name
    }

    fn read(&'static self, tensor: &Tensor, bytes: &mut [u8]) -> Result<()> {
        let device = Device(self);
        device.wait_for_users(tensor)?;
        if !tensor.is_contiguous() {
            let packed = device.packed_like(tensor)?;
            device.transfers()?.copy(tensor, &packed)?;
            return self.read(&packed, bytes);
        }
        // SAFETY: `bytes` has the size of the contiguous tensor.
        unsafe { device.transfer(tensor, bytes.as_mut_ptr().expose_provenance(), bytes.len(), Direction::ToHost) }
    }

    fn write(&'static self, tensor: &Tensor, bytes: &[u8]) -> Result<()> {
        let device = Device(self);
        device.wait_for_users(tensor)?;
        if !tensor.is_contiguous() {
            let packed = device.packed_like(tensor)?;
            self.write(&packed, bytes)?;
            device.transfers()?.copy(&packed, tensor)?;
            return device.wait_for_users(&packed);
        }
        // SAFETY: `bytes` has the size of the contiguous tensor.
        unsafe { device.transfer(tensor, bytes.as_ptr().expose_provenance(), bytes.len(), Direction::ToDevice) }
    }

    fn release(&'static self, allocation: Allocation, streams: u64) {
        self.allocator.release(self, allocation, streams);
    }
}
