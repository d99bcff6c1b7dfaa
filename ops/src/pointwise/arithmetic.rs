//! Arithmetic on two or more operands.

use oparg_core::{op_input, op_output};
use oparg_runtime::{Device, Executor, Op, PlanArgs, Planner, Stream, params};
use oparg_tensor::{DataType, Error, ErrorKind, Result, Scalar, ScalarRef, Tensor};

use crate::only;
use crate::pointwise::formula::{Formula, Typing, binary_ops, wrapped};
use crate::support::dtypes::{NUMBERS, NUMBERS_AND_BOOL};
use crate::support::operand::{Operand, OperandRef, with_operands};

pub(crate) const ADD_CODE: &str = "y[0] = wrapping(x[0]) + wrapping(x[2]) * wrapping(x[1]);";
const SUB_CODE: &str = "y[0] = wrapping(x[0]) - wrapping(x[2]) * wrapping(x[1]);";

/// `input + alpha * other`, with broadcasting. `alpha` is 1 if absent. Integers wrap.
pub static ADD: Op = Op::new("add", |args, plan| plan_scaled(args, plan, NUMBERS_AND_BOOL, ADD_CODE))
    .params(params![input: Tensor, other: TensorOrScalar, alpha: Scalar? => out: Tensor])
    .in_place(&[("out", "input"), ("out", "other")]);

/// Phase one of [`ADD`].
pub fn add_get_workspace_size<'a>(
    device: &Device,
    input: &Tensor,
    other: impl Into<Operand<'a>>,
    alpha: Scalar,
    out: &Tensor,
) -> Result<Executor> {
    with_operands!(other => ADD.get_workspace_size(device, (op_input!(input, other, alpha), op_output!(out))))
}

/// [`ADD`] in one call.
pub fn add<'a>(stream: &Stream, input: &Tensor, other: impl Into<Operand<'a>>, alpha: Scalar) -> Result<Tensor> {
    only(with_operands!(other => ADD.run(stream, op_input!(input, other, alpha))))
}

/// `input - alpha * other`, as [`ADD`] but not for bool.
pub static SUB: Op = Op::new("sub", |args, plan| plan_scaled(args, plan, NUMBERS, SUB_CODE))
    .params(params![input: Tensor, other: TensorOrScalar, alpha: Scalar? => out: Tensor])
    .in_place(&[("out", "input"), ("out", "other")]);

/// Phase one of [`SUB`].
pub fn sub_get_workspace_size<'a>(
    device: &Device,
    input: &Tensor,
    other: impl Into<Operand<'a>>,
    alpha: Scalar,
    out: &Tensor,
) -> Result<Executor> {
    with_operands!(other => SUB.get_workspace_size(device, (op_input!(input, other, alpha), op_output!(out))))
}

/// [`SUB`] in one call.
pub fn sub<'a>(stream: &Stream, input: &Tensor, other: impl Into<Operand<'a>>, alpha: Scalar) -> Result<Tensor> {
    only(with_operands!(other => SUB.run(stream, op_input!(input, other, alpha))))
}

fn plan_scaled(args: &PlanArgs, plan: &mut Planner, dtypes: &[DataType], code: &'static str) -> Result<()> {
    let operands = [OperandRef::tensor(args, 0, dtypes)?, OperandRef::read(args, 1, dtypes)?];
    let mut formula = Formula::new(plan, Typing::Wrapping, &operands)?;
    formula.operands.push(checked_alpha(plan, args.input(2)?, formula.result)?);
    formula.launch(args, plan, code)
}

/// `alpha` or its default. It takes no part in promotion, so it must suit the dtype of the result.
pub(crate) fn checked_alpha(plan: &mut Planner, alpha: Option<ScalarRef>, result: DataType) -> Result<OperandRef> {
    match alpha {
        None => Ok(OperandRef::Constant(1.into())),
        Some(alpha) if alpha.dtype().is_float() && !result.is_float() => Err(Error::new(
            ErrorKind::WrongType,
            format!("`alpha` must be an integer for {result} tensors, but is {}", alpha.dtype()),
        )),
        Some(alpha) => wrapped(plan, alpha, result).map(OperandRef::Scalar),
    }
}

