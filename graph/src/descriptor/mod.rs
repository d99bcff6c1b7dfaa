//! hipDNN's backend descriptors for tensors and custom ops: set attributes, finalize, then read.
//!
//! ```
//! use oparg_graph::descriptor::{Attribute, Descriptor, Elements, Status};
//! use oparg_tensor::DataType;
//!
//! let mut x = Descriptor::tensor();
//! x.set_attribute(Attribute::TensorDimensions, Elements::Int64(&[2, 3]))?;
//! x.set_attribute(Attribute::TensorStrides, Elements::Int64(&[3, 1]))?;
//! assert_eq!(x.finalize().unwrap_err().status(), Status::BadParam);
//!
//! x.set_attribute(Attribute::TensorDataType, Elements::DataType(&[DataType::F32]))?;
//! x.finalize()?;
//! assert_eq!(x.as_tensor()?.dims, [2, 3]);
//! # Ok::<(), oparg_tensor::Error>(())
//! ```

mod attribute;
mod error;
mod operation;
mod tensor;

use std::fmt;
use std::sync::Arc;

pub use self::attribute::{Attribute, Buffer, Elements};
pub use self::error::{DescriptorError, Status};
use self::error::{Result, refuse};
pub use self::operation::GraphOperation;
use self::tensor::Tensor;
use crate::TensorAttributes;

#[derive(Clone, Debug)]
enum Object {
    Tensor(Arc<Tensor>),
    Operation(Arc<GraphOperation>),
}

/// What a [`Descriptor`] describes. `as i32` gives the number of hipDNN's descriptor type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(i32)]
pub enum DescriptorKind {
    /// From [`Descriptor::tensor`].
    Tensor = 14,
    /// From [`Descriptor::custom_op`].
    CustomOp = 29,
}

/// A handle to a tensor or an operation. Clones of a finalized one share it; clones of any other are independent.
#[derive(Clone, Debug)]
pub struct Descriptor {
    object: Object,
    is_finalized: bool,
}

impl Descriptor {
    /// A tensor with nothing set.
    pub fn tensor() -> Self {
        Self { object: Object::Tensor(Arc::default()), is_finalized: false }
    }

    /// A custom op with nothing set.
    pub fn custom_op() -> Self {
        Self { object: Object::Operation(Arc::new(GraphOperation::custom())), is_finalized: false }
    }

    /// What it describes, whether or not it is finalized.
    pub fn kind(&self) -> DescriptorKind {
        match self.object {
            Object::Tensor(_) => DescriptorKind::Tensor,
            Object::Operation(_) => DescriptorKind::CustomOp,
        }
    }

    /// Sets one attribute, or fails and changes nothing. `None` stands for C's null pointer, and is refused.
    pub fn set_attribute<'a>(&mut self, attribute: Attribute, elements: impl Into<Option<Elements<'a>>>) -> Result<()> {
        let given = attribute::Given(elements.into());
        match &mut self.object {
            _ if self.is_finalized => refuse(Status::NotInitialized, "a finalized descriptor cannot be changed"),
            Object::Tensor(tensor) => Arc::make_mut(tensor).set(attribute, given),
            Object::Operation(operation) => Arc::make_mut(operation).set(attribute, given),
        }
        .map_err(|error| error.context("set", attribute))
    }

    /// Checks that nothing is missing, and ends setting. After a failure, attributes can still be set.
    pub fn finalize(&mut self) -> Result<()> {
        match &self.object {
            Object::Tensor(tensor) => tensor.check()?,
            Object::Operation(operation) => operation.check()?,
        }
        self.is_finalized = true;
        Ok(())
    }

    /// Whether [`finalize`](Self::finalize) has succeeded.
    pub fn is_finalized(&self) -> bool {
        self.is_finalized
    }

    /// Copies an attribute to the start of `buffer`, and the number of its elements to `count`.
    ///
    /// An empty buffer asks for the count alone. Strings count their NUL; byte arrays have none.
    pub fn get_attribute(&self, attribute: Attribute, buffer: Buffer<'_>, count: Option<&mut usize>) -> Result<()> {
        let reply = attribute::Reply { buffer, count };
        match &self.object {
            _ if !self.is_finalized => refuse(Status::NotInitialized, "finalize the descriptor before reading it"),
            Object::Tensor(tensor) => tensor.get(attribute, reply),
            Object::Operation(operation) => operation.get(attribute, reply),
        }
        .map_err(|error| error.context("get", attribute))
    }

    /// Whether both are finalized handles to one shared object.
    pub fn is_same(&self, other: &Self) -> bool {
        let shared = match (&self.object, &other.object) {
            (Object::Tensor(ours), Object::Tensor(theirs)) => Arc::ptr_eq(ours, theirs),
            (Object::Operation(ours), Object::Operation(theirs)) => Arc::ptr_eq(ours, theirs),
            _ => false,
        };
        shared && self.is_finalized && other.is_finalized
    }

    /// A finalized tensor descriptor, as a graph holds it.
    pub fn as_tensor(&self) -> Result<&TensorAttributes> {
        self.finalized_tensor().map(|tensor| &tensor.attributes)
    }

    /// A finalized operation descriptor, as a part of a graph.
    pub fn as_operation(&self) -> Result<&GraphOperation> {
        match &self.object {
            Object::Tensor(_) => refuse(Status::NotSupported, "a tensor descriptor is not a graph operation"),
            _ if !self.is_finalized => refuse(Status::BadParamNotFinalized, "the operation is not finalized"),
            Object::Operation(operation) => Ok(operation),
        }
    }

    fn finalized_tensor(&self) -> Result<&Arc<Tensor>> {
        match &self.object {
            Object::Operation(_) => refuse(Status::BadParam, "a tensor descriptor is needed, but this is an operation"),
            Object::Tensor(tensor) if self.is_finalized => Ok(tensor),
            Object::Tensor(tensor) => {
                refuse(Status::BadParamNotFinalized, format!("{} is not finalized", tensor.attributes.label()))
            }
        }
    }

    fn sharing(tensor: &Arc<Tensor>) -> Self {
        Self { object: Object::Tensor(tensor.clone()), is_finalized: true }
    }
}

/// Its kind and what has been set so far, whether or not it is finalized.
impl fmt::Display for Descriptor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.object {
            Object::Tensor(tensor) => write!(f, "{}", tensor.attributes)?,
            Object::Operation(operation) => write!(f, "{operation}")?,
        }
        if self.is_finalized { Ok(()) } else { f.write_str(" (not finalized)") }
    }
}
