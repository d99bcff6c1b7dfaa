use std::fmt;

use half::{bf16, f16};

#[derive(PartialEq)]
enum Class {
    Bool,
    Signed,
    Unsigned,
    Float,
}

macro_rules! data_types {
    ($($(#[$doc:meta])* $variant:ident $name:literal $bits:literal $class:ident,)*) => {
        /// The type of a tensor's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DataType {
            $($(#[$doc])* $variant,)*
        }

        impl DataType {
            /// Every dtype.
            pub const ALL: &'static [Self] = &[$(Self::$variant),*];

            /// The short lower-case name, such as `bf16`.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The size of one element. Types under 8 bits are packed, lowest bits first.
            #[inline]
            pub const fn bits(self) -> usize {
                match self { $(Self::$variant => $bits,)* }
            }

            #[inline]
            const fn class(self) -> Class {
                match self { $(Self::$variant => Class::$class,)* }
            }
        }
    };
}

// Append only: `dtype as u8` is what kernels see, and `oparg/signature.h` uses the same numbers.
data_types! {
    /// One byte. Ops compute 0 or 1, and take any byte but 0 for true.
    Bool "bool" 8 Bool,
    /// `i8`.
    I8 "i8" 8 Signed,
    /// `i16`.
    I16 "i16" 16 Signed,
    /// `i32`.
    I32 "i32" 32 Signed,
    /// `i64`.
    I64 "i64" 64 Signed,
    /// `u8`.
    U8 "u8" 8 Unsigned,
    /// `u16`.
    U16 "u16" 16 Unsigned,
    /// `u32`.
    U32 "u32" 32 Unsigned,
    /// `u64`.
    U64 "u64" 64 Unsigned,
    /// IEEE half precision.
    F16 "f16" 16 Float,
    /// bfloat16.
    BF16 "bf16" 16 Float,
    /// `f32`.
    F32 "f32" 32 Float,
    /// `f64`.
    F64 "f64" 64 Float,
    /// OCP fp8 with 4 exponent bits: largest value 448, no infinity.
    F8E4M3 "f8e4m3" 8 Float,
    /// OCP fp8 with 5 exponent bits.
    F8E5M2 "f8e5m2" 8 Float,
    /// FNUZ fp8 with 4 exponent bits: largest value 240, no infinity or negative zero.
    F8E4M3Fnuz "f8e4m3fnuz" 8 Float,
    /// FNUZ fp8 with 5 exponent bits.
    F8E5M2Fnuz "f8e5m2fnuz" 8 Float,
    /// A power of two, for block scales.
    F8E8M0 "f8e8m0" 8 Float,
    /// fp6 with 2 exponent bits.
    F6E2M3 "f6e2m3" 6 Float,
    /// fp6 with 3 exponent bits.
    F6E3M2 "f6e3m2" 6 Float,
    /// fp4.
    F4E2M1 "f4e2m1" 4 Float,
    /// A signed 4-bit integer.
    I4 "i4" 4 Signed,
}

impl DataType {
    /// Whether this is a floating-point type of any width.
    #[inline]
    pub const fn is_float(self) -> bool {
        matches!(self.class(), Class::Float)
    }

    /// Whether this is a signed or unsigned integer. `Bool` is not.
    #[inline]
    pub const fn is_integer(self) -> bool {
        matches!(self.class(), Class::Signed | Class::Unsigned)
    }

    /// Whether this is an integer type that has negative values.
    #[inline]
    pub const fn is_signed_integer(self) -> bool {
        matches!(self.class(), Class::Signed)
    }

    /// The bytes that `elements` packed elements take, rounded up.
    #[inline]
    pub const fn bytes(self, elements: usize) -> usize {
        elements.saturating_mul(self.bits()).div_ceil(8)
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A Rust type that is one of the 13 plain dtypes.
pub trait Element: Copy + sealed::Sealed + Send + Sync {
    /// Its dtype.
    const DTYPE: DataType;
}

pub(crate) mod sealed {
    pub trait Sealed: bytemuck::NoUninit {
        /// A type of the same size for which any bytes are valid.
        type Raw: bytemuck::Pod;
        fn from_raw(raw: Self::Raw) -> Self;
    }
}

macro_rules! elements {
    ($($rust:ty => $dtype:ident),*) => {$(
        impl Element for $rust {
            const DTYPE: DataType = DataType::$dtype;
        }
        impl sealed::Sealed for $rust {
            type Raw = Self;
            #[inline]
            fn from_raw(raw: Self) -> Self { raw }
        }
    )*};
}

elements!(i8 => I8, i16 => I16, i32 => I32, i64 => I64, u8 => U8, u16 => U16, u32 => U32, u64 => U64);
elements!(f16 => F16, bf16 => BF16, f32 => F32, f64 => F64);

impl Element for bool {
    const DTYPE: DataType = DataType::Bool;
}

impl sealed::Sealed for bool {
    type Raw = u8;
    #[inline]
    fn from_raw(raw: u8) -> Self {
        raw != 0
    }
}
