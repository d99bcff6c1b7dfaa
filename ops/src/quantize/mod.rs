//! Quantization with one scale for each block of elements.

use oparg_core::{op_attr, op_input, op_output};
use oparg_runtime::{Device, Executor, Op, PlanArgs, Planner, Stream, params};
use oparg_tensor::{DataType, Error, ErrorKind, Result, Tensor, TensorRef};

use crate::support::dtypes::{ALL_FLOATS, ALL_NUMBERS};
use crate::support::rescale::{Destination, Scales, Scaling, find_scales, rescale};
use crate::{only, several};

/// `input * scale`, or `input * 2^-scale` if `is_negative_scale`, with one scale for each block.
///
/// `block_size` gives a block's size along the last dims, and is 1 along the others. `scale` has the dims of `input`
/// divided by those sizes, rounded up. Both may be any float or integer, packed ones included. The result is a float:
/// `dtype`, or that of `out`, or f32.
pub static BLOCK_DEQUANTIZE: Op = Op::new("block_dequantize", plan_dequantize).params(params![
    input: Tensor, scale: Tensor, block_size: Ints, *, is_negative_scale: Bool?, dtype: DataType? => out: Tensor
]);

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

/// Divides each `block_size` elements along `dim`, the last by default, by a scale that makes them fit `dtype`.
///
/// `scale` is the block's largest magnitude over the largest value of `dtype`, rounded up in `scale_dtype` and at most
/// its largest value. `out` is rounded to nearest even and clamped, or 0 where the scale is 0. Each dtype defaults to
/// that of its output, and the scale's to f32. A NaN or an infinity counts as 0, and fails the next wait for the
/// stream.
pub static BLOCK_QUANTIZE: Op = Op::new("block_quantize", plan_quantize).params(params![
    input: Tensor, block_size: Int, dim: Int?, dtype: DataType?, scale_dtype: DataType? => out: Tensor, scale: Tensor
]);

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

fn plan_dequantize(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
    let input = args.input::<TensorRef>(0)?.expect_dtype(ALL_NUMBERS)?;
    let sizes: Vec<usize> = args.attr(0)?;
    let Some(unblocked) = input.rank().checked_sub(sizes.len()) else {
        return Err(Error::invalid(format!(
            "`block_size` must have at most one entry for each dim of {input} {:?}, but is {sizes:?}",
            input.dims()
        )));
    };
    let block = [vec![1; unblocked], sizes].concat();
    let scale = args.input::<TensorRef>(1)?.expect_dtype(ALL_NUMBERS)?.expect_dims(&block_counts(input, &block)?)?;
    let scaling =
        if args.attr::<Option<bool>>(1)? == Some(true) { Scaling::NegativeExponent } else { Scaling::Multiply };
    let out = destination(args, plan, 0, input.dims(), args.attr(2)?, ALL_FLOATS)?;
    rescale(plan, input, scaling, Some(Scales { tensor: scale, block: &block }), out)
}

fn plan_quantize(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
    let input = args.input::<TensorRef>(0)?.expect_dtype(ALL_FLOATS)?;
    let dim = args.attr::<Option<i64>>(1)?.unwrap_or(-1);
    let axis = input.axis(dim).map_err(|error| error.context(format_args!("`dim` of {input}")))?;
    let mut block = vec![1; input.rank()];
    block[axis] = args.attr(0)?;
    let dtype: Option<DataType> = args.attr(2)?;
    if dtype.is_none() && args.given_output(0)?.is_none() {
        return Err(Error::new(ErrorKind::WrongType, "it needs `out` or `dtype`, but has neither"));
    }
    let out = destination(args, plan, 0, input.dims(), dtype, ALL_NUMBERS)?;
    let scale = destination(args, plan, 1, &block_counts(input, &block)?, args.attr(3)?, ALL_FLOATS)?;
    find_scales(plan, input, &block, out.tensor.dtype(), scale)?;
    let scaling = if out.tensor.dtype().is_float() { Scaling::Divide } else { Scaling::DivideAndRound };
    rescale(plan, input, scaling, Some(Scales { tensor: scale.tensor, block: &block }), out)
}

/// How many blocks there are along each dim.
fn block_counts(input: TensorRef, block: &[usize]) -> Result<Vec<usize>> {
    if block.contains(&0) {
        return Err(Error::invalid("`block_size` must be positive, but has a 0"));
    }
    Ok(input.dims().iter().zip(block).map(|(dim, &size)| dim.div_ceil(size)).collect())
}

/// States output `index`, as `dtype` or else as it was given or else as f32.
fn destination(
    args: &PlanArgs,
    plan: &mut Planner,
    index: usize,
    dims: &[usize],
    dtype: Option<DataType>,
    allowed: &[DataType],
) -> Result<Destination> {
    let given = args.given_output(index)?;
    let dtype = dtype.or(given.map(|given| given.dtype())).unwrap_or(DataType::F32);
    Ok(Destination { tensor: plan.output(index, dims, dtype)?.expect_dtype(allowed)?, is_given: given.is_some() })
}
