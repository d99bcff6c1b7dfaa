//! The op harness, for `oparg.testing.check`.

use std::cell::RefCell;

use oparg::{DataType, Device, Error, ParamKind, Tensor};
use oparg_runtime::internal::{LeftOut, left_out};
use oparg_testing::internal::{expect_rounded, named, note, scalar_for, try_run};
use oparg_testing::{Array, Check, Data, Layout, Trial};
use pyo3::exceptions::PyAssertionError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyTuple};

use crate::arrays::Access;
use crate::call::{Arguments, Returned};
use crate::dtypes::{self, DType};
use crate::errors::{Label, carry, exception_for, raise};
use crate::operator::Op;
use crate::signature::Signature;
use crate::values::Value;

const NAME: &str = "check";

/// An array that the harness is to make: its shape, and its dtype and f64 values unless those are the harness's own.
#[pyclass(frozen, module = "oparg._native")]
pub(crate) struct Wanted(Vec<usize>, Option<DataType>, Option<Vec<f64>>);

#[pymethods]
impl Wanted {
    #[new]
    fn new(shape: Vec<usize>, dtype: Option<&DType>, values: Option<&[u8]>) -> Self {
        Self(shape, dtype.map(|dtype| dtype.0), values.map(bytemuck::pod_collect_to_vec))
    }
}

/// The settings of `oparg.testing.check`. Those that are `None` are the harness's own.
#[derive(FromPyObject)]
pub(crate) struct Settings<'py> {
    dtypes: Option<Vec<Bound<'py, PyAny>>>,
    shapes: Option<Vec<Vec<usize>>>,
    devices: Option<Vec<String>>,
    rounds: Option<usize>,
    tolerance: Option<f64>,
    deterministic: bool,
    allow_races: bool,
}

/// The tensors of one call.
struct Inputs<'t> {
    trial: &'t mut Trial,
    made: Vec<Data>,
}

impl Inputs<'_> {
    fn add(&mut self, object: &Bound<'_, PyAny>, label: &Label, access: Access) -> PyResult<usize> {
        let Wanted(dims, dtype, values) = object.cast::<Wanted>()?.get();
        let (layout, trial) = (self.trial.layout, &mut *self.trial);
        if access == Access::Write && layout == Layout::Expanded {
            trial.layout = Layout::Contiguous;
        }
        let dtype = dtype.unwrap_or(trial.dtype);
        let data = match values {
            Some(values) => trial.input_from(dtype, &Array { dims: dims.clone(), values: values.clone() }),
            None => trial.input_of(dtype, dims),
        };
        trial.layout = layout;
        self.made.push(named(trial, data, label.name()));
        Ok(self.made.len() - 1)
    }

    fn tensors(&self) -> Vec<Tensor> {
        self.made.iter().map(|data| data.tensor.clone()).collect()
    }
}

