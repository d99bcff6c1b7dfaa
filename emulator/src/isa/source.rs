//! An operand that is read, as one number or as one for each lane.

use super::formats;
use super::rules::{Input, Type};
use crate::syntax::{Operand, Place};
use crate::wave::{DISCARD, Row, Wave};

/// Bit `lane % 32` for each lane. With it, masks become rows and rows become masks in vector instructions of the CPU.
pub(super) const LANE_BITS: Row = {
    let (mut row, mut lane) = ([0; 64], 0);
    while lane < 64 {
        row[lane] = 1 << (lane % 32);
        lane += 1;
    }
    row
};

/// A value that all lanes share.
#[derive(Clone, Copy)]
pub(super) enum Uniform {
    Constant(u64),
    Register(usize),
    Pair(usize),
    Scc,
}

impl Uniform {
    pub(super) fn new(operand: Operand, kind: Type) -> Option<Self> {
        Some(Self::Constant(match (operand.place, kind) {
            (Place::Scalar(DISCARD), _) => 0,
            (Place::Scalar(register), _) if operand.registers > 1 => return Some(Self::Pair(register)),
            (Place::Scalar(register), _) => return Some(Self::Register(register)),
            (Place::Scc, _) => return Some(Self::Scc),
            (Place::Address(address), _) => address,
            // A literal has 32 bits, which for an f64 are the high ones.
            (Place::Integer(literal @ 65..=0xffff_ffff), Type::Double) => (literal as u64) << 32,
            (Place::Integer(literal @ 65..=0xffff_ffff), Type::Signed64) => literal as i32 as u64,
            (Place::Integer(value), _) if kind.is_wide() || kind == Type::Mask => value as u64,
            (Place::Integer(value), _) => (value as u32).into(),
            (Place::Real(value), _) if kind.is_wide() => value.to_bits(),
            (Place::Real(value), Type::Half) => formats::half(value).to_bits().into(),
            (Place::Real(value), Type::Bfloat) => ((value as f32).to_bits() >> 16).into(),
            (Place::Real(value), _) => (value as f32).to_bits().into(),
            (Place::Vector(_) | Place::Other, _) => return None,
        }))
    }

    #[inline]
    pub(super) fn read(self, wave: &Wave) -> u64 {
        match self {
            Self::Constant(value) => value,
            Self::Register(register) => wave.scalar[register].into(),
            Self::Pair(register) => wave.pair(register),
            Self::Scc => wave.scc.into(),
        }
    }
}

/// Some bits of a word.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Field {
    pub shift: u32,
    pub bits: u32,
}

impl Field {
    pub(super) const WHOLE: Self = Self { shift: 0, bits: 32 };

    pub(super) fn half(is_high: bool) -> Self {
        Self { shift: 16 * u32::from(is_high), bits: 16 }
    }

    pub(super) fn byte(index: u32) -> Self {
        Self { shift: 8 * (index % 4), bits: 8 }
    }

    /// As SDWA spells it: `BYTE_2`, `WORD_1` or `DWORD`.
    pub(super) fn named(name: &str) -> Option<Self> {
        match name.split_once('_') {
            Some(("BYTE", index)) => Some(Self::byte(index.parse().ok()?)),
            Some(("WORD", index)) => Some(Self::half(index == "1")),
            _ => (name == "DWORD").then_some(Self::WHOLE),
        }
    }

    pub(super) fn mask(self) -> u32 {
        u32::MAX >> (32 - self.bits) << self.shift
    }

    #[inline]
    pub(super) fn extract(self, word: u32, is_signed: bool) -> u32 {
        let (top, spare) = (word << (32 - self.bits - self.shift), 32 - self.bits);
        if is_signed { (top as i32 >> spare) as u32 } else { top >> spare }
    }
}

#[derive(Clone, Copy)]
enum Origin {
    Vector(usize),
    Uniform(Uniform),
    /// The lanes' own numbers.
    Lanes,
}

/// A source of a vector instruction, with the changes that its modifiers ask for, in their order.
#[derive(Clone, Copy)]
pub(super) struct Source {
    origin: Origin,
    pub kind: Type,
    pub field: Field,
    is_signed: bool,
    /// The bits to clear and then to flip, in the word that has the sign.
    clear: u32,
    pub flip: u32,
    /// Whether it is an f16 that the instruction takes as an f32.
    pub widens: bool,
}

impl Source {
    pub(super) const LANES: Self = Self {
        origin: Origin::Lanes,
        kind: Type::Lane,
        field: Field::WHOLE,
        is_signed: false,
        clear: 0,
        flip: 0,
        widens: false,
    };

    pub(super) fn new(operand: Operand, kind: Type) -> Option<Self> {
        let origin = match operand.place {
            Place::Vector(register) => Origin::Vector(register),
            _ => Origin::Uniform(Uniform::new(operand, kind)?),
        };
        Some(Self {
            origin,
            kind,
            field: if operand.is_high_half { Field::half(true) } else { Field::WHOLE },
            is_signed: operand.sign_extended,
            clear: if operand.absolute { kind.sign() } else { 0 },
            flip: if operand.negated { kind.sign() } else { 0 },
            widens: false,
        })
    }

    /// Its lanes, in the wave's own registers if nothing changes them, or else in `spare`.
    #[inline]
    pub(super) fn read<'a>(&self, wave: &'a Wave, spare: &'a mut [Row; 2], flushes: bool) -> Input<'a> {
        let is_plain = self.field == Field::WHOLE && self.clear | self.flip == 0 && !self.widens && !flushes;
        if let (Origin::Vector(register), true) = (self.origin, is_plain) {
            return [&wave.vector[register], &wave.vector[register + 1]];
        }
        self.copy(wave, spare);
        if !is_plain {
            self.modify(spare, flushes);
        }
        [&spare[0], &spare[1]]
    }

    fn copy(&self, wave: &Wave, to: &mut [Row; 2]) {
        let words = 1 + usize::from(self.kind.is_wide());
        match self.origin {
            Origin::Vector(register) => to[..words].copy_from_slice(&wave.vector[register..][..words]),
            Origin::Lanes => to[0] = std::array::from_fn(|lane| lane as u32),
            Origin::Uniform(uniform) if self.kind == Type::Mask => {
                let mask = uniform.read(wave);
                for (half, word) in to[0].chunks_exact_mut(32).zip([mask as u32, (mask >> 32) as u32]) {
                    half.iter_mut().zip(&LANE_BITS).for_each(|(lane, bit)| *lane = word & bit);
                }
            }
            Origin::Uniform(uniform) => {
                let value = uniform.read(wave);
                to[0].fill(value as u32);
                if words == 2 {
                    to[1].fill((value >> 32) as u32);
                }
            }
        }
    }

    fn modify(&self, rows: &mut [Row; 2], flushes: bool) {
        if self.field != Field::WHOLE {
            rows[0].iter_mut().for_each(|word| *word = self.field.extract(*word, self.is_signed));
        }
        rows[usize::from(self.kind.is_wide())].iter_mut().for_each(|word| *word = (*word & !self.clear) ^ self.flip);
        if self.widens {
            rows[0].iter_mut().for_each(|word| *word = half::f16::from_bits(*word as u16).to_f32().to_bits());
        } else if flushes {
            rows[0].iter_mut().for_each(|word| *word = flush(f32::from_bits(*word)).to_bits());
        }
    }
}

/// Zero in place of a denormal.
#[inline]
pub(super) fn flush(value: f32) -> f32 {
    if value.abs() < f32::MIN_POSITIVE { 0f32.copysign(value) } else { value }
}
