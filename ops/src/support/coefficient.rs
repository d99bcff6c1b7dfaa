//! Numbers that a call may give as a scalar or in a tensor.

use oparg_core::OperandRef;
use oparg_runtime::Planner;
use oparg_tensor::{DataType, Error, Result, ScalarRef, TensorRef};

use super::views::as_dtype;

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

    /// A tensor is cast to `wide`.
    pub(crate) fn new(plan: &mut Planner, given: OperandRef, wide: DataType) -> Result<Self> {
        match given.scalar() {
            Some(number) => Ok(Self { tensor: None, number }),
            None => Ok(Self { tensor: single(plan, given, wide)?, ..Self::constant(plan, 0.0, DataType::F64)? }),
        }
    }

    /// As [`Coefficient::new`], where the default depends on the call.
    pub(crate) fn or(plan: &mut Planner, given: Option<OperandRef>, default: f64, wide: DataType) -> Result<Self> {
        match given {
            Some(given) => Self::new(plan, given, wide),
            None => Self::constant(plan, default, wide),
        }
    }
}

/// If `given` is a tensor, its one element as `dtype`.
pub(crate) fn single(plan: &mut Planner, given: OperandRef, dtype: DataType) -> Result<Option<TensorRef>> {
    let Some(tensor) = given.tensor() else { return Ok(None) };
    if tensor.len() != 1 {
        return Err(Error::invalid(format!("{tensor} must have one element, but has dims {:?}", tensor.dims())));
    }
    as_dtype(plan, tensor, dtype).map(Some)
}
