//! Arguments that may be a tensor or a scalar.

use oparg_tensor::{DataType, Scalar, ScalarRef, Tensor, TensorRef};

use crate::arena::Space;
use crate::arg::{Value, kind};
use crate::value::{Keep, Lend};

/// A tensor or a number. Pass a `&Tensor`, a [`Scalar`] or a plain number where one is asked for.
///
/// A number promotes as a Python number does in PyTorch, and may change on each call without a new plan.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Operand<'a> {
    /// It is broadcast with the other tensors.
    Tensor(&'a Tensor),
    /// It stands for every element.
    Scalar(Scalar),
}

impl<'a> From<&'a Tensor> for Operand<'a> {
    #[inline]
    fn from(tensor: &'a Tensor) -> Self {
        Self::Tensor(tensor)
    }
}

macro_rules! from_numbers {
    ($($number:ty),*) => {$(
        impl From<$number> for Operand<'_> {
            #[inline]
            fn from(number: $number) -> Self {
                Self::Scalar(number.into())
            }
        }
    )*};
}

from_numbers!(Scalar, bool, i32, i64, f32, f64);

impl<'a> Operand<'a> {
    #[inline(always)]
    fn value(self) -> Value<'a> {
        match self {
            Self::Tensor(tensor) => Value::Tensor(tensor),
            Self::Scalar(scalar) => Value::Scalar(scalar),
        }
    }
}

// Its kind as a type says only which groups can hold it, and those are the groups of a scalar.
impl Lend for Operand<'_> {
    type Kind = kind::Scalar;
    #[inline(always)]
    fn lend(&self) -> Value<'_> {
        self.value()
    }
}

impl<'x: 'a, 'a> Keep<'_, 'a> for Operand<'x> {
    #[inline(always)]
    fn keep(&self, _: &Space<'a>) -> Value<'a> {
        self.value()
    }
}

/// A planner's stand-in for an input that may be a tensor or a scalar.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum OperandRef {
    /// The call gave a tensor.
    Tensor(TensorRef),
    /// The call gave a scalar.
    Scalar(ScalarRef),
}

impl OperandRef {
    /// The tensor, if it is one.
    #[inline]
    pub fn tensor(&self) -> Option<TensorRef> {
        if let Self::Tensor(tensor) = self { Some(*tensor) } else { None }
    }

    /// The scalar, if it is one.
    #[inline]
    pub fn scalar(&self) -> Option<ScalarRef> {
        if let Self::Scalar(scalar) = self { Some(*scalar) } else { None }
    }

    /// The dtype of either.
    #[inline]
    pub fn dtype(&self) -> DataType {
        match self {
            Self::Tensor(tensor) => tensor.dtype(),
            Self::Scalar(scalar) => scalar.dtype(),
        }
    }
}

impl From<TensorRef> for OperandRef {
    fn from(tensor: TensorRef) -> Self {
        Self::Tensor(tensor)
    }
}

impl From<ScalarRef> for OperandRef {
    fn from(scalar: ScalarRef) -> Self {
        Self::Scalar(scalar)
    }
}

impl Lend for OperandRef {
    type Kind = kind::Scalar;
    #[inline]
    fn lend(&self) -> Value<'_> {
        match self {
            Self::Tensor(tensor) => tensor.lend(),
            Self::Scalar(scalar) => scalar.lend(),
        }
    }
}

impl<'r: 'a, 'a> Keep<'r, 'a> for OperandRef {
    #[inline]
    fn keep(&'r self, _: &Space<'a>) -> Value<'a> {
        self.lend()
    }
}
