//! The classes `Graph` and `Port`.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use oparg::graph::{self, Bindings, GraphOp, RunOptions, Uid};
use oparg::ops::Operand;
use oparg::{Device, Geometry, ParamKind, Tensor};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyMapping, PyTuple};

use crate::arrays::{Access, Arrays, describe};
use crate::errors::{Label, intern, raise};
use crate::executor::Executor;
use crate::job;
use crate::operator::Op;
use crate::repeatable::Repeatable;
use crate::results::Results;
use crate::values::Value;

const NAME: &str = "graph";

/// A tensor that a graph reads or writes.
#[pyclass(frozen, module = "oparg")]
#[derive(Clone)]
pub(crate) struct Port {
    /// The tensor's name, or its uid in decimal where the name is empty or repeated.
    #[pyo3(get)]
    key: &'static str,
    /// The tensor's uid.
    #[pyo3(get)]
    uid: i64,
    /// Whether it takes a number rather than an array.
    #[pyo3(get)]
    is_by_value: bool,
    /// Whether it is an input that may be left out, since the graph holds a value for it.
    #[pyo3(get)]
    is_optional: bool,
    geometry: Geometry,
}

#[pymethods]
impl Port {
    /// Its dims.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.geometry.dims())
    }

    /// The name of its dtype in PyTorch and NumPy, such as `float32`.
    #[getter]
    fn dtype(&self) -> &'static str {
        crate::dtypes::python_name(self.geometry.dtype())
    }

    /// The dims and strides of the tensor of PyTorch's that a call would allocate for it.
    #[getter]
    fn _torch_layout(&self) -> PyResult<(Vec<usize>, Vec<usize>)> {
        let (_, dims, _, strides) = describe((0, without_gaps(&self.geometry).map_err(raise)?))?;
        Ok((dims, strides))
    }

    fn __repr__(&self) -> String {
        format!("<oparg.Port {:?}: {}>", self.key, self.geometry)
    }
}

impl From<&graph::Port> for Port {
    fn from(port: &graph::Port) -> Self {
        let &graph::Port { uid: Uid(uid), geometry, is_by_value, is_optional, .. } = port;
        Self { key: intern(&port.key), uid, is_by_value, is_optional, geometry }
    }
}

/// A hipDNN graph, from the bytes or the path of its JSON or FlatBuffer, that runs as one op.
///
/// Call it with a mapping from keys or uids to arrays and numbers. It allocates the outputs that the mapping leaves
/// out, and returns a dict of all outputs by key.
#[pyclass(frozen, module = "oparg")]
pub(crate) struct Graph {
    op: GraphOp,
    /// The inputs, then the outputs.
    ports: Vec<Port>,
    /// Positions in `ports`.
    by_key: HashMap<&'static str, usize>,
    by_uid: HashMap<i64, usize>,
    /// A planner in Python lasts only as long as its op.
    _custom_ops: Vec<Py<Op>>,
}

/// What a call binds to each port that it does not leave out.
struct Arguments(Vec<(Uid, Value)>);

#[pymethods]
impl Graph {
    #[new]
    #[pyo3(signature = (source, /, *, fusion = true, custom_ops = None))]
    fn new(source: &Bound<'_, PyAny>, fusion: bool, custom_ops: Option<BTreeMap<String, Py<Op>>>) -> PyResult<Self> {
        let (options, custom_ops) = (RunOptions::default().fusion(fusion), custom_ops.unwrap_or_default());
        let options = custom_ops.iter().fold(options, |options, (id, op)| options.custom_op(id, op.get().lasting()));
        let file = match source.cast::<PyBytes>() {
            Ok(bytes) => Ok(bytes.as_bytes()),
            Err(_) => Err(source
                .extract::<PathBuf>()
                .map_err(|_| Label::new(NAME, "source").must_be("bytes or a path", source))?),
        };
        let read = || file.map_or_else(graph::Graph::from_file, graph::Graph::from_bytes);
        let op = source.py().detach(|| GraphOp::new(read()?.validate()?, &options)).map_err(raise)?;
        let ports: Vec<_> = op.inputs().iter().chain(op.outputs()).map(Port::from).collect();
        let by_key = ports.iter().map(|port| port.key).zip(0..).collect();
        let by_uid = ports.iter().map(|port| port.uid).zip(0..).collect();
        Ok(Self { op, ports, by_key, by_uid, _custom_ops: custom_ops.into_values().collect() })
    }

    /// What it reads.
    #[getter]
    fn inputs(&self) -> Vec<Port> {
        self.ports[..self.op.inputs().len()].to_vec()
    }

    /// What it writes.
    #[getter]
    fn outputs(&self) -> Vec<Port> {
        self.ports[self.op.inputs().len()..].to_vec()
    }

    #[pyo3(signature = (bindings, /))]
    fn __call__(&self, py: Python<'_>, bindings: &Bound<'_, PyMapping>) -> PyResult<Py<PyAny>> {
        let mut arrays = Arrays::default();
        let (arguments, results) = self.read(bindings, &mut arrays)?;
        job::run(py, NAME, &mut arrays, |device, tensors| self.plan(device, tensors, &arguments))?;
        results.collect(py, &arrays)
    }

