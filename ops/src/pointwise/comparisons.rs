//! Comparisons, logical ops, and choosing by their results.

use oparg_core::OperandRef;
use oparg_macros::op;
use oparg_runtime::{Out, Planner};
use oparg_tensor::{Result, Tensor, TensorRef};

use super::formula::{Formula, Typing, binary_ops, unary_ops};
use crate::support::dtypes::{NUMBERS_AND_BOOL, WHOLE_BYTES};

binary_ops! {
    /// `input == other`, as bool.
    eq: NUMBERS_AND_BOOL, Comparison, "y[0] = x[0] == x[1];";
    /// `input != other`, as bool. It is the one comparison that is true of NaN.
    ne: NUMBERS_AND_BOOL, Comparison, "y[0] = x[0] != x[1];";
    /// `input < other`, as bool.
    lt: NUMBERS_AND_BOOL, Comparison, "y[0] = x[0] < x[1];";
    /// `input <= other`, as bool.
    le: NUMBERS_AND_BOOL, Comparison, "y[0] = x[0] <= x[1];";
    /// `input > other`, as bool.
    gt: NUMBERS_AND_BOOL, Comparison, "y[0] = x[0] > x[1];";
    /// `input >= other`, as bool.
    ge: NUMBERS_AND_BOOL, Comparison, "y[0] = x[0] >= x[1];";
    /// Whether both are nonzero.
    logical_and: NUMBERS_AND_BOOL, Logical, "y[0] = x[0] & x[1];";
    /// Whether either is nonzero.
    logical_or: NUMBERS_AND_BOOL, Logical, "y[0] = x[0] | x[1];";
    /// Whether exactly one is nonzero.
    logical_xor: NUMBERS_AND_BOOL, Logical, "y[0] = x[0] != x[1];";
}

unary_ops! {
    /// Whether `input` is zero.
    logical_not: NUMBERS_AND_BOOL, Logical, "y[0] = !x[0];";
    /// Whether `input` is NaN.
    isnan: NUMBERS_AND_BOOL, Property, "y[0] = x[0] != x[0];";
    /// Whether `input` is infinite.
    isinf: NUMBERS_AND_BOOL, Property, "y[0] = !is_whole<T> && magnitude(x[0]) == INFINITY;";
    /// Whether `input` is neither infinite nor NaN.
    isfinite: NUMBERS_AND_BOOL, Property, "y[0] = is_whole<T> || magnitude(x[0]) < INFINITY;";
    /// Whether the sign of `input` is set, as that of -0.0 is.
    signbit: NUMBERS_AND_BOOL, Property, "y[0] = is_whole<T> ? is_negative(x[0]) : copysign(1.f, float(x[0])) < 0;";
}

/// `input` where the bool tensor `condition` is true, and `other` elsewhere. Either or both may be a scalar.
#[op(in_place(out = condition | input | other))]
pub fn where_(
    plan: &mut Planner,
    #[dtypes(Bool)] condition: TensorRef,
    #[dtypes(WHOLE_BYTES)] input: OperandRef,
    #[dtypes(WHOLE_BYTES)] other: OperandRef,
    #[arg(like(Typing::Common.output(&[condition, input, other], out)?), follows(condition, input, other))] out: Out,
) -> Result<()> {
    // Bool is the lowest dtype, so the condition has no effect on promotion.
    let operands = [condition.into(), input, other];
    let formula = Formula::new(plan, Typing::Common, &operands)?;
    formula.launch(plan, "y[0] = x[0] ? x[1] : x[2];", out)
}
