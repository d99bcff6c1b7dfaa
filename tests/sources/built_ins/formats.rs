//! Rounding, from its definition.

pub(super) type Rounding = fn(f64) -> f64;

/// The suffixes of conversions, and how each rounds to a whole number.
pub(super) const MODES: [(&str, Rounding); 4] =
    [("rn", f64::round_ties_even), ("rz", f64::trunc), ("ru", f64::ceil), ("rd", f64::floor)];

/// The names of the integers in conversions, their C++ types, and their ranges.
pub(super) const INTEGERS: [(&str, &str, f64, f64); 6] = [
    ("int", "int", i32::MIN as f64, i32::MAX as f64),
    ("uint", "unsigned", 0.0, u32::MAX as f64),
    ("ll", "long long", i64::MIN as f64, i64::MAX as f64),
    ("ull", "unsigned long long", 0.0, u64::MAX as f64),
    ("short", "short", i16::MIN as f64, i16::MAX as f64),
    ("ushort", "unsigned short", 0.0, u16::MAX as f64),
];

#[derive(Clone, Copy)]
pub(super) struct Format {
    pub mantissa_bits: i32,
    /// That of the smallest normal number.
    pub lowest_exponent: i32,
    pub largest: f64,
}

pub(super) const FLOAT: Format = Format { mantissa_bits: 23, lowest_exponent: -126, largest: f32::MAX as f64 };

impl Format {
    pub(super) fn round(self, x: f64, mode: Rounding) -> f64 {
        let exponent = (x.to_bits() >> 52 & 0x7ff) as i32 - 1023;
        let step = 2f64.powi(exponent.max(self.lowest_exponent) - self.mantissa_bits);
        let rounded = if x.is_finite() { mode(x / step) * step } else { return x };
        let moves_outwards = mode(0.75f64.copysign(x)) != 0.0;
        match rounded.abs() > self.largest {
            true if moves_outwards => f64::INFINITY.copysign(x),
            true => self.largest.copysign(x),
            false => rounded,
        }
    }

    pub(super) fn nearest(self, x: f64) -> f64 {
        self.round(x, f64::round_ties_even)
    }
}
