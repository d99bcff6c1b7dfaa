//! Comparisons, logical ops, and choosing by their results.

use oparg_core::{op_input, op_output};
use oparg_runtime::{Device, Executor, Op, PlanArgs, Planner, Stream, params};
use oparg_tensor::{DataType, Result, Tensor};

use crate::only;
use crate::pointwise::formula::{Formula, Typing, binary_ops, unary_ops};
use crate::support::dtypes::NUMBERS_AND_BOOL;
use crate::support::operand::{Operand, OperandRef, with_operands};

binary_ops! {
    /// `input == other`, as bool.
    EQ eq eq_get_workspace_size: NUMBERS_AND_BOOL, Comparison, "y[0] = x[0] == x[1];";
    /// `input != other`, as bool. It is the one comparison that is true of NaN.
    NE ne ne_get_workspace_size: NUMBERS_AND_BOOL, Comparison, "y[0] = x[0] != x[1];";
    /// `input < other`, as bool.
    LT lt lt_get_workspace_size: NUMBERS_AND_BOOL, Comparison, "y[0] = x[0] < x[1];";
    /// `input <= other`, as bool.
    LE le le_get_workspace_size: NUMBERS_AND_BOOL, Comparison, "y[0] = x[0] <= x[1];";
    /// `input > other`, as bool.
    GT gt gt_get_workspace_size: NUMBERS_AND_BOOL, Comparison, "y[0] = x[0] > x[1];";
    /// `input >= other`, as bool.
    GE ge ge_get_workspace_size: NUMBERS_AND_BOOL, Comparison, "y[0] = x[0] >= x[1];";
    /// Whether both are nonzero.
    LOGICAL_AND logical_and logical_and_get_workspace_size: NUMBERS_AND_BOOL, Logical, "y[0] = x[0] & x[1];";
    /// Whether either is nonzero.
    LOGICAL_OR logical_or logical_or_get_workspace_size: NUMBERS_AND_BOOL, Logical, "y[0] = x[0] | x[1];";
    /// Whether exactly one is nonzero.
    LOGICAL_XOR logical_xor logical_xor_get_workspace_size: NUMBERS_AND_BOOL, Logical, "y[0] = x[0] != x[1];";
}

unary_ops! {
    /// Whether `input` is zero.
    LOGICAL_NOT logical_not logical_not_get_workspace_size: NUMBERS_AND_BOOL, Logical, "y[0] = !x[0];";
}

/// `input` where the bool tensor `condition` is true, and `other` elsewhere. Either or both may be a scalar.
pub static WHERE: Op = Op::new("where", plan_where)
    .params(params![condition: Tensor, input: TensorOrScalar, other: TensorOrScalar => out: Tensor])
    .in_place(&[("out", "condition"), ("out", "input"), ("out", "other")]);

/// Phase one of [`WHERE`].
pub fn where_get_workspace_size<'a>(
    device: &Device,
    condition: &Tensor,
    input: impl Into<Operand<'a>>,
    other: impl Into<Operand<'a>>,
    out: &Tensor,
) -> Result<Executor> {
    with_operands!(input other => {
        WHERE.get_workspace_size(device, (op_input!(condition, input, other), op_output!(out)))
    })
}

/// [`WHERE`] in one call.
pub fn where_<'a>(
    stream: &Stream,
    condition: &Tensor,
    input: impl Into<Operand<'a>>,
    other: impl Into<Operand<'a>>,
) -> Result<Tensor> {
    only(with_operands!(input other => WHERE.run(stream, op_input!(condition, input, other))))
}

fn plan_where(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
    // Bool is the lowest dtype, so the condition has no effect on promotion.
    let condition = OperandRef::tensor(args, 0, &[DataType::Bool])?;
    let (input, other) = (OperandRef::read(args, 1, NUMBERS_AND_BOOL)?, OperandRef::read(args, 2, NUMBERS_AND_BOOL)?);
    Formula::new(plan, Typing::Common, &[condition, input, other])?.launch(args, plan, "y[0] = x[0] ? x[1] : x[2];")
}
