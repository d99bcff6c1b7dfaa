//! The reduction node. Every run gives the same bits, whether or not `is_deterministic` asks for that.

use oparg_core::{op_attr, op_input, op_output};
use oparg_ops::{AMAX, AMIN, MEAN, PROD, SUM, VECTOR_NORM, elementwise};
use oparg_runtime::Op;
use oparg_tensor::{DataType, Result, Scalar, TensorRef};

use super::operands::is_plain_float;
use super::{Lower, Lowering};
use crate::node::{Reduction, ReductionMode};

const SKIP_ZEROS: &str = "y[0] = x[0] == 0 ? T(1) : x[0];";

impl Lower for Reduction {
    fn lower(&self, cx: &mut Lowering) -> Result<()> {
        let input = cx.geometry(self.input)?;
        let output = cx.geometry(self.output)?;
        let axes = (0..input.rank()).filter(|&axis| input.dims()[axis] != output.dims()[axis]);
        let axes: Vec<_> = axes.map(|axis| axis as i64).collect();
        if cx.compute.is_float() { self.in_floats(cx, &axes) } else { self.in_integers(cx, &axes) }
    }
}

impl Reduction {
    fn in_floats(&self, cx: &mut Lowering, axes: &[i64]) -> Result<()> {
        // The op computes in f64 if its input or its output is f64.
        let dtype = cx.geometry(self.output)?.dtype();
        let is_direct = is_plain_float(dtype) && cx.compute != DataType::F64;
        let output = cx.write_as(self.output, if is_direct { dtype } else { cx.compute })?;
        let mut input = cx.read_as(self.input, cx.float_dtype(self.input)?)?;
        let norm = |cx: &mut Lowering, ord: f64| {
            cx.plan.call(&VECTOR_NORM, (op_input!(input), op_attr!(ord, axes, true), op_output!(output))).map(drop)
        };
        let (op, from_limit) = match self.mode {
            ReductionMode::Norm1 => return norm(cx, 1.0),
            ReductionMode::Norm2 => return norm(cx, 2.0),
            ReductionMode::Amax => return norm(cx, f64::INFINITY),
            ReductionMode::Min => (&AMIN, Some("y[0] = x[0] > x[1] ? x[1] : x[0];")),
            ReductionMode::Max => (&AMAX, Some("y[0] = x[0] < -x[1] ? -x[1] : x[0];")),
            ReductionMode::Avg => (&MEAN, None),
            ReductionMode::Mul => (&PROD, None),
            ReductionMode::MulNoZeros => {
                input = mapped(cx, SKIP_ZEROS, input)?;
                (&PROD, None)
            }
            ReductionMode::Add | ReductionMode::Unset => (&SUM, None),
        };
        reduce(cx, op, input, axes, output)?;
        // Minimum and maximum start from the finite limits. A half rounds those to infinities anyway.
        let Some(code) = from_limit.filter(|_| output.dtype().bits() > 16) else { return Ok(()) };
        let limit = Scalar::from(if cx.compute == DataType::F64 { f64::MAX } else { f32::MAX.into() });
        // SAFETY: the code is one assignment.
        unsafe { elementwise(cx.plan, code, output.dtype(), (op_input!(output, limit), op_output!(output))) }
    }

    /// Arithmetic wraps in the compute type, and a quotient or a root is truncated.
    fn in_integers(&self, cx: &mut Lowering, axes: &[i64]) -> Result<()> {
        const MAGNITUDE: &str = "y[0] = magnitude(x[0]);";
        let (op, before, after) = match self.mode {
            ReductionMode::Add | ReductionMode::Unset => (&SUM, None, None),
            ReductionMode::Avg => (&SUM, None, Some("y[0] = x[0] / x[1];")),
            ReductionMode::Mul => (&PROD, None, None),
            ReductionMode::MulNoZeros => (&PROD, Some(SKIP_ZEROS), None),
            ReductionMode::Min => (&AMIN, None, None),
            ReductionMode::Max => (&AMAX, None, None),
            ReductionMode::Amax => (&AMAX, Some(MAGNITUDE), None),
            ReductionMode::Norm1 => (&SUM, Some(MAGNITUDE), None),
            ReductionMode::Norm2 => (
                &SUM,
                Some("y[0] = T(wrapping(x[0]) * wrapping(x[0]));"),
                Some("y[0] = oparg::cast<T>(sqrt(double(x[0])));"),
            ),
        };
        let mut input = cx.read_as(self.input, cx.compute)?;
        if let Some(code) = before {
            input = mapped(cx, code, input)?;
        }
        let output = cx.write_as(self.output, cx.compute)?;
        let is_extreme = matches!(self.mode, ReductionMode::Min | ReductionMode::Max | ReductionMode::Amax);
        // The ops take no unsigned integer but u8. With its top bit flipped, a wider one has the same order as an i64.
        let widens = matches!(cx.compute, DataType::U16 | DataType::U32 | DataType::U64);
        let flip = |cx: &mut Lowering, from: TensorRef, to: TensorRef| {
            let bits = Scalar::from(if is_extreme { i64::MIN } else { 0 });
            // SAFETY: the code is one assignment.
            unsafe {
                elementwise(cx.plan, "y[0] = x[0] ^ x[1];", DataType::I64, (op_input!(from, bits), op_output!(to)))
            }
        };
        if widens {
            let wide = cx.temporary_like(&input, DataType::I64)?;
            flip(cx, std::mem::replace(&mut input, wide), wide)?;
        } else if is_extreme {
            return reduce(cx, op, input, axes, output);
        }
        // Sums and products of integers come as i64, whose low bits are those that the compute type would have.
        let totals = cx.plan.call(op, (op_input!(input), op_attr!(axes, true)))?[0];
        flip(cx, totals, output)?;
        let Some(code) = after else { return Ok(()) };
        let count = Scalar::from(input.len() as u64 / output.len() as u64);
        let wide = if widens { DataType::U64 } else { DataType::I64 };
        // SAFETY: the code is one assignment, and `count` is positive.
        unsafe { elementwise(cx.plan, code, wide, (op_input!(output, count), op_output!(output))) }
    }
}

fn reduce(cx: &mut Lowering, op: &'static Op, input: TensorRef, axes: &[i64], output: TensorRef) -> Result<()> {
    cx.plan.call(op, (op_input!(input), op_attr!(axes, true), op_output!(output))).map(drop)
}

/// `code` applied to each element, in the workspace.
fn mapped(cx: &mut Lowering, code: &'static str, input: TensorRef) -> Result<TensorRef> {
    let terms = cx.temporary_like(&input, input.dtype())?;
    let compute = if input.dtype() == DataType::F64 { DataType::F64 } else { cx.compute };
    // SAFETY: `code` is one of this file's, which are plain arithmetic.
    unsafe { elementwise(cx.plan, code, compute, (op_input!(input), op_output!(terms)))? };
    Ok(terms)
}
