use std::fmt;
use std::ops::Deref;

use bytemuck::Zeroable;

use crate::short_form::ShortForm;
use crate::storage::{Memory, Storage};
use crate::views::{View, view_methods};
use crate::{DataType, Element, Error, ErrorKind, Geometry, Result};

/// The alignment that lets a kernel use its widest loads. Plans tell apart only this and less.
pub const VECTOR_ALIGNMENT: usize = 16;

/// A strided view of device memory, or a description of one.
///
/// Clones and views share the memory and allocate nothing. Make tensors with a `Device`.
#[derive(Clone)]
pub struct Tensor {
    geometry: Geometry,
    /// In bytes from the start of the storage.
    offset: usize,
    binding: Binding,
}

/// All that a call needs of a tensor beside its geometry, worked out when the view is made.
#[derive(Clone)]
pub struct Binding {
    /// The first byte. Zero without storage.
    pub start: u64,
    /// One past the last byte. Zero without storage.
    pub end: u64,
    /// A hash of the geometry and `aligned`.
    pub fingerprint: u64,
    /// The same two and `device`, for comparing.
    pub short_form: ShortForm,
    /// The address of the storage's [`Memory`]. Zero without storage.
    pub device: usize,
    /// The memory, if there is any.
    pub storage: Option<Storage>,
    /// Whether `start` has [`VECTOR_ALIGNMENT`].
    pub aligned: bool,
}

