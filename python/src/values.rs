//! Python arguments as the values that an op takes.

use std::ops::Range;

use oparg::{ArgValue, DataType, OpArg, ParamKind, Scalar, ScalarRef, Tensor};
use oparg_runtime::internal::absent;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyBytes, PyFloat, PyInt, PyList, PyString, PyTuple, PyType};
use smallvec::SmallVec;

use crate::communicator::Handled;
use crate::errors::Label;
use crate::{dtypes, planner};

/// Tensors are named by their positions among those of the call.
#[derive(Clone)]
pub(crate) enum Value {
    Absent(ParamKind),
    Tensor(usize),
    Tensors(Range<usize>),
    Scalar(Scalar),
    /// Only a planner has these.
    ScalarRef(ScalarRef),
    Int(i64),
    Float(f64),
    Bool(bool),
    Ints(SmallVec<[i64; 4]>),
    Floats(SmallVec<[f64; 4]>),
    Str(String),
    Bytes(Vec<u8>),
    DataType(DataType),
}

impl Value {
    /// `tensor` reads whatever must be a tensor.
    #[inline]
    pub(crate) fn read<'py>(
        kind: ParamKind,
        object: &Bound<'py, PyAny>,
        label: &Label,
        mut tensor: impl FnMut(&Bound<'py, PyAny>, &Label) -> PyResult<usize>,
    ) -> PyResult<Self> {
        if kind == ParamKind::Tensor || kind == ParamKind::TensorOrScalar && is_tensor(object)? {
            return tensor(object, label).map(Self::Tensor);
        }
        Self::read_other(kind, object, label, &mut tensor)
    }

    #[inline(never)]
    fn read_other<'py>(
        kind: ParamKind,
        object: &Bound<'py, PyAny>,
        label: &Label,
        tensor: &mut dyn FnMut(&Bound<'py, PyAny>, &Label) -> PyResult<usize>,
    ) -> PyResult<Self> {
        let number = |expected: &str| match scalar(object, label)? {
            Some(scalar) => Ok(Self::Scalar(scalar)),
            None => match object.cast::<planner::Scalar>() {
                Ok(scalar) => Ok(Self::ScalarRef(scalar.get().stand_in)),
                Err(_) => Err(label.must_be(expected, object)),
            },
        };
        Ok(match kind {
            ParamKind::TensorOrScalar => number("a tensor or a number")?,
            ParamKind::Tensors | ParamKind::TensorsOrScalar if is_list(object) => {
                Self::list(&each::<_, SmallVec<[usize; 16]>>(object, label, tensor)?)
            }
            ParamKind::Tensors => return Err(label.must_be("a list of tensors", object)),
            ParamKind::TensorsOrScalar => number("a list of tensors or a number")?,
            ParamKind::Scalar => number("a number")?,
            ParamKind::Int if !object.is_instance_of::<PyInt>() && object.is_instance_of::<Handled>() => {
                Self::Int(object.cast::<Handled>()?.get().0)
            }
            ParamKind::Int => Self::Int(int(object, label)?),
            ParamKind::Float => Self::Float(float(object, label)?),
            ParamKind::Bool => Self::Bool(object.extract().map_err(|_| label.must_be("a bool", object))?),
            ParamKind::Ints if is_list(object) => Self::Ints(each(object, label, int)?),
            ParamKind::Ints => Self::Ints(SmallVec::from_slice(&[int(object, label)?])),
            ParamKind::Floats if is_list(object) => Self::Floats(each(object, label, float)?),
            ParamKind::Floats => Self::Floats(SmallVec::from_slice(&[float(object, label)?])),
            ParamKind::Str => {
                Self::Str(object.cast::<PyString>().map_err(|_| label.must_be("a str", object))?.to_str()?.into())
            }
            ParamKind::Bytes => {
                Self::Bytes(object.cast::<PyBytes>().map_err(|_| label.must_be("bytes", object))?.as_bytes().into())
            }
            ParamKind::DataType => Self::DataType(dtypes::read(object, label)?),
            other => return Err(label.type_error(format_args!("is of the kind {other:?}, which Python cannot give"))),
        })
    }

    /// A list of tensors that were added one after another.
    pub(crate) fn list(positions: &[usize]) -> Self {
        Self::Tensors(positions.first().map_or(0..0, |&first| first..first + positions.len()))
    }

