//! AMD's own built-ins, against plain C++ for what its manuals say that they do.

use crate::comparison::{Comparison, integer_rows};

const CDNA: &[&str] = &["gfx9"];
const RDNA: &[&str] = &["gfx1"];
const HELPERS: &str = include_str!("built_ins.h");

#[test]
fn values_move_between_the_right_lanes() {
    let mut comparison = Comparison::default();
    // A control, and the lane that it reads, or -1.
    let mut dpp = |only, control: u32, from: &str| {
        comparison.only = only;
        let call =
            |old, masks, zeros| format!("u32(__builtin_amdgcn_update_dpp({old}, a, {control}, {masks}, {zeros}))");
        let read = |otherwise| format!("(({from}) < 0 ? {otherwise} : word_of({from}))");
        comparison.pair("u32", &format!("c + {}", call("0u", "15, 15", true)), &format!("c + {}", read("0")));
        let is_enabled = "(13 >> lane / 16 & 11 >> lane / 4 % 4 & 1)";
        comparison.pair("u32", &call("b", "13, 11", false), &format!("{is_enabled} ? {} : b", read("b")));
    };
    dpp(&[], 0b10_11_00_01, "lane ^ 1");
    dpp(&[], 0x103, "lane % 16 < 13 ? lane + 3 : -1");
    dpp(&[], 0x112, "lane % 16 >= 2 ? lane - 2 : -1");
    dpp(&[], 0x125, "lane / 16 * 16 + (lane + 11) % 16");
    dpp(&[], 0x140, "lane / 16 * 16 + 15 - lane % 16");
    dpp(&[], 0x141, "lane / 8 * 8 + 7 - lane % 8");
    dpp(&[], 0x156, "lane / 16 * 16 + 6");
    dpp(CDNA, 0x130, "lane < 63 ? lane + 1 : -1");
    dpp(CDNA, 0x134, "(lane + 1) % 64");
    dpp(CDNA, 0x138, "lane - 1");
    dpp(CDNA, 0x13c, "(lane + 63) % 64");
    dpp(CDNA, 0x142, "lane / 16 * 16 - 1");
    dpp(CDNA, 0x143, "lane >= 32 ? 31 : -1");
    dpp(RDNA, 0x169, "lane ^ 9");
    for (only, emulated, reference) in [
        (RDNA, "mov_dpp8(a, 001234567)", "word_of(lane ^ 7)"),
        (RDNA, "permlane16(b, a, 0x89abcdef, 0x01234567, false, false)", "word_of(lane ^ 15)"),
        (RDNA, "permlanex16(b, a, 0x76543210, 0xfedcba98, false, false)", "word_of(lane ^ 16)"),
        (&[], "ds_swizzle(a, 0x801b)", "word_of(lane ^ 3)"),
        (&[], "ds_swizzle(a, 0x1c | 1 << 5 | 8 << 10)", "word_of((lane & ~3 | 1) ^ 8)"),
        (&[], "ds_bpermute(4 * (b % WAVE), a)", "word_of(b % WAVE)"),
        (&[], "ds_permute(4 * ((lane + 5) % WAVE), a)", "word_of((lane + WAVE - 5) % WAVE)"),
        (&[], "readlane(a, 7 + blockIdx.x)", "word_of(7 + blockIdx.x)"),
        (&[], "readfirstlane(a)", "word_of(0)"),
        (&[], "mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, b))", "b + lane"),
    ] {
        comparison.only = only;
        comparison.pair("u32", &format!("u32(__builtin_amdgcn_{emulated})"), &format!("u32({reference})"));
    }
    let ballot = "u64 mask = 0; for (int i = 0; i < WAVE; ++i) mask |= u64(word_of(i) & 1) << i; mask";
    comparison.pair("u32", "u64(__ballot(a & 1))", ballot);
    comparison.check(HELPERS, &integer_rows());
}

#[test]
fn dot_products_conversions_and_buffers_do_what_the_manuals_say() {
    let mut comparison = Comparison::default();
    let mut add = |only, emulated: &str, reference: &str| {
        comparison.only = only;
        comparison.pair("u32", &emulated.replace('@', "__builtin_amdgcn_"), reference);
    };
    add(CDNA, "@sdot4(a, b, c, false)", "i32(dot(a, b, 8, true, true) + c)");
    add(CDNA, "@sdot8(a, b, c, true)", "limited<i32>(dot(a, b, 4, true, true) + i32(c))");
    add(CDNA, "@sdot2(bits<Shorts>(a), bits<Shorts>(b), c, true)", "limited<i32>(dot(a, b, 16, true, true) + i32(c))");
    add(RDNA, "@sudot4(true, a, false, b, c, false)", "i32(dot(a, b, 8, true, false) + c)");
    add(RDNA, "@sudot8(false, a, true, b, c, true)", "limited<i32>(dot(a, b, 4, false, true) + i32(c))");
    add(&[], "@udot4(a, b, c, true)", "limited<u32>(dot(a, b, 8, false, false) + c)");
    add(&[], "@udot8(a, b, c, false)", "u32(dot(a, b, 4, false, false) + c)");
    add(&[], "@fdot2(halves(a, b), -halves(c, 3), i16(c), false)", "float(i16(c) - i8(a) * i8(c) - 3 * i8(b))");
    add(&[], "@perm(a, b, 0x0c0d0601)", "0xff0000 | (a >> 16 & 255) << 8 | (b >> 8 & 255)");
    add(&[], "@alignbyte(a, b, c)", "u32((u64(a) << 32 | b) >> 8 * (c & 3))");
    add(&[], "@sad_u8(a, b, c)", "for (int i = 0; i < 32; i += 8) c += abs(int(u8(a >> i)) - int(u8(b >> i))); c");
    add(
        &[],
        "float(@cvt_pkrtz(0, a % 65536)[1])",
        "a %= 65536; int cut = a < 2048 ? 0 : 21 - __clz(a); float(a >> cut << cut)",
    );
    add(&[], "@fmed3f(i8(a), i8(b), i8(c))", "float(max(min(i8(a), i8(b)), min(max(i8(a), i8(b)), int(i8(c)))))");
    add(&[], "buffer_word(rows, 400, 4 * (a % 128))", "a % 128 < 100 ? ((const u32*)rows)[a % 128] : 0");
    for (only, fp8, bf8) in [(&["gfx942"][..], "FNUZ8", "FNUZ5"), (&["gfx950", "gfx12"], "OCP8", "OCP5")] {
        for (name, format) in [("fp8", fp8), ("bf8", bf8)] {
            add(only, &format!("@cvt_f32_{name}(a << 24 | at << 16, 2)"), &format!("{format}.value(at)"));
            add(only, &format!("@cvt_f32_{name}(at << 8, 1)"), &format!("{format}.value(at)"));
            add(only, &format!("@cvt_pk_f32_{name}(a, true)[1]"), &format!("{format}.value(a >> 24)"));
            let packed = format!("u32(@cvt_pk_{name}_f32(modest(a), modest(b), c, true))");
            add(
                only,
                &packed,
                &format!("{format}.code(modest(b)) << 24 | {format}.code(modest(a)) << 16 | c & 0xffff"),
            );
        }
    }
    comparison.check(HELPERS, &integer_rows());
}