/// One step of the hash behind fingerprints and plan keys.
#[inline]
pub fn mix(hash: u64, word: u64) -> u64 {
    (hash.rotate_left(26) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// What a call needs of a tensor.
#[inline]
pub fn binding(tensor: &Tensor) -> &Binding {
    &tensor.binding
}

/// A view of `storage` that starts at `address`.
#[inline(always)]
pub fn tensor_at(geometry: Geometry, storage: Storage, address: u64) -> Result<Tensor> {
    Tensor::checked(geometry, address.wrapping_sub(storage.address()) as usize, Some(storage))
}

impl Tensor {
    /// A tensor with no storage. It can be packed and planned with, but not executed.
    pub fn without_storage(geometry: Geometry) -> Self {
        Self::assemble(geometry, 0, None)
    }

    #[inline(always)]
    fn assemble(geometry: Geometry, offset: usize, storage: Option<Storage>) -> Self {
        Self::of_size(geometry, offset, geometry.dtype.bytes(geometry.span()), storage)
    }

    #[inline(always)]
    fn of_size(geometry: Geometry, offset: usize, bytes: usize, storage: Option<Storage>) -> Self {
        let (mut start, mut end, mut device) = (0, 0, 0);
        if let Some(storage) = &storage {
            start = storage.address() + offset as u64;
            end = start + bytes as u64;
            device = std::ptr::from_ref::<dyn Memory>(storage.memory()).addr();
        }
        let aligned = start == end || start.is_multiple_of(VECTOR_ALIGNMENT as u64);
        let seed = mix(0, (geometry.dtype as u64 + 1) << 1 | u64::from(aligned));
        let fingerprint = geometry.axes().fold(seed, |hash, (dim, stride)| mix(mix(hash, dim as u64), stride as u64));
        let short_form = ShortForm::new(&geometry, aligned, device);
        Self { geometry, offset, binding: Binding { start, end, fingerprint, short_form, device, storage, aligned } }
    }

    /// For views that may reach outside their parent. Calls from Python run it for every tensor.
    #[inline(always)]
    fn checked(geometry: Geometry, offset: usize, storage: Option<Storage>) -> Result<Self> {
        let bytes = geometry.dtype.bytes(geometry.span());
        let (end, size) = (offset.saturating_add(bytes), storage.as_ref().map_or(isize::MAX as usize, Storage::bytes));
        if end > size {
            return Err(outside_storage(geometry, offset, end, size));
        }
        let address = storage.as_ref().map_or(0, |storage| storage.address() + offset as u64);
        // The size of an element is a power of two.
        if address & (geometry.dtype.bytes(1) as u64 - 1) != 0 {
            return Err(misaligned(geometry.dtype, address));
        }
        Ok(Self::of_size(geometry, offset, bytes, storage))
    }

    #[inline(always)]
    fn view(&self, view: Result<View>) -> Result<Self> {
        let (geometry, skipped) = view?;
        Ok(Self::assemble(geometry, self.offset + geometry.byte_offset(skipped)?, self.binding.storage.clone()))
    }

    view_methods!();

    /// Any view of the same storage. It starts `skip` elements after this tensor's first.
    pub fn as_strided(&self, dims: &[usize], strides: &[usize], skip: usize) -> Result<Self> {
        let geometry = Geometry::strided(self.dtype, dims, strides)?;
        Self::checked(geometry, self.offset.saturating_add(geometry.byte_offset(skip)?), self.binding.storage.clone())
    }

    /// The same bytes as another dtype. If the sizes differ, the last dim grows or shrinks.
    pub fn reinterpret(&self, dtype: DataType) -> Result<Self> {
        Self::checked(self.geometry.reinterpreted(dtype)?, self.offset, self.binding.storage.clone())
    }

    /// How many elements after the start of its storage the first element is.
    pub fn storage_offset(&self) -> usize {
        (self.offset as u128 * 8 / self.dtype.bits() as u128) as usize
    }

    /// The device address of the first element, or `None` without storage.
    pub fn address(&self) -> Option<u64> {
        self.binding.storage.as_ref().map(|_| self.binding.start)
    }

    /// The name of the device that holds it, or `None` without storage.
    pub fn device_name(&self) -> Option<&'static str> {
        self.binding.storage.as_ref().map(|storage| storage.memory().device_name())
    }

    /// The elements in logical order, once every stream that used them has finished.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.check_element::<T>()?;
        let mut raw = self.host_buffer::<T::Raw>(self.len())?;
        self.memory()?.read(self, bytemuck::cast_slice_mut(&mut raw))?;
        Ok(raw.into_iter().map(T::from_raw).collect())
    }

    /// As [`Tensor::to_vec`], for any dtype.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = self.host_buffer(self.dtype.bytes(self.len()))?;
        self.memory()?.read(self, &mut bytes)?;
        if let Some(last) = bytes.last_mut() {
            *last &= !self.spare_bits();
        }
        Ok(bytes)
    }

    /// Overwrites the elements, in logical order, once every stream that used them has finished.
    pub fn write<T: Element>(&self, values: &[T]) -> Result<()> {
        self.check_element::<T>()?;
        self.write_bytes(bytemuck::cast_slice(values))
    }

    /// As [`Tensor::write`], for any dtype.
    pub fn write_bytes(&self, bytes: &[u8]) -> Result<()> {
        let size = self.dtype.bytes(self.len());
        if bytes.len() != size {
            return Err(Error::invalid(format!(
                "{} takes {size} bytes, but {} were given",
                self.geometry,
                bytes.len()
            )));
        }
        if self.spare_bits() == 0 {
            return self.memory()?.write(self, bytes);
        }
        let mut merged = self.host_buffer(size)?;
        self.memory()?.read(self, &mut merged)?;
        let kept = merged[size - 1] & self.spare_bits();
        merged.copy_from_slice(bytes);
        merged[size - 1] = bytes[size - 1] & !self.spare_bits() | kept;
        self.memory()?.write(self, &merged)
    }

    /// The bits of the last byte that come after the last element, and may be a neighbour's.
    fn spare_bits(&self) -> u8 {
        match self.len() * self.dtype.bits() % 8 {
            0 => 0,
            used => u8::MAX << used,
        }
    }

    /// A broadcast view can name far more elements than the host can hold.
    fn host_buffer<T: Zeroable + Clone>(&self, len: usize) -> Result<Vec<T>> {
        let mut buffer = Vec::new();
        buffer.try_reserve_exact(len).map_err(|_| {
            Error::new(ErrorKind::OutOfMemory, format!("{} does not fit in host memory", self.geometry))
        })?;
        buffer.resize(len, T::zeroed());
        Ok(buffer)
    }

    fn memory(&self) -> Result<&'static dyn Memory> {
        let memory = self.binding.storage.as_ref().map(Storage::memory);
        memory.ok_or_else(|| Error::invalid(format!("the tensor {} has no storage", self.geometry)))
    }

    fn check_element<T: Element>(&self) -> Result<()> {
        if T::DTYPE == self.dtype {
            return Ok(());
        }
        Err(Error::new(ErrorKind::WrongType, format!("the tensor holds {}, not {}", self.dtype, T::DTYPE)))
    }
}

#[cold]
fn outside_storage(geometry: Geometry, offset: usize, end: usize, size: usize) -> Error {
    Error::invalid(format!("{geometry} at byte {offset} ends at byte {end}, outside its storage of {size} bytes"))
}

#[cold]
fn misaligned(dtype: DataType, address: u64) -> Error {
    Error::invalid(format!(
        "the data is misaligned: {dtype} needs an address that is a multiple of {}, found {address:#x}. Copy it into an \
         array of its own",
        dtype.bytes(1)
    ))
}

impl Deref for Tensor {
    type Target = Geometry;

    #[inline]
    fn deref(&self) -> &Geometry {
        &self.geometry
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.device_name() {
            Some(device) => write!(f, "Tensor({} on {device} at {:#x})", self.geometry, self.binding.start),
            None => write!(f, "Tensor({} without storage)", self.geometry),
        }
    }
}
