//! Quantization with one scale for each block of elements.

mod matrices;

use oparg_core::{op_attr, op_input, op_output};
use oparg_macros::op;
use oparg_runtime::{Device, Dim, Executor, Out, PlanArgs, Planner, Stream, TensorType};
use oparg_tensor::{DataType, Error, ErrorKind, Result, Tensor, TensorRef};

use self::matrices::Matrices;
use crate::support::dtypes::{ALL_FLOATS, ALL_NUMBERS};
use crate::support::rescale::{Destination, Scales, Scaling, find_scales, rescale};
use crate::{only, several};

ops!(BLOCK_DEQUANTIZE BLOCK_QUANTIZE);

/// `input * scale`, or `input * 2^-scale` if `is_negative_scale`, with one scale for each block.
///
/// `block_size` gives a block's size along the last dims, and is 1 along the others. `scale` has the dims of `input`
/// divided by those sizes, rounded up. Both may be any float or integer, packed ones included. The result is a float:
/// `dtype`, or that of `out`, or f32.
#[op(functions = false)]
pub fn block_dequantize(
    plan: &mut Planner,
    args: &PlanArgs,
    #[dtypes(ALL_NUMBERS)] input: TensorRef,
    #[arg(dims(..block_counts(input, &block_size)?), dtypes(ALL_NUMBERS))] scale: TensorRef,
    block_size: Vec<usize>,
    #[arg(keyword_only, default(false))] is_negative_scale: bool,
    dtype: Option<DataType>,
    #[arg(like(input), dtype(dtype || out || F32), dtypes(ALL_FLOATS))] out: Out,
) -> Result<()> {
    let block = [vec![1; input.rank() - block_size.len()], block_size].concat();
    if let Some(matrices) = Matrices::to_dequantize(plan, [out, input, scale], &block)
        && !is_negative_scale
    {
        return matrices.dequantize(plan);
    }
    let scaling = if is_negative_scale { Scaling::NegativeExponent } else { Scaling::Multiply };
    let out = Destination { tensor: out, is_given: args.given_output(0)?.is_some() };
    rescale(plan, input, scaling, Some(Scales { tensor: scale, block: &block }), out)
}

/// Phase one of [`BLOCK_DEQUANTIZE`].
pub fn block_dequantize_get_workspace_size(
    device: &Device,
    input: &Tensor,
    scale: &Tensor,
    block_size: &[usize],
    is_negative_scale: bool,
    out: &Tensor,
) -> Result<Executor> {
    BLOCK_DEQUANTIZE
        .get_workspace_size(device, (op_input!(input, scale), op_attr!(block_size, is_negative_scale), op_output!(out)))
}

/// [`BLOCK_DEQUANTIZE`] in one call.
pub fn block_dequantize(
    stream: &Stream,
    input: &Tensor,
    scale: &Tensor,
    block_size: &[usize],
    is_negative_scale: bool,
    dtype: DataType,
) -> Result<Tensor> {
    only(BLOCK_DEQUANTIZE.run(stream, (op_input!(input, scale), op_attr!(block_size, is_negative_scale, dtype))))
}

/// Divides each `block_size` elements along `dim` by a scale that makes them fit `dtype`.
///
/// `scale` is the block's largest magnitude over the largest value of `dtype`, rounded up in `scale_dtype` and at most
/// its largest value. `out` is rounded to nearest even and clamped, or 0 where the scale is 0. Each dtype defaults to
/// that of its output, and the scale's to f32. A NaN or an infinity counts as 0, and fails the next wait for the
/// stream.
#[op(functions = false)]
pub fn block_quantize(
    plan: &mut Planner,
    args: &PlanArgs,
    #[dtypes(ALL_FLOATS)] input: TensorRef,
    block_size: usize,
    #[default(-1)] dim: i64,
    dtype: Option<DataType>,
    scale_dtype: Option<DataType>,
    #[arg(like(input), dtype(dtype || out || lacking_dtype()?), dtypes(ALL_NUMBERS))] out: Out,
    #[dims(..block_counts(input, &block_along(input, dim, block_size)?)?)]
    #[arg(dtype(scale_dtype || scale || F32), dtypes(ALL_FLOATS))]
    scale: Out,
) -> Result<()> {
    let block = block_along(input.into(), dim, block_size)?;
    if let Some(matrices) = Matrices::to_quantize(plan, [input, out, scale], &block) {
        return matrices.quantize(plan);
    }
    let out = Destination { tensor: out, is_given: args.given_output(0)?.is_some() };
    let scale = Destination { tensor: scale, is_given: args.given_output(1)?.is_some() };
    find_scales(plan, input, &block, out.tensor.dtype(), scale)?;
    let scaling = if out.tensor.dtype().is_float() { Scaling::Divide } else { Scaling::DivideAndRound };
    rescale(plan, input, scaling, Some(Scales { tensor: scale.tensor, block: &block }), out)
}

/// Phase one of [`BLOCK_QUANTIZE`].
pub fn block_quantize_get_workspace_size(
    device: &Device,
    input: &Tensor,
    block_size: usize,
    dim: i64,
    out: &Tensor,
    scale: &Tensor,
) -> Result<Executor> {
    BLOCK_QUANTIZE.get_workspace_size(device, (op_input!(input), op_attr!(block_size, dim), op_output!(out, scale)))
}

/// [`BLOCK_QUANTIZE`] in one call. It returns `out` and `scale`.
pub fn block_quantize(
    stream: &Stream,
    input: &Tensor,
    block_size: usize,
    dim: i64,
    dtype: DataType,
    scale_dtype: DataType,
) -> Result<(Tensor, Tensor)> {
    several(BLOCK_QUANTIZE.run(stream, (op_input!(input), op_attr!(block_size, dim, dtype, scale_dtype))))
        .map(Into::into)
}

fn lacking_dtype() -> Result<DataType> {
    Err(Error::new(ErrorKind::WrongType, "it needs `out` or `dtype`, but has neither"))
}

/// A block's size along each dim, if it extends along `dim` alone.
fn block_along<Size: From<usize> + Copy>(input: TensorType, dim: i64, size: Size) -> Result<Vec<Size>> {
    let axis = input.axis(dim).map_err(|error| error.context(format_args!("`dim` of {input}")))?;
    let mut block = vec![1.into(); input.rank()];
    block[axis] = size;
    Ok(block)
}

/// How many blocks there are along each dim. `block` is their size along the last dims.
fn block_counts(input: TensorType, block: &[Dim]) -> Result<Vec<Dim>> {
    let mut counts = input.dims().to_vec();
    if block.len() > counts.len() {
        return Err(Error::invalid(format!(
            "`block_size` must have at most one entry for each dim of {input} {counts:?}, but is {block:?}"
        )));
    }
    for (count, &size) in counts.iter_mut().rev().zip(block.iter().rev()) {
        if size == 0 {
            return Err(Error::invalid("`block_size` must be positive, but has a 0"));
        }
        *count = count.div_ceil(size);
    }
    Ok(counts)
}
