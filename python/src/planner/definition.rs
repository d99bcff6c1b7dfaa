//! An op whose planner is a Python function.

use oparg::{DataType, Group, OwnedOp, Param, ParamKind, PlanArgs, ScalarRef, TensorRef};
use oparg_runtime::internal::{AnyOp, attachment_of, planned_group};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyTuple, PyWeakrefReference};

use super::{Planner, Scalar, Tensor};
use crate::call::Returned;
use crate::dtypes::DType;
use crate::errors::{carry, raise};
use crate::operator::Op;
use crate::results::Packing;
use crate::values::is_list;

/// A planner says how many outputs it has only when it runs, so its op declares this many, and a call leaves out the rest.
pub(super) const MAX_OUTPUTS: usize = 256;

/// Makes an op. `arguments` and `updated` are as `params!` takes them, before and after the `=>`.
///
/// `definition` is called with a planner and a value for each parameter. Its first output may be the very same view as
/// the inputs named in `in_place`.
#[pyfunction]
#[pyo3(signature = (definition, name, arguments, updated, in_place, /))]
pub(crate) fn define_op<'py>(
    definition: &Bound<'py, PyAny>,
    name: &str,
    arguments: &str,
    mut updated: Vec<String>,
    in_place: Vec<String>,
) -> PyResult<Bound<'py, PyAny>> {
    let output = |number| if number == 0 { "out".into() } else { format!("out_{number}_") };
    updated.extend((0..MAX_OUTPUTS).map(|number| format!("{}: Tensor? dynamic", output(number))));
    let weak = PyWeakrefReference::new(definition)?.unbind();
    let planner = move |args: &PlanArgs<'_>, plan: &mut oparg::Planner| {
        let returned = carry(|py| {
            let definition = weak.bind(py).upgrade().ok_or_else(|| PyRuntimeError::new_err("its planner is gone"))?;
            Planner::lend(py, plan, planned_group(args, Group::Input).0, |planner| run(&definition, args, planner))
        })?;
        *attachment_of(plan) = Some(Box::new(returned));
        Ok(())
    };
    let pairs: Vec<_> = in_place.iter().map(|input| ("out", input.as_str())).collect();
    let op = OwnedOp::new(name, &format!("{arguments} => {}", updated.join(", ")), planner);
    let op = op.and_then(|op| if pairs.is_empty() { Ok(op) } else { op.in_place(&pairs) }).map_err(raise)?;
    Op::object(definition.py(), AnyOp::Owned(&op), Some(definition.clone().unbind()))
}

fn run(definition: &Bound<'_, PyAny>, args: &PlanArgs<'_>, planner: &Bound<'_, Planner>) -> PyResult<Returned> {
    let (py, params) = (planner.py(), planned_group(args, Group::Input).0.parameters());
    let mut values = vec![planner.clone().into_any()];
    for param in params.iter().filter(|param| param.group() != Group::Output) {
        let update = params.iter().find(|own| own.group() == Group::Output && own.name() == param.name());
        values.push(value_of(args, param, update.map(Param::index), planner)?);
    }
    read_returned(&definition.call1(PyTuple::new(py, values)?)?, planner)
}

/// What the planner gets for a parameter. `update` is the index of the output that updates it.
fn value_of<'py>(
    args: &PlanArgs<'_>,
    param: &Param,
    update: Option<usize>,
    planner: &Bound<'py, Planner>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, plan) = (planner.py(), planner.get());
    let Some(arg) = planned_group(args, param.group()).1.get(param.index()).filter(|arg| !arg.is_absent()) else {
        return Ok(py.None().into_bound(py));
    };
    if let Ok(tensor) = arg.get::<TensorRef>() {
        let Some(index) = update else { return Tensor::new(tensor).into_bound_py_any(py) };
        let written = plan.with(py, |plan| plan.output(index, tensor.dims(), tensor.dtype()))?;
        return Tensor::updated(written).into_bound_py_any(py);
    }
    if let Ok(list) = arg.get::<Vec<TensorRef>>() {
        let Some(index) = update else {
            return Vec::from_iter(list.into_iter().map(Tensor::new)).into_bound_py_any(py);
        };
        let written =
            plan.with(py, |plan| plan.output_list(index, list.iter().map(|own| (own.dims(), own.dtype()))))?;
        return Vec::from_iter(written.into_iter().map(Tensor::updated)).into_bound_py_any(py);
    }
    match param.kind() {
        ParamKind::Int => arg.get::<i64>().map_err(raise)?.into_bound_py_any(py),
        ParamKind::Float => arg.get::<f64>().map_err(raise)?.into_bound_py_any(py),
        ParamKind::Bool => arg.get::<bool>().map_err(raise)?.into_bound_py_any(py),
        ParamKind::Ints => Ok(PyTuple::new(py, arg.get::<Vec<i64>>().map_err(raise)?)?.into_any()),
        ParamKind::Floats => Ok(PyTuple::new(py, arg.get::<Vec<f64>>().map_err(raise)?)?.into_any()),
        ParamKind::Str => arg.get::<&str>().map_err(raise)?.into_bound_py_any(py),
        ParamKind::Bytes => Ok(PyBytes::new(py, arg.get::<&[u8]>().map_err(raise)?).into_any()),
        ParamKind::DataType => DType(arg.get::<DataType>().map_err(raise)?).into_bound_py_any(py),
        _ => Scalar::new(planner, arg.get::<ScalarRef>().map_err(raise)?).into_bound_py_any(py),
    }
}

/// A tensor that is no output, such as a called op's result, is copied to a new one.
fn read_returned(returned: &Bound<'_, PyAny>, planner: &Bound<'_, Planner>) -> PyResult<Returned> {
    let (py, plan) = (planner.py(), planner.get());
    let (packing, results) = match returned {
        _ if returned.is_none() => (Packing::Plain, Vec::new()),
        _ if !is_list(returned) => (Packing::Plain, vec![returned.clone()]),
        _ if returned.is_instance_of::<PyList>() => (Packing::List, returned.extract()?),
        _ => (Packing::Tuple, returned.extract()?),
    };
    let stated: Vec<_> = plan.state().outputs.iter().map(|output| output.clone_ref(py)).collect();
    if let Some(lost) = stated.iter().find(|output| !results.iter().any(|result| result.is(*output))) {
        let (op, lost) = (plan.op, lost.get().stand_in);
        return Err(PyValueError::new_err(format!(
            "{op}: the planner must return each tensor that `plan.output` gave it, itself and not a view, but leaves \
             out the {}",
            lost.geometry()
        )));
    }
    let mut outputs = Vec::new();
    for result in results.iter().map(|result| Some(result).filter(|result| !result.is_none())) {
        let Some(result) = result else {
            outputs.push(None);
            continue;
        };
        let label = plan.label("return");
        let tensor = result.cast::<Tensor>().map_err(|_| label.must_be("the planner's own tensors or None", result))?;
        let index = stated.iter().position(|output| output.is(tensor)).map(|number| plan.first_output + number);
        outputs.push(Some(match index.filter(|index| !outputs.contains(&Some(*index))) {
            Some(index) => index,
            None => {
                let from = tensor.get().stand_in;
                let (index, to) = plan.add_output(py, from.dims(), from.dtype(), true)?;
                let to = to.get().stand_in;
                plan.with(py, |plan| plan.copy(from, to)).map(|()| index)?
            }
        }));
    }
    Ok(Returned { packing, outputs })
}
