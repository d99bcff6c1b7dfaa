//! The reference side: arrays of f64 that know nothing of oparg's views or kernels.

use oparg::{DataType, bf16, f16};

/// Row-major.
#[derive(Clone, Debug)]
pub(crate) struct Array {
    pub dims: Vec<usize>,
    pub values: Vec<f64>,
}

/// Every index of `dims`, in row-major order.
pub(crate) fn indices(dims: &[usize]) -> impl Iterator<Item = Vec<usize>> {
    (0..dims.iter().product()).map(move |mut flat: usize| {
        let mut index = vec![0; dims.len()];
        for (at, dim) in index.iter_mut().zip(dims).rev() {
            (*at, flat) = (flat % dim, flat / dim);
        }
        index
    })
}

impl Array {
    pub(crate) fn from_fn(dims: &[usize], mut value: impl FnMut(&[usize]) -> f64) -> Self {
        Self { dims: dims.into(), values: indices(dims).map(|index| value(&index)).collect() }
    }

    /// The element at an index of its own dims, or of any that it broadcasts to.
    pub(crate) fn at(&self, index: &[usize]) -> f64 {
        let own = &index[index.len() - self.dims.len()..];
        self.values[self.dims.iter().zip(own).fold(0, |flat, (&dim, &at)| flat * dim + if dim == 1 { 0 } else { at })]
    }

    pub(crate) fn map(&self, function: impl FnMut(f64) -> f64) -> Self {
        Self { dims: self.dims.clone(), values: self.values.iter().copied().map(function).collect() }
    }

    /// Each value as the nearest that `dtype` holds.
    pub(crate) fn rounded(&self, dtype: DataType) -> Self {
        self.map(|value| decode(dtype, &encode(dtype, value)))
    }
}

/// The bytes of a value of a plain dtype, in the first of eight. Integers wrap.
pub(crate) fn encode(dtype: DataType, value: f64) -> [u8; 8] {
    let bits: u64 = match dtype {
        DataType::Bool => (value != 0.0).into(),
        DataType::F16 => f16::from_f64(value).to_bits().into(),
        DataType::BF16 => bf16::from_f64(value).to_bits().into(),
        DataType::F32 => (value as f32).to_bits().into(),
        DataType::F64 => value.to_bits(),
        _ if dtype.is_integer() => value as i128 as u64,
        _ => panic!("the harness has no encoding for {dtype}"),
    };
    bits.to_le_bytes()
}

pub(crate) fn decode(dtype: DataType, bytes: &[u8]) -> f64 {
    let bits = bytes[..dtype.bytes(1)].iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
    let spare = 64 - dtype.bits();
    match dtype {
        DataType::F16 => f16::from_bits(bits as u16).into(),
        DataType::BF16 => bf16::from_bits(bits as u16).into(),
        DataType::F32 => f32::from_bits(bits as u32).into(),
        DataType::F64 => f64::from_bits(bits),
        _ if dtype.is_signed_integer() => ((bits << spare) as i64 >> spare) as f64,
        _ => bits as f64,
    }
}

/// Each value must be within `tolerance` of the one expected. NaNs and infinities must match.
#[track_caller]
pub(crate) fn assert_close(found: &[f32], expected: &[f32], tolerance: f32) {
    assert_eq!(found.len(), expected.len());
    for (at, (&got, &want)) in found.iter().zip(expected).enumerate() {
        let close = got == want || got.is_nan() && want.is_nan() || (got - want).abs() <= tolerance;
        assert!(close, "element {at} is {got}, but should be {want}");
    }
}
