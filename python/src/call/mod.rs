//! One call of an op on arrays.

mod arguments;
mod declared;
mod returned;

use oparg::{Device, Geometry, Tensor};
use oparg_runtime::internal::bind_left_out;
use pyo3::prelude::*;

pub(crate) use self::arguments::Arguments;
pub(crate) use self::returned::Returned;
use crate::arrays::{Arrays, Place, Site};
use crate::errors::{Label, raise};
use crate::executor::Executor;
use crate::job::{self, Scratch};
use crate::results::Results;
use crate::signature::{Given, Signature};
use crate::values::StandIn;

struct Call<'py, 's> {
    py: Python<'py>,
    arguments: Arguments<'s>,
    arrays: Arrays,
    results: Results,
}

/// Both phases.
#[inline]
pub(crate) fn run<'py>(py: Python<'py>, signature: &Signature, given: &Given<'py>) -> PyResult<Py<PyAny>> {
    let (mut call, name) = (Call::new(py, signature), signature.op.name());
    let planned = call.read(given)?;
    let Call { arguments, arrays, results, .. } = &mut call;
    match planned {
        None => job::run(py, name, arrays, |device, tensors| arguments.plan_all(device, tensors)),
        Some(executor) => {
            let planned = (&executor, Scratch::Bytes(executor.workspace_size()));
            job::execute(py, name, arrays, planned, |workspace, stream| executor.execute(workspace, stream))
        }
    }?;
    results.collect(py, arrays)
}

/// Phase one.
pub(crate) fn prepare<'py>(py: Python<'py>, signature: &Signature, given: &Given<'py>) -> PyResult<Executor> {
    let mut call = Call::new(py, signature);
    let planned = match call.read(given)? {
        Some(planned) => planned,
        None => job::plan(py, &call.arrays, |device, tensors| call.arguments.plan_all(device, tensors))?,
    };
    Ok(Executor::new(signature.op.name(), planned, call.arrays, call.results))
}

/// What a call would allocate, each with the index of its output, where a [`StandIn`] is given for each tensor.
pub(crate) fn infer<'py>(
    py: Python<'py>,
    signature: &Signature,
    device: &str,
    given: &Given<'py>,
) -> PyResult<Vec<(usize, Geometry)>> {
    let stand_in = |tensors: &mut Vec<Tensor>, object: &Bound<'py, PyAny>, _: &Label, _| {
        tensors.push(object.cast::<StandIn>()?.get().0.clone());
        Ok(tensors.len() - 1)
    };
    let (mut arguments, mut tensors) = (Arguments::new(signature), Vec::new());
    arguments.read(given, &mut tensors, stand_in, |_, _| Ok(()))?;
    let for_cpu = (device == "host").then(|| Site::get(py, Place::Host, 0)).transpose()?;
    let plan = || {
        let device = for_cpu.map_or_else(|| Device::new(device), |site| Ok(site.device))?;
        let executor = arguments.plan(&device, &tensors, arguments.before_results())?;
        if signature.owned.is_some() { returned::outputs(signature, &executor) } else { Ok(executor.omitted_outputs()) }
    };
    py.detach(plan).map_err(raise)
}

impl<'py, 's> Call<'py, 's> {
    #[inline]
    fn new(py: Python<'py>, signature: &'s Signature) -> Self {
        Self { py, arguments: Arguments::new(signature), arrays: Arrays::default(), results: Results::default() }
    }

    /// Reads the arguments and allocates the outputs. Gives the executor, if it has come by one on the way.
    #[inline]
    fn read(&mut self, given: &Given<'py>) -> PyResult<Option<oparg::Executor>> {
        let signature = self.arguments.signature;
        self.arguments.read(given, &mut self.arrays, Arrays::import, Arrays::note_dtype)?;
        match signature.owned {
            None => self.read_declared_results(signature.out(given)),
            Some(_) => self.read_returned_results(signature.out(given)),
        }
    }

    /// Phase one with the first `count` parameters.
    fn plan_first(&self, count: usize) -> PyResult<oparg::Executor> {
        let arguments = &self.arguments;
        job::plan(self.py, &self.arrays, |device, tensors| arguments.plan(device, tensors, count))
    }

    /// Gives an executor the tensors from position `first` on, which were allocated for all that it left out. `None` if
    /// they do not fit its plan, as when an allocator aligns to less than 16 bytes.
    fn complete(&self, mut executor: oparg::Executor, first: usize) -> Option<oparg::Executor> {
        // SAFETY: new arrays share no memory with any other.
        unsafe { bind_left_out(&mut executor, &self.arrays.tensors()[first..]) }.then_some(executor)
    }
}
