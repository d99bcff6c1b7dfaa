//! Errors as Python exceptions.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Mutex, PoisonError};

use oparg::{Error, ErrorKind};
use pyo3::exceptions::{PyException, PyMemoryError, PyNotImplementedError, PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;

thread_local! {
    /// The latest exception that [`carry`] took, and the message of the error that stands for it.
    static CARRIED: RefCell<Option<(String, PyErr)>> = const { RefCell::new(None) };
}

/// Runs Python code for the runtime. Its exception becomes an error, from which [`raise`] gets it back whole.
pub(crate) fn carry<T>(code: impl FnOnce(Python<'_>) -> PyResult<T>) -> oparg::Result<T> {
    Python::attach(|py| {
        // Tuning and checks go on after an error, but must not after a Ctrl-C.
        let interrupt = CARRIED.take().map(|(_, earlier)| earlier).filter(|it| !it.is_instance_of::<PyException>(py));
        interrupt.map_or_else(|| code(py), Err).map_err(|exception| {
            let kind = match () {
                () if exception.is_instance_of::<PyTypeError>(py) => ErrorKind::WrongType,
                () if exception.is_instance_of::<PyValueError>(py) => ErrorKind::InvalidArgument,
                () if exception.is_instance_of::<PyNotImplementedError>(py) => ErrorKind::Unsupported,
                () if exception.is_instance_of::<PyRuntimeError>(py) => ErrorKind::Compile,
                () => ErrorKind::InvalidLaunch,
            };
            let message = exception.to_string();
            drop(CARRIED.replace(Some((message.clone(), exception))));
            Error::new(kind, message)
        })
    })
}

/// The exception that an error from [`carry`] stands for.
pub(crate) fn exception_for(error: &Error) -> Option<PyErr> {
    CARRIED.with_borrow(|carried| {
        let (_, exception) = carried.as_ref().filter(|(own, _)| error.to_string().contains(own))?;
        Some(Python::attach(|py| exception.clone_ref(py)))
    })
}

#[cold]
pub(crate) fn raise(error: Error) -> PyErr {
    let (message, exception) = (error.to_string(), exception_for(&error));
    drop(CARRIED.take());
    if let Some(exception) = exception {
        return exception;
    }
    match error.kind() {
        ErrorKind::WrongType => PyTypeError::new_err(message),
        ErrorKind::InvalidArgument => PyValueError::new_err(message),
        ErrorKind::Unsupported => PyNotImplementedError::new_err(message),
        ErrorKind::OutOfMemory => PyMemoryError::new_err(message),
        _ => PyRuntimeError::new_err(message),
    }
}

/// The runtime takes some names only if they last for ever. Each distinct one is kept once.
pub(crate) fn intern(name: &str) -> &'static str {
    static NAMES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    let name = names.get(name).copied().unwrap_or_else(|| String::from(name).leak());
    names.insert(name);
    name
}

/// Names an argument in errors.
#[derive(Clone, Copy)]
pub(crate) struct Label {
    op: &'static str,
    name: &'static str,
    element: Option<i64>,
}

impl Label {
    pub(crate) fn new(op: &'static str, name: &'static str) -> Self {
        Self { op, name, element: None }
    }

    pub(crate) fn name(self) -> &'static str {
        self.name
    }

    pub(crate) fn element(self, index: i64) -> Self {
        Self { element: Some(index), ..self }
    }

    /// `complaint` goes on from the argument's name.
    #[cold]
    pub(crate) fn type_error(self, complaint: impl fmt::Display) -> PyErr {
        PyTypeError::new_err(format!("{self} {complaint}"))
    }

    #[cold]
    pub(crate) fn value_error(self, complaint: impl fmt::Display) -> PyErr {
        PyValueError::new_err(format!("{self} {complaint}"))
    }

    #[cold]
    pub(crate) fn must_be(self, expected: &str, found: &Bound<'_, PyAny>) -> PyErr {
        match found.get_type().fully_qualified_name() {
            _ if found.is_none() => self.type_error(format_args!("must be {expected}, but is None")),
            Ok(name) => self.type_error(format_args!("must be {expected}, but has the type {name}")),
            Err(error) => error,
        }
    }

    #[cold]
    pub(crate) fn raise(self, error: Error) -> PyErr {
        raise(error.context(self))
    }

    /// For a library that would not lend this argument's memory.
    #[cold]
    pub(crate) fn not_shared(self, py: Python<'_>, cause: PyErr) -> PyErr {
        if !cause.is_instance_of::<PyException>(py) {
            return cause;
        }
        // PyTorch appends its C++ stack.
        let reason = cause.value(py).to_string();
        let error = self.type_error(format_args!("cannot share its memory: {}", reason.lines().next().unwrap_or("")));
        error.set_cause(py, Some(cause));
        error
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.element {
            Some(index) => write!(f, "{}: `{}[{index}]`", self.op, self.name),
            None => write!(f, "{}: `{}`", self.op, self.name),
        }
    }
}
