//! A signature that has passed every rule.

use std::fmt;

use oparg_tensor::DataType;

use super::error::Value::Name;
use super::{Layout, MAX_OPS, MAX_SCALARS, MAX_TENSORS, Op, Quantization, ScalarSpec, SignatureError};

/// All that a signature says of one tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct TensorSpec<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its dtype.
    pub dtype: DataType,
    /// Its rank, or 0 where nothing implies one.
    pub rank: usize,
    /// Its layout, or [`Layout::Auto`] where nothing implies one.
    pub layout: Layout,
    /// Its scales, if it is quantized.
    pub quantization: Option<Quantization<'a>>,
}

/// A checked signature: its tensors, scalars and ops, each in index order.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Resolved<'a> {
    tensors: [TensorSpec<'a>; MAX_TENSORS],
    scalars: [ScalarSpec<'a>; MAX_SCALARS],
    ops: [Op<'a>; MAX_OPS],
    tensor_count: usize,
    scalar_count: usize,
    op_count: usize,
}

impl<'a> Resolved<'a> {
    pub(super) const fn without_tensors(ops: &[Op<'a>], scalars: &[ScalarSpec<'a>]) -> Self {
        let unused = TensorSpec { name: "", dtype: DataType::F32, rank: 0, layout: Layout::Auto, quantization: None };
        let mut resolved = Self {
            tensors: [unused; MAX_TENSORS],
            scalars: [ScalarSpec::new(""); MAX_SCALARS],
            ops: [Op::relu("", ""); MAX_OPS],
            tensor_count: 0,
            scalar_count: scalars.len(),
            op_count: ops.len(),
        };
        resolved.scalars.split_at_mut(scalars.len()).0.copy_from_slice(scalars);
        resolved.ops.split_at_mut(ops.len()).0.copy_from_slice(ops);
        resolved
    }

    pub(super) const fn push(&mut self, tensor: TensorSpec<'a>) {
        self.tensors[self.tensor_count] = tensor;
        self.tensor_count += 1;
    }

    /// The tensors: those of the ops as first seen, then those that overrides add.
    pub const fn tensors(&self) -> &[TensorSpec<'a>] {
        self.tensors.split_at(self.tensor_count).0
    }

    /// The scalars, as declared.
    pub const fn scalars(&self) -> &[ScalarSpec<'a>] {
        self.scalars.split_at(self.scalar_count).0
    }

    /// The ops, in the order that they run.
    pub const fn ops(&self) -> &[Op<'a>] {
        self.ops.split_at(self.op_count).0
    }

    /// The tensor of this name.
    ///
    /// # Panics
    /// If there is none. In a `const` item, that fails the build.
    #[track_caller]
    pub const fn tensor(&self, name: &str) -> TensorSpec<'a> {
        self.tensors[self.tensor_index(name)]
    }

    /// The index of the tensor of this name.
    ///
    /// # Panics
    /// If there is none. In a `const` item, that fails the build.
    #[track_caller]
    pub const fn tensor_index(&self, name: &str) -> usize {
        match self.find_tensor_index(name) {
            Some(index) => index,
            None => SignatureError::new("there is no tensor {}", &[Name(name)]).raise(),
        }
    }

    /// The scalar of this name.
    ///
    /// # Panics
    /// If there is none. In a `const` item, that fails the build.
    #[track_caller]
    pub const fn scalar(&self, name: &str) -> ScalarSpec<'a> {
        self.scalars[self.scalar_index(name)]
    }

    /// The index of the scalar of this name.
    ///
    /// # Panics
    /// If there is none. In a `const` item, that fails the build.
    #[track_caller]
    pub const fn scalar_index(&self, name: &str) -> usize {
        match self.find_scalar_index(name) {
            Some(index) => index,
            None => SignatureError::new("there is no scalar {}", &[Name(name)]).raise(),
        }
    }

    /// The tensor of this name, if there is one.
    pub const fn find_tensor(&self, name: &str) -> Option<TensorSpec<'a>> {
        if let Some(index) = self.find_tensor_index(name) { Some(self.tensors[index]) } else { None }
    }

    /// The index of the tensor of this name, if there is one.
    pub const fn find_tensor_index(&self, name: &str) -> Option<usize> {
        position!(self.tensors(), name)
    }

    /// The scalar of this name, if there is one.
    pub const fn find_scalar(&self, name: &str) -> Option<ScalarSpec<'a>> {
        if let Some(index) = self.find_scalar_index(name) { Some(self.scalars[index]) } else { None }
    }

    /// The index of the scalar of this name, if there is one.
    pub const fn find_scalar_index(&self, name: &str) -> Option<usize> {
        position!(self.scalars(), name)
    }
}

impl fmt::Debug for Resolved<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Resolved")
            .field("tensors", &self.tensors())
            .field("scalars", &self.scalars())
            .field("ops", &self.ops())
            .finish()
    }
}
