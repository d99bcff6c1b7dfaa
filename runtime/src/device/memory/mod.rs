//! Device memory: making tensors, and knowing when dropped memory is free.

pub(crate) mod allocator;
pub(crate) mod faults;
pub(crate) mod progress;
mod transfer;

use std::any::Any;

use oparg_tensor::internal::{Allocation, Source, Storage, VECTOR_ALIGNMENT, binding, tensor_at};
use oparg_tensor::{DataType, Element, Error, Geometry, Result, Tensor};

pub use self::allocator::MemoryStats;
use crate::Device;

/// Scratch memory for one execution at a time. Its contents cannot be read.
#[derive(Clone, Debug, Default)]
pub struct Workspace(pub(crate) Option<Tensor>);

impl Workspace {
    /// Uses a tensor's bytes. It must be contiguous and start at a multiple of 16.
    pub fn from_tensor(tensor: &Tensor) -> Result<Self> {
        let binding = binding(tensor);
        if binding.storage.is_none() || !binding.aligned || !tensor.is_contiguous() {
            return Err(Error::invalid(format!(
                "a workspace must be contiguous memory aligned to {VECTOR_ALIGNMENT} bytes, found {tensor:?}"
            )));
        }
        Ok(Self(Some(tensor.clone()).filter(|tensor| !tensor.is_empty())))
    }

    /// In bytes.
    #[inline]
    pub fn size(&self) -> usize {
        self.0.as_ref().map(binding).map_or(0, |binding| (binding.end - binding.start) as usize)
    }

    #[inline]
    pub(crate) fn address(&self) -> u64 {
        self.0.as_ref().map_or(0, |tensor| binding(tensor).start)
    }
}

impl Device {
    /// A workspace of `bytes` bytes. Size 0 costs nothing.
    #[inline]
    pub fn alloc(&self, bytes: usize) -> Result<Workspace> {
        self.workspace_for(bytes, 0)
    }

    #[inline]
    pub(crate) fn workspace_for(&self, bytes: usize, stream: u64) -> Result<Workspace> {
        if bytes == 0 {
            return Ok(Workspace(None));
        }
        Ok(Workspace(Some(self.tensor_for(Geometry::contiguous(DataType::U8, &[bytes])?, stream)?)))
    }

    /// A contiguous tensor of zeros.
    pub fn zeros(&self, dtype: DataType, dims: &[usize]) -> Result<Tensor> {
        let tensor = self.uninitialized(Geometry::contiguous(dtype, dims)?)?;
        self.clear(&tensor)?;
        Ok(tensor)
    }

    /// A contiguous tensor of `values`, in row-major order.
    pub fn tensor<T: Element>(&self, dims: &[usize], values: &[T]) -> Result<Tensor> {
        self.tensor_from_bytes(T::DTYPE, dims, bytemuck::cast_slice(values))
    }

    /// As [`Device::tensor`], for any dtype.
    pub fn tensor_from_bytes(&self, dtype: DataType, dims: &[usize], bytes: &[u8]) -> Result<Tensor> {
        let geometry = Geometry::contiguous(dtype, dims)?;
        if bytes.len() != dtype.bytes(geometry.len()) {
            let given = bytes.len() * 8 / dtype.bits();
            return Err(Error::invalid(format!(
                "{geometry} has {} elements, but {given} were given ({} bytes)",
                geometry.len(),
                bytes.len()
            )));
        }
        let tensor = self.uninitialized(geometry)?;
        tensor.write_bytes(bytes)?;
        Ok(tensor)
    }

    /// A tensor of any geometry that may show the bytes of an earlier one.
    pub fn uninitialized(&self, geometry: Geometry) -> Result<Tensor> {
        self.tensor_for(geometry, 0)
    }

    /// An uninitialised tensor whose first use will be on the stream with the bit `stream`.
    pub(crate) fn tensor_for(&self, geometry: Geometry, stream: u64) -> Result<Tensor> {
        let bytes = geometry.dtype().bytes(geometry.span());
        let allocation = self.0.allocator.allocate(self.0, bytes, stream)?;
        let address = allocation.address;
        // SAFETY: the allocator hands the block out once, until it is released.
        tensor_at(geometry, unsafe { Storage::new(self.0, allocation, stream) }, address)
    }

    /// A tensor over memory that someone else allocated. `owner` is dropped once the tensor and its
    /// views are gone and every stream that used them has passed that point.
    ///
    /// # Safety
    /// The span of `geometry` at `address` must be memory of this device that stays valid until
    /// `owner` is dropped. On a host device, it must be initialised, and nothing but this device may
    /// touch it during a call that uses the tensor.
    pub unsafe fn wrap(&self, address: u64, geometry: Geometry, owner: impl Any + Send) -> Result<Tensor> {
        let bytes = foreign_bytes(address, &geometry)?;
        // SAFETY: the caller vouches for the range.
        tensor_at(
            geometry,
            unsafe { Storage::new(self.0, Allocation { address, bytes, source: Source::Foreign(Box::new(owner)) }, 0) },
            address,
        )
    }

    /// As [`Device::wrap`] with no owner, for memory that comes anew with each call: it allocates nothing.
    ///
    /// # Safety
    /// As for [`Device::wrap`], but the memory must stay valid until all work that uses it has finished. Its
    /// end is not known, so [`Tensor::as_strided`] must not be used to reach outside `geometry`.
    #[inline(always)]
    pub unsafe fn wrap_untracked(&self, address: u64, geometry: Geometry) -> Result<Tensor> {
        // Any other address is checked against the end of the storage.
        if address == 0 {
            foreign_bytes(address, &geometry)?;
        }
        let everything = Allocation { address: 0, bytes: isize::MAX as usize, source: Source::Block(0) };
        // SAFETY: it is never released, and callers vouch for the parts of it that tensors name.
        let storage = self.0.address_space.get_or_init(|| unsafe { Storage::new(self.0, everything, 0) });
        tensor_at(geometry, storage.clone(), address)
    }

    /// How much memory the allocator holds.
    pub fn memory_stats(&self) -> MemoryStats {
        self.0.allocator.stats()
    }

    /// Waits for the streams that used dropped tensors, and gives their memory back to the driver.
    pub fn release_cached_memory(&self) {
        self.0.allocator.release_all(self.0);
    }
}

/// The size of foreign memory, if it can be where it is said to be.
#[inline]
fn foreign_bytes(address: u64, geometry: &Geometry) -> Result<usize> {
    let bytes = geometry.dtype().bytes(geometry.span());
    if bytes != 0 && (address == 0 || address.checked_add(bytes as u64).is_none()) {
        return Err(Error::invalid(format!("{geometry} cannot be at the address {address:#x}")));
    }
    Ok(bytes)
}
