//! The 23 node types, and the enums that they hold.
//!
//! Each has a constructor that takes what it cannot do without, and a setter for every field.

mod attention;
mod batchnorm;
mod block_scale;
mod custom;
pub(crate) mod describe;
mod experts;
mod matmul;
pub(crate) mod modes;
mod norm;
mod pointwise;
mod reduction;
mod window;

use std::fmt;

use oparg_tensor::{DataType, Error, Result};

pub use attention::{Sdpa, SdpaBackward};
pub use batchnorm::{Batchnorm, BatchnormBackward, BatchnormInference, BatchnormInferenceVariance};
pub use block_scale::{BlockScaleDequantize, BlockScaleQuantize};
pub use custom::CustomOp;
pub use experts::{MoeGroupedMatmul, MoeGroupedMatmulBwd};
pub use matmul::Matmul;
pub use modes::{
    AttentionImplementation, ConvMode, DiagonalAlignment, MoeGroupedMatmulMode, NormPhase, PaddingMode, PointwiseMode,
    ReductionMode, ResampleMode,
};
pub use norm::{Layernorm, LayernormBackward, RmsNorm, RmsNormBackward};
pub use pointwise::Pointwise;
pub use reduction::Reduction;
pub use window::{ConvolutionBwd, ConvolutionFwd, ConvolutionWrw, ResampleBwd, ResampleFwd};

use self::describe::{Described, Description, Field, Role, Value};
use crate::Uid;
use crate::text::name_suffix;
use crate::validate::Operands;

/// What a node type asks of its tensors.
pub(crate) trait Rules: Described {
    /// Checks dims and dtypes, and gives dims to the outputs that have none.
    fn check(&self, operands: &mut Operands) -> Result<()>;

    /// Gives the settings that a builder's user left unset their usual values.
    fn complete(&mut self, _operands: &Operands) {}
}

macro_rules! operations {
    ($($name:ident),* $(,)?) => {
        /// What a node computes, and from which tensors.
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        pub enum Operation {
            $(#[doc = concat!("A [`", stringify!($name), "`].")] $name(Box<$name>),)*
        }

        impl Operation {
            /// Each type's description, and a way to make one with no field set.
            pub(crate) const TYPES: &'static [(&'static Description, fn() -> Self)] =
                &[$(($name::DESCRIPTION, || $name::default().into())),*];

            pub(crate) fn rules(&self) -> &dyn Rules {
                match self { $(Self::$name(node) => &**node,)* }
            }

            pub(crate) fn rules_mut(&mut self) -> &mut dyn Rules {
                match self { $(Self::$name(node) => &mut **node,)* }
            }
        }

        $(
            impl From<$name> for Operation {
                fn from(node: $name) -> Self {
                    Self::$name(Box::new(node))
                }
            }

            impl TryFrom<Operation> for $name {
                type Error = Error;

                fn try_from(operation: Operation) -> Result<Self> {
                    match operation {
                        Operation::$name(node) => Ok(*node),
                        other => Err(Error::invalid(format!("a {} is no {}", other.kind(), stringify!($name)))),
                    }
                }
            }
        )*
    };
}

operations! {
    BatchnormInference, Pointwise, BatchnormBackward, Batchnorm, ConvolutionFwd, ConvolutionBwd, ConvolutionWrw,
    BatchnormInferenceVariance, Matmul, RmsNorm, Layernorm, Sdpa, BlockScaleDequantize, BlockScaleQuantize,
    SdpaBackward, CustomOp, RmsNormBackward, Reduction, ResampleFwd, LayernormBackward, ResampleBwd,
    MoeGroupedMatmul, MoeGroupedMatmulBwd,
}

impl Operation {
    /// The name of its type, such as `Matmul`.
    pub fn kind(&self) -> &'static str {
        self.description().name
    }

    /// The tensors that it reads, each with the name of its field.
    pub fn inputs(&self) -> impl Iterator<Item = (&'static str, Uid)> {
        self.tensors_in(Role::Input)
    }

    /// The tensors that it writes, each with the name of its field.
    pub fn outputs(&self) -> impl Iterator<Item = (&'static str, Uid)> {
        self.tensors_in(Role::Output)
    }

    /// The name and printed value of each other field that is set.
    pub(crate) fn settings(&self) -> impl Iterator<Item = (&'static str, String)> {
        self.shown(Role::Setting)
    }

    pub(crate) fn description(&self) -> &'static Description {
        self.rules().description()
    }

    pub(crate) fn fields(&self) -> impl Iterator<Item = (&'static Field, &dyn Value)> {
        self.description().fields.iter().zip(self.rules().values())
    }

    pub(crate) fn fields_mut(&mut self) -> impl Iterator<Item = (&'static Field, &mut dyn Value)> {
        self.description().fields.iter().zip(self.rules_mut().values_mut())
    }

    /// Its inputs and outputs.
    pub(crate) fn tensors(&self) -> impl Iterator<Item = (&'static Field, Uid)> {
        self.fields().flat_map(|(field, value)| value.uids().iter().map(move |&uid| (field, uid)))
    }

    fn tensors_in(&self, role: Role) -> impl Iterator<Item = (&'static str, Uid)> {
        self.tensors().filter(move |(field, _)| field.role == role).map(|(field, uid)| (field.name, uid))
    }

    fn shown(&self, role: Role) -> impl Iterator<Item = (&'static str, String)> {
        self.fields()
            .filter(move |(field, value)| field.role == role && value.is_set())
            .map(|(field, value)| (field.name, value.show()))
    }
}

/// As `Pointwise(in_0: 1, in_1: 2, operation: add) -> (out_0: 3)`.
impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |roles: &[Role]| {
            let fields = roles.iter().flat_map(|&role| self.shown(role));
            fields.map(|(name, value)| format!("{name}: {value}")).collect::<Vec<_>>().join(", ")
        };
        write!(f, "{}({}) -> ({})", self.kind(), list(&[Role::Input, Role::Setting]), list(&[Role::Output]))
    }
}

/// One step of a graph.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Node {
    /// May be empty or repeated.
    pub name: String,
    /// The dtype of its arithmetic. Where unset, validation takes the graph's, or else `f32`.
    pub compute_dtype: Option<DataType>,
    /// What it computes.
    pub operation: Operation,
}

impl Node {
    /// With no name or compute dtype.
    pub fn new(operation: impl Into<Operation>) -> Self {
        Self { name: String::new(), compute_dtype: None, operation: operation.into() }
    }

    /// Sets [`name`](Self::name).
    #[must_use]
    pub fn with_name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Sets [`compute_dtype`](Self::compute_dtype).
    #[must_use]
    pub fn with_compute_dtype(self, dtype: DataType) -> Self {
        Self { compute_dtype: Some(dtype), ..self }
    }

    /// How errors name it, given its position among the nodes.
    pub(crate) fn label(&self, position: usize) -> impl fmt::Display {
        fmt::from_fn(move |f| write!(f, "node {position}{} ({})", name_suffix(&self.name), self.operation.kind()))
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "node{}: {}", name_suffix(&self.name), self.operation)?;
        self.compute_dtype.map_or(Ok(()), |dtype| write!(f, " in {dtype}"))
    }
}
