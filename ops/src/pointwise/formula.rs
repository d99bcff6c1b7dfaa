//! What the built-in elementwise ops share: PyTorch's typing rules, and the macros that declare an op.

use oparg_core::{Group, OpArg, OpArgContext};
use oparg_runtime::{PlanArgs, Planner};
use oparg_tensor::DataType::{self, Bool, F32, I64};
use oparg_tensor::{Error, ErrorKind, Result, Scalar, ScalarRef, TensorRef};
use smallvec::SmallVec;

use crate::support::dtypes::{NUMBERS_AND_BOOL, can_cast, compute_type, promote_with_scalar, result_type};
use crate::support::elementwise::{broadcast_dims, elementwise};
use crate::support::operand::OperandRef;

/// How an op's dtypes follow from the common dtype of its operands.
#[derive(Clone, Copy)]
pub(crate) enum Typing {
    /// The result has the common dtype, which an integer scalar must fit.
    Common,
    /// The result has the common dtype, which an integer scalar wraps to.
    Wrapping,
    /// As `Common`, but integers give f32.
    Float,
    /// Operands are rounded to the common dtype, and the result is bool.
    Comparison,
    /// Operands are true unless zero, and the result is bool.
    Logical,
}

/// The operands of one call, with its dtypes worked out.
pub(crate) struct Formula {
    /// What the code sees as `x`.
    pub operands: SmallVec<[OperandRef; 3]>,
    pub result: DataType,
    compute: DataType,
}

impl Formula {
    pub(crate) fn new(plan: &mut Planner, typing: Typing, operands: &[OperandRef]) -> Result<Self> {
        let common = common_type(operands);
        let has_scalar = operands.iter().any(|operand| matches!(operand, OperandRef::Scalar(_)));
        let (result, compute) = match typing {
            Typing::Float if !common.is_float() => (F32, F32),
            Typing::Common | Typing::Wrapping | Typing::Float => (common, compute_type(common)),
            // A scalar out of the tensor's range still compares as the number that it is.
            Typing::Comparison if has_scalar && common.is_integer() => (Bool, I64),
            Typing::Comparison => (Bool, common),
            Typing::Logical => (Bool, Bool),
        };
        let mut operands = SmallVec::from_slice(operands);
        for operand in &mut operands {
            match (typing, operand) {
                (Typing::Wrapping, OperandRef::Scalar(scalar)) => *scalar = wrapped(plan, *scalar, common)?,
                (Typing::Logical, OperandRef::Scalar(scalar)) => *scalar = truth_of(plan, *scalar)?,
                _ => {}
            }
        }
        Ok(Self { operands, result, compute })
    }

    /// States output 0, and fills it by [`launch_code`].
    pub(crate) fn launch(&self, args: &PlanArgs, plan: &mut Planner, code: &'static str) -> Result<()> {
        let dtype = args.given_output(0)?.map_or(self.result, |out| out.dtype());
        let out = plan.output(0, &broadcast_dims(&tensors(&self.operands))?, dtype)?.expect_dtype(NUMBERS_AND_BOOL)?;
        if !can_cast(self.result, dtype) {
            let rule = if self.result.is_float() { "a float" } else { "an integer or a float" };
            return Err(Error::new(
                ErrorKind::WrongType,
                format!("{out} must be {rule} to hold the {} result, but is {dtype}", self.result),
            ));
        }
        launch_code(plan, code, self.compute, self.operands.iter().map(OperandRef::arg), &[out])
    }
}

/// [`elementwise`] for a built-in op's code, which must be arithmetic on `x` and `y` alone.
pub(crate) fn launch_code<'a>(
    plan: &mut Planner,
    code: &'static str,
    compute: DataType,
    mut inputs: impl Iterator<Item = OpArg<'a>>,
    outputs: &'a [TensorRef],
) -> Result<()> {
    let mut context = OpArgContext::default();
    inputs.try_for_each(|input| context.push(Group::Input, input))?;
    outputs.iter().try_for_each(|output| context.push(Group::Output, OpArg::new(output)))?;
    // SAFETY: `code` is one of this crate's constants, which are plain arithmetic.
    unsafe { elementwise(plan, code, compute, &context) }
}

