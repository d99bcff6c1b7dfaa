//! Both phases at once, with the outputs and the workspace allocated between them.

use oparg_core::{Arguments, Group, OpArg, OpArgContext, TensorList, op_input};
use oparg_tensor::internal::binding;
use oparg_tensor::{Error, Geometry, Result, Tensor};
use smallvec::SmallVec;

use super::prepare;
use crate::device::stream::Role;
use crate::planner::COPY;
use crate::planner::param::absent;
use crate::{Executor, Op, Param, ParamKind, Stream};

/// As [`Op::run`], but it tells the outputs apart.
#[inline]
pub fn run<'a>(op: &'static Op, stream: &Stream, arguments: impl Arguments<'a>) -> Result<Made> {
    arguments.with_context(|context| run_static(op, stream, context))
}

fn run_static(op: &'static Op, stream: &Stream, context: &OpArgContext<'_>) -> Result<Made> {
    run_with(op, stream, context, |context| prepare(op, stream.device, context))
}

#[inline(always)]
pub(super) fn run_with(
    op: &Op,
    stream: &Stream,
    context: &OpArgContext<'_>,
    phase_one: impl Fn(&OpArgContext<'_>) -> Result<Executor>,
) -> Result<Made> {
    if op.omitted_updates(context).is_empty() {
        return allocate_and_execute(phase_one(context)?, stream);
    }
    run_updating(op, stream, context, &phase_one)
}

/// Gives the updated inputs as outputs too. A call can leave out only its last outputs, so any before them are
/// allocated first.
#[cold]
fn run_updating(
    op: &Op,
    stream: &Stream,
    context: &OpArgContext<'_>,
    phase_one: &dyn Fn(&OpArgContext<'_>) -> Result<Executor>,
) -> Result<Made> {
    let omitted = op.omitted_updates(context);
    let planned =
        if omitted.iter().all(Param::is_updated) { Vec::new() } else { phase_one(context)?.omitted_outputs() };
    let tensors_of = |output: &Param| -> Result<Vec<Tensor>> {
        if output.is_updated() {
            let input = op.updated_input(output, context);
            let list = input.get::<TensorList<'_>>().into_iter().flat_map(|list| list.iter().flatten());
            return Ok(list.chain(input.get().ok()).cloned().collect());
        }
        let own = planned.iter().filter(|(index, _)| *index == output.index());
        own.map(|&(_, geometry)| allocate(stream, geometry, first_use(stream)?)).collect()
    };
    let given: Vec<_> =
        omitted.iter().map(tensors_of).collect::<Result<_>>().map_err(|error| error.context(op.name))?;

    let (mut whole, mut made) = (OpArgContext::default(), Made::default());
    context.iter().try_for_each(|(group, arg)| whole.push(group, *arg))?;
    for (output, tensors) in omitted.iter().zip(&given) {
        let arg = match output.kind() {
            _ if output.is_updated() => op.updated_input(output, context),
            ParamKind::Tensors => OpArg::new(tensors),
            kind => tensors.first().map_or(absent(kind), OpArg::new),
        };
        whole.push(Group::Output, arg)?;
        made.0.extend(tensors.iter().map(|tensor| (output.index(), tensor.clone())));
    }
    made.0.extend(allocate_and_execute(phase_one(&whole)?, stream)?.0);
    Ok(made)
}

#[inline(always)]
fn allocate_and_execute(mut executor: Executor, stream: &Stream) -> Result<Made> {
    let mut made = Made::default();
    if executor.plan.workspace_size == 0 && executor.plan.omitted.is_empty() {
        return executor.execute(&crate::Workspace(None), stream).map(|()| made);
    }
    let name = executor.plan.name;
    let in_op = |error: Error| error.context(name);
    let first_use = first_use(stream).map_err(in_op)?;
    for omitted in &executor.plan.omitted {
        let tensor = allocate(stream, omitted.geometry, first_use).map_err(in_op)?;
        executor.bindings.push_tensor(binding(&tensor));
        made.0.extend(omitted.output.map(|index| (index, tensor)));
    }
    let workspace = stream.device.workspace_for(executor.plan.workspace_size, first_use).map_err(in_op)?;
    executor.execute(&workspace, stream)?;
    made.0.sort_by_key(|&(index, _)| index);
    for (index, tensor) in &mut made.0 {
        if executor.plan.dynamic_outputs.iter().any(|dynamic| dynamic.index == *index) {
            // A view would keep the largest size alive, and let the unwritten rest be read.
            *tensor = COPY.run(stream, op_input!(executor.output_view(*index, stream)?))?.remove(0);
        }
    }
    Ok(made)
}

#[inline]
fn allocate(stream: &Stream, geometry: Geometry, first_use: u64) -> Result<Tensor> {
    let tensor = stream.device.tensor_for(geometry, first_use)?;
    if matches!(stream.role, Role::Recorder(_)) {
        // Nothing writes it before the first replay.
        stream.device.clear(&tensor)?;
    }
    Ok(tensor)
}

/// The bit of the stream that will be the first to use what a call allocates, or 0 if any may be.
fn first_use(stream: &Stream) -> Result<u64> {
    if matches!(stream.role, Role::Recorder(_)) {
        return Ok(0);
    }
    if matches!(stream.role, Role::Untracked) {
        return Err(Error::invalid("cannot allocate for an untracked stream: use both phases"));
    }
    if stream.is_capturing()? {
        return Err(Error::invalid(
            "cannot allocate under a stream capture, since the graph would outlive the memory: use both phases",
        ));
    }
    Ok(stream.track.bit)
}

/// The tensors of the outputs that a call left out, each with the index of its output, in order.
#[derive(Default)]
pub struct Made(SmallVec<[(usize, Tensor); 1]>);

impl Made {
    /// Takes an output that some calls do not make.
    #[inline]
    pub fn if_made(&mut self, output: usize) -> Option<Tensor> {
        self.0.iter().position(|&(index, _)| index == output).map(|at| self.0.remove(at).1)
    }

    /// Takes an output that every call makes.
    #[inline]
    pub fn tensor(&mut self, output: usize) -> Tensor {
        self.if_made(output).expect("the op's rules state this output")
    }

    /// Takes an output that is a list.
    pub fn list(&mut self, output: usize) -> Vec<Tensor> {
        let [start, end] = [output, output + 1].map(|bound| self.0.partition_point(|&(index, _)| index < bound));
        self.0.drain(start..end).map(|(_, tensor)| tensor).collect()
    }

    #[inline]
    pub(super) fn into_vec(self) -> Vec<Tensor> {
        self.0.into_iter().map(|(_, tensor)| tensor).collect()
    }
}