    #[inline]
    pub(crate) fn as_arg<'a, T: ArgValue>(&'a self, tensors: &'a [T]) -> OpArg<'a>
    where
        [T]: ArgValue,
    {
        match self {
            Self::Absent(kind) => absent(*kind),
            Self::Tensor(at) => OpArg::new(&tensors[*at]),
            Self::Tensors(range) => OpArg::new(&tensors[range.clone()]),
            Self::Scalar(value) => OpArg::new(value),
            Self::ScalarRef(value) => OpArg::new(value),
            Self::Int(value) => OpArg::new(value),
            Self::Float(value) => OpArg::new(value),
            Self::Bool(value) => OpArg::new(value),
            Self::Ints(value) => OpArg::new(value.as_slice()),
            Self::Floats(value) => OpArg::new(value.as_slice()),
            Self::Str(value) => OpArg::new(value),
            Self::Bytes(value) => OpArg::new(value),
            Self::DataType(value) => OpArg::new(value),
        }
    }
}

/// Stands for a tensor of PyTorch's in a call that only asks for the shapes of the outputs.
#[pyclass(frozen, module = "oparg._native")]
pub(crate) struct StandIn(pub(crate) Tensor);

#[pymethods]
impl StandIn {
    #[new]
    fn new(shape: Vec<usize>, dtype: &Bound<'_, PyAny>, strides: Option<Vec<usize>>) -> PyResult<Self> {
        let label = &Label::new("register_torch", "dtype");
        let dtype = dtypes::read(dtype, label)?;
        let stored = if dtype.bits() < 8 { DataType::U8 } else { dtype };
        let geometry = match strides {
            Some(strides) => oparg::Geometry::strided(stored, &shape, &strides),
            None => oparg::Geometry::contiguous(stored, &shape),
        };
        geometry
            .and_then(|geometry| Tensor::without_storage(geometry).reinterpret(dtype))
            .map(Self)
            .map_err(crate::raise)
    }
}

#[inline]
fn is_tensor(object: &Bound<'_, PyAny>) -> PyResult<bool> {
    let is_plain_number = object.is_exact_instance_of::<PyFloat>() || object.is_exact_instance_of::<PyInt>();
    let is_stand_in = || {
        object.is_exact_instance_of::<StandIn>()
            || object.is_exact_instance_of::<planner::Tensor>()
            || object.is_exact_instance_of::<crate::check::Wanted>()
    };
    Ok(!is_plain_number && (crate::arrays::is_array(object)? || is_stand_in()))
}

pub(crate) fn is_list(object: &Bound<'_, PyAny>) -> bool {
    object.is_instance_of::<PyTuple>() || object.is_instance_of::<PyList>()
}

pub(crate) fn each<'py, T, C: FromIterator<T>>(
    list: &Bound<'py, PyAny>,
    label: &Label,
    mut read: impl FnMut(&Bound<'py, PyAny>, &Label) -> PyResult<T>,
) -> PyResult<C> {
    list.try_iter()?.zip(0..).map(|(element, index)| read(&element?, &label.element(index))).collect()
}

/// A bool, an integer or a real number, of Python or NumPy. As in PyTorch they have 64 bits, whatever their type.
pub(crate) fn scalar(object: &Bound<'_, PyAny>, label: &Label) -> PyResult<Option<Scalar>> {
    static INTEGRAL: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    static REAL: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let py = object.py();
    if let Ok(float) = object.cast::<PyFloat>() {
        return Ok(Some(float.value().into()));
    }
    if let Ok(truth) = object.cast::<PyBool>() {
        return Ok(Some(truth.is_true().into()));
    }
    if object.is_instance_of::<PyInt>() || object.is_instance(INTEGRAL.import(py, "numbers", "Integral")?)? {
        let integer = object.extract::<i64>().map(Scalar::from).or_else(|_| object.extract::<u64>().map(Scalar::from));
        return integer.map(Some).map_err(|_| label.value_error(format_args!("must fit 64 bits, but is {object}")));
    }
    if object.is_instance(REAL.import(py, "numbers", "Real")?)? {
        return Ok(Some(object.extract::<f64>()?.into()));
    }
    Ok(object.extract::<bool>().ok().map(Scalar::from))
}

pub(crate) fn int(object: &Bound<'_, PyAny>, label: &Label) -> PyResult<i64> {
    let integer = scalar(object, label)?.filter(|scalar| scalar.dtype().is_integer());
    integer.ok_or_else(|| label.must_be("an int", object))?.get().map_err(|error| label.raise(error))
}

pub(crate) fn float(object: &Bound<'_, PyAny>, label: &Label) -> PyResult<f64> {
    Ok(scalar(object, label)?.ok_or_else(|| label.must_be("a number", object))?.to_f64())
}

/// A size, which may not be negative.
pub(crate) fn size(object: &Bound<'_, PyAny>, label: &Label) -> PyResult<usize> {
    usize::try_from(int(object, label)?)
        .map_err(|_| label.value_error(format_args!("must be 0 or more, but is {object}")))
}

/// A list or tuple of sizes, or one alone.
pub(crate) fn sizes(object: &Bound<'_, PyAny>, label: &Label) -> PyResult<Vec<usize>> {
    if is_list(object) { each(object, label, size) } else { Ok(vec![size(object, label)?]) }
}
