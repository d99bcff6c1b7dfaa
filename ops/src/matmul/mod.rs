//! Matrix products. This file checks the arguments; `product.rs` picks what computes them.

mod blaslt;
mod cpu;
mod kernels;
mod product;
mod vendor;

use oparg_core::{op_attr, op_input, op_output};
use oparg_runtime::{Device, Executor, Op, PlanArgs, Planner, Stream, params};
use oparg_tensor::{Error, MAX_RANK, Result, Tensor, TensorRef};
use smallvec::SmallVec;

use self::product::{Activation, Product};
use crate::only;
use crate::support::dtypes::{FLOATS, own_or_wide};
use crate::support::views::reshaped_input;

type Dims = SmallVec<[usize; MAX_RANK]>;

/// The product of the matrices in the last two dims; the other dims broadcast. A 1-D `input` is a row and a 1-D
/// `other` is a column, and the result lacks that dim. For f16 or bf16 operands, a given `out` may also be f32.
///
/// Sums are kept in f32 or f64. In `op_option!`, `ImplMode::HighPerformance` lets a GPU round f32 operands to TF32,
/// and `ImplMode::HighPrecision` forbids its library to round partial sums to f16 or bf16.
pub static MATMUL: Op = Op::new("matmul", plan_matmul).params(params![input: Tensor, other: Tensor => out: Tensor]);

/// Phase one of [`MATMUL`].
pub fn matmul_get_workspace_size(device: &Device, input: &Tensor, other: &Tensor, out: &Tensor) -> Result<Executor> {
    MATMUL.get_workspace_size(device, (op_input!(input, other), op_output!(out)))
}

/// [`MATMUL`] in one call.
pub fn matmul(stream: &Stream, input: &Tensor, other: &Tensor) -> Result<Tensor> {
    only(MATMUL.run(stream, op_input!(input, other)))
}

/// `activation(input × weightᵀ + bias)`, for `input` `[.., in]`, `weight` `[out, in]` and an optional `bias` `[out]`.
///
/// The optional `activation` is `relu`, `gelu`, `gelu_tanh` or `silu`. Impl modes are as for [`MATMUL`].
/// A GPU's library may apply `relu` itself and turn NaN into 0; `ImplMode::HighPrecision` rules that out.
pub static LINEAR: Op = Op::new("linear", plan_linear)
    .params(params![input: Tensor, weight: Tensor, bias: Tensor?, *, activation: Str? => out: Tensor]);

/// Phase one of [`LINEAR`].
pub fn linear_get_workspace_size(
    device: &Device,
    input: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    activation: Option<&str>,
    out: &Tensor,
) -> Result<Executor> {
    LINEAR.get_workspace_size(device, (op_input!(input, weight, bias), op_attr!(activation), op_output!(out)))
}

/// [`LINEAR`] in one call.
pub fn linear(
    stream: &Stream,
    input: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    activation: Option<&str>,
) -> Result<Tensor> {
    only(LINEAR.run(stream, (op_input!(input, weight, bias), op_attr!(activation))))
}

fn plan_matmul(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
    let (input, other) = operands(args)?;
    let left = if input.rank() == 1 { input.unsqueeze(0)? } else { input };
    let right =
        if other.rank() == 1 { other.unsqueeze(0)? } else { other.transpose(other.rank() - 2, other.rank() - 1)? };
    let ((left_batch, [m, k]), (right_batch, [n, right_k])) = (split(&left), split(&right));
    if k != right_k {
        return Err(mismatch(input, other, format_args!("their inner dims must be equal, but are {k} and {right_k}")));
    }
    let batch = broadcast(left_batch, right_batch)
        .ok_or_else(|| mismatch(input, other, format_args!("their batch dims must be equal or 1, to broadcast")))?;
    let mut dims = batch.clone();
    dims.extend([(input, m), (other, n)].into_iter().filter(|(operand, _)| operand.rank() > 1).map(|(_, dim)| dim));
    let out = plan.output(0, &dims, own_or_wide(args, input.dtype())?)?;
    if out.is_empty() {
        return Ok(());
    }

    let count = batch.iter().product();
    let mut stack = |matrices: TensorRef, rows: usize| {
        let dims: Dims = batch.iter().copied().chain([rows, k]).collect();
        reshaped_input(plan, matrices.broadcast_to(&dims)?, &[count, rows, k])
    };
    let (left, right) = (stack(left, m)?, stack(right, n)?);
    let out = output_as(plan, out, [count, m, n])?;
    Product { left, right, bias: None, activation: Activation::None, out, mode: args.impl_mode() }.plan(plan)
}

