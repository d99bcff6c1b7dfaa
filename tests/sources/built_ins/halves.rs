use super::formats::{Format, INTEGERS, MODES};
use super::table::{Row, Table, Unary};

type Comparison = fn(f64, f64) -> bool;

pub(super) struct Family {
    /// As the conversions spell it.
    name: &'static str,
    scalar: &'static str,
    format: Format,
    /// The bits of 1.
    one: u16,
}

pub(super) const HALF: Family = Family {
    name: "half",
    scalar: "__half",
    format: Format { mantissa_bits: 10, lowest_exponent: -14, largest: 65504.0 },
    one: 0x3c00,
};

pub(super) const BFLOAT: Family = Family {
    name: "bfloat16",
    scalar: "__hip_bfloat16",
    format: Format { mantissa_bits: 7, lowest_exponent: -126, largest: 3.3895313892515355e38 },
    one: 0x3f80,
};

const HEADERS: &str = "#include <hip/hip_fp16.h>\n#include <hip/hip_bf16.h>\n#include <hip/hip_fp8.h>";

type Binary = fn(f64, f64) -> f64;

fn saturated(x: f64) -> f64 {
    if x.is_nan() { 0.0 } else { x.clamp(0.0, 1.0) }
}

/// The name for scalars, the name for pairs, and the exact result.
const BINARY: &[(&str, &str, Binary)] = &[
    ("__hadd", "__hadd2", |x, y| x + y),
    ("__hsub", "__hsub2", |x, y| x - y),
    ("__hmul", "__hmul2", |x, y| x * y),
    ("__hdiv", "__h2div", |x, y| x / y),
    ("__hadd_rn", "__hadd2_rn", |x, y| x + y),
    ("__hsub_rn", "__hsub2_rn", |x, y| x - y),
    ("__hmul_rn", "__hmul2_rn", |x, y| x * y),
    ("__hadd_sat", "__hadd2_sat", |x, y| saturated(x + y)),
    ("__hsub_sat", "__hsub2_sat", |x, y| saturated(x - y)),
    ("__hmul_sat", "__hmul2_sat", |x, y| saturated(x * y)),
    ("__hmax", "__hmax2", f64::max),
    ("__hmin", "__hmin2", f64::min),
    ("__hmax_nan", "__hmax2_nan", |x, y| if x.is_nan() || x > y { x } else { y }),
    ("__hmin_nan", "__hmin2_nan", |x, y| if x.is_nan() || x < y { x } else { y }),
];

const COMPARISONS: [(&str, Comparison); 6] = [
    ("eq", |x, y| x == y),
    ("ne", |x, y| x.partial_cmp(&y).is_some_and(|order| order.is_ne())),
    ("lt", |x, y| x < y),
    ("le", |x, y| x <= y),
    ("gt", |x, y| x > y),
    ("ge", |x, y| x >= y),
];

const MATH: &[(&str, Unary)] = &[
    ("ceil", f64::ceil),
    ("floor", f64::floor),
    ("rint", f64::round_ties_even),
    ("trunc", f64::trunc),
    ("sqrt", f64::sqrt),
    ("rsqrt", |x| 1.0 / x.sqrt()),
    ("rcp", f64::recip),
    ("sin", f64::sin),
    ("cos", f64::cos),
    ("tanh", f64::tanh),
    ("exp", f64::exp),
    ("exp2", f64::exp2),
    ("exp10", |x| 10f64.powf(x)),
    ("log", f64::ln),
    ("log2", f64::log2),
    ("log10", f64::log10),
];

