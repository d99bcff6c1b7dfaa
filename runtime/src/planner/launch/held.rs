//! An argument of a launch that borrows nothing.

use oparg_core::internal::{Lend, Numbers, StandIns, Value, from_value, value};
use oparg_core::{Kind, OpArg};
use oparg_tensor::{DataType, Error, Result, TensorRef};

use super::fields::downcast;
use super::{Fields, TensorMap};

#[derive(Clone, Debug)]
pub(super) enum Held {
    Plain(Value<'static>),
    Tensor(TensorRef),
    Tensors(Vec<Option<TensorRef>>),
    Numbers(Kind, DataType, Vec<u8>),
    Bytes(Vec<u8>),
    Map(TensorMap),
    Struct(Fields),
    /// What no parameter can take.
    Refused(Kind),
}

impl Held {
    pub(super) fn new(arg: &OpArg<'_>) -> Self {
        match *value(arg) {
            Value::Absent(kind) => Self::Plain(Value::Absent(kind)),
            Value::Scalar(scalar) => Self::Plain(Value::Scalar(scalar)),
            Value::ScalarRef(scalar) => Self::Plain(Value::ScalarRef(scalar)),
            Value::Number(kind, dtype, bits) => Self::Plain(Value::Number(kind, dtype, bits)),
            Value::DataType(dtype) => Self::Plain(Value::DataType(dtype)),
            Value::TensorRef(tensor) => Self::Tensor(*tensor),
            Value::TensorRefs(list) => Self::Tensors(list.iter().map(|tensor| tensor.copied()).collect()),
            Value::Numbers(kind, dtype, list) => Self::Numbers(kind, dtype, list.0.into()),
            Value::Bytes(bytes) => Self::Bytes(bytes.into()),
            _ => {
                let map = downcast(arg).cloned().map(Self::Map);
                map.or_else(|| downcast(arg).cloned().map(Self::Struct)).unwrap_or(Self::Refused(arg.kind()))
            }
        }
    }

    pub(super) fn arg(&self) -> Result<OpArg<'_>> {
        Ok(from_value(match self {
            Self::Plain(value) => *value,
            Self::Tensor(tensor) => Value::TensorRef(tensor),
            Self::Tensors(list) => Value::TensorRefs(StandIns::WithHoles(list)),
            Self::Numbers(kind, dtype, bytes) => Value::Numbers(*kind, *dtype, Numbers(bytes)),
            Self::Bytes(bytes) => Value::Bytes(bytes),
            Self::Map(map) => map.lend(),
            Self::Struct(fields) => fields.lend(),
            Self::Refused(kind) => {
                return Err(Error::invalid(format!("it cannot take the {kind} given, but only stand-ins and numbers")));
            }
        }))
    }
}
