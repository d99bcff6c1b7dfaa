//! The elementwise ops that are little more than a name for a formula. `accuracy` runs each on hard f32 data.

use std::f64::consts::TAU;

use oparg::DataType::{self, I32};
use oparg::testing::{Trial, devices};
use oparg::{Op, Result, ops};
use oparg_testing::internal::{executes_kernels, seed, tries_everything};

use crate::common::{assert_refused, is_emulated, is_gpu, on_first_device_and_gpu};
use crate::formula::Gives::{self, Bool, Float, Same};
use crate::formula::{NUMBERS, assert_holds, case, check_on};
use crate::harness::{FLOATS, NUMBERS_AND_BOOL};
use crate::unary::erfc;

const INTEGERS: &[DataType] = NUMBERS.split_at(FLOATS.len()).1;
const INTEGERS_AND_BOOL: &[DataType] = NUMBERS_AND_BOOL.split_at(FLOATS.len()).1;

/// Declares a case for each `name OP: dtypes, gives, reference;`, and lists them in `$list`.
macro_rules! functions {
    ($list:ident: $arity:literal; $($name:ident $op:ident: $dtypes:ident, $gives:ident, $reference:expr;)*) => {
        cases! { $($name: case($dtypes, |trial| check::<$arity>(trial, &ops::$op, $gives, $reference));)* }

        pub(crate) const $list: &[(&Op, fn([f64; $arity]) -> f64)] = &[$((&ops::$op, $reference)),*];
    };
}

functions! {
    UNARY: 1;
    sin SIN: NUMBERS_AND_BOOL, Float, |[x]| x.sin();
    cos COS: NUMBERS_AND_BOOL, Float, |[x]| x.cos();
    tan TAN: NUMBERS_AND_BOOL, Float, |[x]| x.tan();
    asin ASIN: NUMBERS_AND_BOOL, Float, |[x]| x.asin();
    acos ACOS: NUMBERS_AND_BOOL, Float, |[x]| x.acos();
    atan ATAN: NUMBERS_AND_BOOL, Float, |[x]| x.atan();
    sinh SINH: NUMBERS_AND_BOOL, Float, |[x]| x.sinh();
    cosh COSH: NUMBERS_AND_BOOL, Float, |[x]| x.cosh();
    asinh ASINH: NUMBERS_AND_BOOL, Float, |[x]| x.asinh();
    acosh ACOSH: NUMBERS_AND_BOOL, Float, |[x]| x.acosh();
    atanh ATANH: NUMBERS_AND_BOOL, Float, |[x]| x.atanh();
    exp2 EXP2: NUMBERS_AND_BOOL, Float, |[x]| x.exp2();
    expm1 EXPM1: NUMBERS_AND_BOOL, Float, |[x]| x.exp_m1();
    log2 LOG2: NUMBERS_AND_BOOL, Float, |[x]| x.log2();
    log10 LOG10: NUMBERS_AND_BOOL, Float, |[x]| x.log10();
    log1p LOG1P: NUMBERS_AND_BOOL, Float, |[x]| x.ln_1p();
    erfc ERFC: NUMBERS_AND_BOOL, Float, |[x]| erfc(x);
    erfinv ERFINV: NUMBERS_AND_BOOL, Float, |[x]| inverse_erf(x);
    lgamma LGAMMA: NUMBERS_AND_BOOL, Float, |[x]| log_gamma(x);
    reciprocal RECIPROCAL: NUMBERS_AND_BOOL, Float, |[x]| x.recip();
    square SQUARE: NUMBERS, Same, |[x]| x * x;
    sign SIGN: NUMBERS_AND_BOOL, Same, |[x]| if x == 0.0 { 0.0 } else { x.signum() };
    ceil CEIL: NUMBERS, Same, |[x]| x.ceil();
    floor FLOOR: NUMBERS, Same, |[x]| x.floor();
    trunc TRUNC: NUMBERS, Same, |[x]| x.trunc();
    round ROUND: NUMBERS, Same, |[x]| x.round_ties_even();
    frac FRAC: FLOATS, Same, |[x]| x.fract();
    isnan ISNAN: NUMBERS_AND_BOOL, Bool, |[x]| x.is_nan().into();
    isinf ISINF: NUMBERS_AND_BOOL, Bool, |[x]| x.is_infinite().into();
    isfinite ISFINITE: NUMBERS_AND_BOOL, Bool, |[x]| x.is_finite().into();
    signbit SIGNBIT: NUMBERS_AND_BOOL, Bool, |[x]| x.is_sign_negative().into();
}

