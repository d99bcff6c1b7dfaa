//! The class `Op`.

use std::path::PathBuf;
use std::sync::OnceLock;

use oparg::{Group, OpLibrary, OwnedOp};
use oparg_runtime::internal::{AnyOp, apply_rules, description};
use pyo3::exceptions::{PyOSError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyTuple};
use pyo3::{PyTraverseError, PyVisit};

use crate::executor::Executor;
use crate::repeatable::Repeatable;
use crate::signature::Signature;
use crate::{arrays, call, vectorcall};

/// What makes an [`Op`]. Python code cannot get one.
#[pyclass(module = "oparg._native")]
pub(crate) struct Seed(pub(crate) Option<Op>);

/// An operator. Calling it runs both phases, and allocates the outputs that `out` does not give.
///
/// Every op also takes `impl_mode`, which is "high_performance" or "high_precision", and `memory_format`, which is
/// `torch.preserve_format` or "preserve" for new outputs with the order of dims that the inputs have in memory.
#[pyclass(frozen, subclass, generic, weakref, module = "oparg")]
pub(crate) struct Op {
    pub(crate) signature: Signature,
    /// What `oparg.op` made it from. The runtime holds that only weakly, so the collector can free a cycle through it.
    #[pyo3(get, name = "_definition")]
    definition: Option<Py<PyAny>>,
    lasting: OnceLock<&'static oparg::Op>,
}

impl Op {
    pub(crate) fn object<'py>(
        py: Python<'py>,
        callee: AnyOp<'_>,
        definition: Option<Py<PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        vectorcall::new_op(py, Self { signature: Signature::new(py, callee)?, definition, lasting: OnceLock::new() })
    }

    /// For what takes only a static op. A planner in Python serves it for as long as `self` lives.
    pub(crate) fn lasting(&self) -> &'static oparg::Op {
        self.lasting.get_or_init(|| self.signature.owned.clone().map_or(self.signature.op, OwnedOp::leak))
    }
}

/// A parameter's name and kind, and whether it is optional, keyword-only, an output, updated, and of a dynamic shape.
type Described = (String, String, bool, bool, bool, bool, bool);

#[pymethods]
impl Op {
    #[new]
    fn new(seed: &mut Seed) -> PyResult<Self> {
        seed.0.take().ok_or_else(|| PyValueError::new_err("the seed is spent"))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.definition)
    }

    #[pyo3(signature = (*args, **kwargs))]
    fn __call__(&self, args: &Bound<'_, PyTuple>, kwargs: Option<&Bound<'_, PyDict>>) -> PyResult<Py<PyAny>> {
        call::run(args.py(), &self.signature, &self.signature.bind_objects(args, kwargs)?)
    }

    /// Phase one: checks the arguments of a call, allocates the outputs that `out` does not give, and plans it.
    #[pyo3(signature = (*args, **kwargs))]
    fn get_workspace_size(&self, args: &Bound<'_, PyTuple>, kwargs: Option<&Bound<'_, PyDict>>) -> PyResult<Executor> {
        call::prepare(args.py(), &self.signature, &self.signature.bind_objects(args, kwargs)?)
    }

    /// As `get_workspace_size`, for a call whose arrays and scalars can then be replaced by others like them.
    #[pyo3(signature = (*args, **kwargs))]
    fn repeatable(
        this: &Bound<'_, Self>,
        args: &Bound<'_, PyTuple>,
        kwargs: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Repeatable> {
        Repeatable::new(this.as_any(), this.get().get_workspace_size(args, kwargs)?)
    }

    /// Its name.
    #[getter]
    fn name(&self) -> &'static str {
        self.signature.op.name()
    }

    /// For `inspect.signature`.
    #[getter]
    fn __signature__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        this.py().import("oparg._parameters")?.call_method1("signature", (this,))
    }

    #[getter]
    fn _parameters(&self) -> Vec<Described> {
        let describe = |(name, param): (String, &oparg::Param)| {
            let (kind, is_output) = (format!("{:?}", param.kind()), param.group() == Group::Output);
            (
                name,
                kind,
                param.is_optional(),
                param.is_keyword_only(),
                is_output,
                param.is_updated(),
                param.is_dynamic(),
            )
        };
        self.signature.named().map(describe).collect()
    }

    /// The JSON of its documentation, its defaults and its dtypes. It is null unless `#[op]` declared it.
    #[getter]
    fn _description(&self) -> String {
        description(self.signature.op).to_string()
    }

    /// The JSON of what its shape rules make of the JSON of a call's arguments. It is null if it has no rules.
    fn _apply_rules(&self, arguments: &str) -> PyResult<String> {
        let arguments = serde_json::from_str(arguments).map_err(|error| PyValueError::new_err(error.to_string()))?;
        apply_rules(self.signature.op, &arguments).map(|outputs| outputs.to_string()).map_err(crate::raise)
    }

    /// Each tensor that a call would allocate. `args` has `StandIn`s for tensors.
    fn _infer(&self, device: &str, args: &Bound<'_, PyDict>) -> PyResult<Vec<arrays::Allocated>> {
        let given = self.signature.bind(std::iter::empty(), args.iter())?;
        call::infer(args.py(), &self.signature, device, &given)?.into_iter().map(arrays::describe).collect()
    }

    fn __repr__(&self) -> String {
        match &self.definition {
            Some(definition) => format!("<oparg.Op {definition}>"),
            None => format!("<oparg.Op {:?}>", self.signature.op),
        }
    }
}

/// The one object of an op.
fn object_of<'py>(py: Python<'py>, op: &'static oparg::Op) -> PyResult<Bound<'py, PyAny>> {
    static OBJECTS: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
    let (objects, address) =
        (OBJECTS.get_or_init(py, || PyDict::new(py).unbind()).bind(py), std::ptr::from_ref(op).addr());
    match objects.get_item(address)? {
        Some(object) => Ok(object),
        None => objects.call_method1("setdefault", (address, Op::object(py, AnyOp::Static(op), None)?)),
    }
}

#[pyfunction]
pub(crate) fn built_in_ops(py: Python<'_>) -> PyResult<Vec<Bound<'_, PyAny>>> {
    oparg::ops::ALL.iter().map(|op| object_of(py, op)).collect()
}

/// The name and the ops of a library that `export_ops!` made.
#[pyfunction]
pub(crate) fn load_ops(py: Python<'_>, path: PathBuf) -> PyResult<(&'static str, Vec<Bound<'_, PyAny>>)> {
    // SAFETY: the caller trusts the file, as one does any module that one imports.
    let library =
        py.detach(|| unsafe { OpLibrary::load(path) }).map_err(|error| PyOSError::new_err(error.to_string()))?;
    Ok((library.name(), library.ops().iter().map(|op| object_of(py, op)).collect::<PyResult<_>>()?))
}
