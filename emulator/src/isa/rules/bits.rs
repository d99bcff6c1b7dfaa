//! Moves, logic, shifts and bit fields.

use super::value::{Bit, Lane};
use super::{Rule, Value, binary, ternary, unary};
use crate::syntax::Syntax;

/// These three give all ones where they find no bit.
pub(in crate::isa) fn leading_zeros(value: u64, bits: u32) -> u32 {
    if value == 0 { u32::MAX } else { value.leading_zeros() - (64 - bits) }
}

pub(in crate::isa) fn trailing_zeros(value: u64) -> u32 {
    if value == 0 { u32::MAX } else { value.trailing_zeros() }
}

pub(in crate::isa) fn leading_sign_bits(value: i64, bits: u32) -> u32 {
    leading_zeros((value ^ value >> 63) as u64, bits)
}

pub(super) fn find(name: &str, syntax: &Syntax<'_>) -> Option<Rule> {
    match name {
        "mov_b32" | "accvgpr_read_b32" | "accvgpr_write_b32" | "accvgpr_mov_b32" => unary(|a: u32| a),
        "mov_b16" => unary(|a: u16| a),
        "mov_b64" => unary(|a: u64| a),
        "cndmask_b32" => ternary(|a: u32, b: u32, Bit(second)| if second { b } else { a }),
        "cndmask_b16" => ternary(|a: u16, b: u16, Bit(second)| if second { b } else { a }),
        "pack_b32_f16" => binary(|a: half::f16, b| [a, b]),

        "not_b32" => unary(|a: u32| !a),
        "not_b16" => unary(|a: u16| !a),
        "and_b32" => binary(|a: u32, b: u32| a & b),
        "and_b16" => binary(|a: u16, b: u16| a & b),
        "or_b32" => binary(|a: u32, b: u32| a | b),
        "or_b16" => binary(|a: u16, b: u16| a | b),
        "xor_b32" => binary(|a: u32, b: u32| a ^ b),
        "xor_b16" => binary(|a: u16, b: u16| a ^ b),
        "xnor_b32" => binary(|a: u32, b: u32| !(a ^ b)),
        "or3_b32" => ternary(|a: u32, b: u32, c: u32| a | b | c),
        "xor3_b32" => ternary(|a: u32, b: u32, c: u32| a ^ b ^ c),
        "and_or_b32" => ternary(|a: u32, b: u32, c: u32| a & b | c),
        "bitop3_b32" => truth_table::<u32>(syntax),
        "bitop3_b16" => truth_table::<u16>(syntax),

        "lshlrev_b16" => binary(|by: u16, a: u16| a << (by & 15)),
        "lshrrev_b16" => binary(|by: u16, a: u16| a >> (by & 15)),
        "ashrrev_i16" => binary(|by: u16, a: i16| a >> (by & 15)),
        "lshlrev_b32" => binary(|by, a: u32| a.wrapping_shl(by)),
        "lshrrev_b32" => binary(|by, a: u32| a.wrapping_shr(by)),
        "ashrrev_i32" => binary(|by, a: i32| a.wrapping_shr(by)),
        "lshlrev_b64" => binary(|by, a: u64| a.wrapping_shl(by)),
        "lshrrev_b64" => binary(|by, a: u64| a.wrapping_shr(by)),
        "ashrrev_i64" => binary(|by, a: i64| a.wrapping_shr(by)),
        "lshl_or_b32" => ternary(|a: u32, by, c: u32| a.wrapping_shl(by) | c),
        "alignbit_b32" => ternary(|high: u32, low, by: u32| ([low, high].raw() >> (by & 31)) as u32),
        "alignbyte_b32" => ternary(|high: u32, low, by: u32| ([low, high].raw() >> (8 * (by & 3))) as u32),

        "bfe_u32" => ternary(|a: u32, at, bits| a.wrapping_shr(at) & low_bits(bits)),
        "bfe_i32" => ternary(signed_field),
        "bfi_b32" => ternary(|mask: u32, a: u32, b: u32| mask & a | !mask & b),
        "bfm_b32" => binary(|bits, at| low_bits(bits).wrapping_shl(at)),
        "bfrev_b32" => unary(u32::reverse_bits),
        "perm_b32" => ternary(|high: u32, low, selectors: u32| {
            u32::from_le_bytes(selectors.to_le_bytes().map(|selector| select_byte([low, high].raw(), selector)))
        }),

        "bcnt_u32_b32" => binary(|a: u32, b| a.count_ones().wrapping_add(b)),
        "ffbh_u32" | "clz_i32_u32" => unary(|a: u32| leading_zeros(a.into(), 32)),
        "ffbh_i32" | "cls_i32" => unary(|a: i32| leading_sign_bits(a.into(), 32)),
        "ffbl_b32" | "ctz_i32_b32" => unary(|a: u32| trailing_zeros(a.into())),
        "mbcnt_lo_u32_b32" => ternary(|mask: u32, b, Lane(lane)| count_below(mask.into(), lane).wrapping_add(b)),
        "mbcnt_hi_u32_b32" => ternary(|mask: u32, b, Lane(lane)| count_below([0, mask].raw(), lane).wrapping_add(b)),
        _ => None,
    }
}

fn low_bits(count: u32) -> u32 {
    1u32.wrapping_shl(count) - 1
}

fn signed_field(value: i32, at: u32, bits: u32) -> i32 {
    let spare = 32 - (bits & 31);
    value.wrapping_shr(at).unbounded_shl(spare).unbounded_shr(spare)
}

fn count_below(mask: u64, lane: u32) -> u32 {
    (mask & (1u64.wrapping_shl(lane) - 1)).count_ones()
}

fn select_byte(bytes: u64, selector: u8) -> u8 {
    match selector {
        0..8 => (bytes >> (8 * selector)) as u8,
        // The sign of one of the four halves.
        8..12 => ((bytes >> (16 * (selector - 8))) as i16 >> 15) as u8,
        12 => 0,
        _ => 0xff,
    }
}

fn truth_table<T: Value>(syntax: &Syntax<'_>) -> Option<Rule> {
    let table = syntax.number("bitop3").unwrap_or(0) as u64;
    ternary(move |a: T, b: T, c: T| {
        let everywhere = |bit: u64| (bit & 1).wrapping_neg();
        let matching = |row: u64| {
            !(a.raw() ^ everywhere(row >> 2)) & !(b.raw() ^ everywhere(row >> 1)) & !(c.raw() ^ everywhere(row))
        };
        T::from_raw((0..8).fold(0, |bits, row| bits | matching(row) & everywhere(table >> row)))
    })
}
