//! DLPack's two ways to lend memory: capsules, and a table of C functions on the array's type.

use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::ptr::{NonNull, null_mut, with_exposed_provenance};

use dlpack_ffi::{
    DLDevice, DLDeviceType, DLManagedTensor, DLManagedTensorVersioned, DLPACK_FLAG_BITMASK_IS_COPIED,
    DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED, DLPACK_FLAG_BITMASK_READ_ONLY, DLPACK_MAJOR_VERSION,
    DLPACK_MINOR_VERSION, DLPackExchangeAPI, DLPackExchangeAPIHeader, DLTensor,
};
use oparg::{DataType, Error, Geometry};
use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict, PyType};
use pyo3::{ffi, intern};

use crate::dtypes;
use crate::errors::Label;

/// A `DLTensor` and its flags. Python code may change what it points to, so it must be read before any runs.
pub(super) struct View {
    tensor: DLTensor,
    flags: u64,
}

impl View {
    #[inline]
    pub(super) fn of(tensor: DLTensor) -> Self {
        Self { tensor, flags: 0 }
    }

    pub(super) fn tensor(&self) -> &DLTensor {
        &self.tensor
    }

    /// # Safety
    /// `managed` is as its producer filled it in, and outlives the result.
    unsafe fn of_versioned(managed: *const DLManagedTensorVersioned, label: &Label) -> PyResult<Self> {
        // SAFETY: the caller's promise. Every version starts with its number.
        unsafe {
            match (*managed).version.major {
                DLPACK_MAJOR_VERSION => Ok(Self { tensor: (*managed).dl_tensor, flags: (*managed).flags }),
                major => Err(label.type_error(format_args!(
                    "is in DLPack's version {major}, but oparg reads version {DLPACK_MAJOR_VERSION}"
                ))),
            }
        }
    }

    /// Reads a capsule without consuming it. The memory is then valid for as long as the capsule lives.
    pub(super) fn of_capsule(capsule: &Bound<'_, PyAny>, label: &Label) -> PyResult<Self> {
        // SAFETY: each name says what an unconsumed capsule points to.
        unsafe {
            if let Some(managed) = contents(capsule, c"dltensor_versioned") {
                return Self::of_versioned(managed, label);
            }
            match contents::<DLManagedTensor>(capsule, c"dltensor") {
                Some(managed) => Ok(Self::of((*managed).dl_tensor)),
                None => Err(label.type_error("has a `__dlpack__` that gives no DLPack capsule")),
            }
        }
    }

    #[inline]
    pub(super) fn device(&self) -> DLDevice {
        self.tensor.device
    }

    #[inline]
    pub(super) fn address(&self) -> u64 {
        (self.tensor.data.expose_provenance() as u64).wrapping_add(self.tensor.byte_offset)
    }

    /// What is written to a copy is lost.
    pub(super) fn is_read_only(&self) -> bool {
        self.flags & u64::from(DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED) != 0
    }

    /// The dtype that the dims count, and that of the values if each such element holds several.
    #[inline]
    pub(super) fn dtypes(&self, label: &Label) -> PyResult<(DataType, Option<DataType>)> {
        let is_padded = self.flags & u64::from(DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED) != 0;
        match (dtypes::from_dlpack(self.tensor.dtype), usize::from(self.tensor.dtype.lanes)) {
            (Some(lane), 1) if !is_padded || lane.bits() >= 8 => Ok((lane, None)),
            (Some(lane), lanes) if lanes * lane.bits() == 8 => Ok((DataType::U8, Some(lane))),
            _ => Err(dtypes::refuse(label, self.tensor.dtype)),
        }
    }

    /// The dims and the strides, where it has them.
    ///
    /// # Safety
    /// As for [`View::geometry`].
    #[inline(always)]
    pub(super) unsafe fn lists(&self) -> [Option<&[usize]>; 2] {
        // SAFETY: each has `ndim` elements, unless it is null. A negative number reads as one that is too large.
        [self.tensor.shape, self.tensor.strides].map(|list| unsafe {
            NonNull::new(list)
                .map(|list| std::slice::from_raw_parts(list.as_ptr().cast(), self.tensor.ndim.max(0) as usize))
        })
    }

    /// # Safety
    /// What lent the view is alive, and no Python code has run since.
    #[inline(always)]
    pub(super) unsafe fn geometry(&self, dtype: DataType) -> oparg::Result<Geometry> {
        // SAFETY: the caller's promise.
        let [dims, strides] = unsafe { self.lists() };
        let dims = dims.unwrap_or_default();
        match strides {
            Some(strides) if strides.iter().any(|&stride| (stride as isize) < 0) => {
                with_negative_strides(dtype, dims, strides)
            }
            Some(strides) => Geometry::strided(dtype, dims, strides),
            // Before DLPack 1.2.
            None => Geometry::contiguous(dtype, dims),
        }
    }
}

/// They do no harm where no step is taken.
#[cold]
fn with_negative_strides(dtype: DataType, dims: &[usize], strides: &[usize]) -> oparg::Result<Geometry> {
    let strides = strides.iter().map(|&stride| stride as isize);
    match strides.clone().enumerate().find(|&(axis, stride)| stride < 0 && dims[axis] > 1 && !dims.contains(&0)) {
        Some((axis, stride)) => Err(Error::invalid(format!(
            "dim {axis} has the negative stride {stride}, but strides must be 0 or more: copy the array first"
        ))),
        None => Geometry::strided(dtype, dims, &strides.map(isize::unsigned_abs).collect::<Vec<_>>()),
    }
}

