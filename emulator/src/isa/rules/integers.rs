//! Integer arithmetic.

use super::value::Bit;
use super::{Rule, Value, binary, comparison, extremes, rule, ternary, unary};
use crate::syntax::Syntax;

pub(super) fn find(name: &str, syntax: &Syntax<'_>) -> Option<Rule> {
    let (stem, kind) = name.rsplit_once('_')?;
    with_carry(name).or_else(|| others(name, syntax)).or_else(|| match kind {
        "u16" => by_type::<u16>(stem, (0, u16::MAX.into()), syntax),
        "i16" => by_type::<i16>(stem, (i16::MIN.into(), i16::MAX.into()), syntax),
        "u32" => by_type::<u32>(stem, UNSIGNED, syntax),
        "i32" => by_type::<i32>(stem, SIGNED, syntax),
        "u64" => comparison(stem.strip_prefix("cmp_")?, |a: u64| a),
        "i64" => comparison(stem.strip_prefix("cmp_")?, |a: i64| a),
        _ => None,
    })
}

/// The least and greatest values of a type.
pub(super) type Limits = (i64, i64);
pub(super) const UNSIGNED: Limits = (0, u32::MAX as i64);
pub(super) const SIGNED: Limits = (i32::MIN as i64, i32::MAX as i64);

/// An instruction of so many `sources` whose exact result wraps, or saturates if it has the `clamp` modifier.
pub(super) fn exact<A: Value, R: Value>(
    sources: usize,
    (least, greatest): Limits,
    syntax: &Syntax<'_>,
    compute: impl Fn(A, A, R) -> i64 + Send + Sync + 'static,
) -> Option<Rule> {
    let sources = &[A::TYPE, A::TYPE, R::TYPE][..sources];
    if syntax.has("clamp") {
        rule(sources, move |a, b, c| R::from_raw(compute(a, b, c).max(least).min(greatest) as u64))
    } else {
        rule(sources, move |a, b, c| R::from_raw(compute(a, b, c) as u64))
    }
}

fn by_type<T: Value + Ord + Into<i64>>(stem: &str, limits: Limits, syntax: &Syntax<'_>) -> Option<Rule> {
    match stem {
        "add" => exact(2, limits, syntax, |a: T, b: T, _: T| a.into() + b.into()),
        "sub" => exact(2, limits, syntax, |a: T, b: T, _: T| a.into() - b.into()),
        "subrev" => exact(2, limits, syntax, |a: T, b: T, _: T| b.into() - a.into()),
        "mul_lo" => binary(|a: T, b: T| T::from_raw(a.raw() * b.raw())),
        "mul_hi" => binary(|a: T, b: T| T::from_raw((a.into().wrapping_mul(b.into()) >> 32) as u64)),
        "mad" | "mad_legacy" if T::TYPE.is_short() => {
            exact(3, limits, syntax, |a: T, b: T, c: T| a.into() * b.into() + c.into())
        }
        _ => match stem.strip_prefix("cmp_") {
            Some(test) => comparison(test, |a: T| a),
            None => extremes(stem, T::min, T::max),
        },
    }
}

fn with_carry(name: &str) -> Option<Rule> {
    match name {
        "add_co_u32" => binary(u32::overflowing_add),
        "sub_co_u32" => binary(u32::overflowing_sub),
        "subrev_co_u32" => binary(|a, b: u32| b.overflowing_sub(a)),
        "addc_co_u32" | "add_co_ci_u32" => ternary(|a: u32, b, Bit(carry)| a.carrying_add(b, carry)),
        "subb_co_u32" | "sub_co_ci_u32" => ternary(|a: u32, b, Bit(borrow)| a.borrowing_sub(b, borrow)),
        "subbrev_co_u32" | "subrev_co_ci_u32" => ternary(|a, b: u32, Bit(borrow)| b.borrowing_sub(a, borrow)),
        "mad_u64_u32" | "mad_co_u64_u32" => ternary(|a: u32, b: u32, c: u64| c.overflowing_add(a.raw() * b.raw())),
        // The flag is bit 64 of the exact sum.
        "mad_i64_i32" | "mad_co_i64_i32" => ternary(|a: i32, b: i32, c: i64| {
            let (sum, overflowed) = c.overflowing_add(i64::from(a) * i64::from(b));
            (sum, (sum < 0) != overflowed)
        }),
        _ => None,
    }
}

