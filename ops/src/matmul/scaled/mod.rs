//! Products of quantized operands. This file checks the arguments, and `product.rs` picks a kernel.

mod few_rows;
mod general;
mod pipelined;
mod product;
mod streamed;

use oparg_core::{ImplMode, op_input};
use oparg_macros::op;
use oparg_runtime::{Dim, Out, Planner, TensorType};
use oparg_tensor::DataType::{self, *};
use oparg_tensor::{Error, ErrorKind, Result, TensorRef};

use self::product::{MAX_SIZE, Operand, ScaledProduct};
use super::product::Activation;
use super::{batch_dims, matrix_dims, mismatch};
use crate::COPY;
use crate::support::views::{reshaped_input, reshaped_output};

const FACTORS: &[DataType] =
    &[F32, F16, BF16, F8E4M3, F8E5M2, F8E4M3Fnuz, F8E5M2Fnuz, F6E2M3, F6E3M2, F4E2M1, I8, U8, I4];
const SCALES: &[DataType] = &[F32, F16, BF16, F8E8M0, F8E4M3, F8E5M2, F8E4M3Fnuz, F8E5M2Fnuz];
const RESULTS: &[DataType] = &[F32, F16, BF16];

/// `activation((input * input_scale) × (weight * weight_scale)ᵀ + bias)`, which stores no dequantized matrix.
///
/// `input` is `[.., m, k]` or `[k]`, `weight` is `[.., n, k]`, and their other dims broadcast. Each may be fp8, fp6,
/// fp4, i8, u8, i4, or a float of 16 or 32 bits. `bias` is `[n]`, and `activation` is as for [`LINEAR`](crate::LINEAR).
///
/// For callers that have no such dtypes, `weight_dtype` reads a `weight` of u8 as i4 or fp4, two to a byte with the
/// first in the low bits. Its last dim is then `k / 2`.
///
/// A scale is one element for the whole operand, a vector with one for each row, or `[.., ⌈rows / r⌉, ⌈k / c⌉]` for
/// blocks of `r` by `c`. Its block size is `[r, c]` or `[c]`, as for [`BLOCK_DEQUANTIZE`](crate::BLOCK_DEQUANTIZE), and
/// may be left out where the blocks divide the operand evenly.
///
/// The result is `dtype`, or that of `out`, or that of an `input` of f16 or bf16, or f32. Integers with no scale, bias
/// or activation may also give i32, which is exact, and wraps.
///
/// Hopper adds each few hundred products of fp8 with fewer bits than f32 has. It does so for a result of f16 or bf16
/// unless the impl mode is for high precision, and for f32 only in the mode for high performance.
#[op]
pub fn scaled_linear(
    plan: &mut Planner,
    mode: ImplMode,
    #[dtypes(FACTORS)] input: TensorRef,
    #[dtypes(FACTORS)] weight: TensorRef,
    #[dtypes(SCALES)] input_scale: Option<TensorRef>,
    #[dtypes(SCALES)] weight_scale: Option<TensorRef>,
    #[dtypes(RESULTS)] bias: Option<TensorRef>,
    #[keyword_only] input_block_size: Option<Vec<usize>>,
    weight_block_size: Option<Vec<usize>>,
    weight_dtype: Option<DataType>,
    activation: Option<&str>,
    dtype: Option<DataType>,
    #[arg(dims(..result_dims(input, weight)?), dtype(dtype || out || usual_dtype(input)), dtypes(RESULTS, I32))]
    out: Out,
) -> Result<()> {
    let activation = Activation::named(activation)?;
    let weight = weight_dtype.map_or(Ok(weight), |dtype| unpacked(weight, dtype))?;
    let is_plain = [input_scale, weight_scale, bias].iter().all(Option::is_none) && activation == Activation::None;
    if out.dtype() == I32 && !(is_plain && input.dtype().is_integer() && weight.dtype().is_integer()) {
        let rule = "only integers with no scale, bias or activation can give i32";
        let found = format!("{input} is {} and {weight} is {}", input.dtype(), weight.dtype());
        return Err(Error::new(ErrorKind::WrongType, format!("{rule}; {found}")));
    }
    let (input, input_scale, out) = match input.rank() {
        1 => {
            let scale = input_scale.map(|scale| scale.unsqueeze(0)).transpose()?;
            (input.unsqueeze(0)?, scale, out.unsqueeze(out.rank() - 1)?)
        }
        _ => (input, input_scale, out),
    };
    let ([m, k], [n, weight_k]) = (matrix_dims(&input), matrix_dims(&weight));
    if k != weight_k || m.max(n).max(k) >= MAX_SIZE {
        let rule = if k == weight_k { "each dim must be below 2^30" } else { "their last dims must be equal" };
        return Err(mismatch(input.into(), weight.into(), rule));
    }
    let left = operand(input, input_scale, input_block_size.as_deref(), "`input_block_size`")?;
    let right = operand(weight, weight_scale, weight_block_size.as_deref(), "`weight_block_size`")?;
    let bias = bias.map(|bias| bias.broadcast_to(&[n])).transpose()?;
    if out.is_empty() {
        return Ok(());
    }

    let batch = &out.dims()[..out.rank() - 2];
    let dims = [batch.iter().product(), m, n];
    let (left, right) = (stacked(plan, left, batch)?, stacked(plan, right, batch)?);
    let bias = bias.map(|bias| bias.broadcast_to(&dims)).transpose()?;
    let out = reshaped_output(plan, out, &dims)?;
    ScaledProduct { left, right, bias, activation, out, mode }.plan(plan)
}

