//! hipDNN-style graphs, their files, descriptors and signatures. Use them through `oparg::graph`.

mod attributes;
mod builder;
mod by_name;
pub mod descriptor;
mod dot;
mod format;
mod graph;
pub mod knob;
mod limits;
pub mod node;
mod run;
pub mod signature;
mod tensor;
mod text;
mod validate;

pub use attributes::GraphAttributes;
pub use builder::GraphBuilder;
pub use graph::Graph;
pub use node::{Node, Operation};
pub use run::{Bindings, GraphInputs, GraphOp, Key, Port, RunOptions};
pub use tensor::{TensorAttributes, TensorValue, Uid};
pub use validate::ValidGraph;

/// What the other oparg crates need of this one. It is no part of the public API.
#[doc(hidden)]
pub mod internal {
    pub use crate::by_name::operation_from_json;
}
