//! Which nodes run together, and in what order. It depends on the graph alone, not on a device or a call.

mod groups;
mod patterns;
mod quantized;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use oparg_tensor::DataType;

use self::groups::Schedule;
pub(crate) use self::patterns::Epilogue;
pub(crate) use self::quantized::{Factor, batches_broadcast};
use crate::node::Pointwise;
use crate::{Node, Operation, Uid, ValidGraph};

/// Nodes that are planned as one, by their positions in the graph.
pub(crate) enum Stage {
    Alone(usize),
    Pointwise {
        nodes: Vec<usize>,
        /// The results that something else reads, or that are outputs of the graph.
        stored: Vec<Uid>,
    },
    Epilogue(Epilogue),
    /// The nodes that widen its factors follow those of the epilogue. Several stages may share them.
    Quantized([Factor; 2], Epilogue),
    AddNorm {
        /// The add, then the norm.
        nodes: [usize; 2],
        addends: [Uid; 2],
        keep_sum: bool,
    },
}

impl Stage {
    pub(crate) fn nodes(&self) -> &[usize] {
        match self {
            Self::Alone(node) => std::slice::from_ref(node),
            Self::Pointwise { nodes, .. } => nodes,
            Self::Epilogue(epilogue) | Self::Quantized(_, epilogue) => &epilogue.nodes,
            Self::AddNorm { nodes, .. } => nodes,
        }
    }

    /// The node that the others are fused into.
    pub(crate) fn main_node(&self) -> usize {
        self.nodes()[usize::from(matches!(self, Self::AddNorm { .. }))]
    }
}

/// The nodes whose results are needed, and which of them read each tensor.
struct Uses<'g> {
    graph: &'g ValidGraph,
    live: Vec<usize>,
    /// In order, each node once.
    readers: HashMap<Uid, Vec<usize>>,
}

impl<'g> Uses<'g> {
    fn new(graph: &'g ValidGraph) -> Self {
        let mut uses = Self { graph, live: Vec::new(), readers: HashMap::new() };
        for (position, node) in graph.nodes.iter().enumerate().rev() {
            let is_needed = |(_, uid)| !uses.is_virtual(uid) || uses.readers.contains_key(&uid);
            // A custom op may do more than write its outputs.
            if matches!(node.operation, Operation::CustomOp(_)) || node.operation.outputs().any(is_needed) {
                uses.live.push(position);
                node.operation.inputs().for_each(|(_, uid)| uses.readers.entry(uid).or_default().push(position));
            }
        }
        uses.live.reverse();
        for readers in uses.readers.values_mut() {
            readers.reverse();
            readers.dedup();
        }
        uses
    }

    fn readers(&self, uid: Uid) -> &[usize] {
        self.readers.get(&uid).map_or(&[], Vec::as_slice)
    }

    fn is_virtual(&self, uid: Uid) -> bool {
        self.graph.tensor(uid).is_some_and(|tensor| tensor.is_virtual)
    }

    fn dims(&self, uid: Uid) -> &'g [i64] {
        self.graph.tensor(uid).map_or(&[], |tensor| &tensor.dims)
    }

    fn pointwise(&self, position: usize) -> Option<&'g Pointwise> {
        if let Operation::Pointwise(node) = &self.graph.nodes[position].operation { Some(node) } else { None }
    }
}

pub(crate) fn stages(graph: &ValidGraph, fusion: bool) -> Vec<Stage> {
    let uses = Uses::new(graph);
    let mut patterns = if fusion { patterns::find(&uses) } else { patterns::Found::default() };
    let mut schedule = Schedule::new(&uses, fusion);
    for &position in &uses.live {
        match (patterns.stages.remove(&position), uses.pointwise(position)) {
            (Some(stage), _) => schedule.add_stage(position, stage),
            _ if patterns.claimed.contains(&position) => {}
            (None, Some(node)) => schedule.add_pointwise(position, node),
            (None, None) => schedule.add_stage(position, Stage::Alone(position)),
        }
    }
    schedule.finish()
}

/// The dtype of a tensor that a node of a valid graph names.
pub(crate) fn dtype_of(graph: &ValidGraph, uid: Uid) -> DataType {
    graph.tensor(uid).and_then(|tensor| tensor.dtype).unwrap_or(DataType::F32)
}

/// The dtype that a node's arithmetic is done in: its own, but no float narrower than f32 and no part of a byte.
pub(crate) fn compute_type(graph: &ValidGraph, node: &Node) -> DataType {
    let widened = |dtype: DataType| match dtype {
        DataType::F64 => dtype,
        _ if dtype.is_float() => DataType::F32,
        _ if dtype.bits() < 8 => DataType::I8,
        _ => dtype,
    };
    let declared = node.compute_dtype.unwrap_or(DataType::F32);
    if declared != DataType::Bool || !matches!(node.operation, Operation::Pointwise(_)) {
        return widened(declared);
    }
    // Graphs give a comparison the type of its result, and mean its inputs to be compared as they are.
    let inputs = node.operation.inputs().map(|(_, uid)| widened(dtype_of(graph, uid)));
    let common = |a: DataType, b: DataType| match (a, b) {
        _ if a == b => a,
        _ if a.is_float() || b.is_float() => DataType::F64,
        _ => DataType::I64,
    };
    inputs.reduce(common).unwrap_or(declared)
}
