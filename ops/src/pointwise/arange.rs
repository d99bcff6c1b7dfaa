//! Evenly spaced numbers.

use oparg_core::{op_attr, op_input, op_output};
use oparg_macros::op;
use oparg_runtime::{Dim, Out, Planner};
use oparg_tensor::{DataType, Error, Result, Scalar};

use crate::elementwise;
use crate::support::dtypes::NUMBERS;

/// The integers up to this one are all exact in f64.
const LARGEST_EXACT: f64 = (1u64 << 53) as f64;

/// The vector of `start`, `start + step` and so on, which stops before `end`. Without `end` it goes from 0 to `start`.
///
/// The default `dtype` is i64 if the three are whole numbers, however they are written, and else f32. An integer dtype
/// takes only whole numbers, and results below 2^53.
#[op]
pub fn arange(
    plan: &mut Planner,
    start: f64,
    end: Option<f64>,
    #[default(1.0)] step: f64,
    #[keyword_only] dtype: Option<DataType>,
    #[dims(length(start, end, step)?)]
    #[arg(dtype(dtype || out || usual_dtype([start, end.unwrap_or(0.0), step])), dtypes(NUMBERS))]
    out: Out,
) -> Result<()> {
    let ((start, end), dtype) = (bounds(start, end), out.dtype());
    let last = start + step * out.len().saturating_sub(1) as f64;
    let (compute, scalars) = if dtype.is_float() {
        (DataType::F64, [start, step].map(Scalar::from))
    } else {
        let fits = |value: f64| value.abs() < LARGEST_EXACT && Scalar::from(value as i64).convert(dtype).is_ok();
        if usual_dtype([start, end, step]).is_float() || !fits(start) || !fits(last) {
            return Err(Error::invalid(format!(
                "the range must be of whole numbers below 2^53 that fit {dtype}, but is from {start} to {end} by {step}"
            )));
        }
        (DataType::I64, [start, step].map(|value| Scalar::from(value as i64)))
    };
    let arguments = (op_input!(scalars[0], scalars[1]), op_attr!(0), op_output!(out));
    // SAFETY: the code is plain arithmetic.
    unsafe { elementwise(plan, "y[0] = wrapping(x[0]) + wrapping(x[1]) * wrapping(x[2]);", compute, arguments) }
}

fn bounds(start: f64, end: Option<f64>) -> (f64, f64) {
    end.map_or((0.0, start), |end| (start, end))
}

fn length(start: f64, end: Option<f64>, step: f64) -> Result<Dim> {
    let (start, end) = bounds(start, end);
    let steps = (end - start) / step;
    if !step.is_finite() || !(0.0..LARGEST_EXACT).contains(&steps) {
        return Err(Error::invalid(format!(
            "`step` must lead from {start} to {end} in under 2^53 steps, but is {step}"
        )));
    }
    Ok(Dim::from(steps.ceil() as usize))
}

fn usual_dtype(numbers: [f64; 3]) -> DataType {
    if numbers.iter().all(|number| number.fract() == 0.0) { DataType::I64 } else { DataType::F32 }
}
