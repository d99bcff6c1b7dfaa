//! Matrix products. This file checks the arguments; `product.rs` picks what computes them.

mod blaslt;
mod cores;
mod cpu;
mod cpu_tile;
mod few_rows;
mod grouped;
mod hip_handles;
mod kernels;
mod product;
mod scaled;
mod vendor;

use oparg_core::ImplMode;
use oparg_macros::op;
use oparg_runtime::{Dim, Out, Planner, TensorType};
use oparg_tensor::{Error, MAX_RANK, Result, TensorRef};
use smallvec::SmallVec;

pub use self::grouped::*;
use self::product::{Activation, Product};
pub use self::scaled::*;
use crate::support::dtypes::{FLOATS, own_or_wide};
use crate::support::views::{reshaped_input, reshaped_output};

ops!(MATMUL LINEAR SCALED_LINEAR GROUPED_MATMUL GROUPED_MATMUL_GRAD_WEIGHT);

const BANDS_HEADER: (&str, &str) = ("bands.h", include_str!("bands.h"));

/// The product of the matrices in the last two dims; the other dims broadcast. A 1-D `input` is a row and a 1-D
/// `other` is a column, and the result lacks that dim. For f16 or bf16 operands, a given `out` may also be f32.
///
/// Sums are kept in f32 or f64. The impl mode for high performance lets a GPU round f32 operands to TF32, and that for
/// high precision forbids its library to round partial sums to f16 or bf16.
#[op]
pub fn matmul(
    plan: &mut Planner,
    mode: ImplMode,
    #[dtypes(FLOATS)] input: TensorRef,
    #[dtype(input)] other: TensorRef,
    #[arg(dims(..product_dims(input, other)?), dtype(own_or_wide(input, out)))] out: Out,
) -> Result<()> {
    let left = if input.rank() == 1 { input.unsqueeze(0)? } else { input };
    let right =
        if other.rank() == 1 { other.unsqueeze(0)? } else { other.transpose(other.rank() - 2, other.rank() - 1)? };
    let ([m, k], [n, right_k]) = (matrix_dims(&left), matrix_dims(&right));
    if k != right_k {
        let rule = format!("their inner dims must be equal, but are {k} and {right_k}");
        return Err(mismatch(input.into(), other.into(), &rule));
    }
    if out.is_empty() {
        return Ok(());
    }

    let batch = &out.dims()[..left.rank().max(right.rank()) - 2];
    let count = batch.iter().product();
    let mut stack = |matrices: TensorRef, rows: usize| {
        let dims: SmallVec<[_; MAX_RANK]> = batch.iter().copied().chain([rows, k]).collect();
        reshaped_input(plan, matrices.broadcast_to(&dims)?, &[count, rows, k])
    };
    let (left, right) = (stack(left, m)?, stack(right, n)?);
    let out = reshaped_output(plan, out, &[count, m, n])?;
    Product { left, right, bias: None, activation: Activation::None, out, mode }.plan(plan)
}

fn matrix_dims(matrices: &TensorRef) -> [usize; 2] {
    *matrices.dims().last_chunk().expect("vectors have been made matrices")
}

fn batch_dims(input: TensorType, other: TensorType) -> Result<Vec<Dim>> {
    let batch = |own: TensorType| TensorType::new(own.dtype(), &own.dims()[..own.rank().saturating_sub(2)]);
    TensorType::broadcast(&[batch(input)?, batch(other)?])
        .map_err(|_| mismatch(input, other, "their batch dims must be equal or 1, to broadcast"))
}

fn product_dims(input: TensorType, other: TensorType) -> Result<Vec<Dim>> {
    if input.rank() == 0 || other.rank() == 0 {
        return Err(mismatch(input, other, "both must have at least one dim"));
    }
    let mut dims = batch_dims(input, other)?;
    dims.extend(input.dims().iter().rev().nth(1));
    dims.extend(other.dims().last().filter(|_| other.rank() > 1));
    Ok(dims)
}

/// `activation(input × weightᵀ + bias)`, for `input` `[.., in]`, `weight` `[out, in]` and an optional `bias` `[out]`.
///
/// The optional `activation` is `relu`, `gelu`, `gelu_tanh` or `silu`. Impl modes are as for [`MATMUL`].
/// In the mode for high performance, a GPU's library may apply `relu` itself and turn NaN into 0.
#[op]
pub fn linear(
    plan: &mut Planner,
    mode: ImplMode,
    #[dtypes(FLOATS)] input: TensorRef,
    #[dtype(input)] weight: TensorRef,
    #[dtype(input)] bias: Option<TensorRef>,
    #[keyword_only] activation: Option<&str>,
    #[arg(dims(..linear_dims(input, weight)?), dtype(input))] out: Out,
) -> Result<()> {
    let activation = Activation::named(activation)?;
    let (rows, k) = (&input.dims()[..input.rank() - 1], input.dims()[input.rank() - 1]);
    if weight.dims().last() != Some(&k) {
        return Err(mismatch(input.into(), weight.into(), "their last dims must be equal"));
    }
    let (m, n) = (rows.iter().product(), if weight.rank() == 2 { weight.dims()[0] } else { 1 });
    let bias = bias.map(|bias| bias.broadcast_to(&[n])).transpose()?;
    if out.is_empty() {
        return Ok(());
    }

    let (left, right) = (reshaped_input(plan, input, &[1, m, k])?, weight.reshape(&[1, n, k])?);
    let bias = bias.map(|bias| bias.broadcast_to(&[1, m, n])).transpose()?;
    let out = reshaped_output(plan, out, &[1, m, n])?;
    Product { left, right, bias, activation, out, mode }.plan(plan)
}

fn linear_dims(input: TensorType, weight: TensorType) -> Result<Vec<Dim>> {
    match (input.dims(), weight.dims()) {
        ([], _) | (_, []) => Err(mismatch(input, weight, "both must have at least one dim")),
        ([rows @ .., _], [outputs @ .., _]) if outputs.len() <= 1 => Ok([rows, outputs].concat()),
        (_, dims) => Err(Error::invalid(format!("{weight} must have dims [out, in], but has {dims:?}"))),
    }
}

#[cold]
fn mismatch(first: TensorType, second: TensorType, rule: &str) -> Error {
    Error::invalid(format!("cannot multiply {first} {:?} by {second} {:?}: {rule}", first.dims(), second.dims()))
}
