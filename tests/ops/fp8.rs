//! Casts to and from the 8-bit floats, against the formats' definitions.

use oparg::{DataType, Result, Stream, ops};

use crate::common::on_first_device_and_gpu;
use crate::formula::assert_holds;

/// The formats that have a sign, with their mantissa bits and exponent bias.
const SIGNED: [(DataType, i32, i32); 4] =
    [(DataType::F8E4M3, 3, 7), (DataType::F8E5M2, 2, 15), (DataType::F8E4M3Fnuz, 3, 8), (DataType::F8E5M2Fnuz, 2, 16)];

/// What the exponent and mantissa fields would mean if no code were special.
fn magnitude(fields: i32, mantissa_bits: i32, bias: i32) -> f32 {
    let (exponent, fraction) =
        (fields >> mantissa_bits, (fields % (1 << mantissa_bits)) as f32 / 2f32.powi(mantissa_bits));
    if exponent == 0 { fraction * 2f32.powi(1 - bias) } else { (1.0 + fraction) * 2f32.powi(exponent - bias) }
}

fn value(dtype: DataType, code: u8) -> f32 {
    let (sign, fields) = (if code < 0x80 { 1.0 } else { -1.0 }, i32::from(code & 0x7F));
    match (dtype, code, fields) {
        (DataType::F8E8M0, 0xFF, _)
        | (DataType::F8E4M3Fnuz | DataType::F8E5M2Fnuz, 0x80, _)
        | (DataType::F8E4M3, _, 0x7F)
        | (DataType::F8E5M2, _, 0x7D..) => f32::NAN,
        (DataType::F8E8M0, ..) => 2f64.powi(i32::from(code) - 127) as f32,
        (DataType::F8E5M2, _, 0x7C) => sign * f32::INFINITY,
        _ => {
            let (_, mantissa_bits, bias) = SIGNED.into_iter().find(|format| format.0 == dtype).unwrap();
            sign * magnitude(fields, mantissa_bits, bias)
        }
    }
}

/// Asserts that each first value, cast to `dtype`, has a code that means the second.
fn assert_rounds(stream: &Stream, dtype: DataType, pairs: &[(f32, f32)]) -> Result<()> {
    let given: Vec<_> = pairs.iter().map(|pair| pair.0).collect();
    let codes = ops::copy(stream, &stream.device().tensor(&[given.len()], &given)?, dtype)?.to_bytes()?;
    for (&(given, expected), got) in pairs.iter().zip(codes.into_iter().map(|code| value(dtype, code))) {
        let same = got.to_bits() == expected.to_bits() || got.is_nan() && expected.is_nan();
        assert!(same, "{given:e} became the {dtype} {got:e}, not {expected:e}");
    }
    Ok(())
}

#[test]
fn every_code_is_read_and_written_as_defined() {
    on_first_device_and_gpu(|device, stream| {
        let codes: Vec<u8> = (0..=255).collect();
        for dtype in SIGNED.map(|format| format.0).into_iter().chain([DataType::F8E8M0]) {
            let values: Vec<_> = codes.iter().map(|&code| value(dtype, code)).collect();
            assert_holds(
                &ops::copy(stream, &device.tensor_from_bytes(dtype, &[256], &codes)?, DataType::F32)?,
                &values,
            );
            assert_rounds(stream, dtype, &values.iter().map(|&value| (value, value)).collect::<Vec<_>>())?;
        }
        Ok(())
    });
}

#[test]
fn casts_round_to_nearest_even_and_overflow_as_in_pytorch() {
    on_first_device_and_gpu(|_, stream| {
        for (dtype, mantissa_bits, bias) in SIGNED {
            let overflow = match dtype {
                DataType::F8E4M3 => 448.0,
                DataType::F8E5M2 => f32::INFINITY,
                _ => f32::NAN,
            };
            let mut pairs =
                vec![(f32::INFINITY, overflow), (f32::MAX, overflow), (1e9, overflow), (f32::NAN, f32::NAN)];
            for code in (0..0x80).take_while(|&code| value(dtype, code).is_finite()) {
                let below = value(dtype, code);
                let above = Some(value(dtype, code + 1)).filter(|next| next.is_finite()).unwrap_or(overflow);
                let tie = (below + magnitude(i32::from(code) + 1, mantissa_bits, bias)) / 2.0;
                pairs.extend([
                    (tie.next_down(), below),
                    (tie, if code % 2 == 0 { below } else { above }),
                    (tie.next_up(), above),
                ]);
            }
            let negated = |value: f32| if value == 0.0 && self::value(dtype, 0x80).is_nan() { 0.0 } else { -value };
            pairs.extend(pairs.clone().into_iter().map(|(given, expected)| (-given, negated(expected))));
            assert_rounds(stream, dtype, &pairs)?;
        }
        assert_rounds(stream, DataType::F8E8M0, &[(1.4, 1.0), (1.6, 2.0), (f32::INFINITY, f32::NAN)])
    });
}

#[test]
fn fnuz_is_not_read_as_ocp() {
    on_first_device_and_gpu(|device, stream| {
        let read = |dtype| {
            ops::copy(stream, &device.tensor_from_bytes(dtype, &[4], &[0x40, 0x7E, 0x7F, 0x80])?, DataType::F32)
        };
        assert_holds(&read(DataType::F8E4M3)?, &[2.0, 448.0, f32::NAN, -0.0]);
        assert_holds(&read(DataType::F8E4M3Fnuz)?, &[1.0, 224.0, 240.0, f32::NAN]);
        Ok(())
    });
}