/// `x`, `y` and `z` are the row as scalars. The pair `p` is `(x, y)`, `q` is `(y, z)`, and `r` is `(z, x)`.
pub(super) fn table(family: &Family) -> Table {
    let Family { name, scalar, format, one } = *family;
    let rows = [
        [1.0 / 3.0, 2.5, -0.7],
        [-2049.0, 0.1, 0.1],
        [60000.0, 70000.0, 3e-8],
        [0.5, f64::NAN, 1.0],
        [-3.5, -3.5, -3.5],
        [257.0, 1.0 / 1024.0, 259.0],
    ];
    let variables = format!(
        "const {scalar} x = __double2{name}(a), y = __double2{name}(b), z = __double2{name}(c);
        const {scalar}2 p = make_{name}2(x, y), q = __halves2{name}2(y, z), r(z, x);"
    );
    let mut table = Table::new(HEADERS, &variables, rows);
    let held = move |row: Row| row.map(|value| format.nearest(value));
    arithmetic(&mut table, format);
    comparisons(&mut table, format);

    for (mode, round) in MODES {
        table.add(format!("__float2{name}_{mode}(float(a))"), |[a, ..]| format.round(f64::from(a as f32), round));
        table.add(format!("__float2{name}_{mode}(float(b))"), |[_, b, _]| format.round(f64::from(b as f32), round));
        for (integer_name, integer, lowest, highest) in INTEGERS {
            let from = format!("__{integer_name}2{name}_{mode}(({integer})fmin(fmax(a, {lowest:e}), 30001.0))");
            table.add(from, |[a, ..]| format.round(a.clamp(lowest, 30001.0).trunc(), round));
            table.add(format!("__{name}2{integer_name}_{mode}(x)"), |row| round(held(row)[0]).clamp(lowest, highest));
        }
    }
    let moves: [(&str, [usize; 2]); 9] = [
        ("__floats2#2_rn(a, b)", [0, 1]),
        ("__float22#2_rn(make_float2(a, b))", [0, 1]),
        ("__float2#2_rn(c)", [2, 2]),
        ("__#2#2(z)", [2, 2]),
        ("__lowhigh2highlow(p)", [1, 0]),
        ("__low2#2(q)", [1, 1]),
        ("__high2#2(q)", [2, 2]),
        ("__lows2#2(p, r)", [0, 2]),
        ("__highs2#2(p, r)", [1, 0]),
    ];
    for (pattern, [low, high]) in moves {
        table.add(format!("__low2float({})", pattern.replace('#', name)), |row| held(row)[low]);
        table.add(format!("__high2float({})", pattern.replace('#', name)), |row| held(row)[high]);
    }
    table.add(format!("__{name}2float(__float2{name}(float(a)))"), |row| held(row)[0]);
    table.add(format!("__{name}22float2(q).y"), |row| held(row)[2]);
    table.add(format!("__low2{name}(r)"), |row| held(row)[2]);
    table.add(format!("__high2{name}(r)"), |row| held(row)[0]);
    table
        .add(format!("__{name}_as_ushort({scalar}(1.0f)) + __{name}_as_short({scalar}(1.0f))"), |_| 2 * u32::from(one));
    table.add(format!("__ushort_as_{name}({one}) + __short_as_{name}({one})"), |_| 2);
    table.add(format!("{scalar}_raw({scalar}(1.0f)).x"), |_| one);

    // One unit in the last place.
    table.tolerance = 2f64.powi(-format.mantissa_bits);
    for (function, reference) in MATH {
        table.add(format!("h{function}(z)"), |row| format.nearest(reference(held(row)[2])));
        table.add(format!("h2{function}(q).y"), |row| format.nearest(reference(held(row)[2])));
    }
    table.add("exp(z) + abs(z)", |row| f64::from(held(row)[2].exp() as f32) + held(row)[2].abs());
    table
}

fn arithmetic(table: &mut Table, format: Format) {
    let mut add = |code: String, exact: &dyn Fn(Row) -> f64| {
        table.add(code, |row| format.nearest(exact(row.map(|value| format.nearest(value)))));
    };
    for (for_scalars, for_pairs, exact) in BINARY {
        add(format!("{for_scalars}(x, y)"), &|[x, y, _]| exact(x, y));
        add(format!("{for_pairs}(p, q).x"), &|[x, y, _]| exact(x, y));
        add(format!("{for_pairs}(p, q).y"), &|[_, y, z]| exact(y, z));
    }
    for (operator, (.., exact)) in ["+", "-", "*", "/"].iter().zip(BINARY) {
        add(format!("x {operator} y"), &|[x, y, _]| exact(x, y));
        add(format!("(p {operator} q).y"), &|[_, y, z]| exact(y, z));
    }
    let endings: [(&str, Unary); 3] =
        [("", |sum| sum), ("_sat", saturated), ("_relu", |sum| if sum < 0.0 { 0.0 } else { sum })];
    for (suffix, finish) in endings {
        add(format!("__hfma{suffix}(x, y, z)"), &|[x, y, z]| finish(x * y + z));
        add(format!("__hfma2{suffix}(p, q, r).x"), &|[x, y, z]| finish(x * y + z));
        add(format!("__hfma2{suffix}(p, q, r).y"), &|[x, y, z]| finish(y * z + x));
    }
    add("__hneg(x)".into(), &|[x, ..]| -x);
    add("__habs(x)".into(), &|[x, ..]| x.abs());
    add("__hneg2(q).y".into(), &|[.., z]| -z);
    add("__habs2(q).y".into(), &|[.., z]| z.abs());
}