/// The pointer in a capsule of this name.
fn contents<T>(capsule: &Bound<'_, PyAny>, name: &CStr) -> Option<*const T> {
    let (capsule, name) = (capsule.as_ptr(), name.as_ptr());
    // SAFETY: the test takes any object, and if it passes then the second call cannot fail.
    unsafe { (ffi::PyCapsule_IsValid(capsule, name) != 0).then(|| ffi::PyCapsule_GetPointer(capsule, name) as _) }
}

pub(super) fn device_of(array: &Bound<'_, PyAny>) -> PyResult<DLDevice> {
    let (kind, device_id) = array.call_method0(intern!(array.py(), "__dlpack_device__"))?.extract()?;
    Ok(DLDevice { device_type: DLDeviceType(kind), device_id })
}

/// Asks for a capsule of the array's own memory. The producer orders `stream` after its own work.
pub(super) fn export<'py>(array: &Bound<'py, PyAny>, stream: Option<usize>) -> PyResult<Bound<'py, PyAny>> {
    let py = array.py();
    let ask = |is_versioned: bool| {
        let options = PyDict::new(py);
        if let Some(stream) = stream {
            options.set_item(intern!(py, "stream"), stream)?;
        }
        if is_versioned {
            options.set_item(intern!(py, "max_version"), (DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION))?;
            options.set_item(intern!(py, "copy"), false)?;
        }
        array.call_method(intern!(py, "__dlpack__"), (), Some(&options))
    };
    // Producers from before DLPack 1.0 know only `stream`.
    ask(true).or_else(|error| if error.is_instance_of::<PyTypeError>(py) { ask(false) } else { Err(error) })
}

/// A producer's table of C functions.
#[derive(Clone, Copy)]
pub(super) struct Exchange(&'static DLPackExchangeAPI);

// SAFETY: the table is constant, and lives as long as the process.
unsafe impl Send for Exchange {}
// SAFETY: likewise.
unsafe impl Sync for Exchange {}

impl PartialEq for Exchange {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

/// Calls the deleter of a tensor from [`Exchange::take`].
struct Taken(*mut DLManagedTensorVersioned);

// SAFETY: it lives in a capsule, and so is dropped only with the GIL held.
unsafe impl Send for Taken {}

impl Drop for Taken {
    fn drop(&mut self) {
        // SAFETY: the tensor is ours, and every version has its deleter in the same place.
        unsafe { (*self.0).deleter.into_iter().for_each(|deleter| deleter(self.0)) };
    }
}

impl Exchange {
    /// The table that a type offers, under the name of DLPack 1.3 or of 1.2, where it could be an address.
    pub(super) fn of(class: &Bound<'_, PyType>) -> Option<Self> {
        let offer = class.getattr("__dlpack_c_exchange_api__").or_else(|_| class.getattr("__c_dlpack_exchange_api__"));
        let offer = offer.ok()?;
        let mut header = contents::<DLPackExchangeAPIHeader>(&offer, c"dlpack_exchange_api")
            .or_else(|| offer.extract().ok().map(with_exposed_provenance))?;
        // SAFETY: each header of the chain starts a table of its version, which lives as long as the process.
        unsafe {
            while header.as_ref()?.version.major != DLPACK_MAJOR_VERSION {
                header = (*header).prev_api;
            }
            ((*header).version.minor >= 2).then(|| Self(&*header.cast()))
        }
    }

    pub(super) fn can_lend(self) -> bool {
        self.0.dltensor_from_py_object_no_sync.is_some()
    }

    /// Describes the array without keeping it alive.
    ///
    /// # Safety
    /// The table is that of the array's type.
    #[inline]
    pub(super) unsafe fn lend(self, array: &Bound<'_, PyAny>, label: &Label) -> PyResult<View> {
        let mut tensor = MaybeUninit::uninit();
        let function = self.0.dltensor_from_py_object_no_sync;
        // SAFETY: the caller's promise. A call that succeeds fills the tensor in.
        unsafe {
            check(array.py(), function.map(|lend| lend(array.as_ptr().cast(), tensor.as_mut_ptr())))
                .map_err(|cause| label.not_shared(array.py(), cause))?;
            Ok(View::of(tensor.assume_init()))
        }
    }

    /// Describes the array, and gives an object that keeps its memory valid.
    ///
    /// # Safety
    /// The table is that of the array's type.
    pub(super) unsafe fn take<'py>(
        self,
        array: &Bound<'py, PyAny>,
        label: &Label,
    ) -> PyResult<(View, Bound<'py, PyAny>)> {
        let (py, mut managed) = (array.py(), null_mut());
        let function = self.0.managed_tensor_from_py_object_no_sync;
        // SAFETY: the caller's promise. A call that succeeds hands over a tensor.
        unsafe {
            check(py, function.map(|take| take(array.as_ptr().cast(), &mut managed)))
                .map_err(|cause| label.not_shared(py, cause))?;
            let owner = PyCapsule::new_with_value(py, Taken(managed), c"oparg.owner")?;
            Ok((View::of_versioned(managed, label)?, owner.into_any()))
        }
    }

    /// The stream on which the producer's library now works.
    #[inline]
    pub(super) fn current_stream(self, py: Python<'_>, device: DLDevice) -> PyResult<usize> {
        let (function, mut stream) = (self.0.current_work_stream, null_mut());
        // SAFETY: the call takes any device, and the pointer is to a local.
        check(py, function.map(|get| unsafe { get(device.device_type, device.device_id, &mut stream) }))?;
        Ok(stream.expose_provenance())
    }
}

#[inline]
fn check(py: Python<'_>, status: Option<i32>) -> PyResult<()> {
    match status {
        Some(0) => Ok(()),
        Some(_) => Err(PyErr::fetch(py)),
        None => Err(PyBufferError::new_err("its DLPack exchange table lacks a required function")),
    }
}
