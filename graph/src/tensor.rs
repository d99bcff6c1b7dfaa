use std::fmt;

use oparg_tensor::{DataType, Error, Geometry, MAX_RANK, Result, bf16, f16};
use smallvec::SmallVec;

use crate::text::name_suffix;

pub(crate) type Dims = SmallVec<[i64; MAX_RANK]>;

/// The number by which nodes refer to a tensor. Any value is allowed, 0 included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Uid(pub i64);

impl fmt::Display for Uid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The value of a one-element tensor, held as hipDNN's files hold it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum TensorValue {
    /// For `f32`.
    F32(f32),
    /// For `f16`, widened.
    F16(f32),
    /// For `bf16`, widened.
    BF16(f32),
    /// The bits of an `i8`, a `u8` or a signed fp8 type.
    Byte(u8),
    /// For `i32`.
    I32(i32),
    /// For `f64`.
    F64(f64),
    /// For `i64`.
    I64(i64),
    /// For `bool`.
    Bool(bool),
}

impl TensorValue {
    /// The dtypes of the tensors that can hold this value.
    pub(crate) fn dtypes(self) -> &'static [DataType] {
        use DataType::*;
        match self {
            Self::F32(_) => &[F32],
            Self::F16(_) => &[F16],
            Self::BF16(_) => &[BF16],
            Self::Byte(_) => &[U8, I8, F8E4M3, F8E5M2, F8E4M3Fnuz, F8E5M2Fnuz],
            Self::I32(_) => &[I32],
            Self::F64(_) => &[F64],
            Self::I64(_) => &[I64],
            Self::Bool(_) => &[Bool],
        }
    }

    /// Its dtype, where only one is possible.
    pub(crate) fn dtype(self) -> Option<DataType> {
        if let [dtype] = self.dtypes() { Some(*dtype) } else { None }
    }
}

macro_rules! values_from {
    ($($rust:ty => $variant:ident),*) => {$(
        impl From<$rust> for TensorValue {
            fn from(value: $rust) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

values_from!(f32 => F32, f16 => F16, bf16 => BF16, i32 => I32, f64 => F64, i64 => I64, bool => Bool);

impl fmt::Display for TensorValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::F32(value) | Self::F16(value) | Self::BF16(value) => write!(f, "{value:?}"),
            Self::Byte(bits) => write!(f, "{bits:#04x}"),
            Self::I32(value) => value.fmt(f),
            Self::F64(value) => write!(f, "{value:?}"),
            Self::I64(value) => value.fmt(f),
            Self::Bool(value) => value.fmt(f),
        }
    }
}

/// All that a graph says about one tensor.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TensorAttributes {
    /// Unique within the graph.
    pub uid: Uid,
    /// May be empty or repeated.
    pub name: String,
    /// Where unset, validation takes the graph's intermediate or I/O dtype.
    pub dtype: Option<DataType>,
    /// In logical order, whatever the layout.
    pub dims: Vec<i64>,
    /// In elements.
    pub strides: Vec<i64>,
    /// Whether it only passes between nodes, so that the caller neither gives nor sees it.
    pub is_virtual: bool,
    /// The value of a constant.
    pub value: Option<TensorValue>,
    /// Whether it is a scalar that the caller may give anew for each run.
    pub is_runtime_pass_by_value: bool,
    /// The tensor that holds the offset at which each batch entry starts.
    pub ragged_offset: Option<Uid>,
    /// What those offsets are multiplied by, to count elements.
    pub ragged_offset_multiplier: i64,
    /// What its address is a multiple of, in bytes.
    pub alignment: i64,
}

impl Default for TensorAttributes {
    fn default() -> Self {
        Self {
            uid: Uid(0),
            name: String::new(),
            dtype: None,
            dims: Vec::new(),
            strides: Vec::new(),
            is_virtual: false,
            value: None,
            is_runtime_pass_by_value: false,
            ragged_offset: None,
            ragged_offset_multiplier: 1,
            alignment: Self::DEFAULT_ALIGNMENT,
        }
    }
}

impl TensorAttributes {
    pub(crate) const DEFAULT_ALIGNMENT: i64 = 16;

    /// A row-major tensor with uid 0 and no dtype.
    pub fn new(name: impl Into<String>, dims: &[i64]) -> Self {
        Self { name: name.into(), dims: dims.to_vec(), strides: packed_strides(dims, &[]), ..Self::default() }
    }

