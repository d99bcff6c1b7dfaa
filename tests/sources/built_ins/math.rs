use std::f64::consts::{PI, SQRT_2};

use super::formats::{FLOAT, INTEGERS, MODES};
use super::table::{OfRow, Row, Table, Unary};

const FLOATS: &str = "const float x = a, y = b, z = c;";

/// By its Taylor series.
fn erf(x: f64) -> f64 {
    let terms = (0..60).scan(x, |power, n| {
        let term = *power / f64::from(2 * n + 1);
        *power *= -x * x / f64::from(n + 1);
        Some(term)
    });
    terms.sum::<f64>() * 2.0 / PI.sqrt()
}

/// By bisection.
fn inverse_erf(value: f64) -> f64 {
    (0..60).fold(0.0, |x, step| x + 0.5f64.powi(step).copysign(value - erf(x)))
}

/// By Stirling's series, from far enough up.
fn log_gamma(x: f64) -> f64 {
    let far = x + 100.0;
    let series =
        (far - 0.5) * far.ln() - far + (2.0 * PI).ln() / 2.0 + 1.0 / (12.0 * far) - 1.0 / (360.0 * far.powi(3));
    series - (0..100).map(|step| (x + f64::from(step)).ln()).sum::<f64>()
}

/// Each takes `a`, which is between 0 and 1.
const UNARY: &[(&str, Unary)] = &[
    ("acos", f64::acos),
    ("asin", f64::asin),
    ("asinh", f64::asinh),
    ("atan", f64::atan),
    ("atanh", f64::atanh),
    ("cbrt", f64::cbrt),
    ("cos", f64::cos),
    ("cosh", f64::cosh),
    ("cospi", |x| (PI * x).cos()),
    ("erf", erf),
    ("erfc", |x| 1.0 - erf(x)),
    ("erfcinv", |x| inverse_erf(1.0 - x)),
    ("erfcx", |x| (x * x).exp() * (1.0 - erf(x))),
    ("erfinv", inverse_erf),
    ("exp", f64::exp),
    ("exp2", f64::exp2),
    ("exp10", |x| 10f64.powf(x)),
    ("expm1", f64::exp_m1),
    ("lgamma", log_gamma),
    ("log", f64::ln),
    ("log10", f64::log10),
    ("log1p", f64::ln_1p),
    ("log2", f64::log2),
    ("logb", |x| x.log2().floor()),
    ("ilogb", |x| x.log2().floor()),
    ("normcdf", |x| (1.0 + erf(x / SQRT_2)) / 2.0),
    ("normcdfinv", |x| SQRT_2 * inverse_erf(2.0 * x - 1.0)),
    ("rcbrt", |x| 1.0 / x.cbrt()),
    ("rsqrt", |x| 1.0 / x.sqrt()),
    ("sin", f64::sin),
    ("sinh", f64::sinh),
    ("sinpi", |x| (PI * x).sin()),
    ("sqrt", f64::sqrt),
    ("tan", f64::tan),
    ("tanh", f64::tanh),
    ("tgamma", |x| log_gamma(x).exp()),
];

fn remainder(x: f64, y: f64) -> f64 {
    x - y * (x / y).round_ties_even()
}

