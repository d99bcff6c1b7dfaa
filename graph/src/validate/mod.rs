//! Checks that a graph means something.

mod operands;
mod order;
mod positions;

use std::fmt;
use std::ops::Deref;

use oparg_tensor::{DataType, Error, ErrorKind, Result};

pub(crate) use self::operands::{Class, Operands, Uids, together};
pub(crate) use self::positions::Positions;
use crate::node::describe::Role;
use crate::tensor::Dims;
use crate::{Graph, Node, TensorAttributes, Uid};

/// A [`Graph`] whose uids, dims and dtypes fit, with every dtype set and each node after those that it reads from.
#[derive(Clone, Debug, PartialEq)]
pub struct ValidGraph {
    graph: Graph,
    positions: Positions,
    /// For each tensor, the node that writes it.
    writers: Vec<Option<usize>>,
    /// For each tensor, whether a node needs it.
    used: Vec<bool>,
}

impl Graph {
    /// Fills in unset dtypes, checks uids, cycles, dims and dtypes, and sorts nodes that are out of order.
    ///
    /// An error names the node, by its position before sorting, and the tensor.
    pub fn validate(mut self) -> Result<ValidGraph> {
        self.check_counts()?;
        self.fill_dtypes();
        let positions = Positions::of(&self.tensors)?;
        let links = Links::new(&self, &positions)?;
        let used = links.used(&self, &positions);
        for (position, tensor) in self.tensors.iter().enumerate() {
            check_tensor(tensor, links.writers[position].is_some(), used[position])
                .and_then(|()| check_ragged(tensor, &self.tensors, &positions, &links))
                .map_err(|error| self.in_tensor(error, tensor))?;
        }
        let order = order::sorted(&self, &links)?;
        for &position in &order {
            let node = &self.nodes[position];
            let mut operands = Operands { node, tensors: &mut self.tensors, positions: &positions };
            node.operation.rules().check(&mut operands).map_err(|error| error.context(node.label(position)))?;
        }
        let writers = self.reorder(&order, links.writers);
        Ok(ValidGraph { graph: self, positions, writers, used })
    }

    fn fill_dtypes(&mut self) {
        let defaults = &self.attributes;
        for node in &mut self.nodes {
            node.compute_dtype = node.compute_dtype.or(defaults.compute_dtype).or(Some(DataType::F32));
        }
        for tensor in &mut self.tensors {
            let default = if tensor.is_virtual { defaults.intermediate_dtype } else { defaults.io_dtype };
            tensor.dtype = tensor.dtype.or(tensor.value.and_then(|value| value.dtype())).or(default);
        }
    }

    /// Names the tensor, and the first node that uses it.
    fn in_tensor(&self, error: Error, tensor: &TensorAttributes) -> Error {
        let user = self.nodes.iter().enumerate().find_map(|(position, node)| {
            let (field, _) = node.operation.tensors().find(|&(_, uid)| uid == tensor.uid)?;
            Some(format!("{}: {} ({})", node.label(position), field.name, tensor.label()))
        });
        error.context(user.unwrap_or_else(|| tensor.label().to_string()))
    }

    /// Puts the nodes in `order`, and gives `writers` their new positions.
    fn reorder(&mut self, order: &[usize], mut writers: Vec<Option<usize>>) -> Vec<Option<usize>> {
        if !order.is_sorted() {
            let mut nodes: Vec<_> = self.nodes.drain(..).map(Some).collect();
            let mut moved_to = vec![0; order.len()];
            for (new, &old) in order.iter().enumerate() {
                self.nodes.extend(nodes[old].take());
                moved_to[old] = new;
            }
            writers.iter_mut().flatten().for_each(|writer| *writer = moved_to[*writer]);
        }
        writers
    }
}

impl ValidGraph {
    /// The tensor with this uid.
    pub fn tensor(&self, uid: Uid) -> Option<&TensorAttributes> {
        self.positions.get(uid).map(|position| &self.tensors[position])
    }

    /// Those of a tensor that a node names.
    pub(crate) fn dims(&self, uid: Uid) -> Dims {
        self.tensor(uid).map(|tensor| Dims::from_slice(&tensor.dims)).unwrap_or_default()
    }

    /// The position among the nodes of the one that writes this tensor.
    pub fn writer(&self, uid: Uid) -> Option<usize> {
        self.writers[self.positions.get(uid)?]
    }

    /// The tensors that a caller must give: those that nodes need, that none writes, and that hold no value.
    pub fn inputs(&self) -> impl Iterator<Item = &TensorAttributes> {
        let is_input = |at: usize| self.used[at] && self.writers[at].is_none() && self.tensors[at].value.is_none();
        (0..self.tensors.len()).filter(move |&at| is_input(at)).map(|at| &self.tensors[at])
    }

    /// The tensors that a caller gets: those that a node writes, and that are not virtual.
    pub fn outputs(&self) -> impl Iterator<Item = &TensorAttributes> {
        let written = self.tensors.iter().zip(&self.writers).filter(|(_, writer)| writer.is_some());
        written.map(|(tensor, _)| tensor).filter(|tensor| !tensor.is_virtual)
    }

    /// The graph, free to be changed again.
    pub fn into_graph(self) -> Graph {
        self.graph
    }
}

