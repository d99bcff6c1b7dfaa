//! The floats of a byte or less, from their definitions. Nothing here is shared with the code under test.

use oparg_tensor::DataType;

/// What a cast gives for a value past the largest.
#[derive(Clone, Copy, PartialEq)]
enum Overflow {
    Largest,
    Infinity,
    Nan,
}

/// A format with a sign bit, above an exponent field, above a mantissa field. Those two are the "magnitude".
struct Format {
    mantissa_bits: i32,
    bias: i32,
    /// The magnitude of the largest finite value.
    largest: u8,
    overflow: Overflow,
    /// The code of a NaN, in a format that has one.
    nan: Option<u8>,
}

/// E8M0 is an exponent field alone.
const E8M0_BIAS: i32 = 127;
const E8M0_NAN: u8 = 0xFF;

pub(crate) fn is_narrow_float(dtype: DataType) -> bool {
    dtype.is_float() && dtype.bits() <= 8
}

impl Format {
    fn of(dtype: DataType) -> Self {
        let (mantissa_bits, bias, largest, overflow, nan) = match dtype {
            DataType::F8E4M3 => (3, 7, 0x7E, Overflow::Largest, Some(0x7F)),
            DataType::F8E5M2 => (2, 15, 0x7B, Overflow::Infinity, Some(0x7F)),
            DataType::F8E4M3Fnuz => (3, 8, 0x7F, Overflow::Nan, Some(0x80)),
            DataType::F8E5M2Fnuz => (2, 16, 0x7F, Overflow::Nan, Some(0x80)),
            DataType::F6E2M3 => (3, 1, 0x1F, Overflow::Largest, None),
            DataType::F6E3M2 => (2, 3, 0x1F, Overflow::Largest, None),
            DataType::F4E2M1 => (1, 1, 0x7, Overflow::Largest, None),
            _ => panic!("a check does not know the format of {dtype}"),
        };
        Self { mantissa_bits, bias, largest, overflow, nan }
    }

    /// What a magnitude would mean if no code were special.
    fn value(&self, magnitude: u8) -> f64 {
        let exponent = i32::from(magnitude) >> self.mantissa_bits;
        let fraction = (f64::from(magnitude) / 2f64.powi(self.mantissa_bits)).fract();
        match exponent {
            0 => fraction * 2f64.powi(1 - self.bias),
            _ => (1.0 + fraction) * 2f64.powi(exponent - self.bias),
        }
    }

    /// The nearest magnitude, or the even one of two. It is one past the largest for a value that overflows.
    fn nearest(&self, size: f64) -> u8 {
        let rounds_down_to = |&magnitude: &u8| {
            let tie = self.value(magnitude).midpoint(self.value(magnitude + 1));
            size < tie || size == tie && magnitude % 2 == 0
        };
        (0..=self.largest).find(rounds_down_to).unwrap_or(self.largest + 1)
    }
}

fn sign_bit(dtype: DataType) -> u8 {
    1 << (dtype.bits() - 1)
}

pub(crate) fn decode(dtype: DataType, code: u8) -> f64 {
    if dtype == DataType::F8E8M0 {
        return if code == E8M0_NAN { f64::NAN } else { 2f64.powi(i32::from(code) - E8M0_BIAS) };
    }
    let format = Format::of(dtype);
    let magnitude = code & (sign_bit(dtype) - 1);
    let size = if Some(code) == format.nan {
        f64::NAN
    } else if magnitude <= format.largest {
        format.value(magnitude)
    } else if format.overflow == Overflow::Infinity && magnitude == format.largest + 1 {
        f64::INFINITY
    } else {
        f64::NAN
    };
    if code & sign_bit(dtype) == 0 { size } else { -size }
}

/// Rounds and overflows as PyTorch's casts do. In a format with no NaN, that becomes 0.
pub(crate) fn encode(dtype: DataType, value: f64) -> u8 {
    if dtype == DataType::F8E8M0 {
        let rounds_down_to = |&code: &u8| value.abs() < 1.5 * decode(dtype, code);
        return (0..E8M0_NAN).find(rounds_down_to).unwrap_or(E8M0_NAN);
    }
    let format = Format::of(dtype);
    let nan = format.nan.unwrap_or(0);
    if value.is_nan() {
        return nan;
    }
    let nearest = format.nearest(value.abs());
    let magnitude = match format.overflow {
        Overflow::Largest => nearest.min(format.largest),
        Overflow::Nan if nearest > format.largest => return nan,
        _ => nearest,
    };
    let code = magnitude | if value.is_sign_negative() { sign_bit(dtype) } else { 0 };
    // In the FNUZ formats, the code of a negative zero is the NaN.
    if magnitude == 0 && Some(code) == format.nan { 0 } else { code }
}

#[cfg(test)]
mod tests {
    use DataType::*;

    use super::*;

    const INF: f64 = f64::INFINITY;
    const NAN: f64 = f64::NAN;

    #[track_caller]
    fn assert_rounds<const N: usize>(dtype: DataType, given: [f64; N], expected: [f64; N]) {
        let found = given.map(|value| decode(dtype, encode(dtype, value)));
        assert_eq!(format!("{found:?}"), format!("{expected:?}"), "{dtype}");
    }

    /// The expected values are from PyTorch 2.13.
    #[test]
    fn fp8_rounds_as_in_pytorch() {
        let given = [464.0, 465.0, -INF, 247.0, 248.0, 61439.0, 61440.0, -1e-9, 0.75];
        assert_rounds(F8E4M3, given, [448.0, 448.0, -448.0, 240.0, 256.0, 448.0, 448.0, -0.0, 0.75]);
        assert_rounds(F8E5M2, given, [448.0, 448.0, -INF, 256.0, 256.0, 57344.0, INF, -0.0, 0.75]);
        assert_rounds(F8E4M3Fnuz, given, [NAN, NAN, NAN, 240.0, NAN, NAN, NAN, 0.0, 0.75]);
        assert_rounds(F8E5M2Fnuz, given, [448.0, 448.0, NAN, 256.0, 256.0, 57344.0, NAN, 0.0, 0.75]);
        assert_rounds(F8E8M0, [464.0, 1.5, -3.0, 0.0, 3e38, NAN], [512.0, 2.0, 4.0, 2f64.powi(-127), NAN, NAN]);
    }

    /// The expected values are from the tables of the OCP microscaling formats.
    #[test]
    fn fp6_and_fp4_have_their_published_ranges() {
        assert_eq!([0, 1, 2, 3, 4, 5, 6, 7].map(|code| decode(F4E2M1, code)), [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0]);
        assert_rounds(F4E2M1, [2.5, 3.5, -9.0], [2.0, 4.0, -6.0]);
        assert_rounds(F6E2M3, [0.1, -100.0], [0.125, -7.5]);
        assert_rounds(F6E3M2, [0.05, 100.0], [0.0625, 28.0]);
    }
}