fn plan_linear(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
    let (input, weight) = operands(args)?;
    let bias = args.input::<Option<TensorRef>>(2)?.map(|bias| bias.expect_dtype(&[input.dtype()])).transpose()?;
    let activation = Activation::named(args.attr(0)?)?;
    let (n, k) = match *weight.dims() {
        [k] => (1, k),
        [n, k] => (n, k),
        _ => return Err(Error::invalid(format!("{weight} must have dims [out, in], but has {:?}", weight.dims()))),
    };
    let mut dims = Dims::from_slice(input.dims());
    if dims.pop() != Some(k) {
        return Err(mismatch(input, weight, format_args!("their last dims must be equal")));
    }
    let bias = bias.map(|bias| bias.broadcast_to(&[n])).transpose()?;
    let m = dims.iter().product();
    dims.extend((weight.rank() == 2).then_some(n));
    let out = plan.output(0, &dims, input.dtype())?;
    if out.is_empty() {
        return Ok(());
    }

    let (left, right) = (reshaped_input(plan, input, &[1, m, k])?, weight.reshape(&[1, n, k])?);
    let (bias, out) = (bias.map(|bias| bias.broadcast_to(&[1, m, n])).transpose()?, output_as(plan, out, [1, m, n])?);
    Product { left, right, bias, activation, out, mode: args.impl_mode() }.plan(plan)
}

/// The first two inputs, which have one float dtype and at least one dim each.
fn operands(args: &PlanArgs) -> Result<(TensorRef, TensorRef)> {
    let first = args.input::<TensorRef>(0)?.expect_dtype(FLOATS)?;
    let second = args.input::<TensorRef>(1)?.expect_dtype(&[first.dtype()]);
    let second = second.map_err(|error| error.context(format_args!("to match {first}")))?;
    if first.rank() == 0 || second.rank() == 0 {
        return Err(mismatch(first, second, format_args!("both must have at least one dim")));
    }
    Ok((first, second))
}

#[cold]
fn mismatch(first: TensorRef, second: TensorRef, rule: std::fmt::Arguments) -> Error {
    Error::invalid(format!("cannot multiply {first} {:?} by {second} {:?}: {rule}", first.dims(), second.dims()))
}

/// The batch dims, and the last two.
fn split(matrices: &TensorRef) -> (&[usize], [usize; 2]) {
    let (batch, &matrix) = matrices.dims().split_last_chunk().expect("vectors have been made matrices");
    (batch, matrix)
}

fn broadcast(first: &[usize], second: &[usize]) -> Option<Dims> {
    let (long, short) = if first.len() < second.len() { (second, first) } else { (first, second) };
    let mut dims = Dims::from_slice(long);
    for (dim, &own) in dims.iter_mut().rev().zip(short.iter().rev()).filter(|(_, own)| **own != 1) {
        *dim = (*dim == 1 || *dim == own).then_some(own)?;
    }
    Some(dims)
}

/// An output under other dims, copied back afterwards if its strides do not allow that.
fn output_as(plan: &mut Planner, output: TensorRef, dims: [usize; 3]) -> Result<TensorRef> {
    output.reshape(&dims).or_else(|_| plan.contiguous_target(output)?.reshape(&dims))
}
