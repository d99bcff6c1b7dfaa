//! Reading arguments back by type.

use std::ffi::CStr;

use bytemuck::Pod;
use oparg_tensor::internal::scalar_from_bits;
use oparg_tensor::{DataType, Error, ErrorKind, Result, Scalar, ScalarRef, Tensor, TensorRef};

use crate::arg::Value;
use crate::{ByValue, ImplMode, Kind, MemoryFormat, OpArg, OperandRef, TensorList, Zeroed};

/// A type that an argument can be read as: see the table in `docs/arguments.md`. This trait is sealed.
#[diagnostic::on_unimplemented(message = "an op argument cannot be read as `{Self}`")]
pub trait FromArg<'a>: Read<'a> {}

#[diagnostic::do_not_recommend]
impl<'a, T: Read<'a>> FromArg<'a> for T {}

/// What makes a type a [`FromArg`].
pub trait Read<'a>: Sized {
    /// The argument as this type.
    fn read(arg: &OpArg<'a>) -> Result<Self>;
}

#[cold]
fn mismatch(expected: &str, found: &OpArg<'_>) -> Error {
    let form = match found.0 {
        Value::Absent(_) => "absent ",
        Value::TensorRef(_) | Value::TensorRefs(_) | Value::ScalarRef(_) | Value::ZeroedRefs(_) => "stand-in ",
        _ => "",
    };
    Error::new(ErrorKind::WrongType, format!("expected {expected}, found {form}{}", found.kind()))
}

impl<'a, T: Read<'a>> Read<'a> for Option<T> {
    #[inline]
    fn read(arg: &OpArg<'a>) -> Result<Self> {
        if arg.is_absent() { Ok(None) } else { T::read(arg).map(Some) }
    }
}

macro_rules! readers {
    ($($rust:ty, $expected:literal { $($pattern:pat => $value:expr),* })*) => {$(
        impl<'a> Read<'a> for $rust {
            #[inline]
            fn read(arg: &OpArg<'a>) -> Result<Self> {
                match arg.0 {
                    $($pattern => $value,)*
                    _ => Err(mismatch($expected, arg)),
                }
            }
        }
    )*};
}

fn utf8(text: &CStr) -> Result<&str> {
    text.to_str().map_err(|_| Error::invalid(format!("the string {text:?} is not UTF-8")))
}

fn without_holes<'a>(list: impl Iterator<Item = Option<&'a TensorRef>>) -> Result<Vec<TensorRef>> {
    let present = |(index, tensor): (usize, Option<&TensorRef>)| {
        tensor
            .copied()
            .ok_or_else(|| Error::invalid(format!("element {index} is absent, but the list may have no holes")))
    };
    list.enumerate().map(present).collect()
}

readers! {
    &'a Tensor, "tensor" { Value::Tensor(tensor) => Ok(tensor) }
    TensorRef, "tensor (as a stand-in)" { Value::TensorRef(tensor) => Ok(*tensor) }
    TensorList<'a>, "tensor list" { Value::Tensors(list) => Ok(TensorList(list)) }
    Vec<TensorRef>, "tensor list (as stand-ins)" { Value::TensorRefs(list) => without_holes(list.iter()) }
    Vec<Option<TensorRef>>, "tensor list (as stand-ins)" {
        Value::TensorRefs(list) => Ok(list.iter().map(Option::<&_>::copied).collect())
    }
    Zeroed<TensorList<'a>>, "memset workspace" { Value::ZeroedTensors(list) => Ok(Zeroed(TensorList(list))) }
    Scalar, "scalar" { Value::Scalar(scalar) => Ok(scalar) }
    ScalarRef, "scalar input" { Value::ScalarRef(scalar) => Ok(scalar) }
    OperandRef, "tensor or scalar input (as a stand-in)" {
        Value::TensorRef(tensor) => Ok((*tensor).into()),
        Value::ScalarRef(scalar) => Ok(scalar.into())
    }
    Vec<OperandRef>, "tensor list or scalar input (as stand-ins)" {
        Value::TensorRefs(list) => Ok(without_holes(list.iter())?.into_iter().map(OperandRef::Tensor).collect()),
        Value::ScalarRef(scalar) => Ok(vec![scalar.into()])
    }
    &'a str, "string" { Value::Str(text) => Ok(text), Value::CStr(text) => utf8(text) }
    bool, "bool" { Value::Number(Kind::Bool, _, bits) => Ok(bits != 0) }
    f32, "float" { Value::Number(Kind::Float, _, bits) => Ok(f32::from_bits(bits as u32)) }
    f64, "double" { Value::Number(Kind::Double, _, bits) => Ok(f64::from_bits(bits)) }
    DataType, "dtype" { Value::DataType(dtype) => Ok(dtype) }
    ImplMode, "impl mode" { Value::ImplMode(mode) => Ok(mode) }
    MemoryFormat, "memory format" { Value::MemoryFormat(format) => Ok(format) }
    &'a [u8], "bytes" { Value::Bytes(bytes) => Ok(bytes) }
    Vec<bool>, "bool list" {
        Value::Numbers(Kind::BoolList, dtype, list) => list.iter(dtype).map(Scalar::get).collect()
    }
    Vec<f32>, "list of f32" {
        Value::Numbers(Kind::FloatList, dtype @ DataType::F32, list) => list.iter(dtype).map(Scalar::get).collect()
    }
    Vec<f64>, "float list" {
        Value::Numbers(Kind::FloatList, dtype, list) => list.iter(dtype).map(Scalar::get).collect()
    }
}

macro_rules! integer_readers {
    ($($rust:ty: $element:ty),*) => {$(
        readers! {
            $rust, "integer" {
                Value::Number(Kind::Int | Kind::UInt, dtype, bits) => {
                    scalar_from_bits(dtype, bits).get::<$element>().map(|value| value as _)
                }
            }
            Vec<$rust>, "integer list" {
                Value::Numbers(Kind::IntList | Kind::UIntList, dtype, list) => {
                    list.iter(dtype).map(|item| item.get::<$element>().map(|value| value as _)).collect()
                }
            }
        }
    )*};
}

integer_readers!(i8: i8, i16: i16, i32: i32, i64: i64, isize: i64, u8: u8, u16: u16, u32: u32, u64: u64, usize: u64);

impl<'a, T: Pod> Read<'a> for ByValue<T> {
    fn read(arg: &OpArg<'a>) -> Result<Self> {
        let bytes = <&[u8]>::read(arg)?;
        bytemuck::try_pod_read_unaligned(bytes).map(ByValue).map_err(|_| {
            Error::new(ErrorKind::WrongType, format!("expected {} bytes, found {}", size_of::<T>(), bytes.len()))
        })
    }
}
