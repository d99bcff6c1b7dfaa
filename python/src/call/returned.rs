//! The results of an op whose planner is written in Python. They are what that planner returned for the call's key.

use oparg::{Error, ErrorKind, Executor, Geometry};
use oparg_runtime::internal::{LeftOut, attachment, left_out};
use pyo3::prelude::*;
use pyo3::types::PyEllipsis;

use super::Call;
use crate::arrays::Access;
use crate::errors::Label;
use crate::results::Packing;
use crate::signature::Signature;
use crate::values::{Value, is_list};

/// What a planner returned, which its plan keeps.
#[derive(Clone)]
pub(crate) struct Returned {
    pub(crate) packing: Packing,
    /// For each result, the index of its output among the op's. `None` stands for Python's.
    pub(crate) outputs: Vec<Option<usize>>,
}

impl Returned {
    pub(crate) fn of(executor: &Executor) -> &Self {
        attachment(executor).and_then(|own| own.downcast_ref()).expect("a planner in Python attaches it")
    }

    /// The number of the result that is the output with this index.
    pub(crate) fn number_of(&self, output: usize) -> usize {
        self.outputs.iter().position(|own| *own == Some(output)).expect("a planner returns every output")
    }

    /// For a call whose `out` is one array.
    #[inline]
    pub(crate) fn check_is_one(&self, signature: &Signature) -> oparg::Result<()> {
        match self.outputs.len() {
            1 => Ok(()),
            count => {
                let message = format!("{} must be a tuple of {count} outputs, but is one array", out_label(signature));
                Err(Error::new(ErrorKind::WrongType, message))
            }
        }
    }

    /// What `out`, a tuple or a list, gives for each result: an array, or `None` if it is to be allocated or is no tensor.
    pub(crate) fn read_out<'py>(
        &self,
        signature: &Signature,
        out: &Bound<'py, PyAny>,
    ) -> PyResult<Vec<Option<Bound<'py, PyAny>>>> {
        signature.check_out_length(out, self.outputs.len())?;
        let entry = |(number, (object, output)): (i64, (PyResult<Bound<'py, PyAny>>, &Option<usize>))| {
            let object = Some(object?).filter(|object| !object.is_none() && !object.is(PyEllipsis::get(out.py())));
            if object.is_some() && output.is_none() {
                return Err(out_label(signature)
                    .element(number)
                    .value_error("was given, but this call does not make it"));
            }
            Ok(object)
        };
        (0..).zip(out.try_iter()?.zip(&self.outputs)).map(entry).collect()
    }
}

fn out_label(signature: &Signature) -> Label {
    Label::new(signature.op.name(), "out")
}

/// Each result's geometry, with its index among the outputs of an op that declares them. A list is one such output.
pub(super) fn outputs(signature: &Signature, executor: &Executor) -> oparg::Result<Vec<(usize, Geometry)>> {
    let returned = Returned::of(executor);
    let numbered = |(what, geometry): (LeftOut, &Geometry)| match what {
        LeftOut::Output(output) => Ok((returned.number_of(output), *geometry)),
        LeftOut::Shape(_) => {
            let reason = "a planner in Python whose result's shape depends on the data cannot be traced";
            Err(Error::new(ErrorKind::Unsupported, reason).context(signature.op.name()))
        }
    };
    let mut outputs = left_out(executor).map(numbered).collect::<oparg::Result<Vec<_>>>()?;
    outputs.sort_by_key(|&(number, _)| number);
    let index = |number| signature.outputs.len() + if matches!(returned.packing, Packing::List) { 0 } else { number };
    Ok(outputs.into_iter().map(|(number, geometry)| (index(number), geometry)).collect())
}

impl<'py> Call<'py, '_> {
    #[inline]
    pub(super) fn read_returned_results(&mut self, out: Option<&Bound<'py, PyAny>>) -> PyResult<Option<Executor>> {
        match out {
            Some(out) if is_list(out) => self.allocate_results(Some(out)),
            Some(out) if !out.is(PyEllipsis::get(self.py)) => {
                let at = self.arrays.import(out, &out_label(self.arguments.signature), Access::Write)?;
                self.arguments.values.push(Value::Tensor(at));
                self.results.outputs.push(Some(out.clone().unbind()));
                Ok(None)
            }
            _ => self.allocate_results(None),
        }
    }

    /// Plans with every result left out, which says what they are. Then it allocates those that `out` does not give.
    #[inline(never)]
    fn allocate_results(&mut self, out: Option<&Bound<'py, PyAny>>) -> PyResult<Option<Executor>> {
        let (signature, first_new) = (self.arguments.signature, self.arrays.tensors().len());
        let executor = self.plan_first(self.arguments.values.len())?;
        let (returned, label) = (Returned::of(&executor), &out_label(signature));
        let given = out.map(|out| returned.read_out(signature, out)).transpose()?.unwrap_or_default();
        self.arguments.has_results_listed = true;
        self.results.packing = returned.packing.clone();
        self.results.outputs.resize_with(returned.outputs.len(), || None);
        for (what, geometry) in left_out(&executor) {
            let (LeftOut::Output(output) | LeftOut::Shape(output)) = what;
            let number = returned.number_of(output);
            let given = given.get(number).and_then(Option::as_ref);
            let (array, at) = match given.filter(|_| what == LeftOut::Output(output)) {
                Some(array) => {
                    (array.clone(), self.arrays.import(array, &label.element(number as i64), Access::Write)?)
                }
                None => self.arrays.allocate(self.py, geometry, label)?,
            };
            if what == LeftOut::Output(output) {
                // A planner's outputs are numbered as it states them.
                self.arguments.values.push(Value::Tensor(at));
                self.results.outputs[number] = Some(array.unbind());
            } else {
                self.arguments.shapes.push((output, at));
                self.results.add_shape(number, array.unbind(), given.is_none());
            }
        }
        Ok(if given.iter().all(Option::is_none) { self.complete(executor, first_new) } else { None })
    }
}
