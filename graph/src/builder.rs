use oparg_tensor::{DataType, Error, Result};

use crate::node::describe::Role;
use crate::node::{Matmul, Pointwise, PointwiseMode, Reduction, ReductionMode};
use crate::tensor::packed_strides;
use crate::validate::{Operands, Positions};
use crate::{Graph, GraphAttributes, Node, Operation, TensorAttributes, TensorValue, Uid, ValidGraph};

/// What a node type's constructor leaves in its outputs. A builder gives it to no tensor.
const UNCHOSEN: Uid = Uid(0);

/// Builds a graph one node at a time. It chooses the uids, and infers the dims and strides of outputs.
///
/// ```
/// use oparg_graph::node::{ConvolutionFwd, PointwiseMode};
/// use oparg_graph::{GraphAttributes, GraphBuilder};
/// use oparg_tensor::DataType::{F16, F32};
///
/// let mut graph = GraphBuilder::new(GraphAttributes::new().with_io_dtype(F16).with_intermediate_dtype(F32));
/// let x = graph.input("x", &[8, 3, 32, 32]);
/// let w = graph.input("w", &[16, 3, 2, 2]);
/// let features = graph.add(ConvolutionFwd::new(x, w).stride([2, 2]))?.y;
/// let y = graph.pointwise(PointwiseMode::ReluFwd, &[features])?;
/// assert_eq!(graph.output(y, "y")?.dims, [8, 16, 16, 16]);
/// assert_eq!(graph.finish()?.nodes.len(), 2);
/// # Ok::<(), oparg_tensor::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct GraphBuilder {
    graph: Graph,
    positions: Positions,
}

impl GraphBuilder {
    /// Starts an empty graph.
    pub fn new(attributes: GraphAttributes) -> Self {
        Self { graph: Graph::new(attributes), positions: Positions::default() }
    }

    /// Adds a tensor under the next uid, counting from 1. One with no dims gets them from the node that writes it.
    pub fn tensor(&mut self, tensor: TensorAttributes) -> Uid {
        let uid = self.positions.push();
        self.graph.tensors.push(tensor.with_uid(uid));
        uid
    }

    /// Adds a row-major tensor of the graph's I/O dtype.
    pub fn input(&mut self, name: &str, dims: &[i64]) -> Uid {
        self.tensor(TensorAttributes::new(name, dims))
    }

    /// Adds a one-element tensor that holds `value`.
    pub fn constant(&mut self, name: &str, value: impl Into<TensorValue>) -> Uid {
        self.tensor(TensorAttributes::constant(name, value))
    }

    /// Adds a virtual tensor with no dims, to ask a node for an optional output.
    pub fn placeholder(&mut self) -> Uid {
        self.tensor(TensorAttributes::default().with_virtual(true))
    }

    /// Adds a node of any type, and returns it with its outputs and default settings filled in.
    ///
    /// Each required output that was not set becomes a new virtual tensor, laid out as the main input is.
    /// After an error the builder is as it was.
    pub fn add<T: Into<Operation> + TryFrom<Operation>>(&mut self, operation: T) -> Result<T> {
        let added = self.add_node(Node::new(operation))?.operation.clone();
        T::try_from(added).map_err(|_| Error::invalid("the operation does not convert back to its own type"))
    }

    /// As [`add`](Self::add), for a node with a name or a compute dtype of its own.
    pub fn add_node(&mut self, mut node: Node) -> Result<&Node> {
        let position = self.graph.nodes.len();
        let tensor_count = self.graph.tensors.len();
        let given = node.operation.outputs().filter_map(|(_, uid)| self.positions.get(uid));
        let saved: Vec<_> = given.map(|at| (at, self.graph.tensors[at].clone())).collect();
        if let Err(error) = self.infer(&mut node) {
            saved.into_iter().for_each(|(at, tensor)| self.graph.tensors[at] = tensor);
            self.truncate(tensor_count);
            return Err(error.context(node.label(position)));
        }
        self.graph.nodes.push(node);
        Ok(&self.graph.nodes[position])
    }

