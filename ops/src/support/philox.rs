//! The planner's side of `philox.h`.

use oparg_core::OperandRef;
use oparg_runtime::Planner;
use oparg_tensor::{DataType, Error, ErrorKind, Result};

use super::coefficient::{Coefficient, single};

pub(crate) const HEADER: (&str, &str) = ("philox.h", include_str!("philox.h"));

/// A seed or an offset as 64 bits. Pass its `tensor` and its `number` on to `Philox::from`.
pub(crate) fn seed_bits(plan: &mut Planner, name: &str, given: OperandRef) -> Result<Coefficient> {
    if !given.dtype().is_integer() {
        return Err(Error::new(ErrorKind::WrongType, format!("`{name}` must be an integer, but is {}", given.dtype())));
    }
    let Some(scalar) = given.scalar() else {
        let number = plan.derive_scalar(DataType::I64, &[], |_| Ok(0.into()))?;
        return Ok(Coefficient { tensor: single(plan, given, DataType::I64)?, number });
    };
    let number = plan.derive_scalar(DataType::I64, &[scalar], |given| {
        Ok(given[0].get::<i64>().or_else(|_| given[0].get::<u64>().map(u64::cast_signed))?.into())
    })?;
    Ok(Coefficient { tensor: None, number })
}