pub(crate) fn tensors(operands: &[OperandRef]) -> SmallVec<[TensorRef; 3]> {
    operands.iter().filter_map(OperandRef::as_tensor).collect()
}

/// As `torch.result_type`. There is at least one tensor.
pub(crate) fn common_type(operands: &[OperandRef]) -> DataType {
    let scalars = operands.iter().filter(|operand| !matches!(operand, OperandRef::Tensor(_)));
    scalars.map(OperandRef::dtype).fold(result_type(&tensors(operands)), promote_with_scalar)
}

/// Whether `scalar` is other than zero.
pub(crate) fn truth_of(plan: &mut Planner, scalar: ScalarRef) -> Result<ScalarRef> {
    plan.derive_scalar(Bool, &[scalar], |given| Ok((given[0].to_f64() != 0.0).into()))
}

/// The low bits of `scalar` if `dtype` is an integer, so that a u8 tensor can have -1 added to it.
pub(crate) fn wrapped(plan: &mut Planner, scalar: ScalarRef, dtype: DataType) -> Result<ScalarRef> {
    if !dtype.is_integer() || scalar.dtype() == dtype {
        return Ok(scalar);
    }
    plan.derive_scalar(dtype, &[scalar], move |given| {
        let bits = given[0].get::<i64>().or_else(|_| given[0].get::<u64>().map(u64::cast_signed))?;
        let spare = 64 - dtype.bits();
        let high = bits << spare;
        Ok(if dtype.is_signed_integer() { Scalar::from(high >> spare) } else { (high.cast_unsigned() >> spare).into() })
    })
}

/// Declares ops of one tensor, each as `STATIC one_call phase_one: dtypes, typing, code;`.
macro_rules! unary_ops {
    ($($(#[$doc:meta])* $op:ident $call:ident $phase_one:ident: $dtypes:ident, $typing:ident, $code:literal;)*) => {$(
        $(#[$doc])*
        pub static $op: Op = Op::new(stringify!($call), |args, plan| {
            let input = OperandRef::tensor(args, 0, $dtypes)?;
            Formula::new(plan, Typing::$typing, &[input])?.launch(args, plan, $code)
        }).params(oparg_runtime::params![input: Tensor => out: Tensor])
        .in_place(&[("out", "input")]);

        #[doc = concat!("Phase one of [`", stringify!($op), "`].")]
        pub fn $phase_one(device: &Device, input: &Tensor, out: &Tensor) -> Result<Executor> {
            $op.get_workspace_size(device, (op_input!(input), op_output!(out)))
        }

        #[doc = concat!("[`", stringify!($op), "`] in one call.")]
        pub fn $call(stream: &Stream, input: &Tensor) -> Result<Tensor> {
            only($op.run(stream, op_input!(input)))
        }
    )*};
}

/// As [`unary_ops`], for ops of a tensor and an operand.
macro_rules! binary_ops {
    ($($(#[$doc:meta])* $op:ident $call:ident $phase_one:ident: $dtypes:ident, $typing:ident, $code:literal;)*) => {$(
        $(#[$doc])*
        pub static $op: Op = Op::new(stringify!($call), |args, plan| {
            let operands = [OperandRef::tensor(args, 0, $dtypes)?, OperandRef::read(args, 1, $dtypes)?];
            Formula::new(plan, Typing::$typing, &operands)?.launch(args, plan, $code)
        }).params(oparg_runtime::params![input: Tensor, other: TensorOrScalar => out: Tensor])
        .in_place(&[("out", "input"), ("out", "other")]);

        #[doc = concat!("Phase one of [`", stringify!($op), "`].")]
        pub fn $phase_one<'a>(
            device: &Device,
            input: &Tensor,
            other: impl Into<Operand<'a>>,
            out: &Tensor,
        ) -> Result<Executor> {
            with_operands!(other => $op.get_workspace_size(device, (op_input!(input, other), op_output!(out))))
        }

        #[doc = concat!("[`", stringify!($op), "`] in one call.")]
        pub fn $call<'a>(stream: &Stream, input: &Tensor, other: impl Into<Operand<'a>>) -> Result<Tensor> {
            only(with_operands!(other => $op.run(stream, op_input!(input, other))))
        }
    )*};
}

pub(crate) use {binary_ops, unary_ops};