impl Deref for ValidGraph {
    type Target = Graph;

    fn deref(&self) -> &Graph {
        &self.graph
    }
}

impl fmt::Display for ValidGraph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.graph.fmt(f)
    }
}

/// Who reads and writes what, by positions in the graph's lists.
struct Links {
    writers: Vec<Option<usize>>,
    /// Every node's inputs, one node after another.
    inputs: Vec<usize>,
    /// Where each node's inputs start, and then where the last one's end.
    starts: Vec<usize>,
}

impl Links {
    fn new(graph: &Graph, positions: &Positions) -> Result<Self> {
        let mut links = Self { writers: vec![None; graph.tensors.len()], inputs: Vec::new(), starts: vec![0] };
        for (position, node) in graph.nodes.iter().enumerate() {
            links.add(graph, positions, position, node).map_err(|error| error.context(node.label(position)))?;
        }
        Ok(links)
    }

    fn add(&mut self, graph: &Graph, positions: &Positions, position: usize, node: &Node) -> Result<()> {
        for (field, uid) in node.operation.tensors() {
            let tensor = positions.find(field.name, uid)?;
            if field.role == Role::Input {
                self.inputs.push(tensor);
            } else if let Some(other) = self.writers[tensor].replace(position) {
                let tensor = graph.tensors[tensor].label();
                let other = graph.nodes[other].label(other);
                return Err(Error::invalid(format!("{} ({tensor}) is already written by {other}", field.name)));
            }
        }
        self.starts.push(self.inputs.len());
        Ok(())
    }

    fn inputs_of(&self, node: usize) -> &[usize] {
        &self.inputs[self.starts[node]..self.starts[node + 1]]
    }

    /// For each tensor, whether a node reads or writes it, or a tensor that has it for ragged offsets.
    fn used(&self, graph: &Graph, positions: &Positions) -> Vec<bool> {
        let mut used: Vec<_> = self.writers.iter().map(Option::is_some).collect();
        self.inputs.iter().for_each(|&tensor| used[tensor] = true);
        for (position, tensor) in graph.tensors.iter().enumerate() {
            if let Some(offsets) = tensor.ragged_offset.and_then(|uid| positions.get(uid)) {
                used[offsets] |= used[position];
            }
        }
        used
    }
}

fn check_tensor(tensor: &TensorAttributes, is_written: bool, is_used: bool) -> Result<()> {
    let geometry = tensor.geometry()?;
    let dims = &tensor.dims;
    let strides = &tensor.strides;
    let dtype = geometry.dtype();
    if let Some(value) = tensor.value.filter(|value| !value.dtypes().contains(&dtype)) {
        return Err(Error::new(ErrorKind::WrongType, format!("it is {dtype}, so its value cannot be {value:?}")));
    }
    let is_by_value = tensor.value.is_some() || tensor.is_runtime_pass_by_value;
    // `may_overlap_itself` alone would also refuse interleaved dims, which are sound.
    let repeats = || geometry.len() > geometry.span() || dims.iter().zip(strides).any(|(&dim, &by)| dim > 1 && by == 0);
    let complaint = if tensor.alignment < 1 || tensor.alignment.count_ones() != 1 {
        format!("its alignment must be a power of two, but is {}", tensor.alignment)
    } else if is_by_value && geometry.len() != 1 {
        format!("it is passed by value, so it must have one element, but has dims {dims:?}")
    } else if is_by_value && (is_written || tensor.is_virtual) {
        "it is passed by value, so it can be neither virtual nor an output".into()
    } else if tensor.is_virtual && is_used && !is_written {
        "it is virtual, but no node writes it".into()
    } else if is_written && tensor.ragged_offset.is_none() && repeats() {
        format!("it is an output, but overlaps itself: dims {dims:?} have strides {strides:?}")
    } else {
        return Ok(());
    };
    Err(Error::invalid(complaint))
}

fn check_ragged(
    tensor: &TensorAttributes,
    tensors: &[TensorAttributes],
    positions: &Positions,
    links: &Links,
) -> Result<()> {
    let Some(uid) = tensor.ragged_offset else { return Ok(()) };
    let position = positions.find("its ragged offset", uid)?;
    let offsets = &tensors[position];
    let (batch, count) = (tensor.dims[0], offsets.dims.iter().copied().fold(1, i64::saturating_mul));
    let rule = if offsets.ragged_offset.is_some() {
        "must not be ragged themselves".into()
    } else if links.writers[position].is_some() {
        "must be an input of the graph".into()
    } else if offsets.dtype.is_some_and(|dtype| !dtype.is_integer()) {
        "must have an integer type".into()
    } else if count - 1 != batch {
        format!("must have one more element than its {batch} batch entries, but have dims {:?}", offsets.dims)
    } else if tensor.ragged_offset_multiplier < 1 {
        format!("must have a positive multiplier, but have {}", tensor.ragged_offset_multiplier)
    } else if tensor.dims.len() < 2 || tensor.strides[1..].iter().all(|&stride| stride == 0) {
        format!("need a second dim with a stride, but dims {:?} have strides {:?}", tensor.dims, tensor.strides)
    } else {
        return Ok(());
    };
    Err(Error::invalid(format!("its ragged offsets ({}) {rule}", offsets.label())))
}
