//! Arithmetic on two or more operands.

use oparg_core::OperandRef;
use oparg_macros::op;
use oparg_runtime::{Out, Planner};
use oparg_tensor::{DataType, Error, ErrorKind, Result, ScalarRef, Tensor, TensorRef};

use super::formula::{Formula, Typing, binary_ops, wrapped};
use crate::support::dtypes::{NUMBERS, NUMBERS_AND_BOOL};

pub(crate) const ADD_CODE: &str = "y[0] = wrapping(x[0]) + wrapping(x[2]) * wrapping(x[1]);";
const SUB_CODE: &str = "y[0] = wrapping(x[0]) - wrapping(x[2]) * wrapping(x[1]);";

/// `input + alpha * other`, with broadcasting. Integers wrap.
#[op(in_place(out = input | other))]
pub fn add(
    plan: &mut Planner,
    #[arg(dtypes(NUMBERS_AND_BOOL), rust(&Tensor))] input: OperandRef,
    #[dtypes(NUMBERS_AND_BOOL)] other: OperandRef,
    #[default(1)] alpha: ScalarRef,
    #[arg(like(Typing::Wrapping.output(&[input, other], out)?), follows(input, other))] out: Out,
) -> Result<()> {
    scaled(plan, &[input, other], alpha)?.launch(plan, ADD_CODE, out)
}

/// `input - alpha * other`, as [`ADD`] but not for bool.
#[op(in_place(out = input | other))]
pub fn sub(
    plan: &mut Planner,
    #[arg(dtypes(NUMBERS), rust(&Tensor))] input: OperandRef,
    #[dtypes(NUMBERS)] other: OperandRef,
    #[default(1)] alpha: ScalarRef,
    #[arg(like(Typing::Wrapping.output(&[input, other], out)?), follows(input, other))] out: Out,
) -> Result<()> {
    scaled(plan, &[input, other], alpha)?.launch(plan, SUB_CODE, out)
}

fn scaled<'a>(plan: &mut Planner, operands: &'a [OperandRef; 2], alpha: ScalarRef) -> Result<Formula<'a>> {
    let mut formula = Formula::new(plan, Typing::Wrapping, operands)?;
    formula.push(checked_alpha(plan, alpha, formula.result)?);
    Ok(formula)
}

/// `alpha` takes no part in promotion, so it must suit the dtype of the result.
pub(super) fn checked_alpha(plan: &mut Planner, alpha: ScalarRef, result: DataType) -> Result<ScalarRef> {
    if alpha.dtype().is_float() && !result.is_float() {
        let message = format!("`alpha` must be an integer for {result} tensors, but is {}", alpha.dtype());
        return Err(Error::new(ErrorKind::WrongType, message));
    }
    wrapped(plan, alpha, result)
}

binary_ops! {
    /// `input * other`. Integers wrap.
    mul: NUMBERS_AND_BOOL, Wrapping, "y[0] = wrapping(x[0]) * wrapping(x[1]);";
    /// `input / other`, by true division: integers give f32.
    div: NUMBERS_AND_BOOL, Float, "y[0] = x[0] / x[1];";
    /// The larger of the two, or NaN if either is.
    maximum: NUMBERS_AND_BOOL, Common, "y[0] = larger(x[0], x[1]);";
    /// The smaller of the two, or NaN if either is.
    minimum: NUMBERS_AND_BOOL, Common, "y[0] = smaller(x[0], x[1]);";
    /// The larger of the two, or the other if one is NaN.
    fmax: NUMBERS_AND_BOOL, Common, "y[0] = x[0] > x[1] || x[1] != x[1] ? x[0] : x[1];";
    /// The smaller of the two, or the other if one is NaN.
    fmin: NUMBERS_AND_BOOL, Common, "y[0] = x[0] < x[1] || x[1] != x[1] ? x[0] : x[1];";
}

/// `input` to the power of `exponent`. Integers wrap. A negative integer power is refused if the
/// exponent is a scalar, and truncated if it is a tensor.
#[op(in_place(out = input | exponent))]
pub fn pow(
    plan: &mut Planner,
    #[arg(dtypes(NUMBERS), rust(&Tensor))] input: OperandRef,
    #[dtypes(NUMBERS)] exponent: OperandRef,
    #[arg(like(Typing::Common.output(&[input, exponent], out)?), follows(input, exponent))] out: Out,
) -> Result<()> {
    let operands = [input, exponent];
    let formula = Formula::new(plan, Typing::Common, &operands)?;
    if let Some(exponent) = exponent.scalar() {
        if formula.result.is_float() {
            return formula.launch(plan, "y[0] = uniform_power(x[0], x[1]);", out);
        }
        plan.derive_scalar(exponent.dtype(), &[exponent], |given| match given[0] {
            exponent if exponent.to_f64() >= 0.0 => Ok(exponent),
            exponent => Err(Error::invalid(format!("`exponent` must not be negative for integers, but is {exponent}"))),
        })?;
    }
    formula.launch(plan, "y[0] = power(x[0], x[1]);", out)
}

/// `minimum(maximum(input, min), max)`. Each bound is a tensor or a scalar, and one may be absent.
#[op(in_place(out = input | min | max))]
pub fn clamp(
    plan: &mut Planner,
    #[dtypes(NUMBERS)] input: TensorRef,
    #[dtypes(NUMBERS)] min: Option<OperandRef>,
    #[dtypes(NUMBERS)] max: Option<OperandRef>,
    #[like(Typing::Common.output(&[&[input], min.as_slice(), max.as_slice()].concat(), out)?)]
    #[follows(input, min, max)]
    out: Out,
) -> Result<()> {
    let (operands, code): (&[_], _) = match (min, max) {
        (Some(min), Some(max)) => (&[input.into(), min, max], "y[0] = smaller(larger(x[0], x[1]), x[2]);"),
        (Some(min), None) => (&[input.into(), min], "y[0] = larger(x[0], x[1]);"),
        (None, Some(max)) => (&[input.into(), max], "y[0] = smaller(x[0], x[1]);"),
        (None, None) => return Err(Error::invalid("it needs `min` or `max`, but both are absent")),
    };
    Formula::new(plan, Typing::Common, operands)?.launch(plan, code, out)
}
