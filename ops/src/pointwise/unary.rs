//! Functions of one tensor.

use oparg_core::{op_attr, op_input, op_output};
use oparg_runtime::{Device, Executor, Op, PlanArgs, Planner, Stream, params};
use oparg_tensor::{DataType, Error, Result, Tensor};

use crate::only;
use crate::pointwise::formula::{Formula, Typing, unary_ops};
use crate::support::dtypes::{FLOATS, NUMBERS, NUMBERS_AND_BOOL};
use crate::support::operand::OperandRef;

unary_ops! {
    /// `-input`. Integers wrap.
    NEG neg neg_get_workspace_size: NUMBERS, Common, "y[0] = -wrapping(x[0]);";
    /// `|input|`. The lowest value of a signed integer stays as it is.
    ABS abs abs_get_workspace_size: NUMBERS, Common, "y[0] = magnitude(x[0]);";
    /// `e` to the power of `input`. Integers give f32.
    EXP exp exp_get_workspace_size: NUMBERS_AND_BOOL, Float, "y[0] = exp(x[0]);";
    /// The natural logarithm. Integers give f32.
    LOG log log_get_workspace_size: NUMBERS_AND_BOOL, Float, "y[0] = log(x[0]);";
    /// The square root. Integers give f32.
    SQRT sqrt sqrt_get_workspace_size: NUMBERS_AND_BOOL, Float, "y[0] = sqrt(x[0]);";
    /// `1 / sqrt(input)`. Integers give f32.
    RSQRT rsqrt rsqrt_get_workspace_size: NUMBERS_AND_BOOL, Float, "y[0] = inverse_sqrt(x[0]);";
    /// The error function. Integers give f32.
    ERF erf erf_get_workspace_size: NUMBERS_AND_BOOL, Float, "y[0] = erf(x[0]);";
    /// The hyperbolic tangent. Integers give f32.
    TANH tanh tanh_get_workspace_size: NUMBERS_AND_BOOL, Float, "y[0] = tanh(x[0]);";
    /// `1 / (1 + exp(-input))`. Integers give f32.
    SIGMOID sigmoid sigmoid_get_workspace_size: NUMBERS_AND_BOOL, Float, "y[0] = sigmoid(x[0]);";
    /// `max(input, 0)`. NaN stays NaN.
    RELU relu relu_get_workspace_size: NUMBERS, Common, "y[0] = relu(x[0]);";
    /// `input * sigmoid(input)`.
    SILU silu silu_get_workspace_size: FLOATS, Common, "y[0] = silu(x[0]);";
}

/// `input * Φ(input)`, where Φ is the normal distribution function.
///
/// `approximate` is `"none"`, the default, or `"tanh"`.
pub static GELU: Op = Op::new("gelu", plan_gelu)
    .params(params![input: Tensor, approximate: Str? => out: Tensor])
    .in_place(&[("out", "input")]);

/// Phase one of [`GELU`].
pub fn gelu_get_workspace_size(device: &Device, input: &Tensor, approximate: &str, out: &Tensor) -> Result<Executor> {
    GELU.get_workspace_size(device, (op_input!(input), op_attr!(approximate), op_output!(out)))
}

/// [`GELU`] in one call.
pub fn gelu(stream: &Stream, input: &Tensor, approximate: &str) -> Result<Tensor> {
    only(GELU.run(stream, (op_input!(input), op_attr!(approximate))))
}

fn plan_gelu(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
    let input = OperandRef::tensor(args, 0, FLOATS)?;
    let stored = args.given_output(0)?.map_or(input.dtype(), |out| out.dtype());
    let code = match args.attr::<Option<&str>>(0)?.unwrap_or("none") {
        "none" if matches!(stored, DataType::F16 | DataType::BF16) => "y[0] = gelu_erf<true>(x[0]);",
        "none" => "y[0] = gelu_erf<false>(x[0]);",
        "tanh" => "y[0] = gelu_tanh(x[0]);",
        other => return Err(Error::invalid(format!("`approximate` must be \"none\" or \"tanh\", but is {other:?}"))),
    };
    Formula::new(plan, Typing::Common, &[input])?.launch(args, plan, code)
}
