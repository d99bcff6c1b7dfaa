//! Ops that normalise rows or channels, and their gradients.

mod batch_groups;
mod batch_walk;
mod channels;
mod floats;
mod launch;
mod row_gradients;
mod share;
mod softmax_long;
mod stage;

use oparg_runtime::{Dim, TensorType};
use oparg_tensor::{Error, Result};

ops! {
    softmax: SOFTMAX LOG_SOFTMAX;
    cross_entropy: CROSS_ENTROPY CROSS_ENTROPY_BACKWARD;
    layer_norm: LAYER_NORM RMS_NORM ADD_LAYER_NORM ADD_RMS_NORM;
    native: NATIVE_LAYER_NORM NATIVE_RMS_NORM;
    gradients: LAYER_NORM_BACKWARD RMS_NORM_BACKWARD;
    batch_norm: BATCH_NORM BATCH_NORM_BACKWARD;
}

/// The dims of `input`, whose last must be `shape`.
fn ending_in(input: TensorType, shape: &[Dim]) -> Result<TensorType> {
    if shape.is_empty() || !input.dims().ends_with(shape) {
        let dims = input.dims();
        return Err(Error::invalid(format!(
            "`normalized_shape` must be the last dims of {input} {dims:?}, but is {shape:?}"
        )));
    }
    Ok(input)
}

/// The dims of a norm's statistics: those of `input`, with the normalized ones set to 1.
fn statistic_dims(input: TensorType, shape: &[Dim]) -> Result<Vec<Dim>> {
    let kept = ending_in(input, shape)?.rank() - shape.len();
    Ok([&input.dims()[..kept], &vec![1.into(); shape.len()]].concat())
}
