//! Floating-point arithmetic. Where the hardware approximates, as for a reciprocal or a sine, this rounds the true value.

use std::f64::consts::TAU;

use half::f16;

use super::{Input, Real, Results, Rule, Type, Value, binary, comparison, each_lane, extremes, ternary, unary};
use crate::isa::source::flush;

// SAFETY: these are the C library's, which the standard library links, and any arguments are sound.
unsafe extern "C" {
    safe fn ldexp(value: f64, exponent: i32) -> f64;
    safe fn frexp(value: f64, exponent: &mut i32) -> f64;
}

pub(super) fn find(name: &str) -> Option<Rule> {
    match name.rsplit_once('_')? {
        (stem, "f16") => only_half(stem).or_else(|| any::<f16>(stem)),
        (stem, "f32") => only_single(stem).or_else(|| any::<f32>(stem)),
        ("fma" | "fmac" | "div_fmas", "f64") => fused(f64::mul_add),
        ("trig_preop", "f64") => binary(bits_of_two_over_pi),
        (stem, "f64") => any::<f64>(stem),
        _ => None,
    }
}

fn one<T: Real>(compute: impl Fn(f64) -> f64 + Send + Sync + 'static) -> Option<Rule> {
    unary(move |a: T| T::rounded(compute(a.wide())))
}

fn two<T: Real>(compute: impl Fn(f64, f64) -> f64 + Send + Sync + 'static) -> Option<Rule> {
    binary(move |a: T, b: T| T::rounded(compute(a.wide(), b.wide())))
}

fn any<T: Real>(stem: &str) -> Option<Rule> {
    match stem {
        "add" => two::<T>(|a, b| a + b),
        "sub" => two::<T>(|a, b| a - b),
        "subrev" => two::<T>(|a, b| b - a),
        "mul" => two::<T>(|a, b| a * b),
        "floor" => one::<T>(f64::floor),
        "ceil" => one::<T>(f64::ceil),
        "trunc" => one::<T>(f64::trunc),
        "rndne" => one::<T>(f64::round_ties_even),
        "fract" => unary(|a: T| {
            let fraction = T::rounded(a.wide() - a.wide().floor());
            T::from_raw(fraction.raw() - u64::from(fraction.wide() == 1.0))
        }),
        "frexp_mant" => one::<T>(|a| frexp(a, &mut 0)),
        "frexp_exp_i32" => unary(|a: T| exponent(a.wide())),
        "ldexp" => binary(|a: T, by| T::rounded(ldexp(a.wide(), by))),

        // A division takes about ten instructions. The last has both operands, so it divides them itself, and the
        // scaling that keeps the steps before it in range is not needed.
        "div_scale" => ternary(|a: T, _: T, _: T| (a, false)),
        "div_fixup" | "div_fixup_legacy" => ternary(|_: T, below: T, above: T| T::rounded(above.wide() / below.wide())),

        "cmp_class" => binary(|a: T, classes: u32| classes >> class(a) & 1 == 1),
        "med3" => ternary(median::<T>),
        _ if stem.starts_with("cmp_") => comparison(&stem[4..], T::wide),
        _ if stem.contains("imum") => extremes(&stem.replace("imum", ""), or_nan(least::<T>), or_nan(greatest::<T>)),
        _ => match function(stem) {
            Some(function) => one::<T>(function),
            None => extremes(stem, least::<T>, greatest::<T>),
        },
    }
}

/// Those of the transcendental unit.
fn function(stem: &str) -> Option<fn(f64) -> f64> {
    Some(match stem {
        "rcp" | "rcp_iflag" => f64::recip,
        "sqrt" => f64::sqrt,
        "rsq" => |a| a.sqrt().recip(),
        "exp" | "exp_legacy" => f64::exp2,
        "log" | "log_legacy" => f64::log2,
        "sin" => |turns| (TAU * (turns % 1.0)).sin(),
        "cos" => |turns| (TAU * (turns % 1.0)).cos(),
        _ => return None,
    })
}

fn only_half(stem: &str) -> Option<Rule> {
    match stem {
        "fma" | "fmac" | "fmaak" | "fmamk" | "fma_legacy" => {
            ternary(|a: f16, b: f16, c: f16| f16::rounded(a.wide() * b.wide() + c.wide()))
        }
        "mad" | "mac" | "madak" | "madmk" | "mad_legacy" => ternary(|a: f16, b: f16, c: f16| a * b + c),
        "ldexp" => binary(|a: f16, by: i16| f16::rounded(ldexp(a.wide(), by.into()))),
        "frexp_exp_i16" => unary(|a: f16| exponent(a.wide()) as i16),
        _ => None,
    }
}

