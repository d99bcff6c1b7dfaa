//! Matrix products, alone or with a bias and an activation.

use oparg_core::{op_attr, op_input, op_output};
use oparg_ops::{LINEAR, MATMUL};
use oparg_runtime::{Kernel, Planner};
use oparg_tensor::DataType::{F64, I64};
use oparg_tensor::{Result, TensorRef};

use super::{Lower, Lowering};
use crate::node::Matmul;
use crate::run::fuse::Epilogue;

static INTEGER_KERNEL: Kernel = Kernel::hip("integer_product", include_str!("integer_product.hip")).launch_early();

impl Lower for Matmul {
    fn lower(&self, cx: &mut Lowering) -> Result<()> {
        let is_bytes = cx.geometry(self.a)?.dtype().bits().max(cx.geometry(self.b)?.dtype().bits()) <= 8;
        let factors = match cx.factor_dtype(&[self.a, self.b])? {
            // Sums of products of bytes are exact in f64, which the libraries are fast in.
            I64 if is_bytes && cx.geometry(self.c)?.dtype().bits() >= 32 => F64,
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
    let bias = epilogue.bias.map(|bias| cx.tensor(bias).and_then(|bias| bias.reshape(&[bias.len()]))).transpose()?;
    cx.plan.call(&LINEAR, (op_input!(input, weight, bias), op_attr!(epilogue.activation), op_output!(out))).map(drop)
}
