//! The grouped products of a mixture of experts.

use oparg_core::{op_attr, op_input, op_output};
use oparg_ops::{GROUPED_MATMUL, GROUPED_MATMUL_GRAD_WEIGHT, elementwise};
use oparg_tensor::DataType::I64;
use oparg_tensor::{Result, TensorRef};

use super::{Lower, Lowering};
use crate::Uid;
use crate::node::{MoeGroupedMatmul, MoeGroupedMatmulBwd};

/// hipDNN gives the row at which each group starts.
const OFFSETS_ARE_STARTS: bool = true;

fn vector(cx: &mut Lowering, uid: Uid) -> Result<TensorRef> {
    let tensor = cx.tensor(uid)?;
    tensor.reshape(&[tensor.len()])
}

/// Each row's place in a scatter's output. It is -1, which the op reports, where `ks` is out of range.
fn destinations(cx: &mut Lowering, tokens: TensorRef, ks: TensorRef, top_k: i32) -> Result<TensorRef> {
    let rows = cx.plan.temporary(I64, tokens.dims())?;
    let top_k = cx.plan.derive_scalar(I64, &[], move |_| Ok(i64::from(top_k).into()))?;
    let code = "y[0] = x[1] >= 0 && x[1] < x[2] ? x[0] * x[2] + x[1] : -1;";
    // SAFETY: the code is plain arithmetic.
    unsafe { elementwise(cx.plan, code, I64, (op_input!(tokens, ks, top_k), op_output!(rows))) }?;
    Ok(rows)
}

impl Lower for MoeGroupedMatmul {
    fn lower(&self, cx: &mut Lowering) -> Result<()> {
        let dtype = cx.factor_dtype(&[self.token, self.weight])?;
        let input = cx.read_as(self.token, dtype)?.select(0, 0)?;
        let weight = cx.read_as(self.weight, dtype)?;
        let offsets = vector(cx, self.first_token_offset)?;
        let tokens = self.token_index.map(|uid| vector(cx, uid)).transpose()?;
        let ks = self.token_ks.map(|uid| vector(cx, uid)).transpose()?;
        let (input_index, out_index) = match tokens.zip(ks) {
            Some((tokens, ks)) => (None, Some(destinations(cx, tokens, ks, self.top_k)?)),
            None => (tokens, None),
        };
        let out = cx.sums(self.output, dtype)?.select(0, 0)?;
        let inputs = op_input!(input, weight, offsets, input_index, out_index);
        cx.plan.call(&GROUPED_MATMUL, (inputs, op_attr!(OFFSETS_ARE_STARTS), op_output!(out))).map(drop)
    }
}

impl Lower for MoeGroupedMatmulBwd {
    fn lower(&self, cx: &mut Lowering) -> Result<()> {
        let dtype = cx.factor_dtype(&[self.token, self.doutput])?;
        let input = cx.read_as(self.token, dtype)?.select(0, 0)?;
        let grad_out = cx.read_as(self.doutput, dtype)?.select(0, 0)?;
        let offsets = vector(cx, self.first_token_offset)?;
        let out = cx.sums(self.dweight, dtype)?;
        let arguments = (op_input!(input, grad_out, offsets), op_attr!(OFFSETS_ARE_STARTS), op_output!(out));
        cx.plan.call(&GROUPED_MATMUL_GRAD_WEIGHT, arguments).map(drop)
    }
}