fn others(name: &str, syntax: &Syntax<'_>) -> Option<Rule> {
    let unsigned_24 = |a: u32, b: u32| i64::from(a & 0xff_ffff) * i64::from(b & 0xff_ffff);
    let signed_24 = |a: i32, b: i32| i64::from(a << 8 >> 8) * i64::from(b << 8 >> 8);
    match name {
        "add3_u32" => ternary(|a: u32, b, c| a.wrapping_add(b).wrapping_add(c)),
        "xad_u32" => ternary(|a: u32, b: u32, c| (a ^ b).wrapping_add(c)),
        "add_lshl_u32" => ternary(|a: u32, b, by| a.wrapping_add(b).wrapping_shl(by)),
        "lshl_add_u32" => ternary(|a: u32, by, c| a.wrapping_shl(by).wrapping_add(c)),
        "lshl_add_u64" => ternary(|a: u64, by: u32, c| (a << (by & 7)).wrapping_add(c)),

        "mul_u32_u24" => exact(2, UNSIGNED, syntax, move |a, b, _: u32| unsigned_24(a, b)),
        "mul_i32_i24" => exact(2, SIGNED, syntax, move |a, b, _: i32| signed_24(a, b)),
        "mad_u32_u24" => exact(3, UNSIGNED, syntax, move |a, b, c: u32| unsigned_24(a, b) + i64::from(c)),
        "mad_i32_i24" => exact(3, SIGNED, syntax, move |a, b, c: i32| signed_24(a, b) + i64::from(c)),
        "mul_hi_u32_u24" => binary(move |a, b| (unsigned_24(a, b) >> 32) as u32),
        "mul_hi_i32_i24" => binary(move |a, b| (signed_24(a, b) >> 32) as i32),
        "mad_u32_u16" => exact(3, UNSIGNED, syntax, |a: u16, b, c: u32| i64::from(a) * i64::from(b) + i64::from(c)),
        "mad_i32_i16" => exact(3, SIGNED, syntax, |a: i16, b, c: i32| i64::from(a) * i64::from(b) + i64::from(c)),

        "sad_u32" => exact(3, UNSIGNED, syntax, |a: u32, b, c: u32| i64::from(a.abs_diff(b)) + i64::from(c)),
        "sad_u16" => exact(3, UNSIGNED, syntax, |a: [u16; 2], b, c: u32| {
            i64::from(a[0].abs_diff(b[0])) + i64::from(a[1].abs_diff(b[1])) + i64::from(c)
        }),
        "sad_u8" => exact(3, UNSIGNED, syntax, |a, b, c: u32| byte_distance(a, b, false) + i64::from(c)),
        "sad_hi_u8" => exact(3, UNSIGNED, syntax, |a, b, c: u32| (byte_distance(a, b, false) << 16) + i64::from(c)),
        "msad_u8" => exact(3, UNSIGNED, syntax, |a, b, c: u32| byte_distance(a, b, true) + i64::from(c)),
        "lerp_u8" => ternary(|a: u32, b: u32, up: u32| {
            let mean = |at: u32| ((a >> at & 0xff) + (b >> at & 0xff) + (up >> at & 1)) >> 1 << at;
            mean(0) | mean(8) | mean(16) | mean(24)
        }),

        "sat_pk_u8_i16" => unary(|pair: [i16; 2]| pair.map(|a| a.clamp(0, 255) as u8)),
        "ashr_pk_i8_i32" => ternary(|a: i32, b, by| [a, b].map(|x| x.wrapping_shr(by).clamp(-128, 127) as u8)),
        "ashr_pk_u8_i32" => ternary(|a: i32, b, by| [a, b].map(|x| x.wrapping_shr(by).clamp(0, 255) as u8)),
        _ => None,
    }
}

fn byte_distance(a: u32, reference: u32, skips_zeros: bool) -> i64 {
    let pairs = a.to_le_bytes().into_iter().zip(reference.to_le_bytes());
    pairs.filter(|&(_, b)| b != 0 || !skips_zeros).map(|(a, b)| i64::from(a.abs_diff(b))).sum()
}
