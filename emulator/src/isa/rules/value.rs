//! The types that rules take and give, and how each lies in registers.

use half::{bf16, f16};

use super::{Input, Results};
use crate::isa::formats;

/// What decides an operand's size and the meaning of its constants.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::isa) enum Type {
    Byte,
    Short,
    Word,
    Unsigned64,
    Signed64,
    Half,
    Bfloat,
    Single,
    Double,
    /// The lane's bit of a scalar mask.
    Mask,
    /// The lane's number, which is no operand.
    Lane,
}

impl Type {
    pub(in crate::isa) fn is_wide(self) -> bool {
        matches!(self, Self::Unsigned64 | Self::Signed64 | Self::Double)
    }

    pub(in crate::isa) fn is_short(self) -> bool {
        matches!(self, Self::Short | Self::Half | Self::Bfloat)
    }

    pub(in crate::isa) fn is_real(self) -> bool {
        matches!(self, Self::Half | Self::Bfloat | Self::Single | Self::Double)
    }

    /// The sign's bit, in the last word.
    pub(in crate::isa) fn sign(self) -> u32 {
        if self.is_short() { 1 << 15 } else { 1 << 31 }
    }
}

pub(in crate::isa) trait Value: Copy + Send + Sync + 'static {
    const TYPE: Type;
    /// Ignores the bits above its own.
    fn from_raw(bits: u64) -> Self;
    /// With zeros above its own bits.
    fn raw(self) -> u64;

    #[inline]
    fn load([low, high]: &Input<'_>, lane: usize) -> Self {
        Self::from_raw(u64::from(low[lane]) | u64::from(high[lane]) << 32)
    }
}

macro_rules! values {
    ($($type:ty: $kind:ident, $unsigned:ty, $from:expr, $to:expr;)*) => {$(
        impl Value for $type {
            const TYPE: Type = Type::$kind;

            #[inline]
            fn from_raw(bits: u64) -> Self {
                $from(bits as $unsigned)
            }

            #[inline]
            fn raw(self) -> u64 {
                $to(self).into()
            }
        }
    )*};
}

/// A lane's bit of a mask, such as a carry.
#[derive(Clone, Copy)]
pub(super) struct Bit(pub bool);

#[derive(Clone, Copy)]
pub(super) struct Lane(pub u32);

values! {
    u8: Byte, u8, u8::from, u8::from;
    u16: Short, u16, u16::from, u16::from;
    i16: Short, u16, u16::cast_signed, i16::cast_unsigned;
    u32: Word, u32, u32::from, u32::from;
    i32: Word, u32, u32::cast_signed, i32::cast_unsigned;
    u64: Unsigned64, u64, u64::from, u64::from;
    i64: Signed64, u64, u64::cast_signed, i64::cast_unsigned;
    f16: Half, u16, f16::from_bits, f16::to_bits;
    bf16: Bfloat, u16, bf16::from_bits, bf16::to_bits;
    f32: Single, u32, f32::from_bits, f32::to_bits;
    f64: Double, u64, f64::from_bits, f64::to_bits;
    Bit: Mask, u32, |word| Bit(word != 0), |bit: Bit| bit.0;
    Lane: Lane, u32, Lane, |lane: Lane| lane.0;
}

/// Two values in one word, or in two. The first is the low one.
impl<T: Value> Value for [T; 2] {
    const TYPE: Type = match size_of::<T>() {
        1 => Type::Short,
        2 => Type::Word,
        _ => Type::Unsigned64,
    };

    #[inline]
    fn from_raw(bits: u64) -> Self {
        [T::from_raw(bits), T::from_raw(bits >> (8 * size_of::<T>()))]
    }

    #[inline]
    fn raw(self) -> u64 {
        self[0].raw() | self[1].raw() << (8 * size_of::<T>())
    }
}

/// A float. The narrower ones are computed as f64 and rounded, which is exact for one sum, product or root.
pub(in crate::isa) trait Real: Value {
    const SMALLEST_NORMAL: f64;
    fn wide(self) -> f64;
    fn rounded(value: f64) -> Self;
}

macro_rules! reals {
    ($($type:ty: $smallest:expr, $wide:expr, $rounded:expr;)*) => {$(
        impl Real for $type {
            const SMALLEST_NORMAL: f64 = $smallest;

            #[inline]
            fn wide(self) -> f64 {
                $wide(self).into()
            }

            #[inline]
            fn rounded(value: f64) -> Self {
                $rounded(value)
            }
        }
    )*};
}

reals! {
    f16: f16::MIN_POSITIVE.to_f64_const(), f16::to_f32, formats::half;
    bf16: f32::MIN_POSITIVE as f64, bf16::to_f32, formats::bfloat;
    f32: f32::MIN_POSITIVE as f64, f32::from, |value| value as f32;
    f64: f64::MIN_POSITIVE, f64::from, f64::from;
}

/// A value, a flag, or both.
pub(super) trait Outcome {
    const RESULT: Option<Type>;
    const HAS_FLAG: bool;
    fn store(self, results: &mut Results, lane: usize);
}

impl<T: Value> Outcome for T {
    const RESULT: Option<Type> = Some(T::TYPE);
    const HAS_FLAG: bool = false;

    #[inline]
    fn store(self, results: &mut Results, lane: usize) {
        results.words[0][lane] = self.raw() as u32;
        if size_of::<T>() == 8 {
            results.words[1][lane] = (self.raw() >> 32) as u32;
        }
    }
}

impl Outcome for bool {
    const RESULT: Option<Type> = None;
    const HAS_FLAG: bool = true;

    #[inline]
    fn store(self, results: &mut Results, lane: usize) {
        results.flags[lane] = u32::from(self).wrapping_neg();
    }
}

impl<T: Value> Outcome for (T, bool) {
    const RESULT: Option<Type> = Some(T::TYPE);
    const HAS_FLAG: bool = true;

    #[inline]
    fn store(self, results: &mut Results, lane: usize) {
        self.0.store(results, lane);
        self.1.store(results, lane);
    }
}