    /// A tensor with the dtype, dims and strides of `geometry`.
    pub fn like(name: impl Into<String>, geometry: &Geometry) -> Self {
        let signed = |sizes: &[usize]| sizes.iter().map(|&size| size as i64).collect::<Vec<_>>();
        Self::new(name, &signed(geometry.dims())).with_strides(&signed(geometry.strides())).with_dtype(geometry.dtype())
    }

    /// A one-element tensor that holds `value`, and has its dtype.
    pub fn constant(name: impl Into<String>, value: impl Into<TensorValue>) -> Self {
        let value = value.into();
        Self { value: Some(value), dtype: value.dtype(), ..Self::new(name, &[1]) }
    }

    /// Sets [`uid`](Self::uid).
    #[must_use]
    pub fn with_uid(self, uid: Uid) -> Self {
        Self { uid, ..self }
    }

    /// Sets [`dtype`](Self::dtype).
    #[must_use]
    pub fn with_dtype(self, dtype: DataType) -> Self {
        Self { dtype: Some(dtype), ..self }
    }

    /// Sets [`strides`](Self::strides).
    #[must_use]
    pub fn with_strides(self, strides: &[i64]) -> Self {
        Self { strides: strides.to_vec(), ..self }
    }

    /// Sets [`is_virtual`](Self::is_virtual).
    #[must_use]
    pub fn with_virtual(self, is_virtual: bool) -> Self {
        Self { is_virtual, ..self }
    }

    /// Its dtype, dims and strides, if they are set and describe a tensor.
    pub fn geometry(&self) -> Result<Geometry> {
        let unset = || Error::invalid("its dtype is unset, and the graph has no default for it");
        self.geometry_as(self.dtype.ok_or_else(unset)?)
    }

    pub(crate) fn geometry_as(&self, dtype: DataType) -> Result<Geometry> {
        let dims = &self.dims;
        let strides = &self.strides;
        let refuse = |message| Err(Error::invalid(message));
        if !(1..=MAX_RANK).contains(&dims.len()) {
            return refuse(format!("its rank must be from 1 to {MAX_RANK}, but is {}", dims.len()));
        }
        if strides.len() != dims.len() {
            return refuse(format!("dims {dims:?} need {} strides, but there are {}", dims.len(), strides.len()));
        }
        if dims.iter().any(|&dim| dim < 1) {
            return refuse(format!("dims must be positive, but are {dims:?}"));
        }
        if strides.iter().any(|&stride| stride < 0) {
            return refuse(format!("strides must not be negative, but are {strides:?}"));
        }
        let unsigned = |sizes: &[i64]| sizes.iter().map(|&size| size as usize).collect::<SmallVec<[_; MAX_RANK]>>();
        Geometry::strided(dtype, &unsigned(dims), &unsigned(strides))
    }

    /// How errors name it.
    pub(crate) fn label(&self) -> impl fmt::Display {
        fmt::from_fn(|f| write!(f, "tensor {}{}", self.uid, name_suffix(&self.name)))
    }
}

impl fmt::Display for TensorAttributes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} {:?}", self.label(), self.dtype.map_or("unset", DataType::name), self.dims)?;
        if self.strides != packed_strides(&self.dims, &[]) {
            write!(f, " with strides {:?}", self.strides)?;
        }
        if let Some(value) = self.value {
            write!(f, " = {value}")?;
        }
        if let Some(offsets) = self.ragged_offset {
            write!(f, ", ragged by tensor {offsets}")?;
            if self.ragged_offset_multiplier != 1 {
                write!(f, " times {}", self.ragged_offset_multiplier)?;
            }
        }
        if self.is_virtual { f.write_str(", virtual") } else { Ok(()) }
    }
}

/// Strides with no gaps that order the dims as `model` does, or row-major if it has another rank or repeats a dim.
pub(crate) fn packed_strides(dims: &[i64], model: &[i64]) -> Vec<i64> {
    let mut innermost_first: Vec<usize> = (0..dims.len()).rev().collect();
    if model.len() == dims.len() && !model.contains(&0) {
        innermost_first.sort_by_key(|&axis| model[axis]);
    }
    let mut strides = vec![0; dims.len()];
    let mut stride: i64 = 1;
    for axis in innermost_first {
        strides[axis] = stride;
        stride = stride.saturating_mul(dims[axis]);
    }
    strides
}
