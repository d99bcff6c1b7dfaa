//! Arguments that may be a tensor or a scalar.

use oparg_core::{Kind, OpArg, op_attr, op_input};
use oparg_runtime::{PlanArgs, Planner};
use oparg_tensor::{DataType, Error, Result, Scalar, ScalarRef, Tensor, TensorRef};

use crate::support::dtypes::FLOATS;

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

/// Evaluates `call` with each named [`Operand`] as what it holds, since the argument macros pack by static type.
macro_rules! with_operands {
    (=> $call:expr) => { $call };
    ($first:ident $($rest:ident)* => $call:expr) => {
        match $first.into() {
            $crate::Operand::Tensor($first) => $crate::support::operand::with_operands!($($rest)* => $call),
            $crate::Operand::Scalar($first) => $crate::support::operand::with_operands!($($rest)* => $call),
        }
    };
    // For an `Option<Operand>`.
    (?$first:ident $(?$rest:ident)* => $call:expr) => {
        match $first {
            Some($crate::Operand::Tensor($first)) => $crate::support::operand::with_operands!($(?$rest)* => $call),
            scalar => {
                let $first = if let Some($crate::Operand::Scalar(scalar)) = scalar { Some(scalar) } else { None };
                $crate::support::operand::with_operands!($(?$rest)* => $call)
            }
        }
    };
}

pub(crate) use with_operands;

/// An operand as a planner sees it.
#[derive(Clone, Copy)]
pub(crate) enum OperandRef {
    Tensor(TensorRef),
    Scalar(ScalarRef),
    /// A value that the key decides, such as a default.
    Constant(Scalar),
}

impl OperandRef {
    /// The input at `index`, which must be a tensor of one of `dtypes`.
    pub(crate) fn tensor(args: &PlanArgs, index: usize, dtypes: &[DataType]) -> Result<Self> {
        args.input::<TensorRef>(index)?.expect_dtype(dtypes).map(Self::Tensor)
    }

    /// The input at `index`: a scalar, or a tensor of one of `dtypes`.
    pub(crate) fn read(args: &PlanArgs, index: usize, dtypes: &[DataType]) -> Result<Self> {
        if args.input_kind(index) == Some(Kind::Scalar) {
            return args.input(index).map(Self::Scalar);
        }
        Self::tensor(args, index, dtypes)
    }

    /// As [`OperandRef::read`], for an input that may be absent.
    pub(crate) fn optional(args: &PlanArgs, index: usize, dtypes: &[DataType]) -> Result<Option<Self>> {
        args.input_kind(index).map(|_| Self::read(args, index, dtypes)).transpose()
    }

    pub(crate) fn as_tensor(&self) -> Option<TensorRef> {
        if let Self::Tensor(tensor) = self { Some(*tensor) } else { None }
    }

    pub(crate) fn dtype(&self) -> DataType {
        match self {
            Self::Tensor(tensor) => tensor.dtype(),
            Self::Scalar(scalar) => scalar.dtype(),
            Self::Constant(scalar) => scalar.dtype(),
        }
    }

    pub(crate) fn arg(&self) -> OpArg<'_> {
        match self {
            Self::Tensor(tensor) => OpArg::new(tensor),
            Self::Scalar(scalar) => OpArg::new(scalar),
            Self::Constant(scalar) => OpArg::new(scalar),
        }
    }
}

/// One number for a kernel, such as an epsilon. The kernel reads it from `tensor` if that is present.
#[derive(Clone, Copy)]
pub(crate) struct Coefficient {
    pub tensor: Option<TensorRef>,
    pub number: ScalarRef,
}

impl Coefficient {
    pub(crate) fn constant(plan: &mut Planner, value: f64, wide: DataType) -> Result<Self> {
        Ok(Self { tensor: None, number: plan.derive_scalar(wide, &[], move |_| Ok(value.into()))? })
    }

    /// The input at `index`: absent, a scalar, or one float in a tensor, which is then cast to `wide`.
    pub(crate) fn read(
        args: &PlanArgs,
        plan: &mut Planner,
        index: usize,
        default: f64,
        wide: DataType,
    ) -> Result<Self> {
        match OperandRef::optional(args, index, FLOATS)? {
            Some(OperandRef::Scalar(number)) => Ok(Self { tensor: None, number }),
            Some(OperandRef::Tensor(mut tensor)) => {
                if tensor.len() != 1 {
                    let dims = tensor.dims();
                    return Err(Error::invalid(format!("{tensor} must have one element, but has dims {dims:?}")));
                }
                if tensor.dtype() != wide {
                    tensor = plan.call(&crate::COPY, (op_input!(tensor), op_attr!(wide)))?[0];
                }
                Ok(Self { tensor: Some(tensor), ..Self::constant(plan, default, wide)? })
            }
            _ => Self::constant(plan, default, wide),
        }
    }
}

/// The input at `index`, which must be absent or hold floats with these dims.
pub(crate) fn optional_floats(args: &PlanArgs, index: usize, dims: &[usize]) -> Result<Option<TensorRef>> {
    args.input::<Option<TensorRef>>(index)?.map(|tensor| tensor.expect_dtype(FLOATS)?.expect_dims(dims)).transpose()
}

/// States output `index`, which may be given as any float and is otherwise `dtype`.
pub(crate) fn float_output(
    args: &PlanArgs,
    plan: &mut Planner,
    index: usize,
    dims: &[usize],
    dtype: DataType,
) -> Result<TensorRef> {
    plan.output(index, dims, args.given_output(index)?.map_or(dtype, |given| given.dtype()))?.expect_dtype(FLOATS)
}

/// As [`float_output`], for an output that callers can decline.
pub(crate) fn optional_float_output(
    args: &PlanArgs,
    plan: &mut Planner,
    index: usize,
    dims: &[usize],
    dtype: DataType,
) -> Result<Option<TensorRef>> {
    let dtype = args.given_output(index)?.map_or(dtype, |given| given.dtype());
    plan.optional_output(index, dims, dtype)?.map(|output| output.expect_dtype(FLOATS)).transpose()
}
