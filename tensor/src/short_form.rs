//! A tensor's geometry, alignment and device in 40 bytes, since every warm call compares them.

use crate::{DataType, Geometry};

/// The most dims that a short form has room for.
const RANK: usize = 4;
const DEVICE_SHIFT: u32 = 13;
/// Something did not fit.
const PARTIAL: u64 = 1 << 11;
/// Only a pattern has this.
const UNMATCHED: u64 = 1 << 12;

const _: () = assert!(DataType::ALL.len() <= 1 << 6);

/// Nearly all tensors have few and small dims. For those this is no hash: it leaves nothing out.
#[derive(Clone, Copy)]
pub struct ShortForm {
    /// The low bits of the first dims, and then of their strides.
    extents: [u32; 2 * RANK],
    /// ```text
    ///  63    13     12         11        10      9  6 5     0
    /// ┌────────┬───────────┬─────────┬─────────┬──────┬───────┐
    /// │ device │ unmatched │ partial │ aligned │ rank │ dtype │
    /// └────────┴───────────┴─────────┴─────────┴──────┴───────┘
    /// ```
    rest: u64,
}

impl ShortForm {
    #[inline(always)]
    pub(crate) fn new(geometry: &Geometry, aligned: bool, device: usize) -> Self {
        let (mut extents, mut all_bits) = ([0; 2 * RANK], 0);
        for axis in 0..RANK {
            extents[axis] = geometry.dims[axis] as u32;
            extents[RANK + axis] = geometry.strides[axis] as u32;
            all_bits |= geometry.dims[axis] | geometry.strides[axis];
        }
        let rest = geometry.dtype as u64
            | u64::from(geometry.rank) << 6
            | u64::from(aligned) << 10
            | (device as u64) << DEVICE_SHIFT;
        let fits = geometry.rank() <= RANK && all_bits <= u32::MAX as usize && device.leading_zeros() >= DEVICE_SHIFT;
        Self { extents, rest: if fits { rest } else { rest | PARTIAL } }
    }
}

/// Recognises tensors by their short form.
#[derive(Clone, Copy)]
pub struct ShortPattern(ShortForm);

impl ShortPattern {
    /// It matches nothing if `form` leaves something out.
    #[inline(always)]
    pub fn new(form: &ShortForm) -> Self {
        Self(ShortForm { rest: if form.rest & PARTIAL == 0 { form.rest } else { UNMATCHED }, ..*form })
    }

    /// True proves that the geometries, alignments and devices are equal. False proves nothing.
    #[inline(always)]
    pub fn matches(&self, form: &ShortForm) -> bool {
        self.0.rest == form.rest && self.0.extents == form.extents
    }
}
