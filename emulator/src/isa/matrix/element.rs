//! The types of a matrix's elements.

use half::{bf16, f16};

use crate::architecture::Generation;
use crate::isa::formats::Small;
use crate::isa::rules::{Real, Type, Value};

#[derive(Clone, Copy)]
pub(super) enum Element {
    Double,
    Single,
    /// An f32 of which only ten bits of mantissa count.
    Reduced,
    Half,
    Bfloat,
    Small(Small),
    Integer {
        bits: usize,
        is_signed: bool,
        saturates: bool,
    },
}

impl Element {
    pub(super) fn named(name: &str, generation: Generation) -> Option<Self> {
        let integer = |bits| Self::Integer { bits, is_signed: true, saturates: false };
        Some(match name {
            "f64" => Self::Double,
            "f32" => Self::Single,
            "xf32" => Self::Reduced,
            "f16" => Self::Half,
            "bf16" => Self::Bfloat,
            "i32" => integer(32),
            "i8" | "iu8" => integer(8),
            "iu4" => integer(4),
            _ => Self::Small(Small::named(name, generation)?),
        })
    }

    /// Those of `A` and `B`, from the end of a name: `f16`, or `fp8_bf8`.
    pub(super) fn pair(names: &str, generation: Generation) -> Option<[Self; 2]> {
        let (a, b) = names.split_once('_').unwrap_or((names, names));
        Some([Self::named(a, generation)?, Self::named(b, generation)?])
    }

    pub(super) fn bits(self) -> usize {
        match self {
            Self::Double => 64,
            Self::Single | Self::Reduced => 32,
            Self::Half | Self::Bfloat => 16,
            Self::Small(format) => format.bits as usize,
            Self::Integer { bits, .. } => bits,
        }
    }

    pub(super) fn constant_type(self) -> Type {
        match self {
            Self::Double => Type::Double,
            Self::Half => Type::Half,
            Self::Bfloat => Type::Bfloat,
            _ => Type::Word,
        }
    }

    /// Ignores the bits above its own.
    #[inline]
    pub(super) fn decode(self, code: u64) -> f64 {
        match self {
            Self::Double => f64::from_raw(code),
            Self::Single => f32::from_raw(code).wide(),
            Self::Reduced => f32::from_raw(code & !0x1fff).wide(),
            Self::Half => f16::from_raw(code).wide(),
            Self::Bfloat => bf16::from_raw(code).wide(),
            Self::Small(format) => format.decode(code as u32).wide(),
            Self::Integer { bits, is_signed: true, .. } => ((code as i64) << (64 - bits) >> (64 - bits)) as f64,
            Self::Integer { bits, .. } => (code & ((1 << bits) - 1)) as f64,
        }
    }

    #[inline]
    pub(super) fn encode(self, sum: f64) -> u64 {
        match self {
            Self::Double => sum.raw(),
            Self::Single | Self::Reduced => f32::rounded(sum).raw(),
            Self::Half => f16::rounded(sum).raw(),
            Self::Bfloat => bf16::rounded(sum).raw(),
            Self::Small(format) => format.encode(sum as f32, None).into(),
            Self::Integer { saturates: true, .. } => (sum as i32).raw(),
            Self::Integer { .. } => (sum as i64 as i32).raw(),
        }
    }
}