fn only_single(stem: &str) -> Option<Rule> {
    let has_zero = |a: f32, b: f32| a == 0.0 || b == 0.0;
    match stem {
        "fma" | "fmac" | "fmaak" | "fmamk" | "div_fmas" => fused(f32::mul_add),
        "mad" | "mac" | "madak" | "madmk" => ternary(|a, b, c| flush(flush(flush(a) * flush(b)) + flush(c))),
        "mul_legacy" | "mul_dx9_zero" => binary(move |a, b| if has_zero(a, b) { 0.0 } else { a * b }),
        "fma_dx9_zero" | "fmac_dx9_zero" => ternary(move |a, b, c| if has_zero(a, b) { c } else { a.mul_add(b, c) }),
        // It takes bits, since it sees denormals in any mode.
        "cmp_class" => binary(|a: u32, classes: u32| classes >> class(f32::from_bits(a)) & 1 == 1),
        "sin" | "cos" => None,
        // These flush denormals in any mode, and the compiler scales their arguments to make up for it.
        _ => function(stem).and_then(|function| unary(move |a| flush(function(flush(a).into()) as f32))),
    }
}

/// Most of a kernel's work is often this, and x86-64's baseline has only a slow call for it.
fn fused<T: Value>(fma: impl Fn(T, T, T) -> T + Copy + Send + Sync + 'static) -> Option<Rule> {
    #[cfg(target_arch = "x86_64")]
    if std::arch::is_x86_feature_detected!("fma") {
        #[target_feature(enable = "fma")]
        fn natively<T: Value>(
            inputs: &[Input<'_>; 3],
            results: &mut Results,
            count: usize,
            fma: impl Fn(T, T, T) -> T,
        ) {
            each_lane(inputs, results, count, fma);
        }
        // SAFETY: the CPU has the feature.
        let compute =
            move |inputs: &[Input<'_>; 3], to: &mut Results, count| unsafe { natively(inputs, to, count, fma) };
        return Some(Rule { compute: Box::new(compute), ..ternary(fma)? });
    }
    ternary(fma)
}

/// A NaN loses, and -0 is less than 0.
fn least<T: Real>(a: T, b: T) -> T {
    let (x, y) = (a.wide(), b.wide());
    if y.is_nan() || x < y || x == y && x.is_sign_negative() { a } else { b }
}

fn greatest<T: Real>(a: T, b: T) -> T {
    let (x, y) = (a.wide(), b.wide());
    if y.is_nan() || x > y || x == y && x.is_sign_positive() { a } else { b }
}

fn or_nan<T: Real>(choose: fn(T, T) -> T) -> impl Fn(T, T) -> T {
    move |a, b| if a.wide().is_nan() || b.wide().is_nan() { T::rounded(f64::NAN) } else { choose(a, b) }
}

fn median<T: Real>(a: T, b: T, c: T) -> T {
    if [a, b, c].iter().any(|value| value.wide().is_nan()) {
        return least(least(a, b), c);
    }
    greatest(least(a, b), least(greatest(a, b), c))
}

fn exponent(value: f64) -> i32 {
    let mut exponent = 0;
    frexp(value, &mut exponent);
    if value.is_finite() { exponent } else { 0 }
}

/// 0 and 1 are signalling and quiet NaNs. From 2 to 9 the classes run from negative to positive infinity.
fn class<T: Real>(value: T) -> u32 {
    let size = value.wide().abs();
    if size.is_nan() {
        let quiet_bit = match T::TYPE {
            Type::Half => 9,
            Type::Single => 22,
            _ => 51,
        };
        return (value.raw() >> quiet_bit & 1) as u32;
    }
    let rank = u32::from(size > 0.0) + u32::from(size >= T::SMALLEST_NORMAL) + u32::from(size.is_infinite());
    if value.wide().is_sign_negative() { 5 - rank } else { 6 + rank }
}

/// The fraction of 2 / π.
#[rustfmt::skip]
const TWO_OVER_PI: [u64; 19] = [
    0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561, 0xb7246e3a424dd2e0,
    0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484, 0xe99c7026b45f7e41, 0x3991d639835339f4,
    0x9c845f8bbdf9283b, 0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d,
    0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab,
];

/// 53 of its bits, for reducing `angle`. Those that would only add whole turns are skipped.
fn bits_of_two_over_pi(angle: f64, segment: u32) -> f64 {
    let exponent = (angle.to_bits() >> 52 & 0x7ff) as usize;
    let skipped = 53 * (segment as usize & 31) + exponent.saturating_sub(1077);
    let word = |index: usize| u128::from(TWO_OVER_PI.get(index).copied().unwrap_or(0));
    let bits = (word(skipped / 64) << 64 | word(skipped / 64 + 1)) << (skipped % 64) >> (128 - 53);
    // The compiler scales a huge angle down by as much.
    let boost = if exponent >= 1968 { 128 } else { 0 };
    ldexp(bits as f64, boost - 53 - skipped as i32)
}