    /// Phase one: checks the bindings, allocates the outputs that they leave out, and plans the call.
    #[pyo3(signature = (bindings, /))]
    fn get_workspace_size(&self, py: Python<'_>, bindings: &Bound<'_, PyMapping>) -> PyResult<Executor> {
        let mut arrays = Arrays::default();
        let (arguments, results) = self.read(bindings, &mut arrays)?;
        let planned = job::plan(py, &arrays, |device, tensors| self.plan(device, tensors, &arguments))?;
        Ok(Executor::new(NAME, planned, arrays, results))
    }

    /// As `get_workspace_size`, for a call whose arrays and scalars can then be replaced by others like them.
    #[pyo3(signature = (bindings, /))]
    fn repeatable(this: &Bound<'_, Self>, bindings: &Bound<'_, PyMapping>) -> PyResult<Repeatable> {
        Repeatable::new(this.as_any(), this.get().get_workspace_size(this.py(), bindings)?)
    }

    /// Its name, which may be empty.
    #[getter]
    fn name(&self) -> &str {
        self.op.graph().attributes.name()
    }

    /// As hipDNN's JSON.
    fn to_json(&self) -> PyResult<String> {
        self.op.graph().to_json().map_err(raise)
    }

    /// As hipDNN's FlatBuffer.
    fn to_flatbuffer(&self) -> PyResult<Vec<u8>> {
        self.op.graph().to_flatbuffer().map_err(raise)
    }

    /// Writes hipDNN's JSON if the path ends in `.json`, and else its FlatBuffer.
    #[pyo3(signature = (path, /))]
    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        let is_json = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
        let bytes = if is_json { self.to_json()?.into_bytes() } else { self.to_flatbuffer()? };
        path.into_pyobject(py)?.call_method1("write_bytes", (bytes,)).map(drop)
    }

    /// A line for each stage: the nodes that it runs, and how they are fused.
    fn __str__(&self) -> String {
        self.op.to_string()
    }
}

impl Graph {
    /// The position of the port with this key or uid.
    fn find(&self, key: &Bound<'_, PyAny>) -> PyResult<usize> {
        const SHOWN: usize = 24;
        let found = match key.extract::<&str>() {
            Ok(name) => self.by_key.get(name),
            Err(_) => key.extract::<i64>().ok().and_then(|uid| self.by_uid.get(&uid)),
        };
        found.copied().ok_or_else(|| {
            let keys: Vec<_> = self.ports.iter().take(SHOWN).map(|port| port.key).collect();
            let more = if self.ports.len() > SHOWN {
                format!(" and {} more", self.ports.len() - SHOWN)
            } else {
                String::new()
            };
            PyValueError::new_err(format!(
                "{NAME}: {key:?} is not among its inputs and outputs, which are {keys:?}{more}"
            ))
        })
    }

    fn read(&self, bindings: &Bound<'_, PyMapping>, arrays: &mut Arrays) -> PyResult<(Arguments, Results)> {
        let (py, first_output) = (bindings.py(), self.op.inputs().len());
        let (mut values, mut given) = (Vec::with_capacity(self.ports.len()), vec![None; self.ports.len()]);
        for item in bindings.items()? {
            let (key, object): (Bound<'_, PyAny>, Bound<'_, PyAny>) = item.extract()?;
            let at = self.find(&key)?;
            let (port, access) = (&self.ports[at], if at < first_output { Access::Read } else { Access::Write });
            let kind = if port.is_by_value { ParamKind::Scalar } else { ParamKind::Tensor };
            let import = |array: &Bound<'_, PyAny>, label: &Label| arrays.import(array, label, access);
            values.push((Uid(port.uid), Value::read(kind, &object, &Label::new(NAME, port.key), import)?));
            given[at] = Some(object);
        }
        let outputs = &self.ports[first_output..];
        for (port, given) in outputs.iter().zip(&mut given[first_output..]).filter(|(_, given)| given.is_none()) {
            let geometry = without_gaps(&port.geometry).map_err(raise)?;
            let (array, tensor) = arrays.allocate(py, &geometry, &Label::new(NAME, port.key))?;
            values.push((Uid(port.uid), Value::Tensor(tensor)));
            *given = Some(array);
        }
        let keys = outputs.iter().map(|port| port.key).collect();
        Ok((Arguments(values), Results::keyed(keys, given.drain(first_output..).flatten().map(Bound::unbind))))
    }

    fn plan(
        &self,
        device: &Device,
        tensors: &[Tensor],
        Arguments(values): &Arguments,
    ) -> oparg::Result<oparg::Executor> {
        let bindings = values.iter().filter_map(|(uid, value)| match value {
            Value::Tensor(at) => Some((*uid, Operand::Tensor(&tensors[*at]))),
            Value::Scalar(scalar) => Some((*uid, Operand::Scalar(*scalar))),
            _ => None,
        });
        self.op.get_workspace_size(device, &bindings.collect::<Bindings<'_>>())
    }
}

/// The same dims, in the same order in memory.
fn without_gaps(geometry: &Geometry) -> oparg::Result<Geometry> {
    let mut innermost_first: Vec<_> = (0..geometry.rank()).rev().collect();
    innermost_first.sort_by_key(|&axis| geometry.strides()[axis]);
    let (mut strides, mut stride) = (vec![0; geometry.rank()], 1);
    for axis in innermost_first {
        strides[axis] = stride;
        stride *= geometry.dims()[axis].max(1);
    }
    Geometry::strided(geometry.dtype(), geometry.dims(), &strides)
}