binary_ops! {
    /// `input * other`. Integers wrap.
    MUL mul mul_get_workspace_size: NUMBERS_AND_BOOL, Wrapping, "y[0] = wrapping(x[0]) * wrapping(x[1]);";
    /// `input / other`, by true division: integers give f32.
    DIV div div_get_workspace_size: NUMBERS_AND_BOOL, Float, "y[0] = x[0] / x[1];";
    /// The larger of the two, or NaN if either is.
    MAXIMUM maximum maximum_get_workspace_size: NUMBERS_AND_BOOL, Common, "y[0] = larger(x[0], x[1]);";
    /// The smaller of the two, or NaN if either is.
    MINIMUM minimum minimum_get_workspace_size: NUMBERS_AND_BOOL, Common, "y[0] = smaller(x[0], x[1]);";
}

/// `input` to the power of `exponent`. Integers wrap. A negative integer power is refused if the
/// exponent is a scalar, and truncated if it is a tensor.
pub static POW: Op = Op::new("pow", plan_pow)
    .params(params![input: Tensor, exponent: TensorOrScalar => out: Tensor])
    .in_place(&[("out", "input"), ("out", "exponent")]);

/// Phase one of [`POW`].
pub fn pow_get_workspace_size<'a>(
    device: &Device,
    input: &Tensor,
    exponent: impl Into<Operand<'a>>,
    out: &Tensor,
) -> Result<Executor> {
    with_operands!(exponent => POW.get_workspace_size(device, (op_input!(input, exponent), op_output!(out))))
}

/// [`POW`] in one call.
pub fn pow<'a>(stream: &Stream, input: &Tensor, exponent: impl Into<Operand<'a>>) -> Result<Tensor> {
    only(with_operands!(exponent => POW.run(stream, op_input!(input, exponent))))
}

fn plan_pow(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
    let operands = [OperandRef::tensor(args, 0, NUMBERS)?, OperandRef::read(args, 1, NUMBERS)?];
    let formula = Formula::new(plan, Typing::Common, &operands)?;
    if let OperandRef::Scalar(exponent) = operands[1] {
        if formula.result.is_float() {
            return formula.launch(args, plan, "y[0] = uniform_power(x[0], x[1]);");
        }
        plan.derive_scalar(exponent.dtype(), &[exponent], |given| match given[0] {
            exponent if exponent.to_f64() >= 0.0 => Ok(exponent),
            exponent => Err(Error::invalid(format!("`exponent` must not be negative for integers, but is {exponent}"))),
        })?;
    }
    formula.launch(args, plan, "y[0] = power(x[0], x[1]);")
}

/// `minimum(maximum(input, min), max)`. Each bound is a tensor or a scalar, and one may be absent.
pub static CLAMP: Op = Op::new("clamp", plan_clamp)
    .params(params![input: Tensor, min: TensorOrScalar?, max: TensorOrScalar? => out: Tensor])
    .in_place(&[("out", "input"), ("out", "min"), ("out", "max")]);

/// Phase one of [`CLAMP`].
pub fn clamp_get_workspace_size(
    device: &Device,
    input: &Tensor,
    min: Option<Operand>,
    max: Option<Operand>,
    out: &Tensor,
) -> Result<Executor> {
    with_operands!(?min ?max => CLAMP.get_workspace_size(device, (op_input!(input, min, max), op_output!(out))))
}

/// [`CLAMP`] in one call.
pub fn clamp(stream: &Stream, input: &Tensor, min: Option<Operand>, max: Option<Operand>) -> Result<Tensor> {
    only(with_operands!(?min ?max => CLAMP.run(stream, op_input!(input, min, max))))
}

fn plan_clamp(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
    let input = OperandRef::tensor(args, 0, NUMBERS)?;
    let bounds = (OperandRef::optional(args, 1, NUMBERS)?, OperandRef::optional(args, 2, NUMBERS)?);
    let (operands, code): (&[_], _) = match bounds {
        (Some(min), Some(max)) => (&[input, min, max], "y[0] = smaller(larger(x[0], x[1]), x[2]);"),
        (Some(min), None) => (&[input, min], "y[0] = larger(x[0], x[1]);"),
        (None, Some(max)) => (&[input, max], "y[0] = smaller(x[0], x[1]);"),
        (None, None) => return Err(Error::invalid("it needs `min` or `max`, but both are absent")),
    };
    Formula::new(plan, Typing::Common, operands)?.launch(args, plan, code)
}
