//! The fields of PyTorch's tensors that every call needs, and that are slow to reach in any other way.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, Ordering};

use pyo3::prelude::*;

/// Offsets in bytes, which `oparg/_layout.py` finds by experiment on the running PyTorch.
#[derive(Clone, Copy, FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct Layout {
    /// In the Python object: the pointer to its `TensorImpl`.
    inner: usize,
    /// In that: the set of dispatch keys.
    keys: usize,
    /// Not an offset, but the key of a negated view.
    negative: u64,
    /// In the `TensorImpl`: the pointer to autograd's data, which is null unless autograd has seen the tensor.
    autograd: usize,
    /// In the `TensorImpl`: the pointer to the version counter, which is null for an inference tensor.
    counter: usize,
    /// In the counter: the version.
    version: usize,
    /// In the `TensorImpl`: the pointer to its storage.
    storage: usize,
    /// In that: the pointer to the memory, and the function that frees it.
    data: usize,
    deleter: usize,
    /// In the `TensorImpl`: the rank. Room for [`INLINE_RANK`] dims follows it, then as many strides, the offset in the
    /// storage, the count of elements, a word with the dtype, the device and flags, and the keys.
    rank: usize,
}

/// Longer lists of dims are kept elsewhere.
const INLINE_RANK: usize = 5;

/// All but its extent and address that decides how a tensor is lent: the word with the dtype, the keys, and the deleter.
pub(super) type Kind = [u64; 3];

pub(super) struct Fields {
    pub kind: Kind,
    pub data: *mut c_void,
    /// In elements.
    pub offset: u64,
    pub rank: usize,
    pub dims: *mut i64,
    pub strides: *mut i64,
}

impl Layout {
    pub(super) fn find(py: Python<'_>) -> PyResult<Self> {
        py.import("oparg._layout")?.call_method0("find")?.extract()
    }

    /// `None` for a tensor with no memory or no elements, or of a high rank.
    ///
    /// # Safety
    /// `tensor` is a `torch.Tensor`.
    #[inline]
    pub(super) unsafe fn fields(&self, tensor: &Bound<'_, PyAny>) -> Option<Fields> {
        // SAFETY: the caller's promise, and the offsets are those found. A tensor keeps its storage alive.
        unsafe {
            let storage = NonNull::new(self.field::<*mut u64>(tensor, self.storage))?;
            let data = storage.byte_add(self.data).cast::<*mut c_void>().read();
            let rank = self.field::<usize>(tensor, self.rank);
            let dims = tensor.as_ptr().byte_add(self.inner).cast::<*mut i64>().read().byte_add(self.rank).add(1);
            let [offset, count, flags, keys] = dims.add(2 * INLINE_RANK).cast::<[u64; 4]>().read();
            let (kind, strides) = ([flags, keys, storage.byte_add(self.deleter).read()], dims.add(INLINE_RANK));
            let is_plain = !data.is_null() && count > 0 && rank <= INLINE_RANK;
            is_plain.then_some(Fields { kind, data, offset, rank, dims, strides })
        }
    }

    /// # Safety
    /// `tensor` is a `torch.Tensor`, and a `T` is at `offset` in its `TensorImpl`.
    #[inline]
    unsafe fn field<T>(&self, tensor: &Bound<'_, PyAny>, offset: usize) -> T {
        // SAFETY: the caller's promise. A tensor always has a `TensorImpl`.
        unsafe { tensor.as_ptr().byte_add(self.inner).cast::<*const T>().read().byte_add(offset).read() }
    }

    /// # Safety
    /// `tensor` is a `torch.Tensor`.
    #[inline]
    pub(super) unsafe fn is_known_to_autograd(&self, tensor: &Bound<'_, PyAny>) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.field::<usize>(tensor, self.autograd) != 0 }
    }

    /// # Safety
    /// `tensor` is a `torch.Tensor`.
    #[inline]
    pub(super) unsafe fn is_negated(&self, tensor: &Bound<'_, PyAny>) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.field::<u64>(tensor, self.keys) & self.negative != 0 }
    }

    /// # Safety
    /// `tensor` is a `torch.Tensor`.
    #[inline]
    pub(super) unsafe fn increment_version(&self, tensor: &Bound<'_, PyAny>) {
        // SAFETY: the caller's promise. The tensor keeps its counter alive, and PyTorch too changes it atomically.
        unsafe {
            let counter = self.field::<*const AtomicU32>(tensor, self.counter);
            if !counter.is_null() {
                (*counter.byte_add(self.version)).fetch_add(1, Ordering::Relaxed);
            }
        }
    }
}
