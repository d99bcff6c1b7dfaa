//! The `cvt` instructions. Rust's casts to integers saturate and take NaN to zero, as these do.

use half::{bf16, f16};

use super::{Real, Rule, binary, ternary, unary};
use crate::isa::formats::{Small, half_toward_zero};
use crate::syntax::Syntax;

pub(super) fn find(name: &str, syntax: &Syntax<'_>) -> Option<Rule> {
    match name {
        "f16_f32" => unary(f16::from_f32),
        "f32_f16" => unary(f16::to_f32),
        "f32_bf16" => unary(bf16::to_f32),
        "hi_f32_f16" => unary(|[_, high]: [f16; 2]| high.to_f32()),
        "f32_f64" => unary(|a: f64| a as f32),
        "f64_f32" => unary(|a: f32| f64::from(a)),

        "f16_i16" => unary(|a: i16| f16::from_f32(a.into())),
        "f16_u16" => unary(|a: u16| f16::from_f32(a.into())),
        "f32_i32" => unary(|a: i32| a as f32),
        "f32_u32" => unary(|a: u32| a as f32),
        "f64_i32" => unary(|a: i32| f64::from(a)),
        "f64_u32" => unary(|a: u32| f64::from(a)),
        "f32_ubyte0" | "f32_ubyte1" | "f32_ubyte2" | "f32_ubyte3" => {
            let shift = 8 * name.strip_prefix("f32_ubyte")?.parse::<u32>().ok()?;
            unary(move |a: u32| f32::from((a >> shift) as u8))
        }
        "off_f32_i4" => unary(|a: i32| (a << 28 >> 28) as f32 / 16.0),

        "i16_f16" => unary(|a: f16| a.to_f32() as i16),
        "u16_f16" => unary(|a: f16| a.to_f32() as u16),
        "i32_f32" => unary(|a: f32| a as i32),
        "u32_f32" => unary(|a: f32| a as u32),
        "i32_f64" => unary(|a: f64| a as i32),
        "u32_f64" => unary(|a: f64| a as u32),
        "flr_i32_f32" | "floor_i32_f32" => unary(|a: f32| a.floor() as i32),
        "rpi_i32_f32" | "nearest_i32_f32" => unary(|a: f32| (a.wide() + 0.5).floor() as i32),
        "i32_i16" => unary(|a: i16| i32::from(a)),
        "u32_u16" => unary(|a: u16| u32::from(a)),

        "pkrtz_f16_f32" | "pk_rtz_f16_f32" => binary(|a, b| [a, b].map(half_toward_zero)),
        "pk_f16_f32" => binary(|a, b| [a, b].map(f16::from_f32)),
        "pk_bf16_f32" => binary(|a, b| [a, b].map(bf16::from_f32)),
        "pk_i16_i32" => binary(|a: i32, b| [a, b].map(|x| x.clamp(i16::MIN.into(), i16::MAX.into()) as i16)),
        "pk_u16_u32" => binary(|a: u32, b| [a, b].map(|x| x.min(u16::MAX.into()) as u16)),
        "pk_i16_f32" => binary(|a: f32, b| [a, b].map(|x| x as i16)),
        "pk_u16_f32" => binary(|a: f32, b| [a, b].map(|x| x as u16)),
        "pk_u8_f32" => ternary(|a: f32, byte: u32, old: u32| {
            let shift = 8 * (byte & 3);
            old & !(0xff << shift) | u32::from(a.round_ties_even() as u8) << shift
        }),
        "pknorm_i16_f32" | "pk_norm_i16_f32" => binary(|a: f32, b| [a, b].map(signed_norm)),
        "pknorm_i16_f16" | "pk_norm_i16_f16" => binary(|a: f16, b| [a, b].map(signed_norm)),
        "pknorm_u16_f32" | "pk_norm_u16_f32" => binary(|a: f32, b| [a, b].map(unsigned_norm)),
        "pknorm_u16_f16" | "pk_norm_u16_f16" => binary(|a: f16, b| [a, b].map(unsigned_norm)),
        "norm_i16_f16" => unary(signed_norm::<f16>),
        "norm_u16_f16" => unary(unsigned_norm::<f16>),
        _ if name.starts_with("scalef32_") => scaled(name, syntax),
        _ => eight_bits(name, syntax),
    }
}

fn signed_norm<T: Real>(value: T) -> i16 {
    (value.wide().clamp(-1.0, 1.0) * f64::from(i16::MAX)).round_ties_even() as i16
}

fn unsigned_norm<T: Real>(value: T) -> u16 {
    (value.wide() * f64::from(u16::MAX)).round_ties_even() as u16
}

fn eight_bits(name: &str, syntax: &Syntax<'_>) -> Option<Rule> {
    let format = name.split('_').find_map(|part| Small::named(part, syntax.generation))?;
    match &*name.replace("bf8", "fp8") {
        "f32_fp8" => unary(move |code: u8| format.decode(code.into())),
        "pk_f32_fp8" => unary(move |codes: [u8; 2]| codes.map(|code| format.decode(code.into()))),
        "pk_fp8_f32" => binary(move |a, b| [a, b].map(|value| format.encode(value, None) as u8)),
        "sr_fp8_f32" => binary(move |value, noise| format.encode(value, Some(noise)) as u8),
        _ => None,
    }
}

/// gfx950's, whose last source is a scale of which only the exponent counts. They multiply by it as they widen, and
/// divide by it as they narrow.
fn scaled(name: &str, syntax: &Syntax<'_>) -> Option<Rule> {
    let format = name.split('_').find_map(|part| Small::named(part, syntax.generation))?;
    let factor = |scale: u32| f64::from(i32::from((scale >> 23) as u8) - 127).exp2();
    let widen = move |codes: u16, scale| {
        [0, format.bits].map(|shift| format.decode(u32::from(codes) >> shift).wide() * factor(scale))
    };
    let narrow = move |values: [f64; 2], scale| {
        let [low, high] = values.map(|value| format.encode((value / factor(scale)) as f32, None));
        (low | high << format.bits) as u16
    };
    match &*name["scalef32_".len()..].replace("bf8", "fp8") {
        "f32_fp8" => binary(move |code: u8, scale| widen(code.into(), scale)[0] as f32),
        "pk_f32_fp8" => binary(move |codes, scale| widen(codes, scale).map(f32::rounded)),
        "pk_f16_fp8" => binary(move |codes, scale| widen(codes, scale).map(f16::rounded)),
        "pk_bf16_fp8" => binary(move |codes, scale| widen(codes, scale).map(bf16::rounded)),
        "pk_f32_fp4" => binary(move |codes: u8, scale| widen(codes.into(), scale).map(f32::rounded)),
        "pk_f16_fp4" => binary(move |codes: u8, scale| widen(codes.into(), scale).map(f16::rounded)),
        "pk_bf16_fp4" => binary(move |codes: u8, scale| widen(codes.into(), scale).map(bf16::rounded)),
        "pk_fp8_f32" => ternary(move |a: f32, b, scale| narrow([a, b].map(Real::wide), scale)),
        "pk_fp4_f32" => ternary(move |a: f32, b, scale| narrow([a, b].map(Real::wide), scale) as u8),
        _ => None,
    }
}
