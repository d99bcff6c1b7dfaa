use oparg_tensor::{Error, Result};

use super::Rules;
use super::describe::node;
use crate::Uid;
use crate::validate::{Class, Operands};

node! {
    /// Multiplies each block of `x` by its scale.
    BlockScaleDequantize(x: Uid, scale: Uid, block_size: &[i32]) = 13, "BlockScaleDequantizeAttributes", Tensors;
    x: Uid = Input, "The quantized values.";
    scale: Uid = Input, "Of the same rank, with one element for each block.";
    y: Uid = Output, "Like `x`.";
    block_size: Vec<i32> = Setting.defaulted(), "A block's size along the last dims.";
    is_negative_scale: bool = Setting.defaulted(), "Whether the factor is `2^-scale`.";
}

node! {
    /// Divides each block of `x` by a scale that makes it fit the dtype of `y`.
    BlockScaleQuantize(x: Uid, block_size: i32) = 14, "BlockScaleQuantizeAttributes", Tensors;
    x: Uid = Input, "The input.";
    y: Uid = Output, "The quantized values, like `x`.";
    scale: Uid = Output, "Of the same rank, with one element for each block.";
    block_size: i32 = Setting.omitted(), "A block's size along `axis`.";
    axis: Option<i64> = Setting.omitted(), "The last if unset.";
    transpose: bool = Setting.defaulted(), "A hint about layout, which the strides already give.";
}

fn blocks(dim: i64, block_size: i32) -> Result<i64> {
    if block_size < 1 {
        return Err(Error::invalid(format!("block_size must be positive, but is {block_size}")));
    }
    Ok((dim - 1) / i64::from(block_size) + 1)
}

impl Rules for BlockScaleDequantize {
    fn check(&self, operands: &mut Operands) -> Result<()> {
        operands.computes_in(Class::Float)?;
        operands.dtype([self.x, self.scale], Class::Number)?;
        operands.dtype(self.y, Class::Float)?;
        let x = operands.dims(self.x);
        if self.block_size.len() > x.len() {
            let count = self.block_size.len();
            return Err(operands.fault(self.x, format!("has dims {x:?}, but block_size has {count} entries")));
        }
        let mut scale = x.clone();
        for (dim, &block_size) in scale.iter_mut().rev().zip(self.block_size.iter().rev()) {
            *dim = blocks(*dim, block_size)?;
        }
        operands.shape(self.scale, &scale)?;
        operands.shape_like(self.y, &x, Some(self.x))
    }
}

impl Rules for BlockScaleQuantize {
    fn check(&self, operands: &mut Operands) -> Result<()> {
        operands.computes_in(Class::Float)?;
        operands.dtype([self.x, self.scale], Class::Float)?;
        operands.dtype(self.y, Class::Number)?;
        let x = operands.dims(self.x);
        let axis = self.axis.map_or(Ok(x.len() - 1), |axis| operands.axis(self.x, axis))?;
        let mut scale = x.clone();
        scale[axis] = blocks(x[axis], self.block_size)?;
        operands.shape_like(self.scale, &scale, Some(self.x))?;
        operands.shape_like(self.y, &x, Some(self.x))
    }
}
