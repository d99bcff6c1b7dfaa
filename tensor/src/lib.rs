//! Dtypes, scalars and strided tensors. Use them through the `oparg` crate.

#[cfg(not(all(target_pointer_width = "64", target_endian = "little")))]
compile_error!("oparg needs a 64-bit little-endian target, as GPUs are");

mod codes;
mod dtype;
mod error;
mod files;
mod geometry;
mod layout;
mod scalar;
mod short_form;
mod stand_in;
mod storage;
mod tensor;
mod views;

pub use dtype::{DataType, Element};
pub use error::{Error, ErrorKind, Result};
pub use geometry::{Geometry, MAX_RANK};
pub use half::{bf16, f16};
pub use layout::Layout;
pub use scalar::Scalar;
pub use stand_in::{ScalarRef, TensorRef};
pub use tensor::Tensor;

/// What the other oparg crates need of this one. It is no part of the public API.
#[doc(hidden)]
pub mod internal {
    pub use crate::codes::{code_at, decode, encoder, set_code};
    pub use crate::files::{FileKind, TELLING_BYTES, in_file, unreadable};
    pub use crate::geometry::padded_dims;
    pub use crate::scalar::{scalar_bits, scalar_from_bits};
    pub use crate::short_form::ShortPattern;
    pub use crate::stand_in::{
        Label, Origin, Waived, check_dims, origin, refuse_dtype, scalar_origin, scalar_ref, tensor_ref,
    };
    pub use crate::storage::{Allocation, Memory, Source, Storage};
    pub use crate::tensor::{Binding, VECTOR_ALIGNMENT, binding, mix, tensor_at};
}
