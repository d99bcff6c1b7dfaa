//! One call of an op: its arguments, and the outputs that must be allocated.

use oparg::{DataType, Device, Geometry, Group, OpArg, OpArgContext, Param, ParamKind, Tensor};
use pyo3::prelude::*;
use pyo3::types::{PyEllipsis, PyList};
use smallvec::SmallVec;

use crate::arrays::{Access, Arrays};
use crate::errors::{Label, raise};
use crate::executor::Executor;
use crate::job::{self, Results};
use crate::options::Options;
use crate::signature::{Given, Signature};
use crate::values::{StandIn, Value, is_list};

/// All that phase one needs, which it can use without the GIL.
struct Arguments {
    op: &'static oparg::Op,
    /// One for each parameter.
    values: SmallVec<[Value; 6]>,
    /// The outputs whose shapes depend on the data, each with the tensor that receives it.
    shapes: Vec<(usize, usize)>,
    options: Option<Options>,
}

impl Arguments {
    /// Plans with the first `count` parameters, and leaves out the rest.
    #[inline]
    fn plan(&self, device: &Device, tensors: &[Tensor], count: usize) -> oparg::Result<oparg::Executor> {
        let mut context = OpArgContext::default();
        for (param, value) in self.op.parameters().iter().zip(&self.values[..count]) {
            context.push(param.group(), value.as_arg(tensors))?;
        }
        for (output, shape) in &self.shapes {
            context.push(Group::OutShape, OpArg::new(&tensors[*shape]))?;
            context.push(Group::OutShape, OpArg::new(output))?;
        }
        if let Some(options) = &self.options {
            options.push_to(&mut context)?;
        }
        self.op.get_workspace_size(device, &context)
    }

    #[inline]
    fn plan_all(&self, device: &Device, tensors: &[Tensor]) -> oparg::Result<oparg::Executor> {
        self.plan(device, tensors, self.values.len())
    }
}

pub(crate) struct Call<'py> {
    py: Python<'py>,
    signature: &'static Signature,
    arguments: Arguments,
    arrays: Arrays,
    results: Results,
}

/// Both phases.
#[inline]
pub(crate) fn run<'py>(py: Python<'py>, signature: &'static Signature, given: &Given<'py>) -> PyResult<Py<PyAny>> {
    let mut call = Call::new(py, signature);
    call.read(given)?;
    let arguments = &call.arguments;
    job::run(py, &mut call.arrays, |device, tensors| arguments.plan_all(device, tensors))?;
    call.results.collect(py, &call.arrays)
}

/// Phase one.
pub(crate) fn prepare<'py>(py: Python<'py>, signature: &'static Signature, given: &Given<'py>) -> PyResult<Executor> {
    let mut call = Call::new(py, signature);
    call.read(given)?;
    let Call { arguments, arrays, results, .. } = call;
    Executor::new(py, signature.op.name(), arrays, results, |device, tensors| arguments.plan_all(device, tensors))
}

/// What a call would allocate, where a [`StandIn`] is given for each tensor.
pub(crate) fn infer<'py>(
    py: Python<'py>,
    signature: &'static Signature,
    device: &str,
    given: &Given<'py>,
) -> PyResult<Vec<(usize, Geometry)>> {
    let stand_in = |arrays: &mut Arrays, object: &Bound<'py, PyAny>, _: &Label, _| {
        Ok(arrays.add_stand_in(&object.cast::<StandIn>()?.get().0))
    };
    let mut call = Call::new(py, signature);
    call.read_parameters(given, stand_in)?;
    let (arguments, tensors) = (&call.arguments, call.arrays.tensors());
    let count = call.result_params().next().map_or(arguments.values.len(), |(at, _)| at);
    py.detach(|| Ok(arguments.plan(&Device::new(device)?, tensors, count)?.omitted_outputs())).map_err(raise)
}

impl<'py> Call<'py> {
    #[inline]
    fn new(py: Python<'py>, signature: &'static Signature) -> Self {
        let arguments = Arguments { op: signature.op, values: SmallVec::new(), shapes: Vec::new(), options: None };
        Self { py, signature, arguments, arrays: Arrays::default(), results: Results::default() }
    }

    /// The outputs that `out` takes, each with its position among the parameters.
    fn result_params(&self) -> impl Iterator<Item = (usize, &'static Param)> + use<> {
        (self.signature.arguments.len()..).zip(self.signature.outputs).filter(|(_, output)| !output.is_updated())
    }

    #[inline]
    fn read(&mut self, given: &Given<'py>) -> PyResult<()> {
        self.read_parameters(given, Arrays::import)?;
        let out = given[self.signature.arguments.len()].as_ref().filter(|out| !out.is_none());
        let mut missing = SmallVec::<[usize; 4]>::new();
        match out {
            None => {
                missing.extend(0..self.signature.results);
                self.results.outputs.resize_with(missing.len(), || None);
            }
            // It is the first result, and the others are declined.
            Some(out) if self.signature.results == 1 || !is_list(out) => self.read_result(out, &mut missing)?,
            Some(out) => self.read_results(out, &mut missing)?,
        }
        if !missing.is_empty() {
            self.allocate(&missing)?;
        }
        if self.signature.outputs.iter().any(Param::is_dynamic) { self.add_shapes(&missing) } else { Ok(()) }
    }

