//! Rounding, and division that rounds.

use oparg_core::OperandRef;
use oparg_macros::op;
use oparg_runtime::{Out, Planner};
use oparg_tensor::{Error, Result, Tensor, TensorRef};

use super::formula::{Formula, Typing, unary_ops};
use crate::support::dtypes::{FLOATS, NUMBERS, compute_type, largest};

unary_ops! {
    /// The least whole number that is not below `input`.
    ceil: NUMBERS, Common, "y[0] = is_whole<T> ? x[0] : T(ceil(x[0]));";
    /// The greatest whole number that is not above `input`.
    floor: NUMBERS, Common, "y[0] = is_whole<T> ? x[0] : T(floor(x[0]));";
    /// `input` without its fraction.
    trunc: NUMBERS, Common, "y[0] = is_whole<T> ? x[0] : T(trunc(x[0]));";
    /// `input - trunc(input)`.
    frac: FLOATS, Common, "y[0] = x[0] - trunc(x[0]);";
}

/// The nearest whole number, or the even one of two. Floats may keep `decimals` places, which may be negative.
#[op(in_place(out = input))]
pub fn round(
    plan: &mut Planner,
    #[dtypes(NUMBERS)] input: TensorRef,
    #[arg(keyword_only, default(0))] decimals: i64,
    #[arg(like(Typing::Common.output(&[input], out)?), follows(input))] out: Out,
) -> Result<()> {
    let operands = [input.into()];
    let mut formula = Formula::new(plan, Typing::Common, &operands)?;
    if decimals == 0 {
        return formula.launch(plan, "y[0] = is_whole<T> ? x[0] : T(rint(x[0]));", out);
    }
    let wide = compute_type(input.expect_dtype(FLOATS)?.dtype());
    let (places, most) = (decimals.unsigned_abs() as f64, largest(wide).log10().floor());
    if places > most {
        return Err(Error::invalid(format!("`decimals` must be from -{most} to {most}, but is {decimals}")));
    }
    formula.push(plan.derive_scalar(wide, &[], move |_| Ok(10f64.powf(places).into()))?);
    let code = if decimals > 0 { "y[0] = rint(x[0] * x[1]) / x[1];" } else { "y[0] = rint(x[0] / x[1]) * x[1];" };
    formula.launch(plan, code, out)
}

/// Declares divisions, each as `name: code;`.
macro_rules! divisions {
    ($($(#[$doc:meta])* $name:ident: $code:literal;)*) => {$(
        $(#[$doc])*
        #[op(in_place(out = input | other))]
        pub fn $name(
            plan: &mut Planner,
            #[arg(dtypes(NUMBERS), rust(&Tensor))] input: OperandRef,
            #[dtypes(NUMBERS)] other: OperandRef,
            #[arg(like(Typing::Common.output(&[input, other], out)?), follows(input, other))] out: Out,
        ) -> Result<()> {
            divide(plan, &[input, other], $code, out)
        }
    )*};
}

divisions! {
    /// `input / other`, rounded down. For integers a scalar divisor of 0 is refused, and one in a tensor gives 0.
    floor_divide: "y[0] = floored_quotient(x[0], x[1]);";
    /// What [`FLOOR_DIVIDE`] leaves, which has the sign of `other`. An integer divisor of 0 is treated as there.
    remainder: "y[0] = floored_remainder(x[0], x[1]);";
    /// As [`REMAINDER`], but with the sign of `input`, as in C.
    fmod: "y[0] = truncated_remainder(x[0], x[1]);";
}

fn divide(plan: &mut Planner, operands: &[OperandRef; 2], code: &'static str, out: TensorRef) -> Result<()> {
    let formula = Formula::new(plan, Typing::Common, operands)?;
    if let Some(divisor) = operands[1].scalar().filter(|_| !formula.result.is_float()) {
        plan.derive_scalar(divisor.dtype(), &[divisor], |given| match given[0] {
            divisor if divisor.to_f64() != 0.0 => Ok(divisor),
            _ => Err(Error::invalid("`other` must not be 0 for integers, but is 0")),
        })?;
    }
    formula.launch(plan, code, out)
}
