use std::fmt;

use half::{bf16, f16};

use crate::{DataType, Element, Error, ErrorKind, Result};

/// One number with its own dtype, held exactly. Scalars are equal when dtype and bits are.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Scalar {
    /// The value's bytes, zero-extended.
    bits: u64,
    dtype: DataType,
}

impl<T: Element> From<T> for Scalar {
    #[inline]
    fn from(value: T) -> Self {
        let mut bytes = [0; 8];
        bytes[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&value));
        Self { bits: u64::from_le_bytes(bytes), dtype: T::DTYPE }
    }
}

impl Scalar {
    /// The dtype it was made with.
    #[inline]
    pub fn dtype(self) -> DataType {
        self.dtype
    }

    /// The value as a `T`, by the rules of [`Scalar::convert`].
    #[inline]
    pub fn get<T: Element>(self) -> Result<T> {
        let bytes = self.convert(T::DTYPE)?.bits.to_le_bytes();
        Ok(T::from_raw(bytemuck::pod_read_unaligned(&bytes[..size_of::<T>()])))
    }

    /// The nearest `f64`.
    #[inline]
    pub fn to_f64(self) -> f64 {
        match self.dtype {
            DataType::F64 => f64::from_bits(self.bits),
            DataType::F32 => f32::from_bits(self.bits as u32).into(),
            DataType::F16 => f16::from_bits(self.bits as u16).into(),
            DataType::BF16 => bf16::from_bits(self.bits as u16).into(),
            dtype if dtype.is_signed_integer() => self.integer() as i64 as f64,
            _ => self.bits as f64,
        }
    }

    /// The same value in another plain dtype. Anything rounds to a float; an integer must fit an
    /// integer type or `bool`; a float never becomes an integer.
    #[inline]
    pub fn convert(self, dtype: DataType) -> Result<Self> {
        Ok(match dtype {
            _ if dtype == self.dtype => self,
            DataType::F32 if self.dtype.is_float() => (self.to_f64() as f32).into(),
            // Through `f64`, a large integer would be rounded twice.
            DataType::F32 if self.dtype.is_signed_integer() => (self.integer() as i64 as f32).into(),
            DataType::F32 => (self.bits as f32).into(),
            DataType::F64 => self.to_f64().into(),
            DataType::F16 => f16::from_f64(self.to_f64()).into(),
            DataType::BF16 => bf16::from_f64(self.to_f64()).into(),
            _ => return self.to_integer(dtype),
        })
    }

    #[inline]
    fn to_integer(self, dtype: DataType) -> Result<Self> {
        if self.dtype.is_float() || dtype.is_float() || dtype.bits() < 8 {
            return Err(self.refuse_type(dtype));
        }
        let value = self.integer();
        let bits = value as u64 & (u64::MAX >> (64 - dtype.bits()));
        let converted = Self { bits, dtype };
        if converted.integer() != value || (dtype == DataType::Bool && bits > 1) {
            return Err(self.refuse_value(dtype));
        }
        Ok(converted)
    }

    #[cold]
    fn refuse_type(self, dtype: DataType) -> Error {
        Error::new(ErrorKind::WrongType, format!("the {} {self} cannot become {dtype}", self.dtype))
    }

    #[cold]
    fn refuse_value(self, dtype: DataType) -> Error {
        Error::invalid(format!("{self} does not fit {dtype}"))
    }

    #[inline]
    fn integer(self) -> i128 {
        if !self.dtype.is_signed_integer() {
            return self.bits.into();
        }
        let spare = 64 - self.dtype.bits();
        ((self.bits << spare) as i64 >> spare).into()
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.dtype {
            DataType::Bool => write!(f, "{}", self.bits != 0),
            DataType::F64 => write!(f, "{:?}", self.to_f64()),
            dtype if dtype.is_float() => write!(f, "{:?}", self.to_f64() as f32),
            _ => write!(f, "{}", self.integer()),
        }
    }
}

impl fmt::Debug for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}_{}", self.dtype)
    }
}

/// The value's bytes, zero-extended.
#[inline]
pub fn scalar_bits(scalar: Scalar) -> u64 {
    scalar.bits
}

/// The inverse of [`scalar_bits`].
#[inline]
pub fn scalar_from_bits(dtype: DataType, bits: u64) -> Scalar {
    Scalar { bits, dtype }
}
