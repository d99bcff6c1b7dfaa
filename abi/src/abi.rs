//! The structs and numbers of `types.h`, where they are explained. None of them ever changes.
#![expect(missing_docs, reason = "`types.h` explains them")]

use std::ffi::{c_char, c_void};
use std::ptr::with_exposed_provenance;

use oparg_core::ImplMode;
use oparg_runtime::ParamKind;
use oparg_tensor::internal::scalar_bits;
use oparg_tensor::{MAX_RANK, Scalar};

use crate::status::Status;

pub(crate) const TABLE_VERSION: u32 = 1;
pub(crate) const NO_DTYPE: i32 = -1;

/// By their numbers in C.
pub(crate) const PARAM_KINDS: [ParamKind; 13] = {
    use ParamKind::*;
    [Tensor, Tensors, Scalar, TensorOrScalar, TensorsOrScalar, Int, Float, Bool, Ints, Floats, Str, Bytes, DataType]
};
pub(crate) const IMPL_MODES: [ImplMode; 3] = [ImplMode::Default, ImplMode::HighPerformance, ImplMode::HighPrecision];

pub(crate) const OPTIONAL: u32 = 1;
pub(crate) const UPDATED: u32 = 2;
pub(crate) const DYNAMIC: u32 = 4;
pub(crate) const SHAPE: u32 = 8;
pub(crate) const KEYWORD_ONLY: u32 = 16;
/// A tensor or a scalar, for which a library's header takes a tensor. C has no name for it.
pub(crate) const AS_TENSOR: u32 = 32;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct TensorInfo {
    pub data: *mut c_void,
    pub dtype: i32,
    pub rank: usize,
    pub dims: *const i64,
    pub strides: *const i64,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Shape {
    pub(crate) output: i32,
    pub(crate) dtype: i32,
    pub(crate) rank: usize,
    pub(crate) dims: [i64; MAX_RANK],
}

const _: () = assert!(MAX_RANK == 8, "compiled callers give an `opargShape` with room for 8 dims");

/// Not an enum, since C may pass any number.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct ValueKind(pub(crate) i32);

impl ValueKind {
    pub const NONE: Self = Self(0);
    pub const NUMBER: Self = Self(1);
    pub const TENSOR: Self = Self(2);
    pub const TENSORS: Self = Self(3);
    pub const INTS: Self = Self(4);
    pub const FLOATS: Self = Self(5);
    pub const STRING: Self = Self(6);
    pub const BYTES: Self = Self(7);
    pub const DTYPE: Self = Self(8);
    pub const HANDLE: Self = Self(9);
    pub const INFER: Self = Self(10);
    pub const IMPL_MODE: Self = Self(11);
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Value {
    pub kind: ValueKind,
    pub(crate) dtype: i32,
    pub(crate) count: usize,
    /// The union.
    pub(crate) bits: u64,
}

impl Value {
    pub const NONE: Self = Self::of(ValueKind::NONE, 0);

    pub(crate) const fn of(kind: ValueKind, bits: u64) -> Self {
        Self { kind, dtype: NO_DTYPE, count: 0, bits }
    }

    #[inline]
    pub fn at<T>(kind: ValueKind, pointer: *const T, count: usize) -> Self {
        Self { count, ..Self::of(kind, pointer.expose_provenance() as u64) }
    }

    #[inline]
    pub fn number(number: impl Into<Scalar>) -> Self {
        let scalar = number.into();
        Self { dtype: scalar.dtype() as i32, ..Self::of(ValueKind::NUMBER, scalar_bits(scalar)) }
    }

    pub fn dtype(dtype: i32) -> Self {
        if dtype == NO_DTYPE { Self::NONE } else { Self { dtype, ..Self::of(ValueKind::DTYPE, 0) } }
    }

    #[inline]
    pub fn pointer<T>(&self) -> *const T {
        with_exposed_provenance(self.bits as usize)
    }
}

#[repr(C)]
pub(crate) struct ParamInfo {
    pub name: *const c_char,
    pub kind: i32,
    pub flags: u32,
    pub output: i32,
    pub in_place: u64,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct OpInfo {
    pub(crate) name: *const c_char,
    pub(crate) library: *const c_char,
    pub(crate) param_count: usize,
    pub(crate) params: *const ParamInfo,
}

type Text = *const c_char;

#[repr(C)]
pub(crate) struct Table {
    pub version: u32,
    pub name: Text,
    pub op_count: usize,
    pub ops: *const OpInfo,
    pub get_workspace_size:
        unsafe extern "C" fn(Text, Text, *const Value, usize, *mut usize, *mut *mut c_void) -> Status,
    pub infer_outputs:
        unsafe extern "C" fn(Text, Text, *const Value, usize, *mut usize, *mut Shape, *mut usize) -> Status,
    pub execute: unsafe extern "C" fn(*mut c_void, usize, *mut c_void, *mut c_void) -> Status,
    pub destroy_executor: unsafe extern "C" fn(*mut c_void) -> Status,
    pub check_faults: extern "C" fn() -> Status,
    pub get_last_error: extern "C" fn() -> Text,
}

pub(crate) type GetTable = unsafe extern "C" fn(u32, *mut Text) -> *const Table;

// SAFETY: all that it points to is immutable, and lasts as long as the process.
unsafe impl Sync for OpInfo {}
// SAFETY: as above.
unsafe impl Send for OpInfo {}
// SAFETY: as above.
unsafe impl Sync for Table {}
// SAFETY: as above.
unsafe impl Send for Table {}