fn comparisons(table: &mut Table, format: Format) {
    let mut add =
        |code: String, truth: &dyn Fn(Row) -> u32| table.add(code, |row| truth(row.map(|value| format.nearest(value))));
    for (name, is_true) in COMPARISONS {
        for suffix in ["", "u"] {
            let test = |x: f64, y: f64| u32::from(is_true(x, y) || suffix == "u" && (x.is_nan() || y.is_nan()));
            add(format!("__h{name}{suffix}(x, y)"), &|[x, y, _]| test(x, y));
            add(format!("__h{name}{suffix}2(p, q).y"), &|[_, y, z]| test(y, z));
            add(format!("__hb{name}{suffix}2(p, q)"), &|[x, y, z]| test(x, y) & test(y, z));
            add(format!("__h{name}{suffix}2_mask(p, q)"), &|[x, y, z]| test(x, y) * 0xffff + test(y, z) * 0xffff_0000);
        }
    }
    add("(x < y) + 2 * (x > 0) + 4 * (p == q) + 8 * (p < q)".into(), &|[x, y, z]| {
        u32::from(x < y) + 2 * u32::from(x > 0.0) + 4 * u32::from(x == y && y == z) + 8 * u32::from(x < y && y < z)
    });
    add("__hisnan(y) + 2 * !!__hisinf(y)".into(), &|[_, y, _]| u32::from(y.is_nan()) + 2 * u32::from(y.is_infinite()));
    add("__hisnan2(p).y".into(), &|[_, y, _]| y.is_nan().into());
}

pub(super) fn fp8_table() -> Table {
    let e4m3 = Format { mantissa_bits: 3, lowest_exponent: -6, largest: 448.0 };
    let e5m2 = Format { mantissa_bits: 2, lowest_exponent: -14, largest: 57344.0 };
    let formats = [
        ("hip", "e4m3", e4m3),
        ("hip", "e5m2", e5m2),
        ("hip", "e4m3_fnuz", Format { lowest_exponent: -7, largest: 240.0, ..e4m3 }),
        ("hip", "e5m2_fnuz", Format { lowest_exponent: -15, ..e5m2 }),
        ("nv", "e4m3", e4m3),
        ("nv", "e5m2", e5m2),
    ];
    // Each is exact as a half and as a bfloat16.
    let rows = [[17.0, -19.0, 0.0], [61440.0, -480.0, 0.0], [3.0 / 1024.0, f64::NAN, 0.0], [-0.40625, 244.0, 0.0]];
    let variables = "const float2 both = make_float2(a, b);
        const __half2 halves = __float22half2_rn(both);
        const __hip_bfloat162 bfloats = __float22bfloat162_rn(both);";
    let mut table = Table::new(HEADERS, variables, rows);
    for (vendor, name, format) in formats {
        let held = |x: f64| format.nearest(x.clamp(-format.largest, format.largest));
        table.add(format!("float(__{vendor}_fp8_{name}(a))"), |[a, ..]| held(a));
        table.add(format!("__half(__{vendor}_fp8_{name}(halves.y))"), |[_, b, _]| held(b));
        table.add(format!("float2(__{vendor}_fp8x2_{name}(bfloats)).y"), |[_, b, _]| held(b));
        table.add(format!("float4(__{vendor}_fp8x4_{name}(make_float4(0, 0, a, b))).z"), |[a, ..]| held(a));

        let (convert, upper) = (format!("__{vendor}_cvt"), vendor.to_uppercase());
        let code = format!("__{upper}_{}", name.to_uppercase());
        let sources = [
            ("float", "both.x", "float2", "both"),
            ("double", "a", "double2", "make_double2(a, b)"),
            ("halfraw", "halves.x", "halfraw2", "halves"),
            ("bfloat16raw", "bfloats.x", "bfloat16raw2", "bfloats"),
        ];
        for (one, value, two, pair) in sources {
            let bits = format!("{convert}_{one}_to_fp8({value}, __{upper}_SATFINITE, {code})");
            table.add(format!("__half({convert}_fp8_to_halfraw({bits}, {code}))"), |[a, ..]| held(a));
            let bits = format!("{convert}_{two}_to_fp8x2({pair}, __{upper}_SATFINITE, {code})");
            table.add(format!("__half2({convert}_fp8x2_to_halfraw2({bits}, {code})).y"), |[_, b, _]| held(b));
        }
        // Only one format has an infinity.
        let overflowed = |x: f64| if x.is_infinite() && name != "e5m2" { f64::NAN } else { x };
        let bits = format!("{convert}_double_to_fp8(a, __{upper}_NOSAT, {code})");
        table.add(format!("__half({convert}_fp8_to_halfraw({bits}, {code}))"), |[a, ..]| overflowed(format.nearest(a)));
    }
    table
}

#[test]
fn half_functions() {
    table(&HALF).check();
}

#[test]
fn bfloat16_functions() {
    table(&BFLOAT).check();
}

#[test]
fn fp8_types_and_conversions() {
    fp8_table().check();
}
