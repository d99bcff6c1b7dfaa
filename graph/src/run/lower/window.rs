//! Convolutions and pooling.

use oparg_core::{op_attr, op_input, op_output};
use oparg_ops::{
    AVG_POOL, AVG_POOL_BACKWARD, CONVOLUTION, CONVOLUTION_GRAD_INPUT, CONVOLUTION_GRAD_WEIGHT, MAX_POOL,
    MAX_POOL_BACKWARD, elementwise,
};
use oparg_tensor::DataType::{I4, I8, I16, I32, I64};
use oparg_tensor::Result;

use super::{Lower, Lowering};
use crate::node::{
    ConvMode, ConvolutionBwd, ConvolutionFwd, ConvolutionWrw, PaddingMode, ResampleBwd, ResampleFwd, ResampleMode,
};

/// Lowers a convolution node to `$op`. A gradient's op takes the dims of its result first.
macro_rules! convolutions {
    ($($node:ident($a:ident, $b:ident) -> $result:ident: $op:ident $(with $dims:ident)?,
       forward($x:ident, $w:ident);)*) => {$(
        impl Lower for $node {
            fn lower(&self, cx: &mut Lowering) -> Result<()> {
                let dtype = cx.factor_dtype(&[self.$a, self.$b])?;
                let a = cx.read_as(self.$a, dtype)?;
                let b = cx.read_as(self.$b, dtype)?;
                let result = cx.sums(self.$result, dtype)?;
                let padding = [&self.pre_padding[..], &self.post_padding].concat();
                let groups = cx.geometry(self.$x)?.dims()[1] / cx.geometry(self.$w)?.dims()[1];
                let flip = self.conv_mode == ConvMode::Convolution;
                let attrs = op_attr!($(result.$dims(),)? self.stride, padding, self.dilation, groups, flip);
                cx.plan.call(&$op, (op_input!(a, b), attrs, op_output!(result))).map(drop)
            }
        }
    )*};
}

convolutions! {
    ConvolutionFwd(x, w) -> y: CONVOLUTION, forward(x, w);
    ConvolutionBwd(w, dy) -> dx: CONVOLUTION_GRAD_INPUT with dims, forward(dx, w);
    ConvolutionWrw(x, dy) -> dw: CONVOLUTION_GRAD_WEIGHT with dims, forward(x, dw);
}

impl Lower for ResampleFwd {
    fn lower(&self, cx: &mut Lowering) -> Result<()> {
        let dtype = cx.factor_dtype(&[self.x])?;
        let x = cx.read_as(self.x, dtype)?;
        let padding = [&self.pre_padding[..], &self.post_padding].concat();
        let dilation = [1i64];
        let ceil_mode = false;
        if self.resample_mode == ResampleMode::MaxPool {
            let y = cx.write_as(self.y, dtype)?;
            let index = self.index.map(|index| cx.tensor(index)).transpose()?;
            let zero_padding = self.padding_mode != PaddingMode::NegInf;
            let attrs = op_attr!(self.window, self.stride, padding, dilation, ceil_mode, zero_padding);
            cx.plan.call(&MAX_POOL, (op_input!(x), attrs, op_output!(y, index)))?;
            let can_be_empty = padding.iter().zip(self.window.iter().cycle()).any(|(padding, taps)| padding >= taps);
            let own = cx.tensor(self.y)?.dtype();
            if zero_padding || !can_be_empty || dtype != I64 || own == I64 || own.is_float() {
                return Ok(());
            }
            // A window of nothing but padding gave the lowest i64, which the cast to `y` would wrap.
            let lowest = if matches!(own, I4 | I8 | I16 | I32) { -1i64 << (own.bits() - 1) } else { 0 };
            let code = format!("y[0] = x[0] < -{}LL ? {lowest}LL : x[0];", i64::MAX);
            // SAFETY: the code is plain arithmetic, in place.
            unsafe { elementwise(cx.plan, &code, I64, (op_input!(y), op_output!(y))) }
        } else {
            let y = cx.sums(self.y, dtype)?;
            let counts_padding = self.resample_mode == ResampleMode::AvgPoolIncludePadding;
            let attrs = op_attr!(self.window, self.stride, padding, ceil_mode, counts_padding);
            cx.plan.call(&AVG_POOL, (op_input!(x), attrs, op_output!(y))).map(drop)
        }
    }
}

impl Lower for ResampleBwd {
    fn lower(&self, cx: &mut Lowering) -> Result<()> {
        let dtype = cx.factor_dtype(&[self.dy])?;
        let dy = cx.read_as(self.dy, dtype)?;
        let dx = cx.sums(self.dx, dtype)?;
        let padding = [&self.pre_padding[..], &self.post_padding].concat();
        let ceil_mode = false;
        if let (ResampleMode::MaxPool, Some(index)) = (self.resample_mode, self.index) {
            let index = cx.read_as(index, if cx.geometry(index)?.dtype() == I64 { I64 } else { I32 })?;
            let attrs = op_attr!(dx.dims(), self.window, self.stride, padding);
            cx.plan.call(&MAX_POOL_BACKWARD, (op_input!(dy, index), attrs, op_output!(dx))).map(drop)
        } else {
            let counts_padding = self.resample_mode == ResampleMode::AvgPoolIncludePadding;
            let attrs = op_attr!(dx.dims(), self.window, self.stride, padding, ceil_mode, counts_padding);
            cx.plan.call(&AVG_POOL_BACKWARD, (op_input!(dy), attrs, op_output!(dx))).map(drop)
        }
    }
}
