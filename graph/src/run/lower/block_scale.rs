//! Block scaling. The ops take every dtype, and compute in f64 if any of their tensors is f64.

use oparg_core::{op_attr, op_input, op_output};
use oparg_ops::{BLOCK_DEQUANTIZE, BLOCK_QUANTIZE};
use oparg_tensor::{DataType, Result, TensorRef};

use super::{Lower, Lowering};
use crate::Uid;
use crate::node::{BlockScaleDequantize, BlockScaleQuantize};

/// An input as it is, unless it must be f64 to make the op compute in that.
fn deciding_input(cx: &mut Lowering, uid: Uid) -> Result<TensorRef> {
    if cx.compute == DataType::F64 { cx.read_as(uid, DataType::F64) } else { cx.tensor(uid) }
}

impl Lower for BlockScaleDequantize {
    fn lower(&self, cx: &mut Lowering) -> Result<()> {
        let x = cx.tensor(self.x)?;
        let scale = deciding_input(cx, self.scale)?;
        let y = cx.tensor(self.y)?;
        let block_size: Vec<i64> = self.block_size.iter().map(|&size| size.into()).collect();
        let attrs = op_attr!(block_size, self.is_negative_scale);
        cx.plan.call(&BLOCK_DEQUANTIZE, (op_input!(x, scale), attrs, op_output!(y))).map(drop)
    }
}

// `transpose` asks for a layout, which the strides of `y` and `scale` already give. It changes no value.
impl Lower for BlockScaleQuantize {
    fn lower(&self, cx: &mut Lowering) -> Result<()> {
        let x = deciding_input(cx, self.x)?;
        let y = cx.tensor(self.y)?;
        let scale = cx.tensor(self.scale)?;
        let attrs = op_attr!(i64::from(self.block_size), self.axis);
        cx.plan.call(&BLOCK_QUANTIZE, (op_input!(x), attrs, op_output!(y, scale))).map(drop)
    }
}
