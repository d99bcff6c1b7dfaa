//! What a front for another language needs of executors, when that language allocates the outputs.

use std::any::Any;

use oparg_tensor::internal::binding;
use oparg_tensor::{Geometry, Tensor};

use super::pooled::Pooled;
use crate::Executor;

/// What a call leaves out, by the index of an output.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum LeftOut {
    /// That output, or an element of it if it is a list.
    Output(usize),
    /// The tensor that receives its dims.
    Shape(usize),
}

/// Each tensor that the call leaves out, in the order that [`bind_left_out`] takes them.
#[inline]
pub fn left_out(executor: &Executor) -> impl ExactSizeIterator<Item = (LeftOut, &Geometry)> {
    let plan = &*executor.plan;
    plan.omitted.iter().enumerate().map(|(at, omitted)| {
        let described = || plan.dynamic_outputs.iter().find(|own| own.shape_slot == plan.key.tensors.len() + at);
        let shape = || LeftOut::Shape(described().map_or(usize::MAX, |output| output.index));
        (omitted.output.map_or_else(shape, LeftOut::Output), &omitted.geometry)
    })
}

/// Gives the executor all the tensors that its call left out, and says whether they fit its plan. If not, it is unchanged.
///
/// # Safety
/// They must overlap neither each other nor any tensor of the call.
#[inline]
pub unsafe fn bind_left_out(executor: &mut Executor, tensors: &[Tensor]) -> bool {
    let (plan, bindings) = (&*executor.plan, &mut executor.bindings);
    let fits = |(tensor, geometry): (&Tensor, &Geometry)| {
        let binding = binding(tensor);
        binding.aligned && binding.device == plan.key.device.id() && tensor.geometry() == geometry
    };
    let all_fit = bindings.slots.len() + tensors.len() == plan.slot_count
        && tensors.len() == plan.omitted.len()
        && tensors.iter().zip(plan.omitted.iter().map(|omitted| &omitted.geometry)).all(fits);
    if all_fit {
        tensors.iter().for_each(|tensor| bindings.push_tensor(binding(tensor)));
    }
    all_fit
}

/// Another executor of the same plan and arguments.
pub fn duplicate(executor: &Executor) -> Executor {
    let mut bindings = Pooled::take();
    (*bindings).clone_from(&executor.bindings);
    Executor { plan: executor.plan.clone(), bindings }
}

/// What [`attachment_of`](crate::planner::attachment_of) held when the plan was finished.
#[inline]
pub fn attachment(executor: &Executor) -> Option<&(dyn Any + Send + Sync)> {
    executor.plan.attachment.as_deref()
}
