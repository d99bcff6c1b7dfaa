//! Whether a valid graph can run.

use std::collections::HashSet;

use oparg_tensor::{Error, ErrorKind, Result};

use super::RunOptions;
use super::lower::{custom, rule_for};
use crate::{Node, Operation, TensorAttributes, ValidGraph};

/// The error for a feature that a valid graph may have, but that cannot run.
pub(crate) fn unsupported(feature: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unsupported, format!("oparg does not run {feature}"))
}

impl ValidGraph {
    /// Says whether the graph can run and, if not, names the node and the feature. It needs no device, and its time
    /// is in proportion to the graph's size.
    pub fn check_support(&self, options: &RunOptions) -> Result<()> {
        for (position, node) in self.nodes.iter().enumerate() {
            self.check_node(node, options).map_err(|error| error.context(node.label(position)))?;
        }
        Ok(())
    }

    fn check_node(&self, node: &Node, options: &RunOptions) -> Result<()> {
        for (field, uid) in node.operation.tensors() {
            let Some(tensor) = self.tensor(uid) else { continue };
            let geometry = tensor.geometry()?;
            let is_stored = self.writer(uid).is_some() && !tensor.is_virtual;
            // A ragged tensor's batch stride means nothing.
            if is_stored && tensor.ragged_offset.is_none() && geometry.may_overlap_itself() {
                let feature = unsupported("an output whose dims interleave in memory");
                return Err(feature.context(format_args!("{} ({})", field.name, tensor.label())));
            }
        }
        if let Operation::CustomOp(node) = &node.operation {
            custom::find(node, options)?;
        }
        rule_for(&node.operation).check()
    }
}

/// The graph's inputs, and the run-time scalars that nodes read and that have a default.
pub(super) fn bound_inputs(graph: &ValidGraph) -> impl Iterator<Item = &TensorAttributes> {
    let has_default = |tensor: &TensorAttributes| tensor.is_runtime_pass_by_value && tensor.value.is_some();
    let read = graph.nodes.iter().flat_map(|node| node.operation.inputs()).map(|(_, uid)| uid);
    let defaulted = read.filter(|&uid| graph.tensor(uid).is_some_and(has_default));
    let bound: HashSet<_> = graph.inputs().map(|tensor| tensor.uid).chain(defaulted).collect();
    graph.tensors.iter().filter(move |tensor| bound.contains(&tensor.uid))
}
