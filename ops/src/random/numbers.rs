//! Tensors of random numbers.

use oparg_core::{OperandRef, op_attr, op_input, op_output};
use oparg_macros::op;
use oparg_runtime::{Kernel, Out, Planner};
use oparg_tensor::{DataType, Error, ErrorKind, Result, Scalar, ScalarRef, TensorRef};

use crate::support::dtypes::{FLOATS, INTEGERS, NUMBERS_AND_BOOL, compute_type, largest};
use crate::support::philox::{HEADER, seed_bits};
use crate::support::views::filled_dims;

static KERNEL: Kernel = Kernel::hip("random_numbers", include_str!("numbers.hip")).headers(&[HEADER]).launch_early();

/// Uniform random floats that are at least `low` and less than `high`. A call that leaves `out` to be allocated gives
/// its `size`, and may give its `dtype`.
///
/// The integers `seed` and `offset` name the numbers, so give each call another `offset`. Either may be a tensor of one
/// element, which a recording can advance. Every device gives the same bits.
#[op]
pub fn rand(
    plan: &mut Planner,
    size: Option<Vec<usize>>,
    #[dtypes(INTEGERS)] seed: OperandRef,
    #[arg(dtypes(INTEGERS), default(0))] offset: OperandRef,
    #[arg(keyword_only, default(0.0))] low: ScalarRef,
    #[default(1.0)] high: ScalarRef,
    dtype: Option<DataType>,
    #[arg(dims(..filled_dims(size, out)?), dtype(dtype || out || F32), dtypes(FLOATS))] out: Out,
) -> Result<()> {
    let (dtype, wide) = (out.dtype(), compute_type(out.dtype()));
    let low = plan.derive_scalar(wide, &[low, high], move |given| {
        let [low, high] = [given[0].to_f64(), given[1].to_f64()];
        if low <= high && low.abs().max(high.abs()) <= largest(dtype) && high - low <= largest(wide) {
            return Ok(low.into());
        }
        Err(Error::invalid(format!("`low` and `high` must span a finite range of {dtype}, but are {low} and {high}")))
    })?;
    launch(plan, "Uniform", [seed, offset], [low, high], out)
}

/// Normal random floats, with the other arguments as for [`RAND`]. Their last bits differ between devices.
#[op]
pub fn randn(
    plan: &mut Planner,
    size: Option<Vec<usize>>,
    #[dtypes(INTEGERS)] seed: OperandRef,
    #[arg(dtypes(INTEGERS), default(0))] offset: OperandRef,
    #[arg(keyword_only, default(0.0))] mean: ScalarRef,
    #[default(1.0)] std: ScalarRef,
    dtype: Option<DataType>,
    #[arg(dims(..filled_dims(size, out)?), dtype(dtype || out || F32), dtypes(FLOATS))] out: Out,
) -> Result<()> {
    let std = plan.derive_scalar(compute_type(out.dtype()), &[std], |given| match given[0].to_f64() {
        std if std >= 0.0 => Ok(std.into()),
        std => Err(Error::invalid(format!("`std` must be at least 0, but is {std}"))),
    })?;
    launch(plan, "Normal", [seed, offset], [mean, std], out)
}

/// Uniform random integers that are at least `low` and less than `high`, with the other arguments as for [`RAND`].
#[op]
pub fn randint(
    plan: &mut Planner,
    low: ScalarRef,
    high: ScalarRef,
    size: Option<Vec<usize>>,
    #[dtypes(INTEGERS)] seed: OperandRef,
    #[arg(dtypes(INTEGERS), default(0))] offset: OperandRef,
    #[keyword_only] dtype: Option<DataType>,
    #[arg(dims(..filled_dims(size, out)?), dtype(dtype || out || I64), dtypes(NUMBERS_AND_BOOL))] out: Out,
) -> Result<()> {
    if let Some(float) = [low.dtype(), high.dtype()].into_iter().find(|dtype| dtype.is_float()) {
        return Err(Error::new(ErrorKind::WrongType, format!("`low` and `high` must be integers, but one is {float}")));
    }
    let dtype = out.dtype();
    let low = plan.derive_scalar(DataType::I64, &[low, high], move |given| {
        let [low, high] = [given[0].get::<i64>()?, given[1].get::<i64>()?];
        if low < high && holds_all_up_to(dtype, low) && holds_all_up_to(dtype, high - 1) {
            return Ok(low.into());
        }
        Err(Error::invalid(format!("`low` and `high` must span integers that {dtype} holds, but are {low} and {high}")))
    })?;
    launch(plan, "Integers", [seed, offset], [low, high], out)
}

/// Whether `dtype` holds every integer from 0 to `end`.
fn holds_all_up_to(dtype: DataType, end: i64) -> bool {
    let digits = match dtype {
        DataType::BF16 => 8,
        DataType::F16 => 11,
        DataType::F32 => 24,
        DataType::F64 => 53,
        _ => return Scalar::from(end).convert(dtype).is_ok(),
    };
    end.unsigned_abs() <= 1 << digits
}

/// `kind` names a distribution in `numbers.hip`, which takes the two parameters.
fn launch(
    plan: &mut Planner,
    kind: &'static str,
    [seed, offset]: [OperandRef; 2],
    [first, second]: [ScalarRef; 2],
    out: TensorRef,
) -> Result<()> {
    let (seed, offset) = (seed_bits(plan, "seed", seed)?, seed_bits(plan, "offset", offset)?);
    let (out, wide) = (plan.contiguous_target(out)?, compute_type(out.dtype()));
    let width = if kind == "Integers" || wide == DataType::F64 { 2 } else { 4 };
    let inputs = op_input!(seed.tensor, seed.number, offset.tensor, offset.number, first, second);
    let arguments = (inputs, op_output!(out), op_attr!(out.len(), out.alignment() >= 16));
    // SAFETY: `out` is contiguous, and is written in vectors only if it is aligned for them.
    unsafe {
        plan.launch(KERNEL.instantiate((kind, out.dtype(), wide)), plan.grid_for(out.len().div_ceil(width)), arguments)
    }
}
