//! The planner's side of `divisor.h`.

use bytemuck::{Pod, Zeroable};

pub(crate) const HEADER: (&str, &str) = ("divisor.h", include_str!("divisor.h"));

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Divisor {
    value: u32,
    /// The reciprocal, scaled to 33 bits and rounded up, without its leading 1.
    factor: u32,
    shift: u32,
}

impl Divisor {
    /// For a value from 1 to 2^31.
    pub(crate) fn new(value: usize) -> Self {
        let power = value.next_power_of_two();
        let factor = (((power - value) as u64) << 32) / value as u64 + 1;
        Self { value: value as u32, factor: factor as u32, shift: power.ilog2() }
    }
}