functions! {
    BINARY: 2;
    atan2 ATAN2: NUMBERS_AND_BOOL, Float, |[a, b]| a.atan2(b);
    hypot HYPOT: NUMBERS_AND_BOOL, Float, |[a, b]| a.hypot(b);
    logaddexp LOGADDEXP: NUMBERS_AND_BOOL, Float, |[a, b]| a.max(b) + (1.0 + (a.min(b) - a.max(b)).exp()).ln();
    copysign COPYSIGN: NUMBERS_AND_BOOL, Float, |[a, b]| a.copysign(b);
    fmax FMAX: NUMBERS_AND_BOOL, Same, |[a, b]| a.max(b);
    fmin FMIN: NUMBERS_AND_BOOL, Same, |[a, b]| a.min(b);
}

functions! {
    DIVISIONS: 2;
    floor_divide FLOOR_DIVIDE: NUMBERS, Same, |[a, b]| (a / b).floor();
    remainder REMAINDER: NUMBERS, Same, |[a, b]| if a % b * b.signum() < 0.0 { a % b + b } else { a % b };
    fmod FMOD: NUMBERS, Same, |[a, b]| a % b;
}

functions! {
    BITWISE: 2;
    bitwise_and BITWISE_AND: INTEGERS_AND_BOOL, Same, |[a, b]| (a as i64 & b as i64) as f64;
    bitwise_or BITWISE_OR: INTEGERS_AND_BOOL, Same, |[a, b]| (a as i64 | b as i64) as f64;
    bitwise_xor BITWISE_XOR: INTEGERS_AND_BOOL, Same, |[a, b]| (a as i64 ^ b as i64) as f64;
    bitwise_right_shift BITWISE_RIGHT_SHIFT: INTEGERS, Same, |[a, b]| shifted_right(a, b);
    bitwise_left_shift BITWISE_LEFT_SHIFT: INTEGERS, Same, |[a, b]| if b < 0.0 { 0.0 } else { a * b.exp2() };
}

cases! {
    bitwise_not: case(INTEGERS_AND_BOOL, |trial| {
        let all_set = match trial.dtype {
            DataType::Bool => 1.0,
            dtype if dtype.is_signed_integer() => -1.0,
            dtype => 2f64.powi(dtype.bits() as i32) - 1.0,
        };
        check(trial, &ops::BITWISE_NOT, Same, |[x]| all_set - x)
    });
}

/// Every call with elements compiles a kernel. So most get none, unless the device is a real GPU.
fn check<const N: usize>(
    trial: &mut Trial,
    op: &'static Op,
    gives: Gives,
    reference: impl Fn([f64; N]) -> f64,
) -> Result<()> {
    let has_elements = match &trial.device {
        _ if tries_everything() => true,
        device if is_emulated(device) || !executes_kernels(trial) => seed(op.name()).is_multiple_of(20),
        device => is_gpu(device) || *device == devices()[0] && trial.turn.is_multiple_of(60),
    };
    let dims = if has_elements { trial.shape } else { &[3, 0] };
    let inputs = std::array::from_fn(|_| trial.input(dims));
    // An integer divided by 0 gives 0.
    let is_whole = matches!(gives, Same) && !trial.dtype.is_float();
    let defined = |value: f64| if is_whole && !value.is_finite() { 0.0 } else { value };
    check_on(trial, op, gives, inputs, |values| defined(reference(values)))
}

fn shifted_right(x: f64, count: f64) -> f64 {
    (x / if count < 0.0 { f64::MAX } else { count.exp2() }).floor()
}

