//! A plan together with the key that it was made for.

use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, Weak};

use oparg_core::{Group, OpArgContext};
use oparg_tensor::{Geometry, Result};
use tracing::level_filters::LevelFilter;

use super::key::Key;
use super::owned_op::Definition;
use super::{debug, warm_up};
use crate::compile::watching::is_finding_races;
use crate::plan::annotations::Operand;
use crate::plan::bindings::Bindings;
use crate::plan::{Action, Buffer, Place, Plan, Site, Step};
use crate::planner::choices::{Choice, Choices};
use crate::planner::{ColdKernels, OutermostCall};
use crate::{Device, OwnedOp, Stream};

pub(crate) struct KeyedPlan {
    pub key: Key,
    plan: Plan,
    /// The key's device; or `None` for a plan of a [`WarmUp`](crate::WarmUp), which may lack steps.
    runs_on: Option<Device>,
    /// The op, if it was made at run time.
    pub(super) owner: Option<Weak<Definition>>,
    /// See [`debug::Settings::watch_level`].
    watch_level: LevelFilter,
    /// `None` if no choice was offered.
    pub(super) choices: Option<Box<Choices>>,
}

impl Deref for KeyedPlan {
    type Target = Plan;

    #[inline(always)]
    fn deref(&self) -> &Plan {
        &self.plan
    }
}

impl fmt::Debug for KeyedPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.plan.fmt(f)
    }
}

impl KeyedPlan {
    /// Plans the call whose arguments are `context`, and whose key is `key`.
    pub(super) fn new(
        key: Key,
        owned: Option<&OwnedOp>,
        context: &OpArgContext<'_>,
        choices: &mut Choices,
    ) -> Result<Arc<Self>> {
        let op = key.op;
        let settings = debug::settings().map_err(|error| error.context(op.name))?;
        let _span = debug::planning(op, key.device);
        let call = OutermostCall {
            op,
            closure: owned.map(OwnedOp::planner),
            device: key.device,
            context,
            relations: &key.relations,
            tensors: key.tensors.len(),
            total_rank: key.tensors.iter().map(|tensor| tensor.geometry.rank()).sum(),
            guard_bytes: settings.guard_bytes(),
        };
        let mut cold_kernels = if warm_up::takes(&key) {
            ColdKernels::Listed(Vec::new())
        } else if choices.is_tuning() || is_finding_races() {
            // Tuning notes the steps of each choice as they are added, and races are looked for on one thread.
            ColdKernels::InTurn(Vec::new())
        } else {
            ColdKernels::SideBySide
        };
        let plan = call.plan(choices, &mut cold_kernels).map_err(|error| error.context(op.name))?;
        let mut runs_on = Some(key.device);
        if let ColdKernels::Listed(kernels) = cold_kernels {
            warm_up::start_on(key.device, &kernels);
            runs_on = None;
        }
        let watch_level = settings.watch_level(key.device);
        choices.finish();
        let choices = choices.was_offered.then(|| Box::new(std::mem::take(choices)));
        Ok(Arc::new(Self { key, plan, runs_on, owner: owned.map(OwnedOp::watch), watch_level, choices }))
    }

    #[inline(always)]
    pub(super) fn runs_on(&self, device: Device) -> bool {
        self.runs_on.map_or(0, |own| own.id()) == device.id()
    }

    pub(super) fn is_for_warm_up(&self) -> bool {
        self.runs_on.is_none()
    }

    pub(super) fn made_choices(&self) -> &[Choice] {
        self.choices.as_ref().map_or(&[], |choices| &choices.made)
    }

    /// Only a plan that has choices knows.
    pub(super) fn has_side_effects(&self) -> bool {
        self.choices.as_ref().is_some_and(|choices| choices.has_side_effects)
    }

    /// Whether its op has been dropped, so that no call can ask for it again.
    pub(super) fn is_orphan(&self) -> bool {
        self.owner.as_ref().is_some_and(|owner| owner.strong_count() == 0)
    }

