//! `plan.call`: a call of an op on stand-ins.

use oparg::{ParamKind, TensorRef};
use oparg_runtime::internal::attachment_of;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyEllipsis;

use super::{Planner, Tensor};
use crate::call::{Arguments, Returned};
use crate::errors::{Label, raise};
use crate::results::Packing;
use crate::signature::{Given, Signature};
use crate::values::{Value, is_list};

/// Each tensor that a call made, with the index of its output. Shapes come last, with an index that no output has.
type Made = Vec<(usize, TensorRef)>;

struct Call<'py, 'p> {
    py: Python<'py>,
    planner: &'p Planner,
    arguments: Arguments<'p>,
    tensors: Vec<TensorRef>,
}

fn import(tensors: &mut Vec<TensorRef>, object: &Bound<'_, PyAny>, label: &Label) -> PyResult<usize> {
    let tensor = object.cast::<Tensor>().map_err(|_| label.must_be("one of the planner's own tensors", object))?;
    tensors.push(tensor.get().stand_in);
    Ok(tensors.len() - 1)
}

pub(super) fn call<'py>(
    py: Python<'py>,
    planner: &Planner,
    signature: &Signature,
    given: &Given<'py>,
) -> PyResult<Py<PyAny>> {
    let mut call = Call { py, planner, arguments: Arguments::new(signature), tensors: Vec::new() };
    call.arguments.read(
        given,
        &mut call.tensors,
        |tensors, object, label, _| import(tensors, object, label),
        |_, _| Ok(()),
    )?;
    let out = signature.out(given);
    if signature.owned.is_some() { call.with_returned_results(out) } else { call.with_declared_results(out) }
}

impl<'py> Call<'py, '_> {
    /// Adds the op's steps, with the first `count` parameters.
    fn add_steps(&self, count: usize) -> PyResult<Made> {
        let (arguments, tensors, callee) = (&self.arguments, &self.tensors, self.arguments.signature.callee());
        self.planner.with(self.py, |plan| arguments.with_context(tensors, count, |context| callee.call(plan, context)))
    }

    /// As [`Call::add_steps`], but it adds none, and makes temporaries that a later call can be given.
    fn rehearse(&self, count: usize) -> PyResult<Made> {
        let (arguments, tensors, callee) = (&self.arguments, &self.tensors, self.arguments.signature.callee());
        self.planner.with(self.py, |plan| {
            let geometries = arguments.with_context(tensors, count, |context| callee.rehearse(plan, context))?;
            geometries.iter().map(|(index, own)| Ok((*index, plan.temporary(own.dtype(), own.dims())?))).collect()
        })
    }

    fn is_ellipsis(&self, object: &Bound<'py, PyAny>) -> bool {
        object.is(PyEllipsis::get(self.py))
    }

    /// Gives the parameter at `at` a stand-in, or a list of them.
    fn give(&mut self, at: usize, object: &Bound<'py, PyAny>) -> PyResult<()> {
        let (signature, tensors) = (self.arguments.signature, &mut self.tensors);
        let param = &signature.op.parameters()[at];
        let value =
            Value::read(param.kind(), object, &signature.label(param), |one, label| import(tensors, one, label))?;
        match self.arguments.values.get_mut(at) {
            Some(place) => *place = value,
            None => self.arguments.values.push(value),
        }
        Ok(())
    }

    fn output_in(&self, made: &Made, index: usize, kind: ParamKind) -> PyResult<Bound<'py, PyAny>> {
        let mut own = made.iter().filter(|(own, _)| *own == index).map(|&(_, tensor)| Tensor::new(tensor));
        if kind == ParamKind::Tensors {
            Vec::from_iter(own).into_bound_py_any(self.py)
        } else {
            own.next().into_bound_py_any(self.py)
        }
    }

    /// `out` has the forms that it has in a call on arrays. The shapes that depend on data follow the results.
    fn with_declared_results(mut self, out: Option<&Bound<'py, PyAny>>) -> PyResult<Py<PyAny>> {
        let (py, signature) = (self.py, self.arguments.signature);
        let mut results = match out {
            None => vec![PyEllipsis::get(py).to_owned().into_any(); signature.results],
            Some(out) if signature.results == 1 || !is_list(out) => vec![out.clone()],
            Some(out) => signature.check_out_length(out, signature.results).and_then(|()| out.extract())?,
        };
        let first = self.arguments.before_results();
        let is_all_missing =
            results.len() == self.arguments.values.len() - first && results.iter().all(|own| self.is_ellipsis(own));
        let made = match results.iter().any(|result| self.is_ellipsis(result)) {
            _ if is_all_missing => self.add_steps(first)?,
            true => self.rehearse(first)?,
            false => Made::new(),
        };
        for (result, (at, param)) in results.iter_mut().zip(signature.result_params()) {
            if self.is_ellipsis(result) {
                *result = self.output_in(&made, param.index(), param.kind())?;
            }
            if !result.is_none() {
                self.give(at, result)?;
            }
        }
        if is_all_missing {
            let shapes = made.iter().filter(|(index, _)| *index >= signature.outputs.len());
            for &(_, shape) in shapes {
                results.push(Tensor::new(shape).into_bound_py_any(py)?);
            }
        } else {
            self.add_steps(self.arguments.values.len())?;
        }
        Packing::Plain.pack(py, results.into_iter().map(|result| Ok(result.unbind())))
    }

    /// What the planner in Python that has just run returned.
    fn returned(&self) -> PyResult<Box<Returned>> {
        let attachment = self.planner.with(self.py, |plan| Ok(attachment_of(plan).take()))?;
        Ok(attachment.and_then(|own| own.downcast().ok()).expect("a planner in Python attaches it"))
    }

    fn with_returned_results(mut self, out: Option<&Bound<'py, PyAny>>) -> PyResult<Py<PyAny>> {
        let (py, signature, first) = (self.py, self.arguments.signature, self.arguments.values.len());
        let out = out.filter(|out| !self.is_ellipsis(out));
        if let Some(out) = out.filter(|out| !is_list(out)) {
            self.give(first, out)?;
            self.add_steps(first + 1)?;
            return self.returned()?.check_is_one(signature).map(|()| out.clone().unbind()).map_err(raise);
        }
        let made = if out.is_some() { self.rehearse(first) } else { self.add_steps(first) }?;
        let returned = self.returned()?;
        let given = out.map(|out| returned.read_out(signature, out)).transpose()?.unwrap_or_default();
        let mut results = vec![py.None().into_bound(py); returned.outputs.len()];
        let is_output = |(index, _): &&(usize, TensorRef)| returned.outputs.contains(&Some(*index));
        for &(index, _) in made.iter().filter(is_output) {
            let number = returned.number_of(index);
            let given = given.get(number).cloned().flatten();
            results[number] = given.map_or_else(|| self.output_in(&made, index, ParamKind::Tensor), Ok)?;
            self.give(signature.arguments.len() + index, &results[number])?;
        }
        if out.is_some() {
            self.add_steps(self.arguments.values.len())?;
        } else {
            for &(_, shape) in made.iter().filter(|made| !is_output(made)) {
                results.push(Tensor::new(shape).into_bound_py_any(py)?);
            }
        }
        returned.packing.pack(py, results.into_iter().map(|result| Ok(result.unbind())))
    }
}
