//! What `oparg.GraphBuilder` is made on.

use oparg::graph::internal::operation_from_json;
use oparg::graph::{GraphAttributes, GraphBuilder, Node, TensorAttributes, TensorValue, Uid};
use oparg::{DataType, bf16, f16};
use pyo3::prelude::*;

use crate::arrays::{Access, Arrays};
use crate::dtypes::{self, python_name};
use crate::errors::{Label, raise};
use crate::values::scalar;

const NAME: &str = "GraphBuilder";

/// A graph that is being built. Its tensors go by their uids.
#[pyclass(module = "oparg._native")]
pub(crate) struct Draft(GraphBuilder);

fn dtype_of(dtype: Option<&Bound<'_, PyAny>>, name: &'static str) -> PyResult<Option<DataType>> {
    dtype.map(|dtype| dtypes::read(dtype, &Label::new(NAME, name))).transpose()
}

impl Draft {
    fn tensor(&mut self, uid: i64) -> PyResult<&mut TensorAttributes> {
        self.0.tensor_mut(Uid(uid)).map_err(raise)
    }
}

/// A tensor's name, dims, strides and dtype, and whether it is virtual.
type Described = (String, Vec<i64>, Vec<i64>, Option<&'static str>, bool);

#[pymethods]
impl Draft {
    #[new]
    fn new(
        name: String,
        io: Option<&Bound<'_, PyAny>>,
        intermediate: Option<&Bound<'_, PyAny>>,
        compute: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        let attributes = GraphAttributes::new()
            .with_name(name)
            .with_io_dtype(dtype_of(io, "io_data_type")?)
            .with_intermediate_dtype(dtype_of(intermediate, "intermediate_data_type")?)
            .with_compute_dtype(dtype_of(compute, "compute_data_type")?);
        Ok(Self(GraphBuilder::new(attributes)))
    }

    /// A row-major tensor. With no dims, it is virtual, and gets them from the node that writes it.
    fn add_tensor(&mut self, dims: Option<Vec<i64>>, is_by_value: bool) -> i64 {
        let Some(dims) = dims else { return self.0.placeholder().0 };
        let mut tensor = TensorAttributes::new("", &dims);
        tensor.is_runtime_pass_by_value = is_by_value;
        self.0.tensor(tensor).0
    }

    /// By default a float is a float32, and an int an int32 if it fits.
    fn add_constant(&mut self, number: &Bound<'_, PyAny>, dtype: Option<&Bound<'_, PyAny>>) -> PyResult<i64> {
        let label = &Label::new(NAME, "value");
        let number =
            scalar(number, label)?.ok_or_else(|| label.must_be("one of this graph's tensors, or a number", number))?;
        let usual = match number.dtype() {
            DataType::F64 => DataType::F32,
            DataType::I64 if number.get::<i32>().is_ok() => DataType::I32,
            other => other,
        };
        let value = match dtype_of(dtype, "data_type")?.unwrap_or(usual) {
            DataType::F32 => number.get::<f32>().map(TensorValue::from),
            DataType::F64 => number.get::<f64>().map(TensorValue::from),
            DataType::F16 => number.get::<f16>().map(TensorValue::from),
            DataType::BF16 => number.get::<bf16>().map(TensorValue::from),
            DataType::I32 => number.get::<i32>().map(TensorValue::from),
            DataType::I64 => number.get::<i64>().map(TensorValue::from),
            DataType::Bool => number.get::<bool>().map(TensorValue::from),
            other => return Err(label.type_error(format_args!("cannot be a constant of {other}"))),
        };
        Ok(self.0.constant("", value.map_err(|error| label.raise(error))?).0)
    }

    /// Adds a node, whose `fields` are a JSON object. Gives its outputs, each with the name of its field.
    fn add_node(
        &mut self,
        kind: &str,
        fields: &str,
        name: String,
        compute: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Vec<(&'static str, i64)>> {
        let mut node = Node::new(operation_from_json(kind, fields).map_err(raise)?).with_name(name);
        node.compute_dtype = dtype_of(compute, "compute_data_type")?;
        Ok(self.0.add_node(node).map_err(raise)?.operation.outputs().map(|(field, uid)| (field, uid.0)).collect())
    }

    fn describe(&mut self, uid: i64) -> PyResult<Described> {
        let TensorAttributes { name, dims, strides, dtype, is_virtual, .. } = self.tensor(uid)?.clone();
        Ok((name, dims, strides, dtype.map(python_name), is_virtual))
    }

    /// Changes what is given. New dims make it row-major.
    #[pyo3(signature = (uid, *, name = None, dims = None, strides = None, dtype = None, is_virtual = None, ragged_offset = None))]
    #[expect(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn change(
        &mut self,
        uid: i64,
        name: Option<String>,
        dims: Option<Vec<i64>>,
        strides: Option<Vec<i64>>,
        dtype: Option<&Bound<'_, PyAny>>,
        is_virtual: Option<bool>,
        ragged_offset: Option<i64>,
    ) -> PyResult<()> {
        let (dtype, tensor) = (dtype_of(dtype, "data_type")?, self.tensor(uid)?);
        if let Some(dims) = dims.filter(|dims| *dims != tensor.dims) {
            let TensorAttributes { dims, strides, .. } = TensorAttributes::new("", &dims);
            (tensor.dims, tensor.strides) = (dims, strides);
        }
        tensor.name = name.unwrap_or(std::mem::take(&mut tensor.name));
        tensor.strides = strides.unwrap_or(std::mem::take(&mut tensor.strides));
        tensor.dtype = dtype.or(tensor.dtype);
        tensor.is_virtual = is_virtual.unwrap_or(tensor.is_virtual);
        tensor.ragged_offset = ragged_offset.map(Uid).or(tensor.ragged_offset);
        Ok(())
    }

    /// The graph so far, validated.
    fn to_flatbuffer(&self) -> PyResult<Vec<u8>> {
        self.0.clone().finish().and_then(|graph| graph.to_flatbuffer()).map_err(raise)
    }
}

/// An array's dims, strides and dtype.
#[pyfunction]
#[pyo3(signature = (array, /))]
pub(crate) fn describe_array(array: &Bound<'_, PyAny>) -> PyResult<(Vec<usize>, Vec<usize>, &'static str)> {
    let mut arrays = Arrays::default();
    let at = arrays.import(array, &Label::new("tensor_like", "array"), Access::Locate)?;
    let tensor = &arrays.tensors()[at];
    Ok((tensor.dims().into(), tensor.strides().into(), python_name(tensor.dtype())))
}
