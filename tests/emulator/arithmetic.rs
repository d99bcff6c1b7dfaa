//! Ordinary C++ arithmetic, which the compiler turns into scalar, vector, packed and SDWA instructions.

use crate::comparison::{Comparison, integer_rows, rows};

#[test]
fn integers_of_each_width_agree_with_the_host() {
    let mut comparison = Comparison::default();
    comparison.also_uniform = true;
    for kind in ["i8", "u16", "i16", "u32", "i32", "u64", "i64"] {
        for code in [
            "T(u64(a) + u64(b) - u64(c))",
            "T(u64(a) * u64(b) + u64(c))",
            "b > 0 ? T(a / b ^ a % b) : c",
            "T(T(u64(a) << (b & (8 * sizeof(T) - 1))) ^ T(c >> (b & (8 * sizeof(T) - 1))))",
            "T((a & ~b) | (b & c) ^ ~(a | c))",
            "(a < b) | (a <= c) << 1 | (a == b) << 2 | (b != c) << 3 | (b > c) << 4 | (a >= 100) << 5",
            "T(T(a < b ? a : b) > c ? T(a < b ? a : b) : c)",
            "T sum; __builtin_add_overflow(a, b, &sum) ? c : sum",
            "(float)a",
            "(double)a",
        ] {
            comparison.same(kind, code);
        }
    }
    for code in [
        "__popc(a) + 64 * __clz(b) + 4096 * __ffs(c)",
        "__brev(a) ^ __umulhi(b, c) ^ __mulhi(a, c)",
        "u32(__mul24(a, b)) + __umul24(a, c)",
        "__builtin_bswap32(a) ^ (b << (c & 31) | b >> (-c & 31))",
        "(a >> 5 & 0x3ff) + u32(i32(b << 3) >> 20) + u32(i8(c >> 8)) * u8(a >> 16) + u32(i16(b >> 16))",
        "u64(a) * b + u64(i64(i32(b)) * i32(c))",
        "limited<u32>(i64(a) - b) ^ limited<i32>(i64(i32(a)) + i32(c))",
        "a & 1 ? (b | 1u << (c & 31)) : (b & ~(1u << (c & 31)))",
    ] {
        comparison.same("u32", code);
    }
    for code in [
        "__popcll(a) + 128 * __clzll(b) + 16384 * __ffsll(c)",
        "__brevll(a) ^ __umul64hi(b, c) ^ __mul64hi(a, c)",
        "a + 0xffffffffull ^ (b & 0x80000000ull) ^ (c - 0x123456789ull) ^ (i64(a) < -100000)",
        "bits<u64>(bits<Shorts>(a) * bits<Shorts>(b) + (bits<Shorts>(c) >> 3) - (bits<Shorts>(a) << 2))",
        "bits<u64>(bits<Shorts>(a) < bits<Shorts>(b) ? bits<Shorts>(a) : bits<Shorts>(b))",
        "bits<u64>(bits<Bytes>(a) + bits<Bytes>(b) * bits<Bytes>(c))",
    ] {
        comparison.same("u64", code);
    }
    let vectors =
        "typedef u16 Shorts __attribute__((vector_size(8))); typedef u8 Bytes __attribute__((vector_size(8)));";
    comparison.check(vectors, &integer_rows());
}

fn real_rows() -> Vec<u64> {
    let edges = [0.0, -0.0, 1.0, -2.5, 65504.0, 3e38, 1e-40, -1e-310, 1e300, f64::NEG_INFINITY, f64::NAN];
    rows(&edges.map(f64::to_bits), |random| {
        (random.between(-1.0, 1.0) * 2f64.powi(random.below(24) as i32 - 10)).to_bits()
    })
}

#[test]
fn exact_float_operations_agree_with_the_host() {
    let mut comparison = Comparison::default();
    comparison.also_uniform = true;
    for kind in ["float", "double"] {
        for code in [
            "a * b - c",
            "fma(-a, fabs(b), c)",
            "a / b",
            "sqrt(a)",
            "floor(a) + ceil(b) * T(0.5)",
            "trunc(a) - rint(b) * T(3.75)",
            "round(a)",
            "fmin(fmax(a, b), c) + T(0)",
            "fmin(fmax(a + b, T(0)), T(1)) + T(0)",
            "ldexp(a, int(row[2] % 301) - 150)",
            "int exponent = 0; T fraction = frexp(a, &exponent); isfinite(a) ? fraction + exponent : a",
            "copysign(a, T(1) - T(2) * (b < 0))",
            "fmod(a, b)",
            "(a < b) | (a <= b) << 1 | (a == b) << 2 | !(a > b) << 3 | !(a >= c) << 4 | (a != a || b != b) << 5",
            "!!isinf(a) | !!isnan(b) << 1 | !!isfinite(c) << 2",
            "fabs(a) < 2e9 ? i32(a) : 0",
            "a >= 0 && a < 4e9 ? u32(a) : 0",
            "fabs(a) < 9e18 ? i64(a) : 0",
            "(float)a",
        ] {
            comparison.same(kind, code);
        }
    }
    for code in
        ["a + b", "a * b", "a - c", "__hfma(a, b, c)", "__hlt(a, b) ? a : c", "hfloor(a)", "float(a) * float(b) + 1"]
    {
        comparison.same("__half", code);
    }
    comparison
        .same("__half", "__half2 sum = __hfma2(__half2(a, b), __half2(c, a), __hneg2(__half2(b, b))); sum.x - sum.y");
    comparison.same("__half", "__half(fmaf(float(a), -float(b), as<float>(row[2])))");
    comparison
        .same("float", "Floats sum = Floats{a, b} * Floats{c, a} + Floats{1.0f, 1.0f} - Floats{b, c}; sum[0] / sum[1]");
    comparison.check("typedef float Floats __attribute__((vector_size(8)));", &real_rows());
}

#[test]
fn the_math_library_agrees_with_the_host() {
    let mut comparison = Comparison::default();
    for (kind, tolerance) in [("float", 1e-6), ("double", 2e-15)] {
        comparison.tolerance = tolerance;
        for code in ["exp(a)", "log(a)", "sin(a)", "tanh(a)", "erf(a)", "cbrt(a)", "pow(a, b)", "atan2(a, b)"] {
            comparison.same(kind, code);
        }
    }
    comparison.tolerance = 1e-6;
    comparison.pair("float", "fabsf(a) < 1 ? __cosf(a) : 0", "fabsf(a) < 1 ? cosf(a) : 0");
    comparison.same("float", "rsqrtf(a)");
    comparison.check("", &real_rows());
}