    /// Adds a [`Matmul`], and returns its result.
    pub fn matmul(&mut self, a: Uid, b: Uid) -> Result<Uid> {
        Ok(self.add(Matmul::new(a, b))?.c)
    }

    /// Adds a [`Pointwise`] with default settings, and returns its result.
    pub fn pointwise(&mut self, mode: PointwiseMode, inputs: &[Uid]) -> Result<Uid> {
        if !(1..=3).contains(&inputs.len()) {
            return Err(Error::invalid(format!("{mode} cannot take {} inputs", inputs.len())));
        }
        let node = Pointwise::new(mode, inputs[0]).in_1(inputs.get(1).copied()).in_2(inputs.get(2).copied());
        Ok(self.add(node)?.out_0)
    }

    /// Adds a [`Reduction`] of these axes, and returns its result, which keeps them with size 1.
    pub fn reduce(&mut self, mode: ReductionMode, input: Uid, axes: &[usize]) -> Result<Uid> {
        let tensor = &self.graph.tensors[self.positions.find("the input", input)?];
        let mut dims = tensor.dims.clone();
        for &axis in axes {
            let absent = || Error::invalid(format!("{} has no axis {axis} to reduce", tensor.label()));
            *dims.get_mut(axis).ok_or_else(absent)? = 1;
        }
        let output = TensorAttributes::new("", &dims).with_strides(&packed_strides(&dims, &tensor.strides));
        let tensor_count = self.graph.tensors.len();
        let output = self.tensor(output.with_virtual(true));
        self.add(Reduction::new(mode, input, output)).inspect_err(|_| self.truncate(tensor_count))?;
        Ok(output)
    }

    /// Names a node's result and makes it an output of the graph.
    pub fn output(&mut self, uid: Uid, name: &str) -> Result<&mut TensorAttributes> {
        let tensor = self.tensor_mut(uid)?;
        tensor.name = name.into();
        tensor.is_virtual = false;
        Ok(tensor)
    }

    /// A tensor, to see what was inferred or to change its dtype or strides.
    pub fn tensor_mut(&mut self, uid: Uid) -> Result<&mut TensorAttributes> {
        Ok(&mut self.graph.tensors[self.positions.find("the tensor", uid)?])
    }

    /// Validates the graph.
    pub fn finish(self) -> Result<ValidGraph> {
        self.graph.validate()
    }

    fn truncate(&mut self, tensor_count: usize) {
        self.graph.tensors.truncate(tensor_count);
        self.positions.truncate(tensor_count);
    }

    fn infer(&mut self, node: &mut Node) -> Result<()> {
        for (field, value) in node.operation.fields_mut() {
            if let Some(uid) = value.required_uid().filter(|uid| field.role == Role::Output && **uid == UNCHOSEN) {
                *uid = self.placeholder();
            }
        }
        self.check_dims(node)?;
        let tensors = &mut self.graph.tensors[..];
        let positions = &self.positions;
        let given = node.clone();
        node.operation.rules_mut().complete(&Operands { node: &given, tensors, positions });
        node.operation.rules().check(&mut Operands { node, tensors, positions })?;
        self.check_dims(node)
    }

    /// The rules do arithmetic on dims, so these must be sound before, as what they infer must be after.
    fn check_dims(&self, node: &Node) -> Result<()> {
        for (field, uid) in node.operation.tensors() {
            let tensor = &self.graph.tensors[self.positions.find(field.name, uid)?];
            if field.role == Role::Input || !tensor.dims.is_empty() {
                let place = |error: Error| error.context(format_args!("{} ({})", field.name, tensor.label()));
                tensor.geometry_as(DataType::U8).map_err(place)?;
            }
        }
        Ok(())
    }
}
