//! The two forms of a call: phase one alone, and both phases at once.

use oparg_core::{Arguments, OpArgContext, op_input, op_output};
use oparg_tensor::internal::binding;
use oparg_tensor::{Error, Geometry, Result, Tensor};

use super::prepare;
use crate::device::stream::Role;
use crate::driver::Direction;
use crate::planner::COPY;
use crate::{Device, Executor, Op, Stream};

impl Op {
    /// Phase one: checks the arguments and finds or makes their plan. It touches no device memory.
    #[inline]
    pub fn get_workspace_size<'a>(&'static self, device: &Device, arguments: impl Arguments<'a>) -> Result<Executor> {
        arguments.with_context(|context| prepare(self, *device, context))
    }

    /// Both phases in one call. It allocates the workspace, and the outputs that the arguments leave
    /// out, which it returns in order with lists flattened. If one of those has a data-dependent
    /// shape, it waits for the stream.
    #[inline]
    pub fn run<'a>(&'static self, stream: &Stream, arguments: impl Arguments<'a>) -> Result<Vec<Tensor>> {
        arguments.with_context(|context| self.run_context(stream, context))
    }

    fn run_context(&'static self, stream: &Stream, context: &OpArgContext<'_>) -> Result<Vec<Tensor>> {
        prepare(self, stream.device, context)?.allocate_and_execute(stream)
    }
}

impl Executor {
    /// The rest of [`Op::run`], after phase one.
    #[inline(always)]
    pub(super) fn allocate_and_execute(mut self, stream: &Stream) -> Result<Vec<Tensor>> {
        if self.plan.workspace_size == 0 && self.plan.omitted.is_empty() {
            return self.execute(&crate::Workspace(None), stream).map(|()| Vec::new());
        }
        let name = self.plan.name;
        let in_op = |error: Error| error.context(name);
        let first_use = first_use(stream).map_err(in_op)?;
        let mut tensors = Vec::with_capacity(self.plan.omitted.len());
        for omitted in &self.plan.omitted {
            let tensor = stream.device.tensor_for(omitted.geometry, first_use).map_err(in_op)?;
            if matches!(stream.role, Role::Recorder(_)) {
                // Nothing writes it before the first replay.
                stream.device.clear(&tensor)?;
            }
            self.bindings.push_tensor(binding(&tensor));
            tensors.push(tensor);
        }
        let (plan, workspace) = (&self.plan, stream.device.workspace_for(self.plan.workspace_size, first_use));
        self.execute(&workspace.map_err(in_op)?, stream)?;
        if tensors.len() <= 1 && plan.dynamic_outputs.is_empty() {
            return Ok(tensors);
        }
        let indexed = plan.omitted.iter().zip(tensors).filter_map(|(omitted, tensor)| Some((omitted.output?, tensor)));
        let mut outputs: Vec<_> = indexed.collect();
        outputs.sort_by_key(|&(index, _)| index);
        for (index, tensor) in &mut outputs {
            if plan.dynamic_outputs.iter().any(|dynamic| dynamic.index == *index) {
                // A view would keep the largest size alive, and let the unwritten rest be read.
                *tensor = COPY.run(stream, op_input!(self.output_view(*index, stream)?))?.remove(0);
            }
        }
        Ok(outputs.into_iter().map(|(_, tensor)| tensor).collect())
    }

    /// What must be allocated for the outputs that the call left out, as [`Op::run`] does: each tensor's output index
    /// and geometry, in order with lists flattened. An executor that has any cannot be executed.
    pub fn omitted_outputs(&self) -> Vec<(usize, Geometry)> {
        let indexed = self.plan.omitted.iter().filter_map(|omitted| Some((omitted.output?, omitted.geometry)));
        let mut outputs: Vec<_> = indexed.collect();
        outputs.sort_by_key(|&(index, _)| index);
        outputs
    }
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

impl Stream {
    /// Queues a copy between two tensors of this device with equal dims and dtype, and any strides.
    pub fn copy(&self, from: &Tensor, to: &Tensor) -> Result<()> {
        let (source, target) = (binding(from), binding(to));
        let is_plain = from.geometry() == to.geometry()
            && to.is_contiguous()
            && !to.is_empty()
            && (to.len() * to.dtype().bits()).is_multiple_of(8)
            && [source.device, target.device] == [self.device.id(); 2]
            && (source.end <= target.start || target.end <= source.start)
            && !matches!(self.role, Role::Recorder(_));
        if !is_plain {
            return COPY.run(self, (op_input!(from), op_output!(to))).map(drop);
        }
        source.storage.iter().chain(&target.storage).for_each(|storage| storage.stamp(self.track.bit));
        // SAFETY: both ranges are on this device, of equal size and apart; the stamps keep them valid.
        unsafe {
            self.device.driver().copy(
                target.start,
                source.start,
                (source.end - source.start) as usize,
                Direction::Within,
                self.handle,
            )
        }
    }
}
