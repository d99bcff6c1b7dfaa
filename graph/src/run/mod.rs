//! Running a graph as one op.

pub(crate) mod bindings;
pub(crate) mod call;
mod fuse;
mod inputs;
pub(crate) mod lower;
mod options;
pub(crate) mod program;
mod ragged;
mod ranges;
pub(crate) mod support;

use std::collections::HashMap;
use std::fmt;

use oparg_runtime::{Device, Executor, Planner, Repeatable, Stream};
use oparg_tensor::{Geometry, Result, Tensor};

use self::bindings::{Bindable, Role};
pub use self::bindings::{Bindings, Key};
use self::call::{Body, Callable, Frame, Given};
pub use self::inputs::GraphInputs;
use self::lower::Lowering;
pub use self::options::RunOptions;
use self::program::Program;
use self::ragged::Ragged;
use crate::{TensorAttributes, Uid, ValidGraph};

/// A graph as one two-phase op: fused, planned and cached as any other is. Cloning it is cheap, and shares its plans.
#[derive(Clone)]
pub struct GraphOp(Callable<Ported>);

/// A tensor that a [`GraphOp`]'s caller gives or gets.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Port {
    /// The tensor's name, or its uid in decimal where the name is empty or repeated.
    pub key: String,
    /// The tensor's uid.
    pub uid: Uid,
    /// As the graph declares it. A bound tensor must have this dtype and these dims, and may have other strides. A
    /// ragged tensor whose declared strides leave no room for its batch is a vector here, which holds its memory.
    pub geometry: Geometry,
    /// Whether it is bound to a number rather than to a tensor.
    pub is_by_value: bool,
    /// Whether a call may leave it out, since the graph holds a value for it.
    pub is_optional: bool,
}

struct Ported {
    program: Program,
    inputs: Vec<Port>,
    outputs: Vec<Port>,
}

impl GraphOp {
    /// Decides what to fuse. It fails where [`ValidGraph::check_support`] does, and compiles nothing.
    pub fn new(graph: ValidGraph, options: &RunOptions) -> Result<Self> {
        let program = Program::new(graph, options)?;
        let graph = &program.graph;
        let mut keys = keys(&program.graph);
        let mut port = |tensor: &TensorAttributes| {
            Ok(Port {
                key: keys.remove(&tensor.uid).unwrap_or_default(),
                uid: tensor.uid,
                geometry: Ragged::of(graph, tensor)?.map_or_else(|| tensor.geometry(), |ragged| ragged.room())?,
                is_by_value: tensor.is_runtime_pass_by_value,
                is_optional: tensor.value.is_some(),
            })
        };
        let inputs = support::bound_inputs(graph).map(&mut port).collect::<Result<Vec<_>>>()?;
        let outputs = graph.outputs().map(&mut port).collect::<Result<Vec<_>>>()?;

        let slot = |port: &Port, role| Bindable {
            key: port.key.clone(),
            uid: Some(port.uid),
            role,
            dtype: if port.is_by_value { lower::scalar_type(port.geometry.dtype()) } else { port.geometry.dtype() },
            dims: (!is_ragged(graph, port)).then(|| port.geometry.dims().into()),
        };
        let role = |port: &Port| match graph.tensor(port.uid).and_then(lower::default_value) {
            default if port.is_by_value => Role::Scalar(default),
            _ => Role::Input,
        };
        let slots = inputs.iter().map(|port| slot(port, role(port)));
        let slots = slots.chain(outputs.iter().map(|port| slot(port, Role::Output))).collect();
        Ok(Self(Callable::new(slots, Ported { program, inputs, outputs })?))
    }

    /// The graph that it runs.
    pub fn graph(&self) -> &ValidGraph {
        &self.0.body().program.graph
    }

    /// What it reads, in the order of the graph's tensors.
    pub fn inputs(&self) -> &[Port] {
        &self.0.body().inputs
    }