    #[inline(always)]
    pub(super) fn is_watched(&self) -> bool {
        LevelFilter::current() >= self.watch_level
    }

    /// Queues every step.
    ///
    /// # Safety
    /// The bindings have this plan's key and cover all its slots, the workspace fits and overlaps
    /// none of them, and all that memory stays valid until the stream has passed.
    #[inline(always)]
    pub(crate) unsafe fn launch(&self, bindings: &Bindings, site: Site, stream: &Stream) -> Result<()> {
        if self.is_watched() {
            // SAFETY: the caller's promise.
            return unsafe { debug::launch(self, bindings, site, stream) };
        }
        let mut buffer = Buffer::new();
        for step in &self.steps {
            // SAFETY: the caller's promise.
            unsafe { self.launch_step(step, step.arguments(bindings, site, &mut buffer), stream.handle) }?;
        }
        Ok(())
    }

    pub(crate) fn geometry(&self, slot: usize) -> &Geometry {
        self.key
            .tensors
            .get(slot)
            .map_or_else(|| &self.omitted[slot - self.key.tensors.len()].geometry, |tensor| &tensor.geometry)
    }

    pub(super) fn heap_bytes(&self) -> usize {
        let choices = self.choices.as_ref().map_or(0, |choices| choices.heap_bytes());
        size_of::<Self>() + self.key.heap_bytes() + self.plan.heap_bytes() + choices
    }

    /// The whole of an argument or a temporary.
    pub(crate) fn base_geometry(&self, base: Place) -> Option<Geometry> {
        match base {
            Place::Slot(slot) => Some(*self.geometry(slot as usize)),
            Place::Temporary(index) => Some(self.annotations.geometry(self.temporaries[index as usize].shape)),
            Place::Faults => None,
        }
    }

    /// An argument's name in the outermost op, or a temporary's number.
    pub(crate) fn base_name(&self, base: Place) -> String {
        let slot = match base {
            Place::Slot(slot) => slot as usize,
            Place::Temporary(index) => return format!("temporary {index}"),
            Place::Faults => return "the stream's fault cell".into(),
        };
        let Some(at) = slot.checked_sub(self.key.tensors.len()) else { return self.key.label(slot).to_string() };
        let output = self.omitted[at].output;
        let mut siblings = (0..self.omitted.len()).filter(|&other| self.omitted[other].output == output);
        let element = if siblings.clone().count() > 1 { siblings.position(|other| other == at) } else { None };
        let group = if output.is_some() { Group::Output } else { Group::OutShape };
        self.key.op.label(group, output.unwrap_or(0), element).to_string()
    }

    /// The bytes that a step moves if it touches each element of its tensors once.
    pub(crate) fn bytes_moved(&self, step: &Step) -> usize {
        /// A kernel that works in vectors is given a view of each vector's first element.
        const WIDEST_VECTOR: usize = 16;
        let moved = |Operand { view, base, .. }| {
            let base = self.base_geometry(base).filter(|_| !view.is_empty())?;
            let axes = view.dims().iter().zip(view.strides()).filter(|&(&dim, &stride)| dim > 1 && stride > 0);
            let width = axes.clone().map(|(_, &stride)| stride).min().filter(|&stride| stride <= WIDEST_VECTOR);
            let elements = axes.map(|(&dim, _)| dim).product::<usize>() * width.unwrap_or(1);
            Some(view.dtype().bytes(elements).min(base.dtype().bytes(base.len().min(base.span()))))
        };
        // A library asks for far more scratch memory than it touches.
        let is_scratch = |group| group == Group::Workspace && matches!(step.action, Action::Library(_));
        self.operands(step)
            .filter(|operand| !is_scratch(operand.group))
            .filter_map(moved)
            .fold(0, usize::saturating_add)
    }
}
