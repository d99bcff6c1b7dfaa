//! What the built-in elementwise ops share: PyTorch's typing rules, and the macros that declare an op.

use oparg_core::{OpArg, OperandRef};
use oparg_runtime::{Planner, TensorType};
use oparg_tensor::DataType::{self, Bool, F32, I64, U64};
use oparg_tensor::{Error, ErrorKind, Result, Scalar, ScalarRef, TensorRef};
use smallvec::SmallVec;

use crate::support::dtypes::{NUMBERS_AND_BOOL, can_cast, common_type, compute_type, result_type};
use crate::support::elementwise::launch_code;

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
    /// The one operand is taken as it is, and the result is bool.
    Property,
}

impl Typing {
    /// The shape rule of an elementwise op. A given `out` may have another dtype than the result.
    pub(crate) fn output(self, operands: &[TensorType], out: Option<TensorType>) -> Result<TensorType> {
        let dtype = out.map_or(self.result(result_type(operands)?), |out| out.dtype());
        TensorType::new(dtype, &TensorType::broadcast(operands)?)
    }

    fn result(self, common: DataType) -> DataType {
        match self {
            Self::Float if !common.is_float() => F32,
            Self::Common | Self::Wrapping | Self::Float => common,
            Self::Comparison | Self::Logical | Self::Property => Bool,
        }
    }
}

/// An operand that is cheap to move.
#[derive(Clone, Copy)]
enum Term<'a> {
    Tensor(&'a OperandRef),
    Scalar(ScalarRef),
}

/// The operands of one call, with its dtypes worked out.
pub(crate) struct Formula<'a> {
    /// What the code sees as `x`.
    terms: SmallVec<[Term<'a>; 3]>,
    pub result: DataType,
    compute: DataType,
    /// See [`Formula::set_sign_apart`].
    has_sign: bool,
}

impl<'a> Formula<'a> {
    pub(crate) fn new(plan: &mut Planner, typing: Typing, operands: &'a [OperandRef]) -> Result<Self> {
        let rank =
            |operand: &OperandRef| if let OperandRef::Tensor(tensor) = operand { Some(tensor.rank()) } else { None };
        let common = common_type(operands.iter().map(|operand| (operand.dtype(), rank(operand))))?;
        let scalar = operands.iter().find_map(OperandRef::scalar);
        let result = typing.result(common);
        let compute = match typing {
            // A scalar out of the tensor's range still compares as the number that it is.
            Typing::Comparison if scalar.is_some() && common.is_integer() && common != U64 => I64,
            Typing::Comparison => common,
            Typing::Property => compute_type(common),
            _ => compute_type(result),
        };
        let mut formula = Self { terms: SmallVec::new(), result, compute, has_sign: false };
        for operand in operands {
            formula.terms.push(match (typing, operand.scalar()) {
                (_, None) => Term::Tensor(operand),
                (Typing::Wrapping, Some(scalar)) => Term::Scalar(wrapped(plan, scalar, common)?),
                (Typing::Logical, Some(scalar)) => Term::Scalar(truth_of(plan, scalar)?),
                (_, Some(scalar)) => Term::Scalar(scalar),
            });
        }
        if matches!(typing, Typing::Comparison) && compute == U64 && scalar.is_some() {
            formula.set_sign_apart(plan)?;
        }
        Ok(formula)
    }

    /// Adds an operand that takes no part in promotion.
    pub(crate) fn push(&mut self, scalar: ScalarRef) {
        self.terms.push(Term::Scalar(scalar));
    }

    /// No type holds both a u64 and a negative number. So the scalar goes as its low bits, and a third operand says
    /// whether it is negative: 1 if it is `x[0]`, and 2 if it is `x[1]`.
    fn set_sign_apart(&mut self, plan: &mut Planner) -> Result<()> {
        for at in 0..2 {
            let Term::Scalar(scalar) = self.terms[at] else { continue };
            let side = move |given: &[Scalar]| Ok((if given[0].to_f64() < 0.0 { at as u64 + 1 } else { 0 }).into());
            self.terms[at] = Term::Scalar(wrapped(plan, scalar, U64)?);
            self.push(plan.derive_scalar(U64, &[scalar], side)?);
        }
        self.has_sign = true;
        Ok(())
    }

    pub(crate) fn launch(&self, plan: &mut Planner, code: &'static str, out: TensorRef) -> Result<()> {
        if out.dtype() != self.result && !can_cast(self.result, out.expect_dtype(NUMBERS_AND_BOOL)?.dtype()) {
            let rule = if self.result.is_float() { "a float" } else { "an integer or a float" };
            return Err(Error::new(
                ErrorKind::WrongType,
                format!("{out} must be {rule} to hold the {} result, but is {}", self.result, out.dtype()),
            ));
        }
        // The code then compares 0 and 1 in place of a negative scalar and the element.
        let signed = self.has_sign.then(|| {
            format!(
                "const T own[] = {{x[2] ? x[2] - 1 : x[0], x[2] ? 2 - x[2] : x[1]}}; {{ const T* x = own; {code} }}"
            )
        });
        let inputs = self.terms.iter().map(|term| match term {
            Term::Tensor(tensor) => OpArg::new(*tensor),
            Term::Scalar(scalar) => OpArg::new(scalar),
        });
        launch_code(plan, signed.as_deref().unwrap_or(code), self.compute, inputs, std::slice::from_ref(&out))
    }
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

/// Declares ops of one tensor, each as `name: dtypes, typing, code;`.
macro_rules! unary_ops {
    ($($(#[$doc:meta])* $name:ident: $dtypes:ident, $typing:ident, $code:literal;)*) => {$(
        $(#[$doc])*
        #[op(in_place(out = input))]
        pub fn $name(
            plan: &mut Planner,
            #[dtypes($dtypes)] input: TensorRef,
            #[arg(like(Typing::$typing.output(&[input], out)?), follows(input))] out: Out,
        ) -> Result<()> {
            Formula::new(plan, Typing::$typing, &[input.into()])?.launch(plan, $code, out)
        }
    )*};
}

/// As [`unary_ops`], for ops of two operands.
macro_rules! binary_ops {
    ($($(#[$doc:meta])* $name:ident: $dtypes:ident, $typing:ident, $code:literal;)*) => {$(
        $(#[$doc])*
        #[op(in_place(out = input | other))]
        pub fn $name(
            plan: &mut Planner,
            #[arg(dtypes($dtypes), rust(&Tensor))] input: OperandRef,
            #[dtypes($dtypes)] other: OperandRef,
            #[arg(like(Typing::$typing.output(&[input, other], out)?), follows(input, other))] out: Out,
        ) -> Result<()> {
            Formula::new(plan, Typing::$typing, &[input, other])?.launch(plan, $code, out)
        }
    )*};
}

pub(crate) use {binary_ops, unary_ops};