fn result_dims(input: TensorType, weight: TensorType) -> Result<Vec<Dim>> {
    if input.rank() == 0 || weight.rank() < 2 {
        return Err(mismatch(input, weight, "the first must have at least one dim, and the second two"));
    }
    let mut dims = batch_dims(input, weight)?;
    dims.extend(input.dims().iter().rev().nth(1));
    dims.push(weight.dims()[weight.rank() - 2]);
    Ok(dims)
}

fn unpacked(bytes: TensorRef, dtype: DataType) -> Result<TensorRef> {
    if !matches!(dtype, I4 | F4E2M1) {
        return Err(Error::new(
            ErrorKind::WrongType,
            format!("`weight_dtype` must be {I4} or {F4E2M1}, but is {dtype}"),
        ));
    }
    bytes.expect_dtype(&[U8, dtype])?.reinterpret(dtype).map_err(|error| error.context(bytes))
}

fn usual_dtype(input: TensorType) -> DataType {
    if input.dtype().bits() == 16 { input.dtype() } else { F32 }
}

/// Checks a scale against its matrices. `name` is that of the block size.
fn operand(codes: TensorRef, scale: Option<TensorRef>, size: Option<&[usize]>, name: &str) -> Result<Operand> {
    let unscaled = Operand { codes, scales: None, block: [MAX_SIZE; 2] };
    let Some(scale) = scale else { return Ok(unscaled) };
    let refuse = |rule: String| {
        Error::invalid(format!("{scale} has dims {:?} for {codes} {:?}, but {rule}", scale.dims(), codes.dims()))
    };
    let sizes = matrix_dims(&codes);
    let scales = match *scale.dims() {
        _ if scale.len() == 1 => scale.reshape(&[1, 1])?,
        [rows] if rows == sizes[0] => scale.unsqueeze(1)?,
        [_] => return Err(refuse("a vector must have one scale for each row".into())),
        _ => scale,
    };
    let counts = matrix_dims(&scales);
    let scales = (scales.broadcast_to(&[&codes.dims()[..codes.rank() - 2], &counts].concat()))
        .map_err(|_| refuse("its batch dims must be the operand's, or 1".into()))?;
    if codes.is_empty() {
        return Ok(unscaled);
    }
    let block = match size {
        None => [0, 1].map(|axis| (sizes[axis] / counts[axis].max(1)).max(1)),
        Some(&[terms]) if terms > 0 => [1, terms],
        Some(&[rows, terms]) if rows > 0 && terms > 0 => [rows, terms],
        Some(size) => return Err(Error::invalid(format!("{name} must be one or two positive sizes, but is {size:?}"))),
    };
    let wanted = [0, 1].map(|axis| sizes[axis].div_ceil(block[axis]));
    if wanted != counts {
        return Err(refuse(match size {
            Some(size) => format!("its last two must be {wanted:?}, as {name} is {size:?}"),
            None => format!("blocks that do not divide the operand evenly need {name}"),
        }));
    }
    let block = [0, 1].map(|axis| if counts[axis] == 1 { MAX_SIZE } else { block[axis] });
    Ok(Operand { codes, scales: Some(scales), block })
}

/// With one batch dim.
fn stacked(plan: &mut Planner, operand: Operand, batch: &[usize]) -> Result<Operand> {
    let mut stack = |matrices: TensorRef| {
        let [rows, columns] = matrix_dims(&matrices);
        let all = matrices.broadcast_to(&[batch, &[rows, columns]].concat())?;
        let dims = [batch.iter().product(), rows, columns];
        match all.reshape(&dims) {
            // Only this op copies rows that are not whole bytes.
            Err(_) if all.dtype().bits() < 8 => plan.call(&COPY, op_input!(all))?[0].reshape(&dims),
            _ => reshaped_input(plan, all, &dims),
        }
    };
    Ok(Operand { codes: stack(operand.codes)?, scales: operand.scales.map(stack).transpose()?, ..operand })
}
