//! The reference side: arrays of f64 that know nothing of oparg's views or kernels.

use oparg_tensor::{DataType, bf16, f16};

use crate::narrow::{self, is_narrow_float};

/// The values of a tensor, as a reference reads and gives them.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    /// The size along each axis.
    pub dims: Vec<usize>,
    /// In row-major order.
    pub values: Vec<f64>,
}

/// Moves to the next index in row-major order.
fn advance(index: &mut [usize], dims: &[usize]) {
    for axis in (0..dims.len()).rev() {
        index[axis] += 1;
        if index[axis] < dims[axis] {
            return;
        }
        index[axis] = 0;
    }
}

/// Every index of `dims`, in row-major order.
pub fn indices(dims: &[usize]) -> impl Iterator<Item = Vec<usize>> {
    let mut next = vec![0; dims.len()];
    (0..dims.iter().product()).map(move |_: usize| {
        let index = next.clone();
        advance(&mut next, dims);
        index
    })
}

/// As [`indices`], without an allocation for each.
pub(crate) fn for_each_index(dims: &[usize], visit: &mut dyn FnMut(&[usize])) {
    let mut index = vec![0; dims.len()];
    for _ in 0..dims.iter().product::<usize>() {
        visit(&index);
        advance(&mut index, dims);
    }
}

impl Array {
    /// Calls `value` with each index, in row-major order.
    pub fn from_fn(dims: &[usize], mut value: impl FnMut(&[usize]) -> f64) -> Self {
        let mut values = Vec::with_capacity(dims.iter().product());
        for_each_index(dims, &mut |index| values.push(value(index)));
        Self { dims: dims.into(), values }
    }

    /// The element at an index of its own dims, or of any that it broadcasts to.
    pub fn at(&self, index: &[usize]) -> f64 {
        let own = &index[index.len() - self.dims.len()..];
        self.values[self.dims.iter().zip(own).fold(0, |flat, (&dim, &at)| flat * dim + if dim == 1 { 0 } else { at })]
    }

    /// Whether the values stay the same along `axis`, which has several of them.
    pub(crate) fn repeats_along(&self, axis: usize) -> bool {
        let step: usize = self.dims[axis + 1..].iter().product();
        let equals_first = |(flat, value): (usize, &f64)| {
            let position = flat / step % self.dims[axis];
            value.to_bits() == self.values[flat - position * step].to_bits()
        };
        self.dims[axis] > 1 && !self.values.is_empty() && self.values.iter().enumerate().all(equals_first)
    }

    /// Applies `function` to each value.
    #[must_use]
    pub fn map(&self, function: impl FnMut(f64) -> f64) -> Self {
        Self { dims: self.dims.clone(), values: self.values.iter().copied().map(function).collect() }
    }

    /// Each value as a cast to `dtype` leaves it: floats round and overflow as in PyTorch, and integers are truncated and wrap.
    #[must_use]
    pub fn rounded(&self, dtype: DataType) -> Self {
        self.map(|value| decode(dtype, &encode(dtype, value)))
    }
}

/// The bytes of a value, in the first of eight. Integers wrap. A dtype of under 8 bits takes the low bits of a byte.
pub fn encode(dtype: DataType, value: f64) -> [u8; 8] {
    let bits: u64 = match dtype {
        DataType::Bool => (value != 0.0).into(),
        DataType::F16 => f16::from_f64(value).to_bits().into(),
        DataType::BF16 => bf16::from_f64(value).to_bits().into(),
        DataType::F32 => (value as f32).to_bits().into(),
        DataType::F64 => value.to_bits(),
        // An f64 holds the largest 64-bit integers as the power of two above them, which must not wrap.
        DataType::U64 if value == u64::MAX as f64 => u64::MAX,
        DataType::I64 if value == i64::MAX as f64 => i64::MAX.cast_unsigned(),
        _ if dtype.is_integer() => value as i128 as u64 & u64::MAX >> (64 - dtype.bits()),
        _ => narrow::encode(dtype, value).into(),
    };
    bits.to_le_bytes()
}

/// The inverse of [`encode`].
pub fn decode(dtype: DataType, bytes: &[u8]) -> f64 {
    let bits = bytes[..dtype.bytes(1)].iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
    let spare = 64 - dtype.bits();
    match dtype {
        DataType::F16 => f16::from_bits(bits as u16).into(),
        DataType::BF16 => bf16::from_bits(bits as u16).into(),
        DataType::F32 => f32::from_bits(bits as u32).into(),
        DataType::F64 => f64::from_bits(bits),
        _ if is_narrow_float(dtype) => narrow::decode(dtype, bits as u8),
        _ if dtype.is_signed_integer() => ((bits << spare) as i64 >> spare) as f64,
        _ => bits as f64,
    }
}
