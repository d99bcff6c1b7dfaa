//! Ops on the bits of integers.

use oparg_core::OperandRef;
use oparg_macros::op;
use oparg_runtime::{Out, Planner};
use oparg_tensor::{Result, Tensor, TensorRef};

use super::formula::{Formula, Typing, binary_ops, unary_ops};
use crate::support::dtypes::{INTEGERS, INTEGERS_AND_BOOL};

unary_ops! {
    /// `input` with each bit flipped. For bool it is the logical op, as the others are.
    bitwise_not: INTEGERS_AND_BOOL, Common, "y[0] = inverted(x[0]);";
}

binary_ops! {
    /// The bits that are set in both.
    bitwise_and: INTEGERS_AND_BOOL, Wrapping, "y[0] = x[0] & x[1];";
    /// The bits that are set in either.
    bitwise_or: INTEGERS_AND_BOOL, Wrapping, "y[0] = x[0] | x[1];";
    /// The bits that are set in exactly one.
    bitwise_xor: INTEGERS_AND_BOOL, Wrapping, "y[0] = x[0] ^ x[1];";
    /// `input << other`. A count that is negative, or not below the dtype's bits, shifts them all out.
    bitwise_left_shift: INTEGERS, Common, "y[0] = shifted_left(x[0], x[1]);";
    /// `input >> other`, which keeps the sign, with counts as for [`BITWISE_LEFT_SHIFT`].
    bitwise_right_shift: INTEGERS, Common, "y[0] = shifted_right(x[0], x[1]);";
}
