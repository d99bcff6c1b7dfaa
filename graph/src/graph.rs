use std::fmt;

use oparg_tensor::Result;

use crate::text::name_suffix;
use crate::{GraphAttributes, Node, TensorAttributes, limits};

/// Tensors and the nodes that read and write them, as a file holds them. [`Graph::validate`] checks that they fit.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Graph {
    /// The name and the default dtypes.
    pub attributes: GraphAttributes,
    /// Every tensor, in any order.
    pub tensors: Vec<TensorAttributes>,
    /// Every node, in any order.
    pub nodes: Vec<Node>,
    /// The engine that hipDNN should try first. oparg only keeps it.
    pub preferred_engine_id: Option<i64>,
    /// Whether hipDNN lets a run override shapes. oparg only keeps it.
    pub is_override_shape_enabled: bool,
    /// The major, minor and patch version that hipDNN asks of an engine, 1.0.0 if unset. oparg only keeps it.
    pub min_required_engine_api_version: Option<[u32; 3]>,
}

impl Graph {
    /// A graph with no tensors or nodes.
    pub fn new(attributes: GraphAttributes) -> Self {
        Self { attributes, ..Self::default() }
    }

    pub(crate) fn check_counts(&self) -> Result<()> {
        limits::check(self.tensors.len(), limits::MAX_TENSORS, "tensors")?;
        limits::check(self.nodes.len(), limits::MAX_NODES, "nodes")
    }
}

/// One line for each tensor and node.
impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "graph{}", name_suffix(self.attributes.name()))?;
        self.tensors.iter().try_for_each(|tensor| write!(f, "\n  {tensor}"))?;
        self.nodes.iter().try_for_each(|node| write!(f, "\n  {node}"))
    }
}
