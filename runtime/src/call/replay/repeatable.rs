use std::fmt;
use std::sync::Arc;

use oparg_core::internal::{Value, value};
use oparg_core::{ArgValue, Arguments, Group, Kind, OpArg, OpArgContext};
use oparg_tensor::internal::binding;
use oparg_tensor::{DataType, Error, ErrorKind, Result, Scalar, Tensor};

use super::{Replay, flush_before, mark_rebound};
use crate::call;
use crate::call::key::{TensorKey, is_stranger};
use crate::device::stream::Role;
use crate::plan::Site;
use crate::plan::bindings::BoundTensor;
use crate::plan::overlap::Relation;
use crate::{Executor, OwnedOp, Stream, Workspace};

/// An executor whose tensors and scalar inputs can be replaced by others with the same key.
///
/// Where the device uses driver graphs it keeps one, and then costs less than a bare launch.
pub struct Repeatable {
    /// It names the kernels that the plan keeps loaded, so it is dropped first.
    replay: Option<Replay>,
    executor: Executor,
    /// For each argument, sorted by group.
    places: Vec<Place>,
    /// Whether a tensor was set since the overlaps were last checked.
    moved: bool,
    order: Vec<u32>,
    relations: Vec<Relation>,
}

enum Place {
    Tensor(usize),
    /// The slot of each element, by position.
    List(Vec<(usize, usize)>),
    Scalar(usize, DataType),
    /// Part of the key.
    Fixed,
}

impl Executor {
    /// Makes it repeatable. On NVIDIA that builds a driver graph, which costs about ten launches.
    pub fn into_repeatable(self) -> Result<Repeatable> {
        let plan = &*self.plan;
        let place = |argument: call::Argument<'_>| match (argument.header.kind(), argument.scalar) {
            _ if argument.header.is_absent() => Place::Fixed,
            (Kind::Tensor, _) => Place::Tensor(argument.slots.start),
            (Kind::TensorList, _) => {
                Place::List(argument.elements().map(|(slot, position)| (position.unwrap_or(0), slot)).collect())
            }
            (_, Some(index)) => Place::Scalar(index, argument.header.dtype()),
            _ => Place::Fixed,
        };
        let places = plan.key.arguments().map(place).collect();
        // A library call cannot be patched, and capturing again would make `execute` slow.
        let patchable = !plan.is_for_warm_up()
            && self.bindings.slots.len() == plan.slot_count
            && plan.steps.iter().all(|step| step.action.launch().is_some());
        let calls = [(plan, &*self.bindings, Site::default())].into_iter().filter(|_| patchable);
        // SAFETY: the bindings are this plan's, and fill every slot.
        let replay =
            unsafe { Replay::capture(plan.key.device, calls) }.map_err(|error| error.context(plan.key.op.name))?;
        let (order, relations) = (Vec::with_capacity(plan.slot_count), Vec::with_capacity(plan.slot_count));
        Ok(Repeatable { executor: self, places, replay, moved: false, order, relations })
    }
}

impl Repeatable {
    /// The bytes of workspace that [`Repeatable::execute`] needs. Rebinding never changes it.
    pub fn workspace_size(&self) -> usize {
        self.executor.workspace_size()
    }

