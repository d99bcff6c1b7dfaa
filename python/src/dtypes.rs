//! Dtypes as DLPack numbers them, and as PyTorch and NumPy name them.

use dlpack_ffi::{DLDataType, DLDataTypeCode as Code};
use oparg::DataType;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyType};

use crate::errors::Label;

/// The commonest come first.
const DTYPES: [(DataType, Code, &str); 22] = [
    (DataType::F32, Code::kDLFloat, "float32"),
    (DataType::BF16, Code::kDLBfloat, "bfloat16"),
    (DataType::F16, Code::kDLFloat, "float16"),
    (DataType::I64, Code::kDLInt, "int64"),
    (DataType::I32, Code::kDLInt, "int32"),
    (DataType::Bool, Code::kDLBool, "bool"),
    (DataType::U8, Code::kDLUInt, "uint8"),
    (DataType::F64, Code::kDLFloat, "float64"),
    (DataType::I8, Code::kDLInt, "int8"),
    (DataType::I16, Code::kDLInt, "int16"),
    (DataType::U16, Code::kDLUInt, "uint16"),
    (DataType::U32, Code::kDLUInt, "uint32"),
    (DataType::U64, Code::kDLUInt, "uint64"),
    (DataType::F8E4M3, Code::kDLFloat8_e4m3fn, "float8_e4m3fn"),
    (DataType::F8E5M2, Code::kDLFloat8_e5m2, "float8_e5m2"),
    (DataType::F8E4M3Fnuz, Code::kDLFloat8_e4m3fnuz, "float8_e4m3fnuz"),
    (DataType::F8E5M2Fnuz, Code::kDLFloat8_e5m2fnuz, "float8_e5m2fnuz"),
    (DataType::F8E8M0, Code::kDLFloat8_e8m0fnu, "float8_e8m0fnu"),
    (DataType::F6E2M3, Code::kDLFloat6_e2m3fn, "float6_e2m3fn"),
    (DataType::F6E3M2, Code::kDLFloat6_e3m2fn, "float6_e3m2fn"),
    (DataType::F4E2M1, Code::kDLFloat4_e2m1fn, FP4_PAIRS),
    (DataType::I4, Code::kDLInt, "int4"),
];

/// PyTorch's fp4 has two values in each element, so its last dim is half of ours.
pub(crate) const FP4_PAIRS: &str = "float4_e2m1fn_x2";

/// The dtype of one lane.
#[inline]
pub(crate) fn from_dlpack(DLDataType { code, bits, .. }: DLDataType) -> Option<DataType> {
    let found = DTYPES.iter().find(|(dtype, own, _)| own.0 == u32::from(code) && dtype.bits() == usize::from(bits));
    found.map(|&(dtype, ..)| dtype)
}

#[cold]
pub(crate) fn refuse(label: &Label, DLDataType { code, bits, lanes }: DLDataType) -> PyErr {
    if Code(code.into()) == Code::kDLComplex {
        return label.type_error(format_args!("is complex{bits}, but oparg has no complex dtypes"));
    }
    label.type_error(format_args!("has a dtype that oparg lacks: DLPack's code {code}, {bits} bits, {lanes} lanes"))
}

/// Its attribute in the modules `torch` and `numpy`, where they have it.
pub(crate) fn python_name(dtype: DataType) -> &'static str {
    DTYPES.iter().find(|&&(own, ..)| own == dtype).map_or(dtype.name(), |&(.., name)| name)
}

/// Each dtype's own name, and its name in Python.
#[pyfunction]
pub(crate) fn dtype_names() -> Vec<(&'static str, &'static str)> {
    DTYPES.iter().map(|&(dtype, _, name)| (dtype.name(), name)).collect()
}

/// Reads a dtype of PyTorch or NumPy, a scalar type such as `float` or `numpy.int8`, or a name.
pub(crate) fn read(object: &Bound<'_, PyAny>, label: &Label) -> PyResult<DataType> {
    let text = object.cast::<PyType>().map_or_else(|_| object.str(), |class| class.name())?;
    let name = match text.to_str()? {
        "float" => "float64",
        "int" => "int64",
        name => name.strip_prefix("torch.").unwrap_or(name),
    };
    match named(name) {
        Some(dtype) => Ok(dtype),
        None => Err(label.type_error(format_args!("must be a dtype that oparg has, but is {}", object.repr()?))),
    }
}

/// The dtype that has this name, in oparg or in Python.
pub(crate) fn named(name: &str) -> Option<DataType> {
    DTYPES.iter().find(|&&(dtype, _, own)| own == name || dtype.name() == name).map(|&(dtype, ..)| dtype)
}

/// A dtype as a planner sees it. It equals PyTorch's, NumPy's and its name, and can be made from any of them.
#[pyclass(frozen, module = "oparg")]
pub(crate) struct DType(pub(crate) DataType);

#[pymethods]
impl DType {
    #[new]
    fn new(dtype: &Bound<'_, PyAny>) -> PyResult<Self> {
        read(dtype, &Label::new("DType", "dtype")).map(Self)
    }

    /// Its name in PyTorch and NumPy, such as `float32`.
    #[getter]
    fn name(&self) -> &'static str {
        python_name(self.0)
    }

    /// The bytes of an element, rounded up.
    #[getter]
    fn itemsize(&self) -> usize {
        self.0.bytes(1)
    }

    #[getter]
    fn is_floating_point(&self) -> bool {
        self.0.is_float()
    }

    fn __eq__(&self, other: &Bound<'_, PyAny>) -> bool {
        Self::new(other).is_ok_and(|other| other.0 == self.0)
    }

    fn __hash__(&self, py: Python<'_>) -> PyResult<isize> {
        PyString::new(py, self.name()).hash()
    }

    fn __repr__(&self) -> &'static str {
        self.name()
    }
}
