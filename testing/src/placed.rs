//! A tensor between guard bytes.

use std::fmt;

use oparg_runtime::Device;
use oparg_tensor::{DataType, Result, Tensor};

use crate::array::{decode, encode, for_each_index};
use crate::{Array, Layout};

/// Every byte that is no element. It is a NaN in each float type, so reading one shows too.
pub(crate) const GUARD: u8 = 0xFF;
pub(crate) const GUARD_BYTES: usize = 256;

#[derive(Clone)]
pub(crate) struct Placed {
    pub name: String,
    pub tensor: Tensor,
    pub is_output: bool,
    pub compared: bool,
    buffer: Tensor,
    /// What `buffer` was given.
    initial: Vec<u8>,
    /// Where each element starts in `buffer`.
    places: Vec<usize>,
}

impl Placed {
    /// Elements past the end of `array.values` hold guard bytes, and `after` more follow the last.
    pub(crate) fn new(device: &Device, dtype: DataType, array: &Array, layout: Layout, after: usize) -> Result<Self> {
        let (size, strides) = (dtype.bytes(1), layout.strides(&array.dims));
        let first = GUARD_BYTES / size + usize::from(layout == Layout::Misaligned);
        let mut places = Vec::new();
        for_each_index(&array.dims, &mut |index| {
            places.push((first + index.iter().zip(&strides).map(|(at, stride)| at * stride).sum::<usize>()) * size);
        });
        let mut initial = vec![GUARD; places.last().unwrap_or(&GUARD_BYTES) + size + after];
        for (&place, &value) in places.iter().zip(&array.values) {
            initial[place..place + size].copy_from_slice(&encode(dtype, value)[..size]);
        }
        let buffer = device.tensor_from_bytes(dtype, &[initial.len() / size], &initial)?;
        let tensor = buffer.as_strided(&array.dims, &strides, first)?;
        Ok(Self { name: String::new(), tensor, is_output: false, compared: false, buffer, initial, places })
    }

    fn values_in(&self, bytes: &[u8]) -> impl Iterator<Item = f64> {
        self.places.iter().map(|&place| decode(self.tensor.dtype(), &bytes[place..]))
    }

    /// What it holds now.
    pub(crate) fn values(&self) -> Result<Vec<f64>> {
        Ok(self.values_in(&self.buffer.to_bytes()?).collect())
    }

    /// The first guard byte that has changed, counted in elements from the tensor's start.
    pub(crate) fn stray_write(&self) -> Result<Option<isize>> {
        let (size, mut bytes) = (self.tensor.dtype().bytes(1), self.buffer.to_bytes()?);
        if bytes == self.initial {
            return Ok(None);
        }
        self.places.iter().for_each(|&place| bytes[place..place + size].fill(GUARD));
        let stray = bytes.iter().position(|&byte| byte != GUARD);
        Ok(stray.map(|at| (at / size) as isize - self.tensor.storage_offset() as isize))
    }

    /// Overwrites it, so that a later call that still reads it goes wrong.
    pub(crate) fn spoil(&self) -> Result<()> {
        self.buffer.write_bytes(&vec![GUARD; self.initial.len()])
    }
}

/// The shortest text that tells a value of `dtype` from its neighbours.
pub(crate) fn number(dtype: DataType, value: f64) -> String {
    match dtype {
        DataType::F64 => format!("{value:?}"),
        _ if dtype.is_float() => format!("{:?}", value as f32),
        _ => value.to_string(),
    }
}

/// Its geometry and alignment, and an input's first values.
impl fmt::Display for Placed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 8;
        let dtype = self.tensor.dtype();
        write!(f, "{}: {}", self.name, self.tensor.geometry())?;
        if !dtype.bytes(self.tensor.storage_offset()).is_multiple_of(16) {
            write!(f, ", misaligned")?;
        }
        if self.is_output {
            return Ok(());
        }
        let values: Vec<_> = self.values_in(&self.initial).take(SHOWN).map(|value| number(dtype, value)).collect();
        write!(f, " = [{}{}]", values.join(", "), if self.places.len() > SHOWN { ", …" } else { "" })
    }
}