    /// Replaces all arguments. If their key differs, the error says how and nothing changes.
    #[inline]
    pub fn rebind<'a>(&mut self, arguments: impl Arguments<'a>) -> Result<()> {
        arguments.with_context(|context| self.rebind_context(context))
    }

    fn rebind_context(&mut self, context: &OpArgContext<'_>) -> Result<()> {
        self.executor.bindings = call::bind(&self.executor.plan, context, &mut self.order)?;
        mark_rebound(&mut self.replay);
        self.moved = false;
        Ok(())
    }

    /// Replaces one tensor or scalar input. Which tensors overlap is checked by the next `execute`,
    /// so that two can trade places; any other change to the key is an error here.
    #[inline]
    pub fn set(&mut self, group: Group, index: usize, new: &(impl ArgValue + ?Sized)) -> Result<()> {
        self.set_arg(group, index, &OpArg::new(new))
    }

    #[inline(always)]
    fn set_arg(&mut self, group: Group, index: usize, new: &OpArg<'_>) -> Result<()> {
        match (self.place(group, index)?, *value(new)) {
            (&Place::Tensor(slot), Value::Tensor(tensor)) => self.set_slot(slot, tensor),
            (&Place::Scalar(at, dtype), Value::Scalar(scalar)) if scalar.dtype() == dtype => {
                self.set_scalar(at, scalar)
            }
            (Place::Scalar(_, dtype), Value::Scalar(scalar)) => Err(self.refuse(
                group,
                index,
                format_args!("would change dtype from {dtype} to {}, which is part of the plan's key", scalar.dtype()),
            )),
            (Place::Tensor(_), _) => {
                Err(self.refuse(group, index, format_args!("must stay a tensor, but was given {new:?}")))
            }
            (Place::Scalar(..), _) => {
                Err(self.refuse(group, index, format_args!("must stay a `Scalar`, but was given {new:?}")))
            }
            (Place::List(_), _) => {
                Err(self.refuse(group, index, format_args!("is a list: use `set_element` or `rebind`")))
            }
            (Place::Fixed, _) => Err(self.refuse(
                group,
                index,
                format_args!("is absent or an attribute's value, and so part of the plan's key"),
            )),
        }
    }

    /// As [`Repeatable::set`], for one element of a list.
    pub fn set_element(&mut self, group: Group, index: usize, element: usize, new: &Tensor) -> Result<()> {
        let slot = match self.place(group, index)? {
            Place::List(slots) => {
                slots.binary_search_by_key(&element, |&(position, _)| position).ok().map(|at| slots[at].1)
            }
            _ => None,
        };
        self.set_slot(
            slot.ok_or_else(|| self.refuse(group, index, format_args!("has no tensor at position {element}")))?,
            new,
        )
    }

    #[inline(always)]
    fn place(&self, group: Group, index: usize) -> Result<&Place> {
        let starts = &self.executor.plan.key.starts;
        let places = &self.places[starts[group as usize] as usize..starts[group as usize + 1] as usize];
        places.get(index).ok_or_else(|| self.refuse(group, index, format_args!("was not in the call")))
    }

    #[cold]
    fn refuse(&self, group: Group, index: usize, reason: fmt::Arguments<'_>) -> Error {
        let op = self.executor.plan.key.op;
        Error::new(
            ErrorKind::InvalidArgument,
            format!("{}: {group} {index} ({}) {reason}", op.name, op.label(group, index, None)),
        )
    }

    #[cold]
    fn refuse_tensor(&self, slot: usize, tensor: &Tensor) -> Error {
        let key = &self.executor.plan.key;
        if is_stranger(tensor, key.device) {
            return key.refuse_device(slot, tensor);
        }
        let mut changed = key.clone();
        changed.tensors[slot] = TensorKey::of(tensor);
        key.refuse_change(&changed)
    }

    fn set_slot(&mut self, slot: usize, tensor: &Tensor) -> Result<()> {
        let key = &self.executor.plan.key;
        if !key.tensors[slot].fits(tensor, key.device) {
            return Err(self.refuse_tensor(slot, tensor));
        }
        self.executor.bindings.slots[slot] = BoundTensor::new(binding(tensor));
        mark_rebound(&mut self.replay);
        self.moved = true;
        Ok(())
    }

    fn set_scalar(&mut self, at: usize, scalar: Scalar) -> Result<()> {
        let Executor { plan, bindings } = &mut self.executor;
        let old = bindings.scalars[at];
        let mut derive = |scalar| {
            bindings.scalars.truncate(plan.scalar_inputs);
            bindings.scalars[at] = scalar;
            plan.derive_scalars(bindings)
        };
        mark_rebound(&mut self.replay);
        derive(scalar).or_else(|refusal| derive(old).and(Err(refusal)))
    }

    /// Queues the work with the arguments that it now has: see [`Executor::execute`].
    pub fn execute(&mut self, workspace: &Workspace, stream: &Stream) -> Result<()> {
        let Executor { plan, bindings } = &self.executor;
        if self.moved {
            if !plan.key.has_overlaps_of(&bindings.slots, &mut self.order, &mut self.relations) {
                return Err(plan.key.refuse_overlaps(&self.relations));
            }
            self.moved = false;
        }
        let is_deferred = matches!(stream.role, Role::Recorder(_)) || stream.track.batch.get().is_some();
        let Some(replay) = self.replay.as_mut().filter(|_| !is_deferred) else {
            return self.executor.execute(workspace, stream);
        };
        let site = self.executor.admit(workspace, stream)?;
        let calls = std::iter::once((&**plan, &**bindings, site));
        flush_before(calls.clone(), stream);
        // SAFETY: the bindings have the plan's key, and `admit` checked and stamped all memory.
        unsafe { replay.run(calls, site, stream) }
    }

    /// See [`Executor::output_view`].
    pub fn output_view(&self, index: usize, stream: &Stream) -> Result<Tensor> {
        self.executor.output_view(index, stream)
    }
}

/// As [`Repeatable::rebind`], with the arguments of an executor of the same op.
pub fn rebind_as(repeatable: &mut Repeatable, executor: Executor) -> Result<()> {
    let (own, other) = (&repeatable.executor.plan, &executor.plan);
    if !Arc::ptr_eq(own, other) && !own.key.is_same(&other.key) {
        return Err(own.key.refuse_change(&other.key));
    }
    // Tuning may have given the same key another plan, which derives other scalars.
    let (mut bindings, plan) = (executor.bindings, &repeatable.executor.plan);
    bindings.scalars.truncate(plan.scalar_inputs);
    plan.derive_scalars(&mut bindings)?;
    repeatable.executor.bindings = bindings;
    mark_rebound(&mut repeatable.replay);
    repeatable.moved = false;
    Ok(())
}

/// Whether it was planned for `op`.
pub fn is_planned_for(repeatable: &Repeatable, op: &OwnedOp) -> bool {
    repeatable.executor.plan.key.identity == op.identity()
}

impl fmt::Debug for Repeatable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.executor, f)
    }
}

/// Shows the plan as an [`Executor`] does.
impl fmt::Display for Repeatable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.executor, f)
    }
}