/// `#` stands for `f` in the float form, where `A`, `B` and `C` are floats, and `Real` is the type.
const OTHERS: &[(&str, OfRow)] = &[
    ("acosh#(A + 1)", |[a, ..]| (a + 1.0).acosh()),
    ("ceil#(B)", |[_, b, _]| b.ceil()),
    ("floor#(B)", |[_, b, _]| b.floor()),
    ("trunc#(B)", |[_, b, _]| b.trunc()),
    ("fabs#(B) + abs(B)", |[_, b, _]| 2.0 * b.abs()),
    ("rint#(B) + nearbyint#(B) + lrint#(B) + llrint#(B)", |[_, b, _]| 4.0 * b.round_ties_even()),
    ("round#(B) + lround#(B) + llround#(B)", |[_, b, _]| 3.0 * b.round()),
    ("atan2#(B, C)", |[_, b, c]| b.atan2(c)),
    ("copysign#(A, B)", |[a, b, _]| a.copysign(b)),
    ("fdim#(B, C)", |[_, b, c]| (b - c).max(0.0)),
    ("fmax#(B, C) + max(B, C)", |[_, b, c]| 2.0 * b.max(c)),
    ("fmin#(B, C) + min(B, C)", |[_, b, c]| 2.0 * b.min(c)),
    ("fmin#(B, nan#(\"\"))", |[_, b, _]| b),
    ("fmod#(B, C)", |[_, b, c]| b % c),
    ("remainder#(B, C)", |[_, b, c]| remainder(b, c)),
    ("remquo#(B, C, &whole)", |[_, b, c]| remainder(b, c)),
    ("hypot#(B, C)", |[_, b, c]| b.hypot(c)),
    ("rhypot#(B, C)", |[_, b, c]| 1.0 / b.hypot(c)),
    ("norm3d#(A, B, C) + rnorm3d#(A, B, C)", |[a, b, c]| a.hypot(b).hypot(c) + 1.0 / a.hypot(b).hypot(c)),
    ("norm4d#(A, B, B, A) + rnorm4d#(A, B, B, A)", |[a, b, _]| SQRT_2 * a.hypot(b) + 1.0 / SQRT_2 / a.hypot(b)),
    ("nextafter#(B, C) > B", |[_, b, c]| f64::from(c > b)),
    ("pow#(A, B)", |[a, b, _]| a.powf(b)),
    ("fma#(A, B, C)", |[a, b, c]| a * b + c),
    ("ldexp#(B, 3) + scalbn#(B, 2)", |[_, b, _]| 12.0 * b),
    ("frexp#(A, &whole)", |[a, ..]| a / (a.log2().floor() + 1.0).exp2()),
    ("modf#(B, Real_parts)", |[_, b, _]| b.fract()),
    ("sincos#(B, Real_parts, Real_parts + 1), Real_parts[0] + 2 * Real_parts[1]", |[_, b, _]| b.sin() + 2.0 * b.cos()),
    ("sincospi#(B, Real_parts, Real_parts + 1), Real_parts[0] + 2 * Real_parts[1]", |[_, b, _]| {
        (PI * b).sin() + 2.0 * (PI * b).cos()
    }),
    ("isnan(A) + 2 * !!isfinite(A) + 4 * !!isinf(A / (B - B)) + 8 * !!signbit(B)", |[_, b, _]| {
        6.0 + 8.0 * f64::from(b < 0.0)
    }),
];

const FAST: &[(&str, OfRow)] = &[
    ("__expf(x)", |[a, ..]| a.exp()),
    ("__exp10f(x)", |[a, ..]| 10f64.powf(a)),
    ("__logf(x)", |[a, ..]| a.ln()),
    ("__log2f(x)", |[a, ..]| a.log2()),
    ("__log10f(x)", |[a, ..]| a.log10()),
    ("__sinf(x)", |[a, ..]| a.sin()),
    ("__cosf(x)", |[a, ..]| a.cos()),
    ("__tanf(x)", |[a, ..]| a.tan()),
    ("__tanhf(x)", |[a, ..]| a.tanh()),
    ("__sincosf(x, float_parts, float_parts + 1), float_parts[0] + 2 * float_parts[1]", |[a, ..]| {
        a.sin() + 2.0 * a.cos()
    }),
    ("__powf(x, y)", |[a, b, _]| a.powf(b)),
    ("__fdividef(y, z) + fdividef(y, z)", |[_, b, c]| 2.0 * b / c),
    ("__saturatef(y)", |[_, b, _]| b.clamp(0.0, 1.0)),
    ("__frsqrt_rn(x)", |[a, ..]| 1.0 / a.sqrt()),
    ("min(y, 1) + max(int(b), 1ll)", |[_, b, _]| b.min(1.0) + b.trunc().max(1.0)),
];

pub(super) fn functions() -> Table {
    let rows = [[0.0625, -2.5, 1.75], [0.3125, 0.5, -0.75], [0.625, 3.5, 4.25], [0.96875, -0.375, -1.125]];
    let variables = format!("{FLOATS} int whole; float float_parts[2]; double double_parts[2];");
    let mut table = Table::new("", &variables, rows);
    for (real, suffix, [a, b, c], tolerance) in
        [("float", "f", ["x", "y", "z"], 4e-6), ("double", "", ["a", "b", "c"], 1e-11)]
    {
        table.tolerance = tolerance;
        for (name, reference) in UNARY {
            table.add(format!("{name}{suffix}({a})"), |[a, ..]| reference(a));
        }
        for (pattern, reference) in OTHERS {
            let code = pattern.replace('#', suffix).replace("Real", real);
            table.add(code.replace('A', a).replace('B', b).replace('C', c), reference);
        }
    }
    table.tolerance = 2e-5;
    FAST.iter().for_each(|(code, reference)| table.add(*code, reference));
    table
}

