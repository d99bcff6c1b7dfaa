//! The planner's side of `offsets.h`.

use bytemuck::{Pod, Zeroable};
use oparg_core::ByValue;
use oparg_tensor::{MAX_RANK, TensorRef};
use smallvec::SmallVec;

pub(super) const HEADER: (&str, &str) = ("offsets.h", include_str!("offsets.h"));

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct LongDivisor {
    value: u64,
    /// The reciprocal, scaled to 65 bits and rounded up, without its leading 1.
    factor: u64,
    shift: u64,
}

impl LongDivisor {
    /// For a value that is not 0.
    pub(super) fn new(value: usize) -> Self {
        let power = value.next_power_of_two();
        let factor = (((power - value) as u128) << 64) / value as u128 + 1;
        Self { value: value as u64, factor: factor as u64, shift: power.ilog2().into() }
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Axis {
    size: LongDivisor,
    stride: u64,
}

/// The kernel's `Offsets`.
pub(super) type Offsets = ByValue<[Axis; MAX_RANK]>;

/// Dims that continue each other are merged, so a contiguous tensor takes no division.
pub(super) fn offsets(dims: &[usize], strides: &[usize]) -> Offsets {
    let mut merged = SmallVec::<[(usize, usize); MAX_RANK]>::new();
    for (&size, &stride) in dims.iter().zip(strides).rev().filter(|(size, _)| **size > 1) {
        match merged.last_mut() {
            Some((inner_size, inner_stride)) if *inner_size * *inner_stride == stride => *inner_size *= size,
            _ => merged.push((size, stride)),
        }
    }
    let mut axes = [Axis::zeroed(); MAX_RANK];
    for (at, &(size, stride)) in merged.iter().enumerate() {
        let size = if at + 1 < merged.len() { LongDivisor::new(size) } else { LongDivisor::zeroed() };
        axes[at] = Axis { size, stride: stride as u64 };
    }
    ByValue(axes)
}

pub(super) fn offsets_of(tensor: TensorRef) -> Offsets {
    offsets(tensor.dims(), tensor.strides())
}

/// For each position in `dims`, the offset of that position in a tensor with these strides, but with 0 along `axis`.
pub(super) fn line_starts(dims: &[usize], strides: &[usize], axis: usize) -> Offsets {
    let mut strides = strides.to_vec();
    strides[axis] = 0;
    offsets(dims, &strides)
}
