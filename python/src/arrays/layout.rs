//! Three fields of PyTorch's tensors that every call needs, and that are slow to reach through Python.

use std::sync::atomic::{AtomicU32, Ordering};

use pyo3::prelude::*;

/// Offsets in bytes, which `oparg/_layout.py` finds by experiment on the running PyTorch.
#[derive(Clone, Copy)]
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
}

impl Layout {
    pub(super) fn find(py: Python<'_>) -> PyResult<Self> {
        let (inner, keys, negative, autograd, counter, version) =
            py.import("oparg._layout")?.call_method0("find")?.extract()?;
        Ok(Self { inner, keys, negative, autograd, counter, version })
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
