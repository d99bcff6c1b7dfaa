use oparg_tensor::DataType;

/// A graph's name, and the dtypes that its nodes and tensors take where they have none of their own.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GraphAttributes {
    pub(crate) name: String,
    pub(crate) compute_dtype: Option<DataType>,
    pub(crate) intermediate_dtype: Option<DataType>,
    pub(crate) io_dtype: Option<DataType>,
}

impl GraphAttributes {
    /// An empty name and no dtypes.
    pub fn new() -> Self {
        Self::default()
    }

    /// The graph's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The dtype of the nodes' arithmetic.
    pub fn compute_dtype(&self) -> Option<DataType> {
        self.compute_dtype
    }

    /// The dtype of virtual tensors.
    pub fn intermediate_dtype(&self) -> Option<DataType> {
        self.intermediate_dtype
    }

    /// The dtype of all other tensors.
    pub fn io_dtype(&self) -> Option<DataType> {
        self.io_dtype
    }

    /// Sets [`name`](Self::name).
    #[must_use]
    pub fn with_name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Sets [`compute_dtype`](Self::compute_dtype).
    #[must_use]
    pub fn with_compute_dtype(self, dtype: impl Into<Option<DataType>>) -> Self {
        Self { compute_dtype: dtype.into(), ..self }
    }

    /// Sets [`intermediate_dtype`](Self::intermediate_dtype).
    #[must_use]
    pub fn with_intermediate_dtype(self, dtype: impl Into<Option<DataType>>) -> Self {
        Self { intermediate_dtype: dtype.into(), ..self }
    }

    /// Sets [`io_dtype`](Self::io_dtype).
    #[must_use]
    pub fn with_io_dtype(self, dtype: impl Into<Option<DataType>>) -> Self {
        Self { io_dtype: dtype.into(), ..self }
    }

    /// Takes `other`'s name if ours is empty, and each of its dtypes where ours is unset.
    #[must_use]
    pub fn fill_missing(self, other: &Self) -> Self {
        Self {
            name: if self.name.is_empty() { other.name.clone() } else { self.name },
            compute_dtype: self.compute_dtype.or(other.compute_dtype),
            intermediate_dtype: self.intermediate_dtype.or(other.intermediate_dtype),
            io_dtype: self.io_dtype.or(other.io_dtype),
        }
    }
}
