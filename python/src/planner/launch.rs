//! Python objects as the arguments of a kernel.

use oparg::{Fields, Group, Kind, OpArg, OpArgContext, ScalarRef, TensorRef, Variables};
use oparg_runtime::internal::with_field;
use oparg_tensor::internal::{Origin, Waived, origin, tensor_ref};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use super::{Scalar, Tensor};
use crate::dtypes::DType;
use crate::errors::Label;
use crate::values::{each, float, int, is_list, scalar};

/// A TMA descriptor of `view`, for copies of boxes with the shape `tile`.
#[pyclass(frozen, module = "oparg")]
pub(crate) struct TensorMap(Group, oparg::TensorMap);

#[pymethods]
impl TensorMap {
    #[new]
    #[pyo3(signature = (view, tile, *, swizzle = 0, l2_promotion = 0, steps = None, fill_with_nan = false))]
    fn new(
        view: &Tensor,
        tile: Vec<usize>,
        swizzle: usize,
        l2_promotion: usize,
        steps: Option<Vec<usize>>,
        fill_with_nan: bool,
    ) -> Self {
        let map = oparg::TensorMap::new(view.stand_in, &tile).swizzle(swizzle).l2_promotion(l2_promotion);
        let map = map.steps(&steps.unwrap_or_else(|| vec![1; tile.len()]));
        Self(group_of(&[view.stand_in]), if fill_with_nan { map.fill_with_nan() } else { map })
    }
}

pub(super) enum Argument {
    Absent,
    Tensor(TensorRef),
    Tensors(Vec<TensorRef>),
    Map(Group, oparg::TensorMap),
    Scalar(ScalarRef),
    Number(oparg::Scalar),
    Ints(Vec<i64>),
    Floats(Vec<f64>),
    Bytes(Vec<u8>),
    DataType(oparg::DataType),
    Struct(Fields),
    Variables(Variables),
}

/// What may be written is an output, unless its parameter turns out to be const.
fn group_of(tensors: &[TensorRef]) -> Group {
    if tensors.iter().any(|tensor| origin(tensor).writable) { Group::Output } else { Group::Input }
}

/// The tensor, for a launch in which the kernel's parameter says whether it is read or written.
fn undirected(tensor: &Bound<'_, PyAny>, label: &Label) -> PyResult<TensorRef> {
    let tensor = tensor.cast::<Tensor>().map_err(|_| label.must_be("an oparg.Tensor", tensor))?.get().stand_in;
    let own = *origin(&tensor);
    Ok(tensor_ref(*tensor.geometry(), Origin { waived: Waived { direction: true, ..own.waived }, ..own }))
}

impl Argument {
    pub(super) fn read(object: &Bound<'_, PyAny>, label: &Label) -> PyResult<Self> {
        Ok(if object.is_none() {
            Self::Absent
        } else if object.is_instance_of::<Tensor>() {
            Self::Tensor(undirected(object, label)?)
        } else if let Ok(scalar) = object.cast::<Scalar>() {
            Self::Scalar(scalar.get().stand_in)
        } else if let Some(number) = scalar(object, label)? {
            Self::Number(number)
        } else if is_list(object) {
            match object.get_item(0) {
                Ok(first) if first.is_instance_of::<Tensor>() => Self::Tensors(each(object, label, undirected)?),
                _ => each(object, label, int)
                    .map(Self::Ints)
                    .or_else(|_| each(object, label, float).map(Self::Floats))?,
            }
        } else if let Ok(fields) = object.cast::<PyDict>() {
            Self::Struct(add_fields(Fields::new(), fields, label, None)?)
        } else if let Ok(bytes) = object.cast::<PyBytes>() {
            Self::Bytes(bytes.as_bytes().into())
        } else if let Ok(dtype) = object.cast::<DType>() {
            Self::DataType(dtype.get().0)
        } else if let Ok(map) = object.cast::<TensorMap>() {
            Self::Map(map.get().0, map.get().1.clone())
        } else {
            let kinds = "one of the planner's own tensors, a number, a list of either, a dict, bytes or None";
            return Err(label.must_be(kinds, object));
        })
    }

    pub(super) fn group(&self) -> Group {
        match self {
            Self::Tensor(tensor) => group_of(&[*tensor]),
            Self::Tensors(list) => group_of(list),
            Self::Map(group, _) => *group,
            Self::Absent | Self::Scalar(_) | Self::Number(_) => Group::Input,
            _ => Group::Attr,
        }
    }

    pub(super) fn arg(&self) -> OpArg<'_> {
        match self {
            Self::Absent => OpArg::absent(Kind::Tensor),
            Self::Tensor(value) => OpArg::new(value),
            Self::Tensors(value) => OpArg::new(value.as_slice()),
            Self::Map(_, value) => OpArg::new(value),
            Self::Scalar(value) => OpArg::new(value),
            Self::Number(value) => OpArg::new(value),
            Self::Ints(value) => OpArg::new(value.as_slice()),
            Self::Floats(value) => OpArg::new(value.as_slice()),
            Self::Bytes(value) => OpArg::new(value),
            Self::DataType(value) => OpArg::new(value),
            Self::Struct(value) => OpArg::new(value),
            Self::Variables(value) => OpArg::new(value),
        }
    }

    pub(super) fn context(arguments: &[Self]) -> oparg::Result<OpArgContext<'_>> {
        let mut context = OpArgContext::default();
        arguments.iter().try_for_each(|argument| context.push(argument.group(), argument.arg()))?;
        Ok(context)
    }
}

/// Adds values by name. Each goes in `group`, or else in its own.
pub(super) fn add_fields(
    mut fields: Fields,
    values: &Bound<'_, PyDict>,
    label: &Label,
    group: Option<Group>,
) -> PyResult<Fields> {
    for (name, value) in values {
        let name: &str =
            name.extract().map_err(|_| label.type_error(format_args!("has the key {name:?}, which is no str")))?;
        let value = Argument::read(&value, label)?;
        fields = with_field(fields, name, group.unwrap_or(value.group()), value.arg());
    }
    Ok(fields)
}
