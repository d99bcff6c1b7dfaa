//! Layer norm and RMS norm, alone or after a residual add.

use oparg_macros::op;
use oparg_runtime::{Out, Planner};
use oparg_tensor::{Result, TensorRef};

use super::ending_in;
use super::launch::{Epsilon, Norm, default_eps};
use crate::support::dtypes::{FLOATS, compute_type, own_or_wide};

/// `(input - mean) / sqrt(variance + eps) * weight + bias` over the last dims, which `normalized_shape` gives.
///
/// `weight` and `bias` are optional, have that shape, and share one dtype: that of `input`, or f32. Halves may go to
/// an f32 `out`.
#[op(in_place(out = input))]
pub fn layer_norm(
    plan: &mut Planner,
    #[arg(dtypes(FLOATS), like(ending_in(input, &normalized_shape)?))] input: TensorRef,
    normalized_shape: Vec<usize>,
    #[arg(dims(..normalized_shape), dtypes(input, F32))] weight: Option<TensorRef>,
    #[arg(dims(..normalized_shape), dtypes(input, F32), dtype(weight || bias || input))] bias: Option<TensorRef>,
    #[default(1e-5)] eps: f64,
    #[arg(like(input), dtype(own_or_wide(input, out)), follows())] out: Out,
) -> Result<()> {
    Norm { centered: true, weight, bias, ..rms(input, &normalized_shape, Some(eps), out) }.launch(plan)
}

/// `input / sqrt(mean(input²) + eps) * weight`, with arguments as for [`LAYER_NORM`].
///
/// `eps` defaults to the machine epsilon of f32, or of f64 for an f64 `input`.
#[op(in_place(out = input))]
pub fn rms_norm(
    plan: &mut Planner,
    #[arg(dtypes(FLOATS), like(ending_in(input, &normalized_shape)?))] input: TensorRef,
    normalized_shape: Vec<usize>,
    #[arg(dims(..normalized_shape), dtypes(input, F32))] weight: Option<TensorRef>,
    #[rust(f64)] eps: Option<f64>,
    #[arg(like(input), dtype(own_or_wide(input, out)))] out: Out,
) -> Result<()> {
    Norm { weight, ..rms(input, &normalized_shape, eps, out) }.launch(plan)
}

/// [`LAYER_NORM`] of `input + residual`, in one pass. The optional output `sum` receives that sum.
#[op(in_place(out = input | residual, sum = input | residual))]
pub fn add_layer_norm(
    plan: &mut Planner,
    #[arg(dtypes(FLOATS), like(ending_in(input, &normalized_shape)?))] input: TensorRef,
    #[like(input)] residual: TensorRef,
    normalized_shape: Vec<usize>,
    #[arg(dims(..normalized_shape), dtypes(input, F32))] weight: Option<TensorRef>,
    #[arg(dims(..normalized_shape), dtypes(input, F32), dtype(weight || bias || input))] bias: Option<TensorRef>,
    #[default(1e-5)] eps: f64,
    #[arg(like(input), dtype(own_or_wide(input, out)), follows())] out: Out,
    #[arg(like(input), follows(input, residual))] sum: Option<Out>,
) -> Result<()> {
    let plain = rms(input, &normalized_shape, Some(eps), out);
    Norm { centered: true, residual: Some(residual), weight, bias, sum, ..plain }.launch(plan)
}

/// [`RMS_NORM`] of `input + residual`, in one pass. The optional output `sum` receives that sum.
#[op(in_place(out = input | residual, sum = input | residual))]
pub fn add_rms_norm(
    plan: &mut Planner,
    #[arg(dtypes(FLOATS), like(ending_in(input, &normalized_shape)?))] input: TensorRef,
    #[like(input)] residual: TensorRef,
    normalized_shape: Vec<usize>,
    #[arg(dims(..normalized_shape), dtypes(input, F32))] weight: Option<TensorRef>,
    #[rust(f64)] eps: Option<f64>,
    #[arg(like(input), dtype(own_or_wide(input, out)), follows(input, residual))] out: Out,
    #[arg(like(input), follows(input, residual))] sum: Option<Out>,
) -> Result<()> {
    Norm { residual: Some(residual), weight, sum, ..rms(input, &normalized_shape, eps, out) }.launch(plan)
}

/// RMS norm with no optional tensor, from which the other forms are made.
pub(super) fn rms(input: TensorRef, shape: &[usize], eps: Option<f64>, out: TensorRef) -> Norm {
    let wide = compute_type(input.dtype());
    Norm {
        centered: false,
        columns: shape.iter().product(),
        wide,
        input,
        residual: None,
        sum_dtype: input.dtype(),
        weight: None,
        bias: None,
        eps: Epsilon::Fixed(eps.unwrap_or(default_eps(wide))),
        out,
        sum: None,
        statistics: [None; 2],
    }
}