    /// Gives every parameter its value, but for the results, which start as absent.
    #[inline]
    fn read_parameters(
        &mut self,
        given: &Given<'py>,
        import: impl Fn(&mut Arrays, &Bound<'py, PyAny>, &Label, Access) -> PyResult<usize>,
    ) -> PyResult<()> {
        let (signature, values, arrays) = (self.signature, &mut self.arguments.values, &mut self.arrays);
        let is_written = |param: &Param| {
            let is_present = |at: usize| given[at].as_ref().is_some_and(|object| !object.is_none());
            param.is_updated() && param.__condition().is_none_or(is_present)
        };
        if let options @ [_, ..] = &given[signature.arguments.len() + 1..] {
            self.arguments.options = Some(Options::read(signature.op.name(), options)?);
        }
        for (param, object) in signature.arguments.iter().zip(given) {
            let Some(object) = object.as_ref().filter(|object| !(param.is_optional() && object.is_none())) else {
                values.push(Value::Absent(param.kind()));
                continue;
            };
            if param.kind() == ParamKind::DataType {
                arrays.note_dtype(object)?;
            }
            let access = if is_written(param) { Access::Write } else { Access::Read };
            let tensor = |array: &Bound<'py, PyAny>, label: &Label| import(arrays, array, label, access);
            values.push(Value::read(param.kind(), object, &signature.label(param), tensor)?);
        }
        for output in signature.outputs {
            let is_its_input = |input: &Param| is_written(output) && input.name() == output.name();
            let input = signature.arguments.iter().position(is_its_input);
            values.push(input.map_or(Value::Absent(output.kind()), |at| values[at].clone()));
        }
        Ok(())
    }

    /// Reads the next result: its tensor, `...` to allocate it, or `None` to decline it.
    #[inline]
    fn read_result(&mut self, object: &Bound<'py, PyAny>, missing: &mut SmallVec<[usize; 4]>) -> PyResult<()> {
        let number = self.results.outputs.len();
        let Some((at, param)) = self.result_params().nth(number) else { return Ok(()) };
        let is_tensor = !object.is_none() && !object.is(PyEllipsis::get(self.py));
        if is_tensor {
            let import = |array: &Bound<'py, PyAny>, label: &Label| self.arrays.import(array, label, Access::Write);
            self.arguments.values[at] = Value::read(param.kind(), object, &self.signature.label(param), import)?;
        } else if !object.is_none() {
            missing.push(number);
        }
        self.results.outputs.push(is_tensor.then(|| object.clone().unbind()));
        Ok(())
    }

    #[inline(never)]
    fn read_results(&mut self, out: &Bound<'py, PyAny>, missing: &mut SmallVec<[usize; 4]>) -> PyResult<()> {
        let (results, count) = (self.signature.results, out.len()?);
        if count != results {
            let label = Label::new(self.signature.op.name(), "out");
            return Err(label.type_error(format_args!("must hold {results} outputs, but holds {count}")));
        }
        out.try_iter()?.try_for_each(|object| self.read_result(&object?, missing))
    }

    /// Allocates the results with these numbers, as far as the op makes them.
    #[inline(never)]
    fn allocate(&mut self, missing: &[usize]) -> PyResult<()> {
        let py = self.py;
        // A call can leave out only its last outputs.
        let count = self.result_params().nth(missing[0]).map_or(0, |(at, _)| at);
        let (arguments, tensors, site) = (&self.arguments, self.arrays.tensors(), self.arrays.site(py)?);
        let planned = py.detach(|| site.plan(|device| arguments.plan(device, tensors, count)));
        let omitted = planned.map_err(raise)?.omitted_outputs();
        for (number, (at, param)) in self.result_params().enumerate().filter(|(number, _)| missing.contains(number)) {
            let label = &self.signature.label(param);
            let own = omitted.iter().filter(|(index, _)| *index == param.index());
            let (mut arrays, mut tensors): (SmallVec<[_; 1]>, SmallVec<[_; 1]>) =
                own.map(|(_, geometry)| self.arrays.allocate(py, geometry, label)).collect::<PyResult<_>>()?;
            if param.kind() == ParamKind::Tensors {
                self.results.outputs[number] = Some(PyList::new(py, arrays)?.into_any().unbind());
                self.arguments.values[at] = Value::list(&tensors);
            } else if let (Some(array), Some(tensor)) = (arrays.pop(), tensors.pop()) {
                self.results.outputs[number] = Some(array.unbind());
                self.arguments.values[at] = Value::Tensor(tensor);
            }
        }
        Ok(())
    }

    /// Gives each output whose shape depends on the data a tensor to receive it.
    #[cold]
    fn add_shapes(&mut self, allocated: &[usize]) -> PyResult<()> {
        for (number, (at, param)) in self.result_params().enumerate() {
            let (true, Value::Tensor(output)) = (param.is_dynamic(), &self.arguments.values[at]) else { continue };
            let geometry =
                Geometry::contiguous(DataType::I64, &[self.arrays.tensors()[*output].rank()]).map_err(raise)?;
            let (array, tensor) = self.arrays.allocate(self.py, &geometry, &self.signature.label(param))?;
            self.arguments.shapes.push((param.index(), tensor));
            self.results.add_shape(number, array.unbind(), allocated.contains(&number));
        }
        Ok(())
    }
}
