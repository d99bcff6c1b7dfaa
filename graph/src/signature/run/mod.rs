//! Running a signature. Its dims come with each call, so its planner writes it as a graph of those dims.

mod as_graph;
mod helpers;
mod shapes;

use std::fmt;

use oparg_runtime::{Device, Executor, Planner, Repeatable, Stream};
use oparg_tensor::{DataType, Error, Geometry, Result, Scalar, Tensor};

use super::{Layout, OpKind, Resolved};
use crate::run::bindings::{Bindable, Role};
use crate::run::call::{Body, Callable, Frame, Given};
use crate::run::support::unsupported;
use crate::text::quoted;
use crate::{Bindings, RunOptions};

/// A signature as one two-phase op, for tensors of any dims. Cloning it is cheap, and shares its plans.
///
/// Its inputs are the tensors that no op writes, and its outputs those that no op reads. A tensor between two ops is
/// stored too if a call binds it.
#[derive(Clone)]
pub struct SignatureOp(Callable<Computation>);

/// A signature without its borrows. Tensors are numbered as it numbers them, and scalars after them.
struct Computation {
    tensors: Vec<Operand>,
    scalars: Vec<DataType>,
    steps: Vec<Step>,
    fusion: bool,
}

struct Operand {
    name: String,
    dtype: DataType,
    rank: usize,
    layout: Layout,
    role: Role,
    /// The scale tensor and the group size.
    quantization: Option<(usize, usize)>,
}

struct Step {
    /// A `Scale` has its scalar as its second input.
    kind: OpKind<'static>,
    inputs: Vec<usize>,
    output: usize,
}

impl SignatureOp {
    /// It compiles nothing. It fails if a quantized tensor is anything but an input of Gemms.
    pub fn new(signature: &Resolved<'_>, options: &RunOptions) -> Result<Self> {
        let count = signature.tensors().len();
        let steps: Vec<_> = signature.ops().iter().map(|op| step(signature, op)).collect();
        let is_read = |index: usize| steps.iter().any(|step| step.inputs.contains(&index));
        let scales = |index: usize| {
            let quantization = signature.tensors()[index].quantization?;
            Some((signature.tensor_index(quantization.scale), quantization.group_size))
        };
        let is_scale = |index| (0..count).any(|other| is_read(other) && scales(other).is_some_and(|of| of.0 == index));

        let mut tensors = Vec::new();
        let mut slots = Vec::new();
        for (index, tensor) in signature.tensors().iter().enumerate() {
            let is_written = steps.iter().any(|step| step.output == index);
            let role = match (is_written, is_read(index) || is_scale(index)) {
                (false, true) => Role::Input,
                (false, false) => Role::Unused,
                (true, false) => Role::Output,
                (true, true) => Role::Intermediate,
            };
            let is_gemm = |step: &Step| matches!(step.kind, OpKind::Gemm { .. });
            let has_no_k = steps.iter().any(|step| step.inputs.contains(&index) && !is_gemm(step));
            if tensor.quantization.is_some() && (is_written || has_no_k) {
                return Err(unsupported("a quantized tensor but as an input of Gemms").context(quoted(tensor.name)));
            }
            let super::TensorSpec { name, dtype, rank, layout, .. } = *tensor;
            tensors.push(Operand { name: name.into(), dtype, rank, layout, role, quantization: scales(index) });
            slots.push(Bindable { key: name.into(), uid: None, role, dtype, dims: None });
        }
        for (index, scalar) in (count..).zip(signature.scalars()) {
            if signature.find_tensor(scalar.name).is_some() {
                return Err(Error::invalid(format!("{} names both a tensor and a scalar", quoted(scalar.name))));
            }
            let role = Role::Scalar((!is_read(index)).then_some(Scalar::from(0)));
            slots.push(Bindable { key: scalar.name.into(), uid: None, role, dtype: scalar.dtype, dims: None });
        }
        let scalars = signature.scalars().iter().map(|scalar| scalar.dtype).collect();
        Ok(Self(Callable::new(slots, Computation { tensors, scalars, steps, fusion: options.fusion })?))
    }

    /// Phase one, with every input and output bound, and every scalar that an op uses.
    pub fn get_workspace_size(&self, device: &Device, bindings: &Bindings<'_>) -> Result<Executor> {
        self.0.get_workspace_size(device, bindings)
    }

    /// Both phases in one call. It allocates the outputs that are not bound, and returns them in index order.
    pub fn run(&self, stream: &Stream, bindings: &Bindings<'_>) -> Result<Vec<Tensor>> {
        self.0.run(stream, bindings)
    }

    /// Gives other tensors and scalars to a repeatable that was made from this op's executor.
    pub fn rebind(&self, repeatable: &mut Repeatable, bindings: &Bindings<'_>) -> Result<()> {
        self.0.rebind(repeatable, bindings)
    }
}

fn step(signature: &Resolved<'_>, op: &super::Op<'_>) -> Step {
    let mut inputs: Vec<_> = op.inputs().iter().map(|name| signature.tensor_index(name)).collect();
    let kind = match op.kind() {
        OpKind::Scale { scalar } => {
            inputs.push(signature.tensors().len() + signature.scalar_index(scalar));
            OpKind::Scale { scalar: "" }
        }
        OpKind::Gemm { accumulator } => OpKind::Gemm { accumulator },
        OpKind::Add => OpKind::Add,
        OpKind::Mul => OpKind::Mul,
        OpKind::Relu => OpKind::Relu,
        OpKind::Gelu => OpKind::Gelu,
        OpKind::FastGelu => OpKind::FastGelu,
        OpKind::Silu => OpKind::Silu,
        OpKind::Sigmoid => OpKind::Sigmoid,
        OpKind::Softmax => OpKind::Softmax,
    };
    Step { kind, inputs, output: signature.tensor_index(op.output()) }
}

impl Body for Computation {
    const NAME: &str = "signature";

    fn memory_order(&self, slot: usize, rank: usize) -> Vec<usize> {
        let mut order: Vec<_> = (0..rank).collect();
        if self.tensors[slot].layout == Layout::ColumnMajor && rank >= 2 {
            order.swap(rank - 2, rank - 1);
        }
        order
    }

    fn plan(&self, frame: &Frame, plan: &mut Planner) -> Result<()> {
        let shapes = shapes::infer(self, frame)?;
        let is_stored =
            |&index: &usize| self.tensors[index].role == Role::Output || matches!(frame.given[index], Given::Output(_));
        let stored: Vec<_> = (0..self.tensors.len()).filter(is_stored).collect();
        let geometry =
            |&index: &usize| Ok((index, Geometry::contiguous(self.tensors[index].dtype, &shapes[index].dims)?));
        let outputs = frame.state_outputs(self, plan, stored.iter().map(geometry).collect::<Result<_>>()?)?;
        if outputs.iter().all(|output| output.is_empty()) {
            return Ok(());
        }
        if let Some((empty, _)) = self.tensors.iter().zip(&shapes).find(|(_, shape)| shape.dims.contains(&0)) {
            return Err(unsupported("an empty tensor beside outputs that are not").context(quoted(&empty.name)));
        }
        let mut given = frame.given.clone();
        stored.into_iter().zip(outputs).for_each(|(index, output)| given[index] = output.into());
        as_graph::lower(self, &shapes, given, plan)
    }
}

impl fmt::Debug for SignatureOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Computation { tensors, steps, .. } = self.0.body();
        let steps = steps.iter().map(|step| (step.kind.name(), &tensors[step.output].name));
        f.debug_tuple("SignatureOp").field(&steps.collect::<Vec<_>>()).finish()
    }
}
