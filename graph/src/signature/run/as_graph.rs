//! One call of a signature as a graph, whose tensors all have one rank.

use oparg_runtime::{Op, Planner};
use oparg_tensor::{DataType, Error, Geometry, Result, TensorRef};

use super::helpers::{RESHAPE, ROW_SOFTMAX, TRANSPOSE};
use super::shapes::{Shape, at_rank};
use super::{Computation, Step};
use crate::node::{BlockScaleDequantize, CustomOp, Matmul, Pointwise, PointwiseMode, Sdpa};
use crate::run::call::{Body, Given};
use crate::run::lower::{Lowering, inverse, memory_order};
use crate::run::program::Program;
use crate::signature::OpKind;
use crate::{GraphBuilder, Node, Operation, RunOptions, TensorAttributes, Uid};

const ATTENTION_RANK: usize = 4;
/// With larger heads, two products by the library are faster than attention's kernel.
const MAX_HEAD_SIZE: usize = 256;

/// `given` holds the inputs, the scalars and the outputs to store.
pub(super) fn lower(computation: &Computation, shapes: &[Shape], given: Vec<Given>, plan: &mut Planner) -> Result<()> {
    let ranks = shapes.iter().map(|shape| shape.dims.len().max(shape.produced.len()));
    let mut writer = Writer {
        computation,
        shapes,
        rank: ranks.fold(ATTENTION_RANK, usize::max),
        uids: vec![None; given.len()],
        given,
        graph: GraphBuilder::default(),
        bound: Vec::new(),
    };
    let attentions: Vec<_> = computation.steps.iter().filter_map(|step| writer.attention_ending_in(step)).collect();
    for step in &computation.steps {
        let is_step = |other: &&Step| std::ptr::eq(*other, step);
        match attentions.iter().find(|steps| steps.iter().any(is_step)) {
            Some(steps) if steps.last().is_some_and(is_step) => writer.attention(steps)?,
            Some(_) => {}
            None => writer.step(step)?,
        }
    }

    let options = RunOptions::default().fusion(computation.fusion);
    let options =
        [&ROW_SOFTMAX, &RESHAPE, &TRANSPOSE].into_iter().fold(options, |all, op| all.custom_op(op.name(), op));
    let program = Program::new(writer.graph.finish()?, &options)?;
    let mut cx = Lowering::new(plan, &program);
    writer.bound.into_iter().try_for_each(|(uid, given)| cx.bind(uid, given))?;
    program.lower(&mut cx)
}

struct Writer<'c> {
    computation: &'c Computation,
    shapes: &'c [Shape],
    rank: usize,
    given: Vec<Given>,
    /// By the signature's numbers.
    uids: Vec<Option<Uid>>,
    graph: GraphBuilder,
    bound: Vec<(Uid, Given)>,
}

impl<'c> Writer<'c> {
    fn dims(&self, index: usize) -> Vec<usize> {
        at_rank(&self.shapes[index].dims, self.rank)
    }

    fn dtype(&self, index: usize) -> DataType {
        let Computation { tensors, scalars, .. } = self.computation;
        tensors.get(index).map_or_else(|| scalars[index - tensors.len()], |tensor| tensor.dtype)
    }

    /// Whether its rank multiplies together dims that its op keeps apart.
    fn is_folded(&self, index: usize) -> bool {
        at_rank(&self.shapes[index].produced, self.rank) != self.dims(index)
    }

    fn bind(&mut self, name: &str, tensor: TensorRef) -> Uid {
        let uid = self.graph.tensor(TensorAttributes::like(name, &tensor));
        self.bound.push((uid, tensor.into()));
        uid
    }

    fn scratch(&mut self, dtype: DataType, dims: &[usize], order: &[usize]) -> Result<Uid> {
        let in_memory: Vec<_> = order.iter().map(|&axis| dims[axis]).collect();
        let packed = Geometry::contiguous(dtype, &in_memory)?;
        let strides: Vec<_> = inverse(order).into_iter().map(|at| packed.strides()[at]).collect();
        Ok(self.graph.tensor(TensorAttributes::like("", &Geometry::strided(dtype, dims, &strides)?).with_virtual(true)))
    }

    fn geometry(&mut self, uid: Uid) -> Result<Geometry> {
        self.graph.tensor_mut(uid)?.geometry()
    }

    fn uid(&mut self, index: usize) -> Result<Uid> {
        if let Some(uid) = self.uids[index] {
            return Ok(uid);
        }
        let computation = self.computation;
        let uid = match self.given[index] {
            Given::Scalar(scalar) => {
                let one = TensorAttributes::new("", &[1]).with_dtype(scalar.dtype());
                let uid = self.graph.tensor(TensorAttributes { is_runtime_pass_by_value: true, ..one });
                self.bound.push((uid, self.given[index]));
                uid
            }
            Given::Tensor(tensor) => self.bind(&computation.tensors[index].name, tensor.reshape(&self.dims(index))?),
            _ => self.scratch(self.dtype(index), &self.dims(index), &computation.memory_order(index, self.rank))?,
        };
        Ok(*self.uids[index].insert(uid))
    }

