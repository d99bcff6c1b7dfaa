//! The custom-op descriptor, and graphs made of finalized operations.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use oparg_tensor::DataType;

use super::attribute::{Given, Reply, foreign, one, read_only};
use super::error::{Result, refuse};
use super::{Attribute, Descriptor, Elements, Status, Tensor};
use crate::node::CustomOp;
use crate::text::quoted;
use crate::{Graph, GraphAttributes, Node, Uid};

/// hipDNN's operation type for a custom op.
const CUSTOM_OP: i32 = 16;

/// What a finalized operation descriptor gives to a graph.
#[derive(Clone, Debug)]
pub struct GraphOperation {
    name: String,
    id: String,
    inputs: Vec<Arc<Tensor>>,
    outputs: Vec<Arc<Tensor>>,
    data: Vec<u8>,
    compute_dtype: Option<DataType>,
}

impl GraphOperation {
    /// Its inputs, then its outputs: the same shared tensors that were set.
    pub fn tensors(&self) -> Vec<Descriptor> {
        [handles(&self.inputs), handles(&self.outputs)].concat()
    }

    /// The uids of [`tensors`](Self::tensors).
    pub fn uids(&self) -> Vec<Uid> {
        [uids(&self.inputs), uids(&self.outputs)].concat()
    }

    /// The node that stands for it in a graph.
    pub fn to_node(&self) -> Node {
        let op = CustomOp::new(&self.id).inputs(uids(&self.inputs)).outputs(uids(&self.outputs));
        Node { name: self.name.clone(), compute_dtype: self.compute_dtype, operation: op.data(&*self.data).into() }
    }

    pub(super) fn custom() -> Self {
        Self {
            name: String::new(),
            id: String::new(),
            inputs: Vec::new(),
            outputs: Vec::new(),
            data: Vec::new(),
            compute_dtype: None,
        }
    }

    pub(super) fn set(&mut self, attribute: Attribute, given: Given<'_>) -> Result<()> {
        match attribute {
            Attribute::CustomOpInputs => self.inputs = shared(given.descriptors()?)?,
            Attribute::CustomOpOutputs => self.outputs = shared(given.descriptors()?)?,
            Attribute::CustomOpId => self.id = given.string()?,
            Attribute::CustomOpData => self.data = given.bytes()?.to_vec(),
            Attribute::CustomOpComputeType => self.compute_dtype = Some(*one(given.dtypes()?)?),
            Attribute::OperationName => self.name = given.string()?,
            Attribute::OperationType => return read_only(),
            _ => return foreign("custom-op"),
        }
        Ok(())
    }

    pub(super) fn check(&self) -> Result<()> {
        if self.id.is_empty() {
            return refuse(Status::BadParam, "cannot finalize a custom op: it needs a CustomOpId that is not empty");
        }
        if self.compute_dtype.is_none() {
            let id = quoted(&self.id);
            return refuse(Status::BadParam, format!("cannot finalize custom op {id}: it needs CustomOpComputeType"));
        }
        Ok(())
    }

    pub(super) fn get(&self, attribute: Attribute, reply: Reply<'_, '_>) -> Result<()> {
        match attribute {
            Attribute::CustomOpInputs => reply.send(Elements::Descriptor(&handles(&self.inputs))),
            Attribute::CustomOpOutputs => reply.send(Elements::Descriptor(&handles(&self.outputs))),
            Attribute::CustomOpId => reply.send_string(&self.id),
            Attribute::CustomOpData => reply.send(Elements::Char(&self.data)),
            Attribute::CustomOpComputeType => reply.send(Elements::DataType(self.compute_dtype.as_slice())),
            Attribute::OperationName => reply.send_string(&self.name),
            Attribute::OperationType => reply.send(Elements::OperationType(&[CUSTOM_OP])),
            _ => foreign("custom-op"),
        }
    }
}

/// Its kind, id, uids, data size and compute dtype.
impl fmt::Display for GraphOperation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let numbers = |tensors| uids(tensors).iter().map(|uid| uid.0).collect::<Vec<_>>();
        let id = quoted(&self.id);
        let inputs = numbers(&self.inputs);
        let outputs = numbers(&self.outputs);
        let bytes = self.data.len();
        let dtype = self.compute_dtype.map_or("unset", DataType::name);
        write!(f, "CustomOp {id}: inputs {inputs:?}, outputs {outputs:?}, {bytes} bytes of data, in {dtype}")
    }
}

fn shared(descriptors: &[Descriptor]) -> Result<Vec<Arc<Tensor>>> {
    descriptors.iter().map(|descriptor| descriptor.finalized_tensor().cloned()).collect()
}

fn handles(tensors: &[Arc<Tensor>]) -> Vec<Descriptor> {
    tensors.iter().map(Descriptor::sharing).collect()
}

fn uids(tensors: &[Arc<Tensor>]) -> Vec<Uid> {
    tensors.iter().map(|tensor| tensor.attributes.uid).collect()
}

impl Graph {
    /// A graph with a node for each finalized operation, and each of their tensors once. It does not validate.
    pub fn from_operations<'a>(
        attributes: GraphAttributes,
        operations: impl IntoIterator<Item = &'a Descriptor>,
    ) -> Result<Self> {
        let mut graph = Self::new(attributes);
        let mut seen = HashMap::new();
        for descriptor in operations {
            let operation = descriptor.as_operation()?;
            let operands = operation.inputs.iter().chain(&operation.outputs);
            for tensor in operands.flat_map(|tensor| [tensor].into_iter().chain(&tensor.ragged_offset)) {
                match seen.insert(tensor.attributes.uid, tensor) {
                    None => graph.tensors.push(tensor.attributes.clone()),
                    Some(other) if Arc::ptr_eq(other, tensor) || other.attributes == tensor.attributes => {}
                    Some(other) => {
                        let first = &other.attributes;
                        let second = &tensor.attributes;
                        return refuse(Status::BadParam, format!("two tensors have one uid: ({first}) and ({second})"));
                    }
                }
            }
            graph.nodes.push(operation.to_node());
        }
        Ok(graph)
    }
}