/// By bisection.
fn inverse_erf(x: f64) -> f64 {
    match x.abs() {
        ..1e-5 => x * (TAU / 8.0).sqrt() * (1.0 + x * x * TAU / 24.0),
        1.0 => x * f64::INFINITY,
        1.0.. => f64::NAN,
        size => {
            let narrow = |low: f64, step: f64| if erfc(low + step) >= 1.0 - size { low + step } else { low };
            (-2..70).map(|halvings| 0.5f64.powi(halvings)).fold(0.0, narrow).copysign(x)
        }
    }
}

/// By Stirling's series, and the reflection formula.
fn log_gamma(x: f64) -> f64 {
    if x <= 0.0 {
        return (TAU / 2.0 / (TAU / 2.0 * (x - x.round())).sin().abs()).ln() - log_gamma(1.0 - x);
    }
    let (far, skipped) = (x + 16.0, (0..16).map(|step| (x + f64::from(step)).ln()).sum::<f64>());
    let series = [12.0, -360.0, 1260.0, -1680.0, 1188.0].iter().zip((1..).step_by(2));
    (far - 0.5) * far.ln() - far + TAU.ln() / 2.0 + series.map(|(by, n)| far.powi(-n) / by).sum::<f64>() - skipped
}

#[test]
fn special_floats_follow_pytorch() {
    on_first_device_and_gpu(|device, stream| {
        const NAN: f32 = f32::NAN;
        const INF: f32 = f32::INFINITY;
        let x = device.tensor(&[6], &[NAN, INF, -INF, -0.0, 2.5, 1.0])?;
        let y = device.tensor(&[6], &[1.0, INF, -INF, 3.0, NAN, 0.1])?;
        assert_holds(&ops::isnan(stream, &x)?, &[true, false, false, false, false, false]);
        assert_holds(&ops::isinf(stream, &x)?, &[false, true, true, false, false, false]);
        assert_holds(&ops::isfinite(stream, &x)?, &[false, false, false, true, true, true]);
        assert_holds(&ops::signbit(stream, &x)?, &[false, false, true, true, false, false]);
        assert_holds(&ops::sign(stream, &x)?, &[0f32, 1.0, -1.0, 0.0, 1.0, 1.0]);
        assert_holds(&ops::round(stream, &x, 0)?, &[NAN, INF, -INF, -0.0, 2.0, 1.0]);
        assert_holds(&ops::fmax(stream, &x, &y)?, &[1.0, INF, -INF, 3.0, 2.5, 1.0]);
        assert_holds(&ops::floor_divide(stream, &x, &y)?, &[NAN, NAN, NAN, -0.0, NAN, 9.0]);
        assert_holds(&ops::logaddexp(stream, &x, &y)?.narrow(0, 0, 3)?, &[NAN, INF, -INF]);
        Ok(())
    });
}

#[test]
fn integers_have_a_result_where_c_has_none() {
    on_first_device_and_gpu(|device, stream| {
        let (x, y) = (device.tensor(&[5], &[i32::MIN, -7, 7, 5, -5])?, device.tensor(&[5], &[-1, 2, -2, 0, 32])?);
        assert_holds(&ops::floor_divide(stream, &x, &y)?, &[i32::MIN, -4, -4, 0, -1]);
        assert_holds(&ops::remainder(stream, &x, &y)?, &[0, 1, -1, 0, 27]);
        assert_holds(&ops::bitwise_left_shift(stream, &x, &y)?, &[0, -28, 0, 5, 0]);
        assert_holds(&ops::bitwise_right_shift(stream, &x, &y)?, &[-1, -2, 0, 5, -1]);
        assert_refused(ops::fmod(stream, &device.zeros(I32, &[0])?, 0), &["fmod", "`other`", "0"]);
        Ok(())
    });
}

#[test]
fn round_keeps_decimals_of_floats() {
    on_first_device_and_gpu(|device, stream| {
        let x = device.tensor(&[3], &[0.125f32, -1234.567, 250.0])?;
        assert_holds(&ops::round(stream, &x, 2)?, &[0.12f32, -1234.57, 250.0]);
        assert_holds(&ops::round(stream, &x, -2)?, &[0f32, -1200.0, 200.0]);
        assert_refused(ops::round(stream, &x, 39), &["round", "`decimals`", "38", "39"]);
        assert_refused(ops::round(stream, &device.zeros(I32, &[1])?, -1), &["`input`", "f32", "i32"]);
        Ok(())
    });
}
