//! The two forms of a call: phase one alone, and both phases at once.

use oparg_core::{Arguments, op_input, op_output};
use oparg_tensor::internal::binding;
use oparg_tensor::{Geometry, Result, Tensor};

use super::{one_call, prepare};
use crate::device::stream::Role;
use crate::driver::Direction;
use crate::planner::COPY;
use crate::{Device, Executor, Op, Stream};

impl Op {
    /// Phase one: checks the arguments and finds or makes their plan. It touches no device memory, unless
    /// it is [tuning](crate::Tuning).
    #[inline]
    pub fn get_workspace_size<'a>(&'static self, device: &Device, arguments: impl Arguments<'a>) -> Result<Executor> {
        arguments.with_context(|context| prepare(self, *device, context))
    }

    /// Both phases in one call. It allocates the workspace, and the outputs that the arguments leave
    /// out, which it returns in order with lists flattened. If one of those has a data-dependent
    /// shape, it waits for the stream. An input that the op updates stands for its output if that is left out: it is
    /// updated in place, and returned among the others.
    #[inline]
    pub fn run<'a>(&'static self, stream: &Stream, arguments: impl Arguments<'a>) -> Result<Vec<Tensor>> {
        one_call::run(self, stream, arguments).map(one_call::Made::into_vec)
    }
}

impl Executor {
    /// What must be allocated for the outputs that the call left out, as [`Op::run`] does: each tensor's output index
    /// and geometry, in order with lists flattened. An executor that has any cannot be executed.
    pub fn omitted_outputs(&self) -> Vec<(usize, Geometry)> {
        let indexed = self.plan.omitted.iter().filter_map(|omitted| Some((omitted.output?, omitted.geometry)));
        let mut outputs: Vec<_> = indexed.collect();
        outputs.sort_by_key(|&(index, _)| index);
        outputs
    }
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
            && !matches!(self.role, Role::Recorder(_))
            // The kernel can be held, and the driver's copy cannot.
            && self.track.batch.get().is_none();
        if !is_plain {
            return COPY.run(self, (op_input!(from), op_output!(to))).map(drop);
        }
        self.flush_users_of(source.storage.iter(), target.storage.iter());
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