/// Makes one call. `case` has the methods of `_Case` in `oparg/testing.py`.
fn attempt(signature: &Signature, case: &Py<PyAny>, tolerance: Option<f64>, trial: &mut Trial) -> oparg::Result<()> {
    let (mut arguments, mut inputs) = (Arguments::new(signature), Inputs { trial, made: Vec::new() });
    carry(|py| {
        let scalars = (0..signature.arguments.len()).map(|index| scalar_for(inputs.trial, index).to_f64());
        let asked = (PyTuple::new(py, inputs.trial.shape)?, DType(inputs.trial.dtype), Vec::from_iter(scalars));
        let (named, notes): (Bound<'_, PyDict>, Vec<String>) =
            case.bind(py).call_method1("arguments", asked)?.extract()?;
        notes.into_iter().for_each(|line| note(inputs.trial, line));
        arguments.read(&signature.bind(std::iter::empty(), named.iter())?, &mut inputs, Inputs::add, |_, _| Ok(()))
    })?;
    let (device, input_count) = (inputs.trial.device, inputs.made.len());
    let outline = arguments.plan(&device, &inputs.tensors(), arguments.before_results())?;
    let results = add_outputs(&mut arguments, &outline, &mut inputs)?;
    arguments.has_results_listed = true;
    let executor = arguments.plan_all(&device, &inputs.tensors());
    inputs.trial.run(executor)?;

    let expected = carry(|py| {
        let values = |data: &Data| PyBytes::new(py, bytemuck::cast_slice(&data.array.values));
        let lend = |data: &Data| (data.array.dims.clone(), DType(data.dtype()), values(data));
        let shapes = Vec::from_iter(results.iter().map(|&at| inputs.made[at].dims().to_vec()));
        let given = (Vec::from_iter(inputs.made[..input_count].iter().map(lend)), shapes);
        case.bind(py).call_method1("expected", given)?.extract::<Vec<Vec<u8>>>()
    })?;
    for (&at, values) in results.iter().zip(expected) {
        let array = Array { dims: inputs.made[at].dims().into(), values: bytemuck::pod_collect_to_vec(&values) };
        expect_rounded(inputs.trial, &inputs.made[at], array, tolerance);
    }
    Ok(())
}

/// Gives the call the outputs that `outline` left out. Returns the positions of the tensors to compare: the results in
/// the order that a call returns them, and then the updated arguments.
fn add_outputs(
    arguments: &mut Arguments<'_>,
    outline: &oparg::Executor,
    inputs: &mut Inputs<'_>,
) -> oparg::Result<Vec<usize>> {
    let (signature, mut results) = (arguments.signature, Vec::new());
    let outputs = &signature.op.parameters()[signature.arguments.len()..];
    for (what, geometry) in left_out(outline) {
        let LeftOut::Output(index) = what else {
            return Err(Error::invalid("a result whose shape depends on the data cannot be checked"));
        };
        if outputs[index].is_updated() {
            continue;
        }
        let data = inputs.trial.output(geometry.dtype(), geometry.dims());
        inputs.made.push(named(inputs.trial, data, outputs[index].name()));
        let (at, place) = (inputs.made.len() - 1, signature.arguments.len() + index);
        arguments.values.resize(arguments.values.len().max(place + 1), Value::Absent(ParamKind::Tensor));
        arguments.values[place] = match &arguments.values[place] {
            Value::Tensors(earlier) => Value::Tensors(earlier.start..at + 1),
            _ if outputs[index].kind() == ParamKind::Tensors => Value::list(&[at]),
            _ => Value::Tensor(at),
        };
        results.push((if signature.owned.is_some() { Returned::of(outline).number_of(index) } else { index }, at));
    }
    results.sort_unstable();
    let updated =
        outputs.iter().zip(&arguments.values[signature.arguments.len()..]).filter(|(own, _)| own.is_updated());
    let updated = updated.flat_map(|(_, value)| match value {
        Value::Tensor(at) => *at..at + 1,
        Value::Tensors(range) => range.clone(),
        _ => 0..0,
    });
    Ok(results.into_iter().map(|(_, at)| at).chain(updated).collect())
}

#[pyfunction]
#[pyo3(signature = (op, case, settings, /))]
pub(crate) fn run_check(py: Python<'_>, op: &Op, case: Py<PyAny>, settings: Settings<'_>) -> PyResult<()> {
    let Settings { dtypes, shapes, devices, rounds, tolerance, deterministic, allow_races } = settings;
    let read =
        |list: Vec<Bound<'_, PyAny>>| list.iter().map(|own| dtypes::read(own, &Label::new(NAME, "dtypes"))).collect();
    let dtypes: Option<Vec<_>> = dtypes.map(read).transpose()?;
    let run = || {
        let open = |names: Vec<String>| names.iter().map(|name| Device::new(name)).collect::<oparg::Result<Vec<_>>>();
        let (devices, errors) = (devices.map(open).transpose()?, RefCell::new(Vec::new()));
        let call = |trial: &mut Trial| {
            let outcome = attempt(&op.signature, &case, tolerance, trial);
            outcome.inspect_err(|error| errors.borrow_mut().push((error.to_string(), exception_for(error))))
        };
        let mut check = Check::with(op.signature.op.name(), call);
        check = dtypes.iter().fold(check, |check, dtypes| check.dtypes(dtypes));
        check = shapes.iter().fold(check, |check, all| check.shapes(&Vec::from_iter(all.iter().map(Vec::as_slice))));
        check = devices.iter().fold(check, |check, devices| check.devices(devices));
        check = rounds.into_iter().fold(check, Check::rounds);
        check = if deterministic { check } else { check.nondeterministic() };
        check = if allow_races { check.allow_races() } else { check };
        Ok((try_run(check), errors.take()))
    };
    let (outcome, errors) = py.detach(run).map_err(raise)?;
    // This raises a Ctrl-C that a reference or a planner met.
    carry(|_| Ok(())).map_err(raise)?;
    outcome.map_err(|report| {
        let cause = errors.into_iter().rfind(|(message, _)| report.contains(message));
        let failure = PyAssertionError::new_err(report);
        failure.set_cause(py, cause.and_then(|(_, exception)| exception));
        failure
    })
}
