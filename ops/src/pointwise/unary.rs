//! Functions of one tensor.

use oparg_macros::op;
use oparg_runtime::{Out, Planner};
use oparg_tensor::{DataType, Error, Result, TensorRef};

use super::formula::{Formula, Typing, unary_ops};
use crate::support::dtypes::{FLOATS, NUMBERS, NUMBERS_AND_BOOL};

unary_ops! {
    /// `-input`. Integers wrap.
    neg: NUMBERS, Common, "y[0] = -wrapping(x[0]);";
    /// `|input|`. The lowest value of a signed integer stays as it is.
    abs: NUMBERS, Common, "y[0] = magnitude(x[0]);";
    /// 1, 0 or -1, as `input` is above, at or below zero. NaN gives 0.
    sign: NUMBERS_AND_BOOL, Common, "y[0] = (x[0] > 0) - is_negative(x[0]);";
    /// `input * input`. Integers wrap.
    square: NUMBERS, Common, "y[0] = wrapping(x[0]) * wrapping(x[0]);";
    /// `e` to the power of `input`. Integers give f32.
    exp: NUMBERS_AND_BOOL, Float, "y[0] = exp(x[0]);";
    /// The natural logarithm. Integers give f32.
    log: NUMBERS_AND_BOOL, Float, "y[0] = log(x[0]);";
    /// The square root. Integers give f32.
    sqrt: NUMBERS_AND_BOOL, Float, "y[0] = sqrt(x[0]);";
    /// `1 / sqrt(input)`. Integers give f32.
    rsqrt: NUMBERS_AND_BOOL, Float, "y[0] = inverse_sqrt(x[0]);";
    /// The error function. Integers give f32.
    erf: NUMBERS_AND_BOOL, Float, "y[0] = erf(x[0]);";
    /// The hyperbolic tangent. Integers give f32.
    tanh: NUMBERS_AND_BOOL, Float, "y[0] = tanh(x[0]);";
    /// `1 / (1 + exp(-input))`. Integers give f32.
    sigmoid: NUMBERS_AND_BOOL, Float, "y[0] = sigmoid(x[0]);";
    /// `max(input, 0)`. NaN stays NaN.
    relu: NUMBERS, Common, "y[0] = relu(x[0]);";
    /// `input * sigmoid(input)`.
    silu: FLOATS, Common, "y[0] = silu(x[0]);";
}

/// `input * Φ(input)`, where Φ is the normal distribution function. `approximate` is `"none"` or `"tanh"`.
#[op(in_place(out = input))]
pub fn gelu(
    plan: &mut Planner,
    #[dtypes(FLOATS)] input: TensorRef,
    #[default("none")] approximate: &str,
    #[arg(like(input), dtype(out || input))] out: Out,
) -> Result<()> {
    let code = match approximate {
        "none" if matches!(out.dtype(), DataType::F16 | DataType::BF16) => "y[0] = gelu_erf<true>(x[0]);",
        "none" => "y[0] = gelu_erf<false>(x[0]);",
        "tanh" => "y[0] = gelu_tanh(x[0]);",
        other => return Err(Error::invalid(format!("`approximate` must be \"none\" or \"tanh\", but is {other:?}"))),
    };
    Formula::new(plan, Typing::Common, &[input.into()])?.launch(plan, code, out)
}
