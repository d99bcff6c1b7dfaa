//! Floats of 16 bits and fewer.

use half::{bf16, f16};

use crate::architecture::Generation;

/// An f32 that rounds to any narrower format as `value` does: where it is inexact, its last bit is set.
fn round_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    if f64::from(nearest) == value || !nearest.is_finite() {
        return nearest;
    }
    let toward_zero = nearest.to_bits() - u32::from(f64::from(nearest).abs() > value.abs());
    f32::from_bits(toward_zero | 1)
}

pub(super) fn half(value: f64) -> f16 {
    f16::from_f32(round_to_odd(value))
}

pub(super) fn bfloat(value: f64) -> bf16 {
    bf16::from_f32(round_to_odd(value))
}

pub(super) fn half_toward_zero(value: f32) -> f16 {
    let nearest = f16::from_f32(value);
    f16::from_bits(nearest.to_bits() - u16::from(nearest.to_f32().abs() > value.abs()))
}

/// What a format gives up its largest codes for.
#[derive(Clone, Copy, PartialEq)]
enum Specials {
    /// The top exponent is for infinities and NaNs.
    Ieee,
    /// Only the top code is a NaN.
    TopNan,
    /// Negative zero's code is the one NaN.
    UnsignedZero,
    None,
}

/// A float of 8 bits or fewer.
#[derive(Clone, Copy)]
pub(super) struct Small {
    pub bits: u32,
    mantissa: u32,
    bias: i32,
    specials: Specials,
}

impl Small {
    /// gfx942 has 8-bit formats of its own. Later GPUs have those of the Open Compute Project.
    pub(super) fn named(name: &str, generation: Generation) -> Option<Self> {
        let (bits, mantissa, bias, specials) = match (name, generation) {
            ("fp8", Generation::Cdna3) => (8, 3, 8, Specials::UnsignedZero),
            ("bf8", Generation::Cdna3) => (8, 2, 16, Specials::UnsignedZero),
            ("fp8", _) => (8, 3, 7, Specials::TopNan),
            ("bf8", _) => (8, 2, 15, Specials::Ieee),
            ("fp6", _) => (6, 3, 1, Specials::None),
            ("bf6", _) => (6, 2, 3, Specials::None),
            ("fp4", _) => (4, 1, 1, Specials::None),
            _ => return None,
        };
        Some(Self { bits, mantissa, bias, specials })
    }

    fn sign(self) -> u32 {
        1 << (self.bits - 1)
    }

    /// The code of the largest finite value.
    fn largest(self) -> u32 {
        match self.specials {
            Specials::Ieee => self.sign() - 1 - (1 << self.mantissa),
            Specials::TopNan => self.sign() - 2,
            Specials::UnsignedZero | Specials::None => self.sign() - 1,
        }
    }

    /// The distance between values that have this stored exponent, which is at least 1.
    fn step(self, exponent: u32) -> f32 {
        f32::from_bits(((exponent as i32 - self.bias - self.mantissa as i32 + 127) as u32) << 23)
    }

    /// Ignores the bits above its own.
    pub(super) fn decode(self, code: u32) -> f32 {
        let (is_negative, size) = (code & self.sign() != 0, code & (self.sign() - 1));
        let value = if size > self.largest() {
            if self.specials == Specials::Ieee && size == self.largest() + 1 { f32::INFINITY } else { f32::NAN }
        } else if self.specials == Specials::UnsignedZero && is_negative && size == 0 {
            f32::NAN
        } else {
            let exponent = (size >> self.mantissa).max(1);
            (size - ((exponent - 1) << self.mantissa)) as f32 * self.step(exponent)
        };
        if is_negative { -value } else { value }
    }

    /// Rounds to nearest, or else up with the chance that `noise` gives. What is too large becomes an infinity, or
    /// else a NaN, or else the largest value.
    pub(super) fn encode(self, value: f32, noise: Option<u32>) -> u32 {
        let sign = if value.is_sign_negative() { self.sign() } else { 0 };
        let exponent = ((value.abs().to_bits() >> 23) as i32 - 127 + self.bias).clamp(1, 64) as u32;
        let steps = f64::from(value.abs()) / f64::from(self.step(exponent));
        let steps = noise.map_or(steps.round_ties_even(), |noise| (steps + f64::from(noise) / 2f64.powi(32)).floor());
        let size = ((exponent - 1) << self.mantissa).saturating_add(steps as u32);
        let is_beyond = value.is_nan() || size > self.largest();
        match self.specials {
            Specials::UnsignedZero if is_beyond => self.sign(),
            Specials::UnsignedZero if size == 0 => 0,
            Specials::Ieee if is_beyond && !value.is_nan() => sign | (self.largest() + 1),
            _ if is_beyond => sign | (self.sign() - 1),
            _ => sign | size,
        }
    }
}
