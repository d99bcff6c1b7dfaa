//! Matrix products, alone or with a bias and an activation.

use oparg_core::{op_attr, op_input, op_output};
use oparg_ops::{LINEAR, MATMUL, SCALED_LINEAR, elementwise};
use oparg_runtime::{Kernel, Planner};
use oparg_tensor::DataType::{self, F32, F64, I32, I64};
use oparg_tensor::{Result, TensorRef};

use super::{Lower, Lowering};
use crate::Operation;
use crate::node::Matmul;
use crate::run::fuse::{Epilogue, Factor, batches_broadcast};

static INTEGER_KERNEL: Kernel = Kernel::hip("integer_product", include_str!("integer_product.hip")).launch_early();

/// A sum of so many products of bytes fits i32.
const EXACT_TERMS: usize = 1 << 15;

impl Lower for Matmul {
    fn lower(&self, cx: &mut Lowering) -> Result<()> {
        let (a, b, result) = (cx.geometry(self.a)?, cx.geometry(self.b)?, cx.geometry(self.c)?.dtype());
        let is_bytes = a.dtype().bits().max(b.dtype().bits()) <= 8;
        let fits_i32 = result == I32 || a.dims()[a.rank() - 1] <= EXACT_TERMS;
        if is_bytes && !cx.compute.is_float() && fits_i32 && batches_broadcast(a.dims(), b.dims()) {
            let (input, weight) = (cx.tensor(self.a)?, transposed(cx.tensor(self.b)?)?);
            let out = cx.write_as(self.c, I32)?;
            return cx.plan.call(&SCALED_LINEAR, (op_input!(input, weight), op_output!(out))).map(drop);
        }
        let factors = match cx.factor_dtype(&[self.a, self.b])? {
            // Sums of products of bytes are exact in f64, which the libraries are fast in.
            I64 if is_bytes && result.bits() >= 32 => F64,
            other => other,
        };
        let a = cx.read_as(self.a, factors)?;
        let b = cx.read_as(self.b, factors)?;
        let c = cx.sums(self.c, factors)?;
        let a = repeated(cx.plan, a, c.dims())?;
        let b = repeated(cx.plan, b, c.dims())?;
        if factors == I64 {
            return integer_product(cx.plan, a, b, c);
        }
        cx.plan.call(&MATMUL, (op_input!(a, b), op_output!(c))).map(drop)
    }
}

/// `matrices` with each batch dim that is neither 1 nor the result's grown to it, by repeating each entry in turn.
fn repeated(plan: &mut Planner, mut matrices: TensorRef, result: &[usize]) -> Result<TensorRef> {
    for (axis, &wanted) in result[..result.len() - 2].iter().enumerate() {
        let mut dims = matrices.dims().to_vec();
        if dims[axis] != 1 && dims[axis] != wanted {
            let outer = dims[..=axis].iter().product();
            let inner = dims[axis + 1..].iter().product();
            let entries = plan.contiguous(matrices)?.reshape(&[outer, 1, inner])?;
            let copies = entries.broadcast_to(&[outer, wanted / dims[axis], inner])?;
            dims[axis] = wanted;
            matrices = plan.contiguous(copies)?.reshape(&dims)?;
        }
    }
    Ok(matrices)
}

fn integer_product(plan: &mut Planner, a: TensorRef, b: TensorRef, c: TensorRef) -> Result<()> {
    let (batch, _) = c.dims().split_at(c.rank() - 2);
    let batched = |matrices: TensorRef| matrices.broadcast_to(&[batch, &matrices.dims()[batch.len()..]].concat());
    let a = batched(a)?;
    let b = batched(b)?;
    // SAFETY: the batch dims are equal and the matrices fit together, and each element of `c` has one writer.
    unsafe { plan.launch(&INTEGER_KERNEL, plan.grid_for(c.len()), (op_input!(a, b), op_output!(c))) }
}

pub(crate) fn lower_with_epilogue(cx: &mut Lowering, node: &Matmul, epilogue: &Epilogue) -> Result<()> {
    let input = cx.tensor(node.a)?;
    let b = cx.tensor(node.b)?;
    let out = cx.tensor(epilogue.out)?;
    let weight = b.reshape(&b.dims()[b.rank() - 2..])?.transpose(0, 1)?;
    let bias = bias_of(cx, epilogue)?;
    cx.plan.call(&LINEAR, (op_input!(input, weight, bias), op_attr!(epilogue.activation), op_output!(out))).map(drop)
}

fn bias_of(cx: &mut Lowering, epilogue: &Epilogue) -> Result<Option<TensorRef>> {
    epilogue.bias.map(|bias| cx.tensor(bias).and_then(|bias| bias.reshape(&[bias.len()]))).transpose()
}

fn transposed(matrices: TensorRef) -> Result<TensorRef> {
    matrices.transpose(matrices.rank() - 2, matrices.rank() - 1)
}

pub(crate) fn lower_quantized(cx: &mut Lowering, [a, b]: [Factor; 2], epilogue: &Epilogue) -> Result<()> {
    let (input, weight) = (cx.tensor(a.codes)?, transposed(cx.tensor(b.codes)?)?);
    let (input_scale, input_block) = scales_of(cx, a)?;
    let (weight_scale, [terms, columns]) = scales_of(cx, b)?;
    let weight_scale = weight_scale.map(transposed).transpose()?;
    let bias = bias_of(cx, epilogue)?;
    let dtype = cx.float_dtype(epilogue.out)?;
    let out = cx.write_as(epilogue.out, if dtype == F64 { F32 } else { dtype })?;
    let inputs = op_input!(input, weight, input_scale, weight_scale, bias);
    let weight_dtype: Option<DataType> = None;
    let attrs = op_attr!(input_block, [columns, terms], weight_dtype, epilogue.activation);
    cx.plan.call(&SCALED_LINEAR, (inputs, attrs, op_output!(out))).map(drop)
}

/// What a factor's codes are multiplied by, and a block's size along their last two dims.
fn scales_of(cx: &mut Lowering, factor: Factor) -> Result<(Option<TensorRef>, [i64; 2])> {
    let graph = cx.graph;
    let Some(Operation::BlockScaleDequantize(node)) = factor.widener.map(|at| &graph.nodes[at].operation) else {
        return Ok((None, [1, 1]));
    };
    let block = [1, 0].map(|from_end| node.block_size.iter().rev().nth(from_end).map_or(1, |&size| size.into()));
    let own = cx.geometry(node.scale)?.dtype();
    let stored = cx.read_as(node.scale, if own.is_float() && own.bits() >= 8 { own } else { F32 })?;
    if !node.is_negative_scale {
        return Ok((Some(stored), block));
    }
    let powers = cx.temporary_like(&stored, F32)?;
    // SAFETY: the code is plain arithmetic.
    unsafe { elementwise(cx.plan, "y[0] = exp2(-x[0]);", F32, (op_input!(stored), op_output!(powers))) }?;
    Ok((Some(powers), block))
}