    fn add(&mut self, step: &Step, compute: DataType, operation: impl Into<Operation>) -> Result<()> {
        let name = &self.computation.tensors[step.output].name;
        self.graph.add_node(Node::new(operation).with_compute_dtype(compute).with_name(name)).map(drop)
    }

    fn helper(&mut self, step: &Step, op: &Op, input: Uid, output: Uid) -> Result<()> {
        self.add(step, DataType::F32, CustomOp::new(op.name()).inputs([input]).outputs([output]))
    }

    /// A tensor with other dims: a view if it is an input whose strides allow that, and else a copy by `op`.
    fn rearranged(&mut self, step: &Step, uid: Uid, op: &Op, dims: &[usize]) -> Result<Uid> {
        let view = |tensor: TensorRef| match std::ptr::eq(op, &RESHAPE) {
            true => tensor.reshape(dims).ok(),
            false => tensor.transpose(self.rank - 2, self.rank - 1).ok(),
        };
        let is_input = |index: usize| self.computation.steps.iter().all(|step| step.output != index);
        let index = self.uids.iter().position(|&own| own == Some(uid)).filter(|&index| is_input(index));
        if let Some(Given::Tensor(tensor)) = index.map(|index| self.given[index])
            && let Some(view) = view(tensor)
        {
            return Ok(self.bind("", view));
        }
        let dtype = self.geometry(uid)?.dtype();
        let copy = self.scratch(dtype, dims, &(0..self.rank).collect::<Vec<_>>())?;
        self.helper(step, op, uid, copy).map(|()| copy)
    }

    /// The lhs or the rhs of a Gemm, dequantized to the dtype of the other if it has scales.
    fn factor(&mut self, step: &Step, side: usize) -> Result<Uid> {
        let index = step.inputs[side];
        let other = self.dtype(step.inputs[1 - side]);
        let uid = self.uid(index)?;
        let Some((scale, group)) = self.computation.tensors[index].quantization else { return Ok(uid) };
        let dims = self.dims(index);
        let k = self.rank - 1 - side;
        let group = i32::try_from(group.min(dims[k])).map_err(|_| Error::invalid("a group is over 2^31 elements"))?;
        let mut scale_dims = dims.clone();
        scale_dims[k] = dims[k].div_ceil(group as usize);
        let scale = self.uid(scale)?;
        let scale = self.rearranged(step, scale, &RESHAPE, &scale_dims)?;
        let dtype = if other.is_float() && other.bits() > 8 { other } else { DataType::F32 };
        let wide = self.scratch(dtype, &dims, &self.computation.memory_order(index, self.rank))?;
        let block = if side == 0 { [1, group] } else { [group, 1] };
        self.add(step, dtype, BlockScaleDequantize::new(uid, scale, &block).y(wide)).map(|()| wide)
    }

    fn step(&mut self, step: &Step) -> Result<()> {
        let is_gemm = matches!(step.kind, OpKind::Gemm { .. });
        let read = |side| if is_gemm { self.factor(step, side) } else { self.uid(step.inputs[side]) };
        let mut inputs = (0..step.inputs.len()).map(read).collect::<Result<Vec<_>>>()?;
        let last = self.rank - 1;
        let out = self.uid(step.output)?;
        let mut result = out;
        if self.is_folded(step.output) {
            let mut folded = self.dims(step.output);
            let produced = at_rank(&self.shapes[step.output].produced, self.rank);
            // Rows that share one rhs can be folded beforehand, which mostly takes no copy.
            if is_gemm
                && folded[last] == produced[last]
                && self.dims(step.inputs[1])[..last - 1].iter().all(|&dim| dim == 1)
            {
                folded[last] = self.dims(step.inputs[0])[last];
                inputs[0] = self.rearranged(step, inputs[0], &RESHAPE, &folded)?;
            } else {
                result = self.scratch(self.dtype(step.output), &produced, &(0..self.rank).collect::<Vec<_>>())?;
            }
        }

        let pointwise = |mode| Pointwise::new(mode, inputs[0]).in_1(inputs.get(1).copied()).out_0(result);
        let compute = self.compute_type(step);
        match step.kind {
            OpKind::Gemm { accumulator } => self.product(step, accumulator, [inputs[0], inputs[1]], result),
            OpKind::Softmax => self.helper(step, &ROW_SOFTMAX, inputs[0], result),
            OpKind::Add => self.add(step, compute, pointwise(PointwiseMode::Add)),
            OpKind::Mul | OpKind::Scale { .. } => self.add(step, compute, pointwise(PointwiseMode::Mul)),
            OpKind::Relu => self.add(step, compute, pointwise(PointwiseMode::ReluFwd)),
            OpKind::Gelu => self.add(step, compute, pointwise(PointwiseMode::GeluFwd)),
            OpKind::FastGelu => self.add(step, compute, pointwise(PointwiseMode::SwishFwd).swish_beta(1.702)),
            OpKind::Silu => self.add(step, compute, pointwise(PointwiseMode::SwishFwd)),
            OpKind::Sigmoid => self.add(step, compute, pointwise(PointwiseMode::SigmoidFwd)),
        }?;
        if result == out { Ok(()) } else { self.helper(step, &RESHAPE, result, out) }
    }

