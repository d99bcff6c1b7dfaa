//! How kernels move elements: in vectors, or as plain bits, which need one variant for each size rather than each dtype.

use oparg_core::{op_attr, op_input};
use oparg_runtime::{Dim, Planner, Platform, TensorType};
use oparg_tensor::{DataType, Error, ErrorKind, Layout, Result, TensorRef};

pub(crate) const PACKED_HEADER: (&str, &str) = ("packed.h", include_str!("packed.h"));

/// The unsigned dtype of this many bytes, or else the widest.
pub(crate) fn unsigned_of(bytes: usize) -> DataType {
    match bytes {
        1 => DataType::U8,
        2 => DataType::U16,
        4 => DataType::U32,
        _ => DataType::U64,
    }
}

/// Turns views of one dtype into views of the widest unsigned dtype that suits the last dims of all.
/// Returns how many of those elements can be moved at once.
pub(crate) fn as_widest_bits(views: &mut [TensorRef]) -> Result<usize> {
    let size = views[0].dtype().bytes(1);
    let suits = |&bytes: &usize| bytes > size && views.iter().all(|view| view.is_vectorizable(bytes / size));
    let bytes = [16, 8, 4, 2].into_iter().find(suits).unwrap_or(size);
    for view in views {
        *view = view.reinterpret(unsigned_of(bytes))?;
    }
    Ok(bytes.div_ceil(8))
}

/// Elements in 16 bytes, if all of these views can be moved in such vectors, and else 1.
pub(crate) fn vector_width(views: &[TensorRef]) -> usize {
    let widest = 16 / views[0].dtype().bytes(1);
    if views.iter().all(|view| view.is_vectorizable(widest)) { widest } else { 1 }
}

/// Whether it plans for an AMD GPU, or for the host device that takes one's paths.
pub(crate) fn is_like_amd(plan: &Planner) -> bool {
    plan.device().info().platform == Platform::Amd || plan.device().info().warp_size == 64
}

/// An input with other dims, copied first if its strides do not allow that.
pub(crate) fn reshaped_input(plan: &mut Planner, input: TensorRef, dims: &[usize]) -> Result<TensorRef> {
    input.reshape(dims).or_else(|_| plan.contiguous(input)?.reshape(dims))
}

/// An output with other dims, copied back afterwards if its strides do not allow that.
pub(crate) fn reshaped_output(plan: &mut Planner, output: TensorRef, dims: &[usize]) -> Result<TensorRef> {
    output.reshape(dims).or_else(|_| plan.contiguous_target(output)?.reshape(dims))
}

/// An input as `dtype`, cast first if it has another.
pub(crate) fn as_dtype(plan: &mut Planner, input: TensorRef, dtype: DataType) -> Result<TensorRef> {
    if input.dtype() == dtype {
        return Ok(input);
    }
    Ok(plan.call(&crate::COPY, (op_input!(input), op_attr!(dtype)))?[0])
}

/// The shape rule of an op that has no input to follow.
pub(crate) fn filled_dims(size: Option<Vec<Dim>>, out: Option<TensorType>) -> Result<Vec<Dim>> {
    let dims = size.or(out.map(|out| out.dims().into()));
    dims.ok_or_else(|| Error::new(ErrorKind::WrongType, "it needs `out` or `size`, but has neither"))
}

/// Channels last if any of `tensors` has its dims in that order, as PyTorch chooses for images and volumes.
pub(crate) fn suggested_layout(tensors: &[TensorRef]) -> Layout {
    let is_channels_last = |tensor: &TensorRef| {
        let (dims, strides) = (tensor.dims(), tensor.strides());
        let mut least = strides[1];
        // One channel of one pixel is in every layout, and then counts as row-major.
        let is_next = |axis: usize| {
            let is_in_order = least != 0 && strides[axis] >= least && (axis != 0 || least != strides[1]);
            least = strides[axis] * dims[axis];
            is_in_order
        };
        [1].into_iter().chain((2..dims.len()).rev()).chain([0]).all(is_next)
    };
    match tensors.iter().find(|tensor| matches!(tensor.rank(), 4 | 5) && is_channels_last(tensor)) {
        Some(tensor) if tensor.rank() == 4 => Layout::Nhwc,
        Some(_) => Layout::Ndhwc,
        None => Layout::Nd,
    }
}
