//! The class `Scalar`: what a planner sees of a number that may change from call to call.

use oparg::DataType::{F64, I64};
use oparg::{Error, ScalarRef};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::pyclass::CompareOp;

use super::Planner;
use crate::dtypes::DType;
use crate::values;

/// A stand-in for a number. It has a dtype but no value. Arithmetic on it is worked out on each call, with no Python.
#[pyclass(frozen, module = "oparg")]
pub(crate) struct Scalar {
    planner: Py<Planner>,
    pub(crate) stand_in: ScalarRef,
}

/// An operator, and what it does to floats and, if its result is one, to integers.
#[derive(Clone, Copy)]
struct Operator(&'static str, fn(f64, f64) -> f64, Option<fn(i64, i64) -> Option<i64>>);

const ADD: Operator = Operator("+", |a, b| a + b, Some(i64::checked_add));
const SUB: Operator = Operator("-", |a, b| a - b, Some(i64::checked_sub));
const MUL: Operator = Operator("*", |a, b| a * b, Some(i64::checked_mul));
const DIV: Operator = Operator("/", |a, b| a / b, None);
const POW: Operator = Operator("**", f64::powf, None);

impl Scalar {
    pub(super) fn new(planner: &Bound<'_, Planner>, stand_in: ScalarRef) -> Self {
        Self { planner: planner.clone().unbind(), stand_in }
    }

    /// One that has this value on every call.
    pub(super) fn constant(planner: &Bound<'_, Planner>, value: oparg::Scalar) -> PyResult<Self> {
        let derived =
            planner.get().with(planner.py(), |plan| plan.derive_scalar(value.dtype(), &[], move |_| Ok(value)));
        Ok(Self::new(planner, derived?))
    }

    /// `self` with `other`, or the other way round if `is_reflected`.
    fn apply(&self, operator: Operator, other: &Bound<'_, PyAny>, is_reflected: bool) -> PyResult<Py<PyAny>> {
        let (py, Operator(sign, on_floats, on_integers)) = (other.py(), operator);
        let planner = self.planner.bind(py);
        let other = match (other.cast::<Self>(), values::scalar(other, &planner.get().label(sign))?) {
            (Ok(other), _) => other.get().stand_in,
            (_, Some(number)) => Self::constant(planner, number)?.stand_in,
            _ => return Ok(py.NotImplemented()),
        };
        let operands = if is_reflected { [other, self.stand_in] } else { [self.stand_in, other] };
        let on_integers = on_integers.filter(|_| operands.iter().all(|operand| !operand.dtype().is_float()));
        let compute = move |given: &[oparg::Scalar]| match (on_integers, given[0], given[1]) {
            (None, a, b) => Ok(on_floats(a.to_f64(), b.to_f64()).into()),
            (Some(on_integers), a, b) => on_integers(a.get()?, b.get()?)
                .map(Into::into)
                .ok_or_else(|| Error::invalid(format!("{a} {sign} {b} does not fit 64 bits"))),
        };
        let dtype = if on_integers.is_some() { I64 } else { F64 };
        Self::new(planner, planner.get().with(py, |plan| plan.derive_scalar(dtype, &operands, compute))?)
            .into_py_any(py)
    }
}

fn has_no_value() -> PyErr {
    PyTypeError::new_err(
        "an oparg.Scalar has no value while its op is planned: pass it to a kernel, or declare the parameter as int, \
         float or bool, which makes a plan for each value",
    )
}

#[pymethods]
impl Scalar {
    /// `bool`, `int64` or `float64`, for a number of Python's.
    #[getter]
    fn dtype(&self) -> DType {
        DType(self.stand_in.dtype())
    }

    fn __add__(&self, other: &Bound<'_, PyAny>) -> PyResult<Py<PyAny>> {
        self.apply(ADD, other, false)
    }

    fn __radd__(&self, other: &Bound<'_, PyAny>) -> PyResult<Py<PyAny>> {
        self.apply(ADD, other, true)
    }

    fn __sub__(&self, other: &Bound<'_, PyAny>) -> PyResult<Py<PyAny>> {
        self.apply(SUB, other, false)
    }

    fn __rsub__(&self, other: &Bound<'_, PyAny>) -> PyResult<Py<PyAny>> {
        self.apply(SUB, other, true)
    }

    fn __mul__(&self, other: &Bound<'_, PyAny>) -> PyResult<Py<PyAny>> {
        self.apply(MUL, other, false)
    }

    fn __rmul__(&self, other: &Bound<'_, PyAny>) -> PyResult<Py<PyAny>> {
        self.apply(MUL, other, true)
    }

    fn __truediv__(&self, other: &Bound<'_, PyAny>) -> PyResult<Py<PyAny>> {
        self.apply(DIV, other, false)
    }

    fn __rtruediv__(&self, other: &Bound<'_, PyAny>) -> PyResult<Py<PyAny>> {
        self.apply(DIV, other, true)
    }

    fn __pow__(&self, other: &Bound<'_, PyAny>, modulus: Option<&Bound<'_, PyAny>>) -> PyResult<Py<PyAny>> {
        if modulus.is_some() { Ok(other.py().NotImplemented()) } else { self.apply(POW, other, false) }
    }

    fn __rpow__(&self, other: &Bound<'_, PyAny>, _modulus: Option<&Bound<'_, PyAny>>) -> PyResult<Py<PyAny>> {
        self.apply(POW, other, true)
    }

    fn __neg__(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        self.apply(MUL, &(-1).into_bound_py_any(py)?, false)
    }

    fn __bool__(&self) -> PyResult<bool> {
        Err(has_no_value())
    }

    fn __index__(&self) -> PyResult<i64> {
        Err(has_no_value())
    }

    fn __richcmp__(&self, _other: &Bound<'_, PyAny>, _operator: CompareOp) -> PyResult<bool> {
        Err(has_no_value())
    }

    fn __repr__(&self) -> String {
        format!("<oparg.Scalar of {}>", self.stand_in.dtype())
    }
}
