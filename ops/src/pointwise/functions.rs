//! The functions of a math library.

use oparg_core::OperandRef;
use oparg_macros::op;
use oparg_runtime::{Out, Planner};
use oparg_tensor::{Result, Tensor, TensorRef};

use super::formula::{Formula, Typing, binary_ops, unary_ops};
use crate::support::dtypes::NUMBERS_AND_BOOL;

unary_ops! {
    /// The sine of an angle in radians. Integers give f32.
    sin: NUMBERS_AND_BOOL, Float, "y[0] = sin(x[0]);";
    /// The cosine of an angle in radians. Integers give f32.
    cos: NUMBERS_AND_BOOL, Float, "y[0] = cos(x[0]);";
    /// The tangent of an angle in radians. Integers give f32.
    tan: NUMBERS_AND_BOOL, Float, "y[0] = tan(x[0]);";
    /// The inverse sine. Integers give f32.
    asin: NUMBERS_AND_BOOL, Float, "y[0] = asin(x[0]);";
    /// The inverse cosine. Integers give f32.
    acos: NUMBERS_AND_BOOL, Float, "y[0] = acos(x[0]);";
    /// The inverse tangent. Integers give f32.
    atan: NUMBERS_AND_BOOL, Float, "y[0] = atan(x[0]);";
    /// The hyperbolic sine. Integers give f32.
    sinh: NUMBERS_AND_BOOL, Float, "y[0] = sinh(x[0]);";
    /// The hyperbolic cosine. Integers give f32.
    cosh: NUMBERS_AND_BOOL, Float, "y[0] = cosh(x[0]);";
    /// The inverse hyperbolic sine. Integers give f32.
    asinh: NUMBERS_AND_BOOL, Float, "y[0] = asinh(x[0]);";
    /// The inverse hyperbolic cosine. Integers give f32.
    acosh: NUMBERS_AND_BOOL, Float, "y[0] = acosh(x[0]);";
    /// The inverse hyperbolic tangent. Integers give f32.
    atanh: NUMBERS_AND_BOOL, Float, "y[0] = atanh(x[0]);";
    /// 2 to the power of `input`. Integers give f32.
    exp2: NUMBERS_AND_BOOL, Float, "y[0] = exp2(x[0]);";
    /// `exp(input) - 1`, which keeps its digits near 0. Integers give f32.
    expm1: NUMBERS_AND_BOOL, Float, "y[0] = expm1(x[0]);";
    /// The logarithm to base 2. Integers give f32.
    log2: NUMBERS_AND_BOOL, Float, "y[0] = log2(x[0]);";
    /// The logarithm to base 10. Integers give f32.
    log10: NUMBERS_AND_BOOL, Float, "y[0] = log10(x[0]);";
    /// `log(1 + input)`, which keeps its digits near 0. Integers give f32.
    log1p: NUMBERS_AND_BOOL, Float, "y[0] = log1p(x[0]);";
    /// `1 - erf(input)`, which keeps its digits where it is small. Integers give f32.
    erfc: NUMBERS_AND_BOOL, Float, "y[0] = erfc(x[0]);";
    /// The inverse of the error function. Integers give f32.
    erfinv: NUMBERS_AND_BOOL, Float, "y[0] = erfinv(x[0]);";
    /// The logarithm of the gamma function's magnitude. Integers give f32.
    lgamma: NUMBERS_AND_BOOL, Float, "y[0] = lgamma(x[0]);";
    /// `1 / input`. Integers give f32.
    reciprocal: NUMBERS_AND_BOOL, Float, "y[0] = 1 / x[0];";
}

binary_ops! {
    /// The angle of the point `(other, input)`, from -π to π. Integers give f32.
    atan2: NUMBERS_AND_BOOL, Float, "y[0] = atan2(x[0], x[1]);";
    /// `sqrt(input² + other²)`, where the squares cannot overflow. Integers give f32.
    hypot: NUMBERS_AND_BOOL, Float, "y[0] = hypot(x[0], x[1]);";
    /// `log(exp(input) + exp(other))`, where the powers cannot overflow. Integers give f32.
    logaddexp: NUMBERS_AND_BOOL, Float, "y[0] = log_add_exp(x[0], x[1]);";
    /// The magnitude of `input` with the sign of `other`. Integers give f32.
    copysign: NUMBERS_AND_BOOL, Float, "y[0] = copysign(x[0], x[1]);";
}
