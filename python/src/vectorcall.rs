//! Calls of an op with no tuple or dict of arguments.
//!
//! PyO3's classes have no vectorcall, so each op is of a subclass that adds only the slot for it.

use std::ffi::{c_int, c_uint};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{null, null_mut};

use pyo3::exceptions::PyRuntimeError;
use pyo3::ffi::{self, PyObject};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyTuple;

use crate::call;
use crate::operator::{Op, Seed};

// These joined the stable ABI in Python 3.12, with the values that they have had since 3.9.
const HAVE_VECTORCALL: c_uint = 1 << 11;
const ARGUMENTS_OFFSET: usize = 1 << 63;

type Vectorcall = unsafe extern "C" fn(*mut PyObject, *const *mut PyObject, usize, *mut PyObject) -> *mut PyObject;

pub(crate) fn new_op(py: Python<'_>, op: Op) -> PyResult<Bound<'_, PyAny>> {
    static SUBCLASS: PyOnceLock<(Py<PyAny>, isize)> = PyOnceLock::new();
    let (class, offset) = SUBCLASS.get_or_try_init(py, || subclass(py))?;
    let op = class.bind(py).call1((Seed(Some(op)),))?;
    // SAFETY: the class has room for the pointer at this offset, and no one else has seen the object.
    unsafe { op.as_ptr().byte_offset(*offset).cast::<Vectorcall>().write(entry) };
    Ok(op)
}

/// The class, and the offset of the slot in its objects.
fn subclass(py: Python<'_>) -> PyResult<(Py<PyAny>, isize)> {
    let base = py.get_type::<Op>();
    let offset = base.getattr("__basicsize__")?.extract::<usize>()?.next_multiple_of(align_of::<Vectorcall>()) as isize;
    let slot = ffi::PyMemberDef {
        name: c"__vectorcalloffset__".as_ptr(),
        type_code: ffi::Py_T_PYSSIZET,
        offset,
        flags: ffi::Py_READONLY,
        doc: null(),
    };
    let members = Box::leak(Box::new([slot, ffi::PyMemberDef::default()]));
    // SAFETY: `base` is a type.
    let call = unsafe { ffi::PyType_GetSlot(base.as_type_ptr(), ffi::Py_tp_call) };
    let mut slots = [
        ffi::PyType_Slot { slot: ffi::Py_tp_members, pfunc: members.as_mut_ptr().cast() },
        // A debug build of Python insists that this is not inherited.
        ffi::PyType_Slot { slot: ffi::Py_tp_call, pfunc: call },
        ffi::PyType_Slot::default(),
    ];
    let mut spec = ffi::PyType_Spec {
        name: c"oparg.Op".as_ptr(),
        basicsize: offset as c_int + size_of::<Vectorcall>() as c_int,
        itemsize: 0,
        flags: ffi::Py_TPFLAGS_DEFAULT as c_uint | HAVE_VECTORCALL,
        slots: slots.as_mut_ptr(),
    };
    // SAFETY: both lists end in zeros, and what the class goes on pointing to is static.
    let class = unsafe { Bound::from_owned_ptr_or_err(py, ffi::PyType_FromSpecWithBases(&mut spec, base.as_ptr())) }?;
    Ok((class.unbind(), offset))
}

/// # Safety
/// Python calls it as the vectorcall protocol says, on an object from [`new_op`].
unsafe extern "C" fn entry(
    op: *mut PyObject,
    args: *const *mut PyObject,
    count: usize,
    keywords: *mut PyObject,
) -> *mut PyObject {
    Python::attach(|py| {
        let call = AssertUnwindSafe(|| {
            // SAFETY: the caller's promise.
            let op = unsafe { Borrowed::from_ptr(py, op).cast_unchecked::<Op>() };
            // SAFETY: `keywords` is null or a tuple, and `args` holds the positional arguments and then theirs.
            let (signature, given) = unsafe {
                let signature = &op.get().signature;
                let (count, argument) = (count & !ARGUMENTS_OFFSET, |at| Bound::from_borrowed_ptr(py, *args.add(at)));
                let keywords = Borrowed::from_ptr_or_opt(py, keywords).map(|names| names.cast_unchecked::<PyTuple>());
                let named = keywords.iter().flat_map(|names| names.iter()).zip(count..);
                (signature, signature.bind((0..count).map(argument), named.map(|(name, at)| (name, argument(at))))?)
            };
            call::run(py, signature, &given)
        });
        let result = catch_unwind(call).unwrap_or_else(|_| Err(PyRuntimeError::new_err("the op panicked")));
        result.map_or_else(
            |error| {
                error.restore(py);
                null_mut()
            },
            Py::into_ptr,
        )
    })
}
