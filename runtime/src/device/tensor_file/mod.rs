//! Tensors in safetensors files.

mod format;
mod order;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use oparg_tensor::internal::{code_at, decode, scalar_from_bits, set_code};
use oparg_tensor::{DataType, Error, ErrorKind, Geometry, Result, Scalar, Tensor};
use safetensors::Dtype;

pub(crate) use self::order::zeroed;
use crate::Device;

/// The contents of a safetensors file: named tensors in host memory, each in logical order whatever its strides on a
/// device.
///
/// The format has no `i4`, which is stored as `i8`. Nor can it hold 4- or 6-bit floats that end within a byte: each
/// of those is stored as the low bits of a `u8`.
#[derive(Clone, Default)]
pub struct TensorFile {
    entries: BTreeMap<String, Entry>,
    /// A key and value for the file's metadata.
    note: Option<(String, String)>,
}

#[derive(Clone)]
struct Entry {
    dtype: Dtype,
    dims: Vec<usize>,
    bytes: Vec<u8>,
}

impl TensorFile {
    /// With no tensors.
    pub fn new() -> Self {
        Self::default()
    }

    pub(crate) fn with_note(key: &str, text: String) -> Self {
        Self { note: Some((key.into(), text)), ..Self::default() }
    }

    /// The tensors' names, sorted.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.entries.keys().map(String::as_str)
    }

    /// Adds or replaces a copy of a tensor, once every stream that used it has finished.
    pub fn insert(&mut self, key: &str, tensor: &Tensor) -> Result<()> {
        self.insert_span(key, tensor, tensor.as_strided(&[tensor.span()], &[1], 0)?.to_bytes()?)
    }

    /// `span` has all the bytes from the tensor's first element to its last.
    pub(crate) fn insert_span(&mut self, key: &str, geometry: &Geometry, span: Vec<u8>) -> Result<()> {
        if key == "__metadata__" {
            return Err(Error::invalid("a safetensors file cannot have a tensor named \"__metadata__\""));
        }
        let (dtype, stored) = (geometry.dtype(), format::stored_as(geometry));
        let mut bytes = order::gather(geometry, span)?;
        if stored.bitsize() != dtype.bits() {
            bytes = (0..geometry.len()).map(|index| widened(dtype, code_at(dtype, &bytes, index))).collect();
        }
        self.entries.insert(key.into(), Entry { dtype: stored, dims: geometry.dims().to_vec(), bytes });
        Ok(())
    }

    /// Copies a tensor to a device, where it has the strides of `geometry`. Its dtype and dims must be those of
    /// `geometry`, and elements that the strides put in one place must be equal.
    pub fn tensor(&self, key: &str, geometry: &Geometry, device: &Device) -> Result<Tensor> {
        let mut bytes = self.packed(key, geometry)?;
        if !geometry.is_contiguous() {
            bytes = order::scatter(geometry, &bytes).map_err(|error| error.context(format_args!("{key:?}")))?.into();
        }
        let span = device.tensor_from_bytes(geometry.dtype(), &[geometry.span()], &bytes)?;
        span.as_strided(geometry.dims(), geometry.strides(), 0)
    }

    /// The one element of a tensor with the dtype and dims of `geometry`; it may also have no dims.
    /// Floats of a byte or less become `f32`, and `i4` becomes `i8`.
    pub fn scalar(&self, key: &str, geometry: &Geometry) -> Result<Scalar> {
        if geometry.len() != 1 {
            return Err(Error::invalid(format!("{key:?}: a scalar has one element, but {geometry} was asked for")));
        }
        let dtype = geometry.dtype();
        let code = code_at(dtype, &self.packed(key, geometry)?, 0);
        Ok(match dtype {
            DataType::I4 => (decode(dtype, code) as i8).into(),
            _ if dtype.is_float() && dtype.bits() <= 8 => (decode(dtype, code) as f32).into(),
            _ => scalar_from_bits(dtype, code),
        })
    }

    /// The elements of a tensor with the dtype and dims of `geometry`, each as the nearest `f64`.
    pub fn values(&self, key: &str, geometry: &Geometry) -> Result<impl Iterator<Item = f64>> {
        let (dtype, bytes) = (geometry.dtype(), self.packed(key, geometry)?);
        Ok((0..geometry.len()).map(move |index| decode(dtype, code_at(dtype, &bytes, index))))
    }

    /// A tensor's elements as a device packs them, if it is what `geometry` describes.
    fn packed(&self, key: &str, geometry: &Geometry) -> Result<Cow<'_, [u8]>> {
        let (dtype, dims, stored) = (geometry.dtype(), geometry.dims(), format::stored_as(geometry));
        let is_widened = stored.bitsize() != dtype.bits();
        let expected = || match is_widened {
            true => format!("{dtype} {dims:?} stored as {}", format::name(stored)),
            false => format!("{dtype} {dims:?}"),
        };
        let Some(entry) = self.entries.get(key) else {
            return Err(Error::invalid(format!("{key:?} is missing: it must be {}", expected())));
        };
        if entry.dtype != stored || entry.dims != dims && !(entry.dims.is_empty() && geometry.len() == 1) {
            let kind = if entry.dtype == stored { ErrorKind::InvalidArgument } else { ErrorKind::WrongType };
            return Err(Error::new(kind, format!("{key:?} must be {}, but is {entry:?}", expected())));
        }
        if !is_widened && dtype != DataType::Bool {
            return Ok(entry.bytes[..].into());
        }
        let mut packed = zeroed(dtype.bytes(geometry.len()))?;
        for (index, &byte) in entry.bytes.iter().enumerate() {
            set_code(dtype, &mut packed, index, byte.into());
            if widened(dtype, code_at(dtype, &packed, index)) != byte {
                return Err(Error::invalid(format!("{key:?}: element {index} is {byte:#04x}, which is no {dtype}")));
            }
        }
        Ok(packed.into())
    }
}

/// The byte that stores an element which has a byte to itself.
fn widened(dtype: DataType, code: u64) -> u8 {
    match dtype {
        DataType::I4 => decode(dtype, code) as i8 as u8,
        DataType::Bool => (code != 0).into(),
        _ => code as u8,
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", format::name(self.dtype), self.dims)
    }
}

impl fmt::Debug for TensorFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.entries.fmt(f)
    }
}
