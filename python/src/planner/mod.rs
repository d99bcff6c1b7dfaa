//! Planners that are written in Python, and the classes that they work with.

mod definition;
mod grid;
mod kernel;
mod launch;
mod methods;
mod nested;
mod scalar;
mod tensor;

use std::cell::Cell;
use std::ptr::NonNull;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

use pyo3::exceptions::{PyRecursionError, PyRuntimeError};
use pyo3::prelude::*;

pub(crate) use self::definition::define_op;
pub(crate) use self::grid::Grid;
pub(crate) use self::kernel::Kernel;
pub(crate) use self::launch::TensorMap;
pub(crate) use self::scalar::Scalar;
pub(crate) use self::tensor::Tensor;
use crate::errors::{Label, raise};

/// How deep planners may call each other. Python's own limit would let them overflow the thread's stack.
const MAX_DEPTH: usize = 64;

thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

/// The runtime's planner, for as long as the function that was lent it runs.
struct Lent(NonNull<oparg::Planner>);

// SAFETY: only the thread that it was lent on takes it out of its `Planner`.
unsafe impl Send for Lent {}

#[derive(Default)]
struct State {
    /// `None` once the function has returned, and while a method is using it.
    lent: Option<Lent>,
    /// What `output` has returned, in order.
    outputs: Vec<Py<Tensor>>,
}

/// Builds a plan: states outputs, asks for temporaries, and adds launches and calls of other ops.
#[pyclass(frozen, module = "oparg")]
pub(crate) struct Planner {
    op: &'static str,
    /// The index of its first output. Those before it are updated inputs.
    first_output: usize,
    thread: ThreadId,
    state: Mutex<State>,
}

impl Planner {
    /// Lends `plan` to Python code, which may keep the object but can use it only during `code`.
    fn lend<'py, T>(
        py: Python<'py>,
        plan: &mut oparg::Planner,
        op: &'static oparg::Op,
        code: impl FnOnce(&Bound<'py, Self>) -> PyResult<T>,
    ) -> PyResult<T> {
        struct Loan<'p>(&'p Planner);
        impl Drop for Loan<'_> {
            fn drop(&mut self) {
                DEPTH.set(DEPTH.get() - 1);
                let ended = std::mem::take(&mut *self.0.state());
                drop(ended);
            }
        }
        if DEPTH.get() == MAX_DEPTH {
            return Err(PyRecursionError::new_err(format!("{}: planners call each other {MAX_DEPTH} deep", op.name())));
        }
        let is_update = |param: &&oparg::Param| param.is_updated() && param.group() == oparg::Group::Output;
        let first_output = op.parameters().iter().filter(is_update).count();
        let state = State { lent: Some(Lent(plan.into())), outputs: Vec::new() }.into();
        let object = Bound::new(py, Self { op: op.name(), first_output, thread: thread::current().id(), state })?;
        DEPTH.set(DEPTH.get() + 1);
        let _loan = Loan(object.get());
        code(&object)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `work` without the GIL, since it may compile.
    fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut oparg::Planner) -> oparg::Result<T> + Send,
    ) -> PyResult<T> {
        let lent = (thread::current().id() == self.thread).then(|| self.state().lent.take()).flatten();
        let Some(mut lent) = lent else {
            let rule = "a plan and its stand-ins can be used only by its planner, on its thread, while that runs";
            return Err(PyRuntimeError::new_err(format!("{}: {rule}", self.op)));
        };
        // SAFETY: `lend` borrows the planner until it has emptied the state, which it does on this thread, and so not
        // during this call. Nobody else has the pointer until it is put back.
        let plan = unsafe { lent.0.as_mut() };
        let outcome = py.detach(|| work(plan));
        self.state().lent = Some(lent);
        outcome.map_err(|error| raise(error.context(self.op)))
    }

    fn label(&self, argument: &'static str) -> Label {
        Label::new(self.op, argument)
    }
}
