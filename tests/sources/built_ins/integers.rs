use super::table::Table;

type OfWords = fn(u32, u32, u32) -> i64;

/// `u`, `v` and `w` are the row as unsigned; `i` and `j` have the bits of the first two, and `wide` has both.
const CASES: &[(&str, OfWords)] = &[
    ("__popc(u) + __builtin_popcount(u)", |u, _, _| 2 * i64::from(u.count_ones())),
    ("__popcll(wide)", |u, v, _| (u.count_ones() + v.count_ones()).into()),
    ("__clz(u)", |u, _, _| u.leading_zeros().into()),
    ("__clzll(wide)", |u, v, _| wide(u, v).leading_zeros().into()),
    ("__ffs(i)", |u, _, _| if u == 0 { 0 } else { i64::from(u.trailing_zeros()) + 1 }),
    ("__ffsll((long long)wide)", |u, v, _| i64::from(wide(u, v).trailing_zeros()) + 1),
    ("__builtin_clz(v) + 32 * __builtin_ctz(v)", |_, v, _| (v.leading_zeros() + 32 * v.trailing_zeros()).into()),
    ("__builtin_bswap32(u)", |u, _, _| u.swap_bytes().into()),
    ("__brev(u)", |u, _, _| u.reverse_bits().into()),
    ("__brevll(wide) >> 16", |u, v, _| (wide(u, v).reverse_bits() >> 16) as i64),
    ("__byte_perm(u, v, 0x0752)", |u, v, _| {
        u32::from_le_bytes([2, 5, 7, 0].map(|at| wide(v, u).to_le_bytes()[at])).into()
    }),
    ("__funnelshift_l(u, v, w)", |u, v, w| (wide(v, u) << (w % 32) >> 32) as i64),
    ("__funnelshift_lc(u, v, w)", |u, v, w| (wide(v, u) << w.min(32) >> 32) as i64),
    ("__funnelshift_r(u, v, w)", |u, v, w| ((wide(v, u) >> (w % 32)) as u32).into()),
    ("__funnelshift_rc(u, v, w)", |u, v, w| ((wide(v, u) >> w.min(32)) as u32).into()),
    ("__mulhi(i, j)", |u, v, _| (signed(u) * signed(v)) >> 32),
    ("__umulhi(u, v)", |u, v, _| ((u64::from(u) * u64::from(v)) >> 32) as i64),
    ("__mul64hi(wide, j)", |u, v, _| ((i128::from(wide(u, v) as i64) * i128::from(signed(v))) >> 64) as i64),
    ("__umul64hi(wide, v)", |u, v, _| ((u128::from(wide(u, v)) * u128::from(v)) >> 64) as i64),
    ("(unsigned __int128)wide * v >> 64", |u, v, _| ((u128::from(wide(u, v)) * u128::from(v)) >> 64) as i64),
    ("__mul24(i >> 20, j >> 20)", |u, v, _| (signed(u) >> 20) * (signed(v) >> 20)),
    ("__umul24(u >> 20, v >> 20)", |u, v, _| ((u >> 20) * (v >> 20)).into()),
    ("__hadd(i, j)", |u, v, _| (signed(u) + signed(v)) >> 1),
    ("__rhadd(i, j)", |u, v, _| (signed(u) + signed(v) + 1) >> 1),
    ("__uhadd(u, v)", |u, v, _| (i64::from(u) + i64::from(v)) >> 1),
    ("__urhadd(u, v)", |u, v, _| (i64::from(u) + i64::from(v) + 1) >> 1),
    ("__sad(i / 2, j / 2, w)", |u, v, w| (signed(u) / 2 - signed(v) / 2).abs() + i64::from(w)),
    ("__usad(u, v, w)", |u, v, w| u.abs_diff(v).wrapping_add(w).into()),
    ("abs(i) + labs(j) + llabs(j)", |u, v, _| signed(u).abs() + 2 * signed(v).abs()),
    ("__dp4a(i, j, 5)", |u, v, _| 5 + bytes(u, v).map(|(a, b)| i64::from(a as i8) * i64::from(b as i8)).sum::<i64>()),
    ("__dp4a(u, v, w)", |u, v, w| i64::from(w) + bytes(u, v).map(|(a, b)| i64::from(a) * i64::from(b)).sum::<i64>()),
    ("__vadd4(u, v)", |u, v, _| each_byte(u, v, u8::wrapping_add)),
    ("__vsub4(u, v)", |u, v, _| each_byte(u, v, u8::wrapping_sub)),
    ("__vaddss4(u, v)", |u, v, _| each_byte(u, v, |a, b| (a as i8).saturating_add(b as i8) as u8)),
    ("__vsubss4(u, v)", |u, v, _| each_byte(u, v, |a, b| (a as i8).saturating_sub(b as i8) as u8)),
    ("__vcmpeq4(u, v)", |u, v, _| each_byte(u, v, |a, b| if a == b { 0xff } else { 0 })),
    ("__vcmpne4(u, v)", |u, v, _| each_byte(u, v, |a, b| if a == b { 0 } else { 0xff })),
];

fn wide(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

fn signed(bits: u32) -> i64 {
    (bits as i32).into()
}

fn bytes(u: u32, v: u32) -> impl Iterator<Item = (u8, u8)> {
    u.to_le_bytes().into_iter().zip(v.to_le_bytes())
}

fn each_byte(u: u32, v: u32, combine: fn(u8, u8) -> u8) -> i64 {
    bytes(u, v).enumerate().map(|(at, (a, b))| i64::from(combine(a, b)) << (8 * at)).sum()
}

pub(super) fn table() -> Table {
    let rows = [[0, 0x30, 0], [0x7f12_80ff, 0x7012_9001, 7], [0xfedc_ba98, 0x8123_ba67, 40], [0x0001_0000u32, !0, 31]];
    let variables = "const unsigned u = a, v = b, w = c;
        const int i = u, j = v;
        const unsigned long long wide = (unsigned long long)u << 32 | v;";
    let mut table =
        Table::new("#include <hip/hip_fp16.h>\n#include <cstdlib>", variables, rows.map(|row| row.map(f64::from)));
    for (code, reference) in CASES {
        table.add(*code, |[u, v, w]| reference(u as u32, v as u32, w as u32) as f64);
    }
    table
}

#[test]
fn integer_built_ins() {
    table().check();
}
