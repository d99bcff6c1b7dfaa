//! Layer norm and RMS norm with their statistics, for any mix of float dtypes.

use oparg_core::OperandRef;
use oparg_macros::op;
use oparg_runtime::{Dim, Out, Planner, TensorType};
use oparg_tensor::{DataType, Error, ErrorKind, Result, TensorRef};

use super::launch::{Epsilon, Norm, default_eps};
use super::layer_norm::rms;
use super::{ending_in, statistic_dims};
use crate::support::coefficient::Coefficient;
use crate::support::dtypes::{FLOATS, promote};

/// [`LAYER_NORM`](crate::LAYER_NORM) that can also give `mean` and `rstd`, which is `1 / sqrt(variance + eps)`.
///
/// Those have the dims of `input` with the normalized ones set to 1. They are f32, or f64 if `input`, `residual` or
/// their sum is. The other tensors may each be any float, and `eps` may be a tensor of one element.
///
/// With a `residual` it normalizes `input + residual`, rounded to `sum_dtype`, and `sum` can receive that. The default
/// is the dtype of `sum` if it is given, and else the common dtype of the two. The Rust functions take no residual.
#[op(in_place(out = input | residual, sum = input | residual))]
pub fn native_layer_norm(
    plan: &mut Planner,
    #[arg(dtypes(FLOATS), like(ending_in(input, &normalized_shape)?))] input: TensorRef,
    normalized_shape: Vec<usize>,
    #[arg(dims(..normalized_shape), dtypes(FLOATS))] weight: Option<TensorRef>,
    #[arg(dims(..normalized_shape), dtypes(FLOATS))] bias: Option<TensorRef>,
    #[arg(dtypes(FLOATS), default(1e-5), rust(f64))] eps: OperandRef,
    #[arg(keyword_only, dims(..input), dtypes(FLOATS), rust(None))] residual: Option<TensorRef>,
    #[rust(None)] sum_dtype: Option<DataType>,
    #[arg(like(input), dtype(out || input), dtypes(FLOATS), follows())] out: Out,
    #[like(statistic(input, &normalized_shape, residual, sum_dtype, sum)?)] mean: Option<Out>,
    #[like(mean)] rstd: Option<Out>,
    #[arg(when(residual.is_some()), like(input), dtype(sum_type(input, residual, sum_dtype, sum)?), rust(None))]
    sum: Option<Out>,
) -> Result<()> {
    let plain = rms(input, &normalized_shape, None, out);
    let norm = Norm { centered: true, residual, weight, bias, sum, statistics: [mean, rstd], ..plain };
    launch(plan, norm, Some(eps), sum_dtype)
}

/// As [`NATIVE_LAYER_NORM`], for RMS norm: there is no mean, and `rstd` is `1 / sqrt(mean(input²) + eps)`.
///
/// `eps` defaults as for [`RMS_NORM`](crate::RMS_NORM).
#[op(in_place(out = input | residual, sum = input | residual))]
pub fn native_rms_norm(
    plan: &mut Planner,
    #[arg(dtypes(FLOATS), like(ending_in(input, &normalized_shape)?))] input: TensorRef,
    normalized_shape: Vec<usize>,
    #[arg(dims(..normalized_shape), dtypes(FLOATS))] weight: Option<TensorRef>,
    #[arg(keyword_only, dims(..normalized_shape), dtypes(FLOATS))] bias: Option<TensorRef>,
    #[arg(dtypes(FLOATS), rust(f64))] eps: Option<OperandRef>,
    #[arg(dims(..input), dtypes(FLOATS), rust(None))] residual: Option<TensorRef>,
    #[rust(None)] sum_dtype: Option<DataType>,
    #[arg(like(input), dtype(out || input), dtypes(FLOATS))] out: Out,
    #[like(statistic(input, &normalized_shape, residual, sum_dtype, sum)?)] rstd: Option<Out>,
    #[arg(when(residual.is_some()), like(input), dtype(sum_type(input, residual, sum_dtype, sum)?), rust(None))]
    sum: Option<Out>,
) -> Result<()> {
    let norm =
        Norm { residual, weight, bias, sum, statistics: [None, rstd], ..rms(input, &normalized_shape, None, out) };
    launch(plan, norm, eps, sum_dtype)
}

/// What `input + residual` is rounded to.
fn sum_type(
    input: TensorType,
    residual: Option<TensorType>,
    asked: Option<DataType>,
    sum: Option<TensorType>,
) -> Result<DataType> {
    let Some(residual) = residual else { return Ok(input.dtype()) };
    let dtype = asked.or(sum.map(|sum| sum.dtype())).unwrap_or(promote(input.dtype(), residual.dtype())?);
    if !FLOATS.contains(&dtype) {
        let message = format!("`sum` and `sum_dtype` must be one of f32, f16, bf16, f64, but are {dtype}");
        return Err(Error::new(ErrorKind::WrongType, message));
    }
    Ok(dtype)
}

/// The type that the norm computes in.
fn wide_type(input: TensorType, residual: Option<TensorType>, sum: DataType) -> DataType {
    let dtypes = [input.dtype(), residual.unwrap_or(input).dtype(), sum];
    if dtypes.contains(&DataType::F64) { DataType::F64 } else { DataType::F32 }
}

fn statistic(
    input: TensorType,
    shape: &[Dim],
    residual: Option<TensorType>,
    asked: Option<DataType>,
    sum: Option<TensorType>,
) -> Result<TensorType> {
    TensorType::new(wide_type(input, residual, sum_type(input, residual, asked, sum)?), &statistic_dims(input, shape)?)
}

fn launch(plan: &mut Planner, mut norm: Norm, eps: Option<OperandRef>, asked: Option<DataType>) -> Result<()> {
    let (input, residual) = (norm.input.into(), norm.residual.map(TensorType::from));
    norm.sum_dtype = sum_type(input, residual, asked, norm.sum.map(TensorType::from))?;
    norm.wide = wide_type(input, residual, norm.sum_dtype);
    for statistic in norm.statistics.iter_mut().flatten() {
        *statistic = plan.contiguous_target(*statistic)?;
    }
    norm.eps = Epsilon::Input(Coefficient::or(plan, eps, default_eps(norm.wide), norm.wide)?);
    norm.launch(plan)
}