pub(super) fn conversions() -> Table {
    // `a` is to become an integer, `b` is an integer, and `c` is too fine for a float.
    let rows = [[2.5, 16777217.0, 0.1], [-3.5, -16777219.0, -0.1], [0.25, 2147483647.0, 1e39], [1e20, 3.0, 1e-46]];
    let mut table = Table::new("", FLOATS, rows);
    for (mode, round) in MODES {
        for (name, integer, lowest, highest) in &INTEGERS[..4] {
            table.add(format!("__float2{name}_{mode}(x)"), |[a, ..]| round(a).clamp(*lowest, *highest));
            table.add(format!("__double2{name}_{mode}(a)"), |[a, ..]| round(a).clamp(*lowest, *highest));
            let (sign, signed) =
                if *lowest < 0.0 { ("", f64::from as fn(f64) -> f64) } else { ("fabs", f64::abs as _) };
            table
                .add(format!("__{name}2float_{mode}(({integer}){sign}(b))"), |[_, b, _]| FLOAT.round(signed(b), round));
        }
        table.add(format!("__double2float_{mode}(c)"), |[.., c]| FLOAT.round(c, round));
        // From 2^53 up, the doubles are the even numbers.
        for name in ["ll", "ull"] {
            let code = format!("__{name}2double_{mode}((1ll << 53) + (long long)fabs(b)) - 0x1p53");
            table.add(code, |[_, b, _]| 2.0 * round(b.abs() / 2.0));
        }
    }
    table.add("__int2double_rn(int(b)) + __uint2double_rn(7)", |[_, b, _]| b + 7.0);
    let single = |row: Row| row.map(|value| value as f32);
    table.add("__fadd_rn(x, y)", |row| single(row)[0] + single(row)[1]);
    table.add("__fsub_rn(x, y)", |row| single(row)[0] - single(row)[1]);
    table.add("__fmul_rn(x, y)", |row| single(row)[0] * single(row)[1]);
    table.add("__fdiv_rn(x, y)", |row| single(row)[0] / single(row)[1]);
    table.add("__frcp_rn(x)", |row| 1.0 / single(row)[0]);
    table.add("__fsqrt_rn(x)", |row| single(row)[0].sqrt());
    table.add("__fmaf_rn(x, y, x)", |row| single(row)[0].mul_add(single(row)[1], single(row)[0]));
    table.add("__dadd_rn(a, c)", |[a, _, c]| a + c);
    table.add("__dsub_rn(a, c)", |[a, _, c]| a - c);
    table.add("__dmul_rn(a, c) + b", |[a, b, c]| a * c + b);
    table.add("__ddiv_rn(a, c)", |[a, _, c]| a / c);
    table.add("__drcp_rn(c)", |[.., c]| 1.0 / c);
    table.add("__dsqrt_rn(a)", |[a, ..]| a.sqrt());
    table.add("__fma_rn(a, c, b)", |[a, b, c]| a.mul_add(c, b));
    table.add("__float_as_int(x)", |row| single(row)[0].to_bits() as i32);
    table.add("__float_as_uint(x)", |row| single(row)[0].to_bits());
    table.add("__int_as_float(int(b))", |[_, b, _]| f32::from_bits(b as i32 as u32));
    table.add("__uint_as_float(int(b))", |[_, b, _]| f32::from_bits(b as i32 as u32));
    table.add("__longlong_as_double(__double_as_longlong(c) + 1)", |[.., c]| f64::from_bits(c.to_bits() + 1));
    table.add("__double2hiint(c)", |[.., c]| (c.to_bits() >> 32) as i32);
    table.add("__hiloint2double(0x3ff00000, __double2loint(c))", |[.., c]| {
        f64::from_bits(1f64.to_bits() | c.to_bits() & 0xffff_ffff)
    });
    table
}

#[test]
fn math_functions() {
    functions().check();
}

#[test]
fn conversions_and_rounded_arithmetic() {
    conversions().check();
}