    /// A matmul node with a float factor takes only floats. So a Gemm's integers pass through its accumulator's dtype.
    fn product(&mut self, step: &Step, accumulator: DataType, [a, b]: [Uid; 2], c: Uid) -> Result<()> {
        let has_float = self.geometry(a)?.dtype().is_float() || self.geometry(b)?.dtype().is_float();
        let casts = has_float && accumulator.is_float();
        let mut stand_in = |uid| match self.geometry(uid)? {
            own if casts && !own.dtype().is_float() => {
                self.scratch(accumulator, own.dims(), &memory_order(own.strides()))
            }
            _ => Ok(uid),
        };
        let lhs = stand_in(a)?;
        let rhs = stand_in(b)?;
        let sums = stand_in(c)?;
        let cast = |writer: &mut Self, from, to| match from == to {
            true => Ok(()),
            false => writer.add(step, accumulator, Pointwise::new(PointwiseMode::Identity, from).out_0(to)),
        };
        cast(self, a, lhs)?;
        cast(self, b, rhs)?;
        self.add(step, accumulator, Matmul::new(lhs, rhs).c(sums))?;
        cast(self, sums, c)
    }

    fn compute_type(&self, step: &Step) -> DataType {
        let dtypes = || step.inputs.iter().chain([&step.output]).map(|&index| self.dtype(index));
        let is_exact = matches!(step.kind, OpKind::Add | OpKind::Mul | OpKind::Scale { .. } | OpKind::Relu);
        match () {
            () if dtypes().any(|dtype| dtype == DataType::F64) => DataType::F64,
            () if is_exact && !dtypes().any(DataType::is_float) => DataType::I64,
            () => DataType::F32,
        }
    }

    /// The step that writes a tensor, if the tensor is a float that only one step reads and nothing else can see.
    fn private_source(&self, index: usize) -> Option<&'c Step> {
        let steps = &self.computation.steps;
        let reads = steps.iter().flat_map(|step| &step.inputs).filter(|&&input| input == index).count();
        let source = steps.iter().find(|step| step.output == index)?;
        let is_hidden = matches!(self.given[index], Given::Nothing) && reads == 1;
        (is_hidden && self.is_plain_float(index) && !self.is_folded(index)).then_some(source)
    }

    fn is_plain_float(&self, index: usize) -> bool {
        self.dtype(index).is_float() && self.dtype(index).bits() > 8
    }

    /// The steps of Gemm, perhaps Scale, Softmax and Gemm, if `last` ends them and attention can take them.
    fn attention_ending_in(&self, last: &'c Step) -> Option<Vec<&'c Step>> {
        let OpKind::Gemm { accumulator } = last.kind else { return None };
        let softmax = self.private_source(last.inputs[0]).filter(|step| step.kind == OpKind::Softmax)?;
        let mut steps = vec![self.private_source(softmax.inputs[0])?, softmax, last];
        if matches!(steps[0].kind, OpKind::Scale { .. }) && self.is_plain_float(steps[0].inputs[1]) {
            steps.insert(0, self.private_source(steps[0].inputs[0])?);
        }
        let first = steps[0];
        // A Gemm that itself follows a Softmax may end another attention.
        let follows_softmax = self.private_source(first.inputs[0]).is_some_and(|step| step.kind == OpKind::Softmax);
        if first.kind != last.kind || follows_softmax || !accumulator.is_float() {
            return None;
        }
        let operands = [first.inputs[0], first.inputs[1], last.inputs[1], last.output];
        let [q, k, v, _] = operands.map(|index| self.dims(index));
        let fits = |other: &[usize]| other[0] == q[0] && (other[1] == 1 || other[1] == q[1]);
        let is_plain = operands.iter().all(|&index| self.is_plain_float(index)) && !self.is_folded(last.output);
        let takes = self.computation.fusion && self.rank == ATTENTION_RANK && is_plain;
        (takes && fits(&k) && fits(&v) && q[3].max(v[3]) <= MAX_HEAD_SIZE).then_some(steps)
    }

    fn attention(&mut self, steps: &[&Step]) -> Result<()> {
        let first = steps[0];
        let last = steps[steps.len() - 1];
        let q = self.factor(first, 0)?;
        let transposed = self.factor(first, 1)?;
        let v = self.factor(last, 1)?;
        let mut dims = self.dims(first.inputs[1]);
        dims.swap(2, 3);
        let node = Sdpa::new(q, self.rearranged(first, transposed, &TRANSPOSE, &dims)?, v).o(self.uid(last.output)?);
        let node = match steps[1].kind {
            OpKind::Scale { .. } => node.scale(self.uid(steps[1].inputs[1])?),
            _ => node.attn_scale_value(1.0),
        };
        let compute = if let OpKind::Gemm { accumulator } = last.kind { accumulator } else { DataType::F32 };
        self.add(last, compute, node)
    }
}
