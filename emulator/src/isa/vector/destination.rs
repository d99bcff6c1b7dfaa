//! Puts results in the active lanes of a register, or in a part of each.

use crate::isa::rules::Type;
use crate::isa::source::{Field, LANE_BITS};
use crate::syntax::Syntax;
use crate::wave::{Row, Wave};

/// What becomes of the bits outside the field that is written.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rest {
    Zeros,
    SignAbove,
    Kept,
}

pub(super) struct Destination {
    pub register: usize,
    pub is_wide: bool,
    pub field: Field,
    pub rest: Rest,
}

impl Destination {
    pub(super) fn whole(register: usize, is_wide: bool) -> Self {
        Self { register, is_wide, field: Field::WHOLE, rest: Rest::Zeros }
    }

    /// That of the instruction `name`, which has so many `sources`.
    pub(super) fn new(name: &str, kind: Type, sources: usize, syntax: &Syntax<'_>) -> Option<Self> {
        let whole = Self::whole(syntax.vector(0)?, kind.is_wide());
        if let Some(field) = syntax.modifier("dst_sel") {
            let rest = match syntax.modifier("dst_unused")? {
                "UNUSED_PAD" => Rest::Zeros,
                "UNUSED_SEXT" => Rest::SignAbove,
                _ => Rest::Kept,
            };
            return Some(Self { field: Field::named(field)?, rest, ..whole });
        }
        if kind == Type::Byte {
            let [.., odd, high_half] = syntax.flags("op_sel", false).map(u32::from);
            let byte = syntax.number("byte_sel").map_or(2 * high_half + odd, |byte| byte as u32);
            return Some(Self { field: Field::byte(byte), rest: Rest::Kept, ..whole });
        }
        if !kind.is_short() {
            return Some(whole);
        }
        let selected = syntax.list("op_sel").is_some_and(|list| list.len() > sources && list.last() == Some(&1));
        let is_high = selected || syntax.operand(0)?.is_high_half;
        // On CDNA, only the instructions that could write either half keep the other.
        let can_select = sources == 3 || name.starts_with("cvt_pk") || matches!(name, "add_i16" | "sub_i16");
        let keeps = is_high || can_select || syntax.generation.is_rdna();
        Some(if keeps { Self { field: Field::half(is_high), rest: Rest::Kept, ..whole } } else { whole })
    }

    #[inline]
    pub(super) fn write(&self, wave: &mut Wave, words: &[Row; 2], active: u64) {
        let (size, registers) = (wave.size, &mut wave.vector[self.register..][..2]);
        if self.field != Field::WHOLE {
            let merged = self.merge(&registers[0], &words[0]);
            return blend(&mut registers[0], &merged, active, size);
        }
        blend(&mut registers[0], &words[0], active, size);
        if self.is_wide {
            blend(&mut registers[1], &words[1], active, size);
        }
    }

    fn merge(&self, old: &Row, new: &Row) -> Row {
        let kept = if self.rest == Rest::Kept { !self.field.mask() } else { 0 };
        let low = Field { shift: 0, ..self.field };
        std::array::from_fn(|lane| {
            low.extract(new[lane], self.rest == Rest::SignAbove) << self.field.shift | old[lane] & kept
        })
    }
}

/// Copies the `active` lanes of a wave of this `size`.
#[inline]
pub(super) fn blend(to: &mut Row, from: &Row, active: u64, size: usize) {
    let halves = to.as_chunks_mut::<32>().0.iter_mut().zip(from.as_chunks::<32>().0);
    for ((to, from), mask) in halves.zip([active as u32, (active >> 32) as u32]).take(size / 32) {
        if mask == u32::MAX {
            *to = *from;
            continue;
        }
        for lane in 0..32 {
            to[lane] = if mask & LANE_BITS[lane] == 0 { to[lane] } else { from[lane] };
        }
    }
}

/// A bit for each lane whose flag is set.
pub(super) fn mask_of(flags: &Row) -> u64 {
    let gather = |half: &[u32]| half.iter().zip(&LANE_BITS).fold(0, |mask, (flag, bit)| mask | flag & bit);
    u64::from(gather(&flags[..32])) | u64::from(gather(&flags[32..])) << 32
}
