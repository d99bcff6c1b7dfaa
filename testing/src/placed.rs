//! A tensor between guard bytes.

use std::borrow::Cow;
use std::fmt;

use oparg_runtime::Device;
use oparg_tensor::{DataType, Result, Tensor};

use crate::array::{decode, encode, for_each_index};
use crate::{Array, Layout};

/// Before a tensor or a workspace.
pub(crate) const GUARD_BEFORE: usize = 256;
/// After one: what a whole block of vectors would overrun, were its bound not checked.
pub(crate) const GUARD_AFTER: usize = 16 << 10;

/// This many elements of 4 or 6 bits fill whole bytes.
const PACKED_GROUP: usize = 4;

/// What lies round a tensor and in its gaps.
#[derive(Clone, Copy)]
pub(crate) struct Guard {
    /// Every byte of an element but the lowest.
    pub poison: u8,
    /// Gives the lowest byte, so that a write of what was read beside another tensor shows.
    pub tensor: usize,
    pub bytes_after: usize,
}

impl Guard {
    fn fill(self, dtype: DataType, bytes: usize) -> Vec<u8> {
        let mut element = vec![self.poison; dtype.bytes(1)];
        // With a low byte from 0xC1 on, a NaN stays quiet in each float type, and an integer is unlike any input.
        element[0] = 0xC1 + (self.tensor % 32) as u8;
        if dtype.bits() < 8 {
            element[0] %= 1 << dtype.bits();
        }
        element.repeat(bytes / element.len())
    }
}

#[derive(Clone)]
pub(crate) struct Placed {
    pub name: String,
    pub tensor: Tensor,
    pub is_output: bool,
    pub compared: bool,
    buffer: Tensor,
    /// What `buffer` was given. Here an element of under 8 bits has a byte to itself.
    initial: Vec<u8>,
    /// Where each element starts in `initial`.
    places: Vec<usize>,
}

impl Placed {
    /// Elements past the end of `array.values` hold guard bytes too.
    pub(crate) fn new(device: &Device, dtype: DataType, array: &Array, layout: Layout, guard: Guard) -> Result<Self> {
        let size = dtype.bytes(1);
        let strides = layout.strides(array);
        // A tensor starts and its buffer ends at a whole byte.
        let group = if dtype.bits() < 8 { PACKED_GROUP } else { 1 };
        let first = GUARD_BEFORE / size + if layout == Layout::Misaligned { group } else { 0 };
        let mut places = Vec::new();
        for_each_index(&array.dims, &mut |index| {
            places.push((first + index.iter().zip(&strides).map(|(at, stride)| at * stride).sum::<usize>()) * size);
        });
        let end = places.last().unwrap_or(&(first * size)) + size + guard.bytes_after;
        let mut initial = guard.fill(dtype, end.next_multiple_of(group));
        for (&place, &value) in places.iter().zip(&array.values) {
            initial[place..place + size].copy_from_slice(&encode(dtype, value)[..size]);
        }
        let buffer = device.tensor_from_bytes(dtype, &[initial.len() / size], &packed(dtype, &initial))?;
        let tensor = buffer.as_strided(&array.dims, &strides, first)?;
        Ok(Self { name: String::new(), tensor, is_output: false, compared: false, buffer, initial, places })
    }

    fn values_in(&self, bytes: &[u8]) -> impl Iterator<Item = f64> {
        self.places.iter().map(|&place| decode(self.tensor.dtype(), &bytes[place..]))
    }

    /// What `buffer` holds now, in the form of `initial`.
    fn contents(&self) -> Result<Vec<u8>> {
        Ok(unpacked(self.buffer.dtype(), self.buffer.to_bytes()?))
    }

    /// What it holds now.
    pub(crate) fn values(&self) -> Result<Vec<f64>> {
        Ok(self.values_in(&self.contents()?).collect())
    }

    /// Describes the first write to a guard or, unless the call `may_write` them, to the elements.
    pub(crate) fn stray_write(&self, may_write: bool) -> Result<Option<String>> {
        let size = self.tensor.dtype().bytes(1);
        let mut bytes = self.contents()?;
        for &place in self.places.iter().filter(|_| may_write) {
            bytes[place..place + size].copy_from_slice(&self.initial[place..place + size]);
        }
        if bytes == self.initial {
            return Ok(None);
        }
        let at = bytes.iter().zip(&self.initial).take_while(|(now, before)| now == before).count() / size;
        let name = &self.name;
        let offset = at as isize - self.tensor.storage_offset() as isize;
        Ok(Some(match self.places.contains(&(at * size)) {
            true => format!("a write changed the input `{name}`, at offset {offset}"),
            false => format!("a write missed the elements of `{name}`, at offset {offset}"),
        }))
    }

    /// Overwrites it, so that a later call that still reads it goes wrong.
    pub(crate) fn spoil(&self) -> Result<()> {
        self.buffer.write_bytes(&vec![u8::MAX; self.buffer.dtype().bytes(self.buffer.len())])
    }
}

/// Joins elements of under 8 bits, lowest bits first. Wider ones stay as they are.
fn packed(dtype: DataType, elements: &[u8]) -> Cow<'_, [u8]> {
    if dtype.bits() >= 8 {
        return elements.into();
    }
    let join = |group: &[u8]| group.iter().rev().fold(0u32, |joined, &code| joined << dtype.bits() | u32::from(code));
    let groups = elements.chunks(PACKED_GROUP).map(join);
    groups.flat_map(|joined| joined.to_le_bytes().into_iter().take(dtype.bytes(PACKED_GROUP))).collect()
}

/// The inverse of [`packed`].
fn unpacked(dtype: DataType, bytes: Vec<u8>) -> Vec<u8> {
    let bits = dtype.bits();
    if bits >= 8 {
        return bytes;
    }
    let join = |group: &[u8]| group.iter().rev().fold(0u32, |joined, &byte| joined << 8 | u32::from(byte));
    let groups = bytes.chunks(dtype.bytes(PACKED_GROUP)).map(join);
    groups.flat_map(|joined| (0..PACKED_GROUP).map(move |at| (joined >> (at * bits)) as u8 % (1 << bits))).collect()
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
