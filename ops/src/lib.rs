//! Built-in ops, written with only what any op author may use.
//!
//! Each op `x` comes in three forms: `x_get_workspace_size` is phase one, `x` allocates its outputs
//! and runs at once, and the static `X` is for planners and for calls by name. Names, broadcasting,
//! type promotion and edge cases follow PyTorch.

mod attention;
mod index;
mod matmul;
mod norm;
mod optim;
mod pointwise;
mod quantize;
mod reduce;
mod support;
mod window;

use oparg_runtime::Op;
use oparg_tensor::{Result, Tensor};

pub use self::support::elementwise::elementwise;
pub use self::support::operand::Operand;

macro_rules! ops {
    ($($($module:ident)::+: $($op:ident)*;)*) => {
        $(pub use self::$($module::)+*;)*

        /// Every built-in op.
        pub static ALL: &[&Op] = &[$($(&$op,)*)*];
    };
}

ops! {
    optim::adamw: ADAMW;
    pointwise::arithmetic: ADD SUB MUL DIV MAXIMUM MINIMUM POW CLAMP;
    attention: SCALED_DOT_PRODUCT_ATTENTION ATTENTION ATTENTION_BACKWARD DECODE_ATTENTION;
    norm::batch_norm: BATCH_NORM BATCH_NORM_BACKWARD;
    quantize: BLOCK_DEQUANTIZE BLOCK_QUANTIZE;
    index::cat: CAT;
    pointwise::comparisons: EQ NE LT LE GT GE LOGICAL_AND LOGICAL_OR LOGICAL_XOR LOGICAL_NOT WHERE;
    window::convolution: CONVOLUTION CONVOLUTION_GRAD_INPUT CONVOLUTION_GRAD_WEIGHT;
    pointwise::copy: COPY FILL;
    pointwise::foreach: FOREACH_ADD;
    norm::gradients: LAYER_NORM_BACKWARD RMS_NORM_BACKWARD;
    index::index_select: INDEX_SELECT EMBEDDING;
    matmul: MATMUL LINEAR;
    norm::native: NATIVE_LAYER_NORM NATIVE_RMS_NORM;
    index::nonzero: NONZERO MASKED_SELECT;
    norm::layer_norm: LAYER_NORM RMS_NORM ADD_LAYER_NORM ADD_RMS_NORM;
    window::pooling: MAX_POOL AVG_POOL;
    reduce: SUM MEAN PROD AMAX AMIN ARGMAX VECTOR_NORM;
    attention::rotary: ROTARY_EMBEDDING;
    norm::softmax: SOFTMAX LOG_SOFTMAX;
    pointwise::unary: NEG ABS EXP LOG SQRT RSQRT ERF TANH SIGMOID RELU GELU SILU;
}

/// The built-in op of this name.
pub fn find(name: &str) -> Option<&'static Op> {
    ALL.iter().copied().find(|op| op.name() == name)
}

/// The result of [`Op::run`] for an op that allocated one output.
fn only(outputs: Result<Vec<Tensor>>) -> Result<Tensor> {
    Ok(outputs?.pop().expect("the op has one output"))
}

/// The result of [`Op::run`] for an op that allocated `N` outputs.
fn several<const N: usize>(outputs: Result<Vec<Tensor>>) -> Result<[Tensor; N]> {
    Ok(outputs?.try_into().expect("the op has that many outputs"))
}
