//! The results of an op that declares its outputs.

use oparg::{DataType, Executor, Geometry, Param, ParamKind};
use oparg_runtime::internal::{LeftOut, left_out};
use pyo3::prelude::*;
use pyo3::types::{PyEllipsis, PyList};
use smallvec::SmallVec;

use super::Call;
use crate::arrays::Access;
use crate::errors::{Label, raise};
use crate::values::{Value, is_list};

/// The numbers of the results that are to be allocated.
type Missing = SmallVec<[usize; 4]>;

impl<'py> Call<'py, '_> {
    #[inline]
    pub(super) fn read_declared_results(&mut self, out: Option<&Bound<'py, PyAny>>) -> PyResult<Option<Executor>> {
        let (signature, mut missing) = (self.arguments.signature, Missing::new());
        match out {
            None => {
                missing.extend(0..signature.results);
                self.results.outputs.resize_with(missing.len(), || None);
            }
            // It is the first result, and the others are declined.
            Some(out) if signature.results == 1 || !is_list(out) => self.read_result(out, &mut missing)?,
            Some(out) => self.read_results(out, &mut missing)?,
        }
        let planned = if missing.is_empty() { None } else { self.allocate(&missing)? };
        if signature.outputs.iter().any(Param::is_dynamic) {
            self.add_shapes(&missing).map(|()| None)
        } else {
            Ok(planned)
        }
    }

    /// Reads the next result: its tensor, `...` to allocate it, or `None` to decline it.
    #[inline]
    fn read_result(&mut self, object: &Bound<'py, PyAny>, missing: &mut Missing) -> PyResult<()> {
        let (signature, number) = (self.arguments.signature, self.results.outputs.len());
        let Some((at, param)) = signature.result_params().nth(number) else { return Ok(()) };
        let is_tensor = !object.is_none() && !object.is(PyEllipsis::get(self.py));
        if is_tensor {
            let import = |array: &Bound<'py, PyAny>, label: &Label| self.arrays.import(array, label, Access::Write);
            self.arguments.values[at] = Value::read(param.kind(), object, &signature.label(param), import)?;
        } else if !object.is_none() {
            missing.push(number);
        }
        self.results.outputs.push(is_tensor.then(|| object.clone().unbind()));
        Ok(())
    }

    #[inline(never)]
    fn read_results(&mut self, out: &Bound<'py, PyAny>, missing: &mut Missing) -> PyResult<()> {
        self.arguments.signature.check_out_length(out, self.arguments.signature.results)?;
        out.try_iter()?.try_for_each(|object| self.read_result(&object?, missing))
    }

    /// Allocates the results with these numbers, as far as the op makes them. Gives the executor that said what they
    /// are, if that can run the call.
    #[inline(never)]
    fn allocate(&mut self, missing: &[usize]) -> PyResult<Option<Executor>> {
        let (py, signature, first_new) = (self.py, self.arguments.signature, self.arrays.tensors().len());
        // A call can leave out only its last outputs.
        let count = signature.result_params().nth(missing[0]).map_or(0, |(at, _)| at);
        let executor = self.plan_first(count)?;
        for (number, (at, param)) in
            signature.result_params().enumerate().filter(|(number, _)| missing.contains(number))
        {
            let label = &signature.label(param);
            let own = left_out(&executor).filter(|(what, _)| *what == LeftOut::Output(param.index()));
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
        let is_all_that_was_left_out = missing.len() == self.arguments.values.len() - count;
        // They were allocated in the order of the outputs, which a planner need not state them in.
        let is_in_order = left_out(&executor).is_sorted_by_key(|(what, _)| what);
        Ok(if is_all_that_was_left_out && is_in_order { self.complete(executor, first_new) } else { None })
    }

    /// Gives each output whose shape depends on the data a tensor to receive it.
    #[cold]
    fn add_shapes(&mut self, allocated: &[usize]) -> PyResult<()> {
        let signature = self.arguments.signature;
        for (number, (at, param)) in signature.result_params().enumerate() {
            let (true, Value::Tensor(output)) = (param.is_dynamic(), &self.arguments.values[at]) else { continue };
            let geometry =
                Geometry::contiguous(DataType::I64, &[self.arrays.tensors()[*output].rank()]).map_err(raise)?;
            let (array, tensor) = self.arrays.allocate(self.py, &geometry, &signature.label(param))?;
            self.arguments.shapes.push((param.index(), tensor));
            self.results.add_shape(number, array.unbind(), allocated.contains(&number));
        }
        Ok(())
    }
}
