use std::any::Any;
use std::ffi::CStr;
use std::fmt;

use oparg_tensor::{DataType, Result, Scalar, ScalarRef, Tensor, TensorRef};

use crate::lists::{Numbers, StandIns, Tensors};
use crate::{ArgValue, FromArg};

macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident $name:literal,)*) => {
        /// What an argument is. An absent argument keeps its kind.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Kind {
            $($(#[$doc])* $kind,)*
        }

        impl Kind {
            /// Every kind.
            pub const ALL: &'static [Self] = &[$(Self::$kind),*];
        }

        impl fmt::Display for Kind {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self { $(Self::$kind => $name,)* })
            }
        }

        /// The kinds as types, so that the compiler checks which group can hold a value.
        #[expect(missing_docs, reason = "they mirror `Kind`")]
        pub mod kind {
            pub trait Marker {
                const KIND: super::Kind;
            }
            $(
                pub struct $kind;
                impl Marker for $kind {
                    const KIND: super::Kind = super::Kind::$kind;
                }
            )*
        }
    };
}

kinds! {
    /// A tensor, or a planner's stand-in for one.
    Tensor "tensor",
    /// A list of tensors, which may have holes.
    TensorList "tensor list",
    /// A `Scalar`, or a planner's stand-in for one.
    Scalar "scalar",
    /// Text.
    String "string",
    /// `bool`.
    Bool "bool",
    /// A signed integer, or a 64-bit integer of either sign.
    Int "int",
    /// `u8`, `u16` or `u32`.
    UInt "uint",
    /// `f32`.
    Float "float",
    /// `f64`.
    Double "double",
    /// A `DataType`.
    DataType "dtype",
    /// A list of `i32`, `i64` or `usize`.
    IntList "int list",
    /// A list of `u32` or `u64`.
    UIntList "uint list",
    /// A list of `f32` or `f64`.
    FloatList "float list",
    /// A list of `bool`.
    BoolList "bool list",
    /// Opaque bytes, or a struct in [`ByValue`].
    Bytes "bytes",
    /// An [`ImplMode`].
    ImplMode "impl mode",
    /// Tensors in [`Zeroed`].
    MemsetWorkspace "memset workspace",
    /// A [`MemoryFormat`].
    MemoryFormat "memory format",
}

/// How an op may trade precision for speed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ImplMode {
    /// The op's own choice.
    #[default]
    Default,
    /// Faster arithmetic of lower precision, such as TF32, is welcome.
    HighPerformance,
    /// No step may use less precision than the op's accumulation type.
    HighPrecision,
}

/// The strides of the outputs that a call leaves to be allocated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MemoryFormat {
    /// Row-major.
    #[default]
    Contiguous,
    /// Dense, with the dims in the order that the inputs have in memory, where PyTorch's op keeps that order.
    Preserve,
}

/// Passes a [`bytemuck::Pod`] value as bytes, to a kernel parameter that is a struct.
#[derive(Clone, Copy, Debug)]
pub struct ByValue<T>(pub T);

/// In `op_workspace!`, a list of tensors to fill with zeros before the launch.
#[derive(Clone, Copy, Debug)]
pub struct Zeroed<L>(pub L);

/// One typed argument.
#[derive(Clone, Copy)]
pub struct OpArg<'a>(pub(crate) Value<'a>);

/// What an [`OpArg`] holds.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "the variants mirror `Kind`")]
pub enum Value<'a> {
    Absent(Kind),
    Tensor(&'a Tensor),
    TensorRef(&'a TensorRef),
    Tensors(Tensors<'a>),
    TensorRefs(StandIns<'a>),
    Scalar(Scalar),
    ScalarRef(ScalarRef),
    Str(&'a str),
    CStr(&'a CStr),
    /// A bool, int, uint, float or double.
    Number(Kind, DataType, u64),
    DataType(DataType),
    Numbers(Kind, DataType, Numbers<'a>),
    Bytes(&'a [u8]),
    ImplMode(ImplMode),
    MemoryFormat(MemoryFormat),
    ZeroedTensors(Tensors<'a>),
    ZeroedRefs(StandIns<'a>),
    /// What only a kernel can take and only the runtime can read, such as a struct's fields.
    ForKernel(Kind, &'a (dyn Any + Send + Sync)),
}

/// What an argument holds.
#[inline]
pub fn value<'r, 'a>(arg: &'r OpArg<'a>) -> &'r Value<'a> {
    &arg.0
}

/// The inverse of [`value`].
#[inline]
pub fn from_value(value: Value<'_>) -> OpArg<'_> {
    OpArg(value)
}

impl<'a> OpArg<'a> {
    /// Borrows any value that the macros accept.
    #[inline]
    pub fn new<T: ArgValue + ?Sized>(value: &'a T) -> Self {
        Self(value.lend())
    }

    /// An absent argument of the given kind.
    pub fn absent(kind: Kind) -> Self {
        Self(Value::Absent(kind))
    }

    /// What it is, present or not.
    #[inline]
    pub fn kind(&self) -> Kind {
        match self.0 {
            Value::Absent(kind) | Value::Number(kind, ..) | Value::Numbers(kind, ..) | Value::ForKernel(kind, _) => {
                kind
            }
            Value::Tensor(_) | Value::TensorRef(_) => Kind::Tensor,
            Value::Tensors(_) | Value::TensorRefs(_) => Kind::TensorList,
            Value::Scalar(_) | Value::ScalarRef(_) => Kind::Scalar,
            Value::Str(_) | Value::CStr(_) => Kind::String,
            Value::DataType(_) => Kind::DataType,
            Value::Bytes(_) => Kind::Bytes,
            Value::ImplMode(_) => Kind::ImplMode,
            Value::MemoryFormat(_) => Kind::MemoryFormat,
            Value::ZeroedTensors(_) | Value::ZeroedRefs(_) => Kind::MemsetWorkspace,
        }
    }

    /// Whether it was given as `None`.
    #[inline]
    pub fn is_absent(&self) -> bool {
        matches!(self.0, Value::Absent(_))
    }

    /// The value as a `T`. The wrong type is an error; ask for an `Option` to allow absence.
    #[inline]
    pub fn get<T: FromArg<'a>>(&self) -> Result<T> {
        T::read(self)
    }
}

impl fmt::Debug for OpArg<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Value::Number(kind, dtype, bits) => {
                write!(f, "{kind} {}", oparg_tensor::internal::scalar_from_bits(dtype, bits))
            }
            Value::Numbers(kind, dtype, list) => write!(f, "{kind} {:?}", list.iter(dtype).collect::<Vec<_>>()),
            Value::Tensor(tensor) => tensor.fmt(f),
            Value::TensorRef(tensor) => tensor.fmt(f),
            other => other.fmt(f),
        }
    }
}
