//! The steps of a vector norm of each order.

use oparg_core::{op_input, op_output};
use oparg_runtime::Planner;
use oparg_tensor::{DataType, Result, Scalar, TensorRef};

use super::stages::{Reducer, reduce};
use crate::elementwise;
use crate::support::dtypes::wide_float;

/// Takes the norm of `input`, which is not empty, along the dims where `out` has size 1.
pub(super) fn vector_norm(plan: &mut Planner, input: TensorRef, ord: f64, out: TensorRef) -> Result<()> {
    // In f64 the square of a narrower float neither overflows nor underflows.
    let wide = if ord == 2.0 { DataType::F64 } else { wide_float([Some(input), Some(out)]) };
    let reducer = |names| Reducer { names, wide, finds_index: false, divisor: 1.0, takes_root: ord == 2.0 };
    let extreme = reducer(if ord > 0.0 { ["LargestMagnitude", "Largest"] } else { ["SmallestMagnitude", "Smallest"] });
    match ord {
        1.0 => return reduce(plan, &reducer(["AddMagnitudes", "Add"]), input, out),
        2.0 => return reduce(plan, &reducer(["AddSquares", "Add"]), input, out),
        _ if ord.is_infinite() => return reduce(plan, &extreme, input, out),
        _ => {}
    }

    // The rarer orders go through the workspace rather than have kernels of their own.
    let terms = plan.temporary(wide, input.dims())?;
    if ord == 0.0 {
        // SAFETY: the code is one assignment.
        unsafe { elementwise(plan, "y[0] = x[0] != 0;", wide, (op_input!(input), op_output!(terms)))? };
        return reduce(plan, &reducer(["Add"; 2]), terms, out);
    }
    // Magnitudes count in units of the one with the largest power, so that every power is at most 1.
    let (units, totals) = (plan.temporary(wide, out.dims())?, plan.temporary(wide, out.dims())?);
    reduce(plan, &extreme, input, units)?;
    let power = "y[0] = fabs(x[0]) == x[1] ? 1 : pow(fabs(x[0]) / x[1], x[2]);";
    // SAFETY: the code is one assignment.
    unsafe { elementwise(plan, power, wide, (op_input!(input, units, Scalar::from(ord)), op_output!(terms)))? };
    reduce(plan, &reducer(["Add"; 2]), terms, totals)?;
    let arguments = (op_input!(totals, units, Scalar::from(1.0 / ord)), op_output!(out));
    // SAFETY: the code is one assignment.
    unsafe { elementwise(plan, "y[0] = pow(x[0], x[2]) * x[1];", DataType::F64, arguments) }
}
