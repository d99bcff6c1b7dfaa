//! A signature as it is written.

use oparg_tensor::DataType;

use super::Op;

/// The order of a tensor's elements in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Layout {
    /// Unknown: nothing implies a layout.
    Auto,
    /// The last dim is contiguous.
    RowMajor,
    /// The last dim but one is contiguous.
    ColumnMajor,
}

impl Layout {
    pub(super) const fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::RowMajor => "row-major",
            Self::ColumnMajor => "column-major",
        }
    }
}

/// How a tensor is quantized: each group of elements along K shares one element of a scale tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Quantization<'a> {
    /// The scale tensor's name.
    pub scale: &'a str,
    /// The scale tensor's dtype.
    pub scale_dtype: DataType,
    /// How many elements share a scale.
    pub group_size: usize,
}

impl<'a> Quantization<'a> {
    /// Groups of 128, with f32 scales in the tensor named `scale`.
    pub const fn new(scale: &'a str) -> Self {
        Self { scale, scale_dtype: DataType::F32, group_size: 128 }
    }

    /// Sets the scale tensor's dtype.
    #[must_use]
    pub const fn scale_dtype(self, scale_dtype: DataType) -> Self {
        Self { scale_dtype, ..self }
    }

    /// Sets how many elements share a scale.
    #[must_use]
    pub const fn group_size(self, group_size: usize) -> Self {
        Self { group_size, ..self }
    }
}

/// Properties of one tensor that replace what the ops imply. They do not spread to other tensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Override<'a> {
    pub(super) name: &'a str,
    pub(super) dtype: Option<DataType>,
    pub(super) rank: Option<usize>,
    pub(super) layout: Option<Layout>,
    pub(super) quantization: Option<Quantization<'a>>,
}

impl<'a> Override<'a> {
    /// An override that changes nothing yet. A name that no op uses adds a tensor.
    pub const fn new(name: &'a str) -> Self {
        Self { name, dtype: None, rank: None, layout: None, quantization: None }
    }

    /// Gives the tensor its own dtype.
    #[must_use]
    pub const fn dtype(self, dtype: DataType) -> Self {
        Self { dtype: Some(dtype), ..self }
    }

    /// Replaces the rank.
    #[must_use]
    pub const fn rank(self, rank: usize) -> Self {
        Self { rank: Some(rank), ..self }
    }

    /// Replaces the layout.
    #[must_use]
    pub const fn layout(self, layout: Layout) -> Self {
        Self { layout: Some(layout), ..self }
    }

    /// Makes the tensor quantized, and adds its scale tensor.
    #[must_use]
    pub const fn quantized(self, quantization: Quantization<'a>) -> Self {
        Self { quantization: Some(quantization), ..self }
    }
}

/// A number that is given by name on each call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct ScalarSpec<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its dtype.
    pub dtype: DataType,
}

impl<'a> ScalarSpec<'a> {
    /// An f32 scalar.
    pub const fn new(name: &'a str) -> Self {
        Self { name, dtype: DataType::F32 }
    }

    /// Sets the dtype.
    #[must_use]
    pub const fn dtype(self, dtype: DataType) -> Self {
        Self { dtype, ..self }
    }
}

/// A small fused computation, as written. What it resolves to borrows the names (`'a`), and not the lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Signature<'lists, 'a> {
    pub(super) dtype: Option<DataType>,
    pub(super) overrides: &'lists [Override<'a>],
    pub(super) scalars: &'lists [ScalarSpec<'a>],
    pub(super) ops: &'lists [Op<'a>],
}

impl<'lists, 'a> Signature<'lists, 'a> {
    /// These ops, in the order that they run.
    pub const fn new(ops: &'lists [Op<'a>]) -> Self {
        Self { dtype: None, overrides: &[], scalars: &[], ops }
    }

    /// Sets the dtype of every tensor that has none of its own.
    #[must_use]
    pub const fn dtype(self, dtype: DataType) -> Self {
        Self { dtype: Some(dtype), ..self }
    }

    /// Sets the overrides, at most one for each tensor.
    #[must_use]
    pub const fn overrides(self, overrides: &'lists [Override<'a>]) -> Self {
        Self { overrides, ..self }
    }

    /// Declares the scalars.
    #[must_use]
    pub const fn scalars(self, scalars: &'lists [ScalarSpec<'a>]) -> Self {
        Self { scalars, ..self }
    }
}