    /// What it writes, in the order of the graph's tensors.
    pub fn outputs(&self) -> &[Port] {
        &self.0.body().outputs
    }

    /// Phase one, with every input and output bound.
    pub fn get_workspace_size(&self, device: &Device, bindings: &Bindings<'_>) -> Result<Executor> {
        self.0.get_workspace_size(device, bindings)
    }

    /// Both phases in one call. It returns the outputs that are not bound, in the order of [`GraphOp::outputs`]. They
    /// are allocated without gaps, and with their dims in the order that the graph's strides give.
    pub fn run(&self, stream: &Stream, bindings: &Bindings<'_>) -> Result<Vec<Tensor>> {
        self.0.run(stream, bindings)
    }

    /// Gives other tensors and scalars to a repeatable that was made from this op's executor.
    pub fn rebind(&self, repeatable: &mut Repeatable, bindings: &Bindings<'_>) -> Result<()> {
        self.0.rebind(repeatable, bindings)
    }
}

impl Body for Ported {
    const NAME: &str = "graph";

    fn memory_order(&self, slot: usize, _rank: usize) -> Vec<usize> {
        lower::memory_order(self.outputs[slot - self.inputs.len()].geometry.strides())
    }

    fn plan(&self, frame: &Frame, plan: &mut Planner) -> Result<()> {
        let graph = &self.program.graph;
        let geometry = |slot: usize, port: &Port| match frame.given[slot] {
            Given::Output(given) if is_ragged(graph, port) => given,
            _ => port.geometry,
        };
        let slots = || (self.inputs.len()..).zip(&self.outputs);
        let outputs =
            frame.state_outputs(self, plan, slots().map(|(slot, port)| (slot, geometry(slot, port))).collect())?;
        let mut cx = Lowering::new(plan, &self.program);
        self.inputs.iter().zip(&frame.given).try_for_each(|(port, given)| cx.bind(port.uid, *given))?;
        for ((slot, port), output) in slots().zip(outputs) {
            // No node writes between the sequences.
            if is_ragged(graph, port) && matches!(frame.given[slot], Given::Nothing) {
                cx.plan.zero(output)?;
            }
            cx.bind(port.uid, output.into())?;
        }
        self.program.lower(&mut cx)
    }
}

fn is_ragged(graph: &ValidGraph, port: &Port) -> bool {
    graph.tensor(port.uid).is_some_and(|tensor| tensor.ragged_offset.is_some())
}

/// Each tensor's name, or its uid where the name would not tell it from every other.
fn keys(graph: &ValidGraph) -> HashMap<Uid, String> {
    let mut counts = HashMap::<&str, usize>::new();
    graph.tensors.iter().for_each(|tensor| *counts.entry(&tensor.name).or_default() += 1);
    // Safetensors files keep one key for themselves.
    let is_unnamed =
        |tensor: &&TensorAttributes| matches!(&*tensor.name, "" | "__metadata__") || counts[&*tensor.name] > 1;
    let mut numbered: Vec<_> = graph.tensors.iter().filter(is_unnamed).map(|tensor| tensor.uid).collect();
    let named = graph.tensors.iter().filter(|tensor| !is_unnamed(tensor));
    let mut named: HashMap<_, _> = named.map(|tensor| (&*tensor.name, tensor.uid)).collect();
    let mut keys = HashMap::new();
    while let Some(uid) = numbered.pop() {
        // A tensor whose name is this number must go by its own number too.
        numbered.extend(named.remove(&*uid.to_string()));
        keys.insert(uid, uid.to_string());
    }
    keys.extend(named.into_iter().map(|(name, uid)| (uid, name.to_owned())));
    keys
}

/// A line for each stage: the nodes that it runs, and how they are fused.
impl fmt::Display for GraphOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.body().program.fmt(f)
    }
}

impl fmt::Debug for GraphOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GraphOp").field("inputs", &self.inputs()).field("outputs", &self.outputs()).finish()
    }
}
