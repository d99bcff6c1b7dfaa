//! The values of a call's parameters, whatever stands for its tensors.

use oparg::{ArgValue, Device, Group, OpArg, OpArgContext, Param, ParamKind, Tensor};
use pyo3::prelude::*;
use smallvec::SmallVec;

use super::Returned;
use crate::arrays::Access;
use crate::errors::Label;
use crate::options::Options;
use crate::signature::{Given, Signature};
use crate::values::Value;

/// All that phase one needs, which it can use without the GIL.
pub(crate) struct Arguments<'s> {
    pub(crate) signature: &'s Signature,
    /// One for each parameter. With a planner in Python, they end at the last output that the call has.
    pub(crate) values: SmallVec<[Value; 6]>,
    /// The outputs whose shapes depend on the data, each with the tensor that receives it.
    pub(crate) shapes: Vec<(usize, usize)>,
    /// Whether its outputs follow a plan's own list of results. Otherwise a lone `out` is taken to be the only one.
    pub(crate) has_results_listed: bool,
    options: Option<Options>,
}

impl<'s> Arguments<'s> {
    #[inline]
    pub(crate) fn new(signature: &'s Signature) -> Self {
        Self { signature, values: SmallVec::new(), shapes: Vec::new(), has_results_listed: false, options: None }
    }

    /// Gives every parameter its value, but for the results, which start as absent.
    ///
    /// `import` adds a tensor to `tensors` and gives its position. `note_dtype` sees each dtype that is an argument.
    #[inline]
    pub(crate) fn read<'py, T>(
        &mut self,
        given: &Given<'py>,
        tensors: &mut T,
        import: impl Fn(&mut T, &Bound<'py, PyAny>, &Label, Access) -> PyResult<usize>,
        note_dtype: impl Fn(&mut T, &Bound<'py, PyAny>) -> PyResult<()>,
    ) -> PyResult<()> {
        let (signature, values) = (self.signature, &mut self.values);
        let is_written = |param: &Param| {
            let is_present = |at: usize| given[at].as_ref().is_some_and(|object| !object.is_none());
            param.is_updated() && param.__condition().is_none_or(is_present)
        };
        if let options @ [_, ..] = &given[signature.arguments.len() + 1..] {
            self.options = Some(Options::read(signature.op.name(), options)?);
        }
        for (param, object) in signature.arguments.iter().zip(given) {
            let Some(object) = object.as_ref().filter(|object| !(param.is_optional() && object.is_none())) else {
                values.push(Value::Absent(param.kind()));
                continue;
            };
            if param.kind() == ParamKind::DataType {
                note_dtype(tensors, object)?;
            }
            let access = if is_written(param) { Access::Write } else { Access::Read };
            let tensor = |array: &Bound<'py, PyAny>, label: &Label| import(tensors, array, label, access);
            values.push(Value::read(param.kind(), object, &signature.label(param), tensor)?);
        }
        for output in signature.outputs {
            let is_its_input = |input: &Param| is_written(output) && input.name() == output.name();
            let input = signature.arguments.iter().position(is_its_input);
            values.push(input.map_or(Value::Absent(output.kind()), |at| values[at].clone()));
        }
        Ok(())
    }

    /// How many parameters come before the first result.
    pub(crate) fn before_results(&self) -> usize {
        let all = self.signature.arguments.len() + self.signature.outputs.len();
        self.signature.result_params().next().map_or(all, |(at, _)| at)
    }

    /// Lends `work` the first `count` parameters. The rest are left out.
    #[inline]
    pub(crate) fn with_context<T: ArgValue, R>(
        &self,
        tensors: &[T],
        count: usize,
        work: impl FnOnce(&OpArgContext<'_>) -> oparg::Result<R>,
    ) -> oparg::Result<R>
    where
        [T]: ArgValue,
    {
        let mut context = OpArgContext::default();
        for (param, value) in self.signature.op.parameters().iter().zip(&self.values[..count]) {
            context.push(param.group(), value.as_arg(tensors))?;
        }
        for (output, shape) in &self.shapes {
            context.push(Group::OutShape, OpArg::new(&tensors[*shape]))?;
            context.push(Group::OutShape, OpArg::new(output))?;
        }
        if let Some(options) = &self.options {
            options.push_to(&mut context)?;
        }
        work(&context)
    }

    /// Phase one with the first `count` parameters.
    #[inline]
    pub(crate) fn plan(&self, device: &Device, tensors: &[Tensor], count: usize) -> oparg::Result<oparg::Executor> {
        self.with_context(tensors, count, |context| self.signature.callee().get_workspace_size(device, context))
    }

    #[inline]
    pub(crate) fn plan_all(&self, device: &Device, tensors: &[Tensor]) -> oparg::Result<oparg::Executor> {
        let executor = self.plan(device, tensors, self.values.len())?;
        if self.signature.owned.is_some() && !self.has_results_listed {
            Returned::of(&executor).check_is_one(self.signature)?;
        }
        Ok(executor)
    }
}
