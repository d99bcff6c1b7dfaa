//! What makes plans: ops, their parameters, and the state of one planning run.

mod args;
pub(crate) mod builders;
pub(crate) mod choices;
mod copy;
pub(crate) mod declare;
mod invoke;
mod launch;
pub(crate) mod memory_order;
mod op;
pub(crate) mod op_text;
mod outputs;
pub(crate) mod param;
mod shape_class;
mod workspace;

use std::fmt;
use std::mem::take;
use std::sync::atomic::{AtomicU64, Ordering};

use oparg_tensor::internal::{Label, Origin, Waived, origin, scalar_origin, scalar_ref, tensor_ref};
use oparg_tensor::{DataType, Error, Geometry, Result, Scalar, ScalarRef, TensorRef};
use smallvec::SmallVec;

pub use self::args::{PlanArgs, planned_group};
use self::choices::Choices;
pub(crate) use self::copy::COPY;
pub(crate) use self::invoke::{OutermostCall, without_indices};
pub use self::launch::collective::add_collective;
pub(crate) use self::launch::postponed::ColdKernels;
use self::launch::postponed::Postponed;
pub use self::launch::{Fields, Grid, Occupancy, TensorMap, Variables, with_field};
pub(crate) use self::op::Closure;
pub use self::op::Op;
use self::outputs::Frame;
use crate::Device;
use crate::device::memory::faults;
use crate::plan::annotations::Annotations;
use crate::plan::{Attachment, Derived, DynamicOutput, Omitted, Place, Plan, Source, Step, Temporary};

/// The memory that stand-ins are views of.
struct Base {
    pub place: Place,
    /// A made-up address. Those of two bases are equal if they are the same view, and else far apart.
    pub address: u64,
}

/// Builds a plan: states outputs, asks for temporaries, and adds launches and calls to other ops.
pub struct Planner {
    /// Tells this run's stand-ins from any that an author kept from another.
    id: u64,
    device: Device,
    frame: Frame,
    bases: SmallVec<[Base; 8]>,
    next_address: u64,
    temporaries: Vec<Temporary>,
    /// For each scalar, the input that it came from.
    scalar_names: SmallVec<[&'static str; 4]>,
    scalar_dtypes: SmallVec<[DataType; 16]>,
    derived: Vec<Derived>,
    steps: Vec<Step>,
    given_slots: usize,
    omitted: Vec<Omitted>,
    dynamic_outputs: Vec<DynamicOutput>,
    annotations: Annotations,
    /// The innermost called op or label, among the annotations.
    scope: Option<u32>,
    choices: Choices,
    cold_kernels: ColdKernels,
    postponed: Vec<Postponed>,
    /// Whether it has postponed a step, even one that was taken back.
    has_postponed: bool,
    attachment: Attachment,
}

/// What the plan will keep for its planner.
pub fn attachment_of(plan: &mut Planner) -> &mut Attachment {
    &mut plan.attachment
}

/// A stand-in's made-up address. With equal geometries, two that have one are the very same view on every call.
pub fn stand_in_address(plan: &Planner, tensor: &TensorRef) -> Option<u64> {
    plan.base(tensor).ok().map(|base| base.address + origin(tensor).offset as u64)
}

/// Whether two stand-ins are the very same view on every call.
pub fn is_same_view(plan: &Planner, first: &TensorRef, second: &TensorRef) -> bool {
    first.geometry() == second.geometry() && stand_in_address(plan, first) == stand_in_address(plan, second)
}

impl Planner {
    #[inline(always)]
    fn new(op: &'static Op, device: Device, tensors: usize, total_rank: usize) -> Self {
        static RUNS: AtomicU64 = AtomicU64::new(0);
        // With these made first, the rest is written in its place.
        let (id, steps) = (RUNS.fetch_add(1, Ordering::Relaxed), Vec::with_capacity(1));
        let annotations = Annotations::with_capacity(tensors, total_rank);
        Self {
            id,
            device,
            frame: Frame::new(op, true),
            bases: SmallVec::new(),
            next_address: 0,
            temporaries: Vec::new(),
            scalar_names: SmallVec::new(),
            scalar_dtypes: SmallVec::new(),
            derived: Vec::new(),
            steps,
            given_slots: tensors,
            omitted: Vec::new(),
            dynamic_outputs: Vec::new(),
            annotations,
            scope: None,
            choices: Choices::default(),
            cold_kernels: ColdKernels::SideBySide,
            postponed: Vec::new(),
            has_postponed: false,
            attachment: None,
        }
    }

    /// The device that the plan is for.
    #[inline]
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Whether the plan only gathers kernels for a [`Bundle`](crate::Bundle), and will never run. A planner
    /// that chooses by what the machine has installed should then add the steps of every choice.
    pub fn is_for_bundle(&self) -> bool {
        self.device().0.compiler.is_collecting()
    }

    /// Labels the steps that follow, up to the next label or the end of this op's planner. The label shows wherever
    /// they do: in a printed plan, a trace and errors.
    pub fn label(&mut self, text: impl fmt::Display) {
        self.scope = self.annotations.add_label(self.scope, text.to_string().replace(char::is_control, " "));
    }

    /// A contiguous tensor in the workspace, aligned to 16 bytes. It holds old bytes until a step
    /// writes it, and shares its memory with temporaries that other steps use.
    pub fn temporary(&mut self, dtype: DataType, dims: &[usize]) -> Result<TensorRef> {
        let geometry = Geometry::contiguous(dtype, dims)?;
        let place = Place::Temporary(self.temporaries.len() as u32);
        let shape = self.annotations.keep(&geometry);
        self.temporaries.push(Temporary { bytes: dtype.bytes(geometry.len()), steps: None, offset: 0, shape });
        Ok(self.add_base(place, geometry, true, true, Label("temporary", None)))
    }

    /// A scalar that `compute` works out from others on each call, converted to `dtype`. An error
    /// from it refuses the call, so it can also check values.
    pub fn derive_scalar(
        &mut self,
        dtype: DataType,
        from: &[ScalarRef],
        compute: impl Fn(&[Scalar]) -> Result<Scalar> + Send + Sync + 'static,
    ) -> Result<ScalarRef> {
        let from = from.iter().map(|&scalar| self.scalar_index(scalar)).collect::<Result<_>>()?;
        Ok(self.add_scalar(Derived::Computed { from, dtype, compute: Box::new(compute) }, dtype, "derived scalar"))
    }

    /// A cell for an error that only the kernel can see, such as an index out of range. Pass it in
    /// `op_workspace!` to a `long long*`, and call `oparg::report(cell, value)` there. The next wait for
    /// the stream, or read of a tensor that it used, then fails with the message and the value.
    pub fn fault(&mut self, message: &'static str) -> Result<TensorRef> {
        let offset = faults::cell_offset(self.frame.op.name, message)?;
        let cell =
            self.add_base(Place::Faults, Geometry::contiguous(DataType::I64, &[2])?, true, true, Label("fault", None));
        Ok(tensor_ref(*cell.geometry(), Origin { offset, ..*origin(&cell) }))
    }

    fn add_base(&mut self, place: Place, geometry: Geometry, aligned: bool, writable: bool, label: Label) -> TensorRef {
        tensor_ref(geometry, self.add_origin(place, &geometry, aligned, writable, label))
    }

    #[inline]
    fn add_origin(&mut self, place: Place, geometry: &Geometry, aligned: bool, writable: bool, label: Label) -> Origin {
        let base = self.bases.len() as u32;
        self.bases.push(Base { place, address: self.next_address });
        self.next_address =
            self.next_address.saturating_add(geometry.dtype().bytes(geometry.span()) as u64).min(u64::MAX >> 1);
        Origin { plan: self.id, base, offset: 0, aligned, writable, label, waived: Waived::default() }
    }

    #[inline]
    fn base(&self, tensor: &TensorRef) -> Result<&Base> {
        let origin = origin(tensor);
        if origin.plan != self.id {
            return Err(Error::invalid(format!("{tensor} is a stand-in from another plan")));
        }
        Ok(&self.bases[origin.base as usize])
    }

    fn add_scalar(&mut self, derived: Derived, dtype: DataType, name: &'static str) -> ScalarRef {
        self.derived.push(derived);
        self.add_scalar_input(dtype, name)
    }

    #[inline]
    fn add_scalar_input(&mut self, dtype: DataType, name: &'static str) -> ScalarRef {
        self.scalar_names.push(name);
        self.scalar_dtypes.push(dtype);
        scalar_ref(self.id, self.scalar_names.len() as u32 - 1, dtype)
    }

    fn scalar_index(&self, scalar: ScalarRef) -> Result<usize> {
        match scalar_origin(scalar) {
            (plan, index) if plan == self.id && (index as usize) < self.scalar_names.len() => Ok(index as usize),
            _ => Err(Error::invalid("a scalar is a stand-in from another plan")),
        }
    }

    /// Runs `add`, and takes back its steps if it fails, so that a planner can try another way.
    fn atomically<T>(&mut self, add: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let (steps, derived, scalars) = (self.steps.len(), self.derived.len(), self.scalar_names.len());
        let (choices, postponed) = (self.choices.made.len(), self.postponed.len());
        add(self).inspect_err(|_| {
            self.choices.made.truncate(choices);
            self.steps.truncate(steps);
            self.postponed.truncate(postponed);
            self.derived.truncate(derived);
            self.scalar_names.truncate(scalars);
            self.scalar_dtypes.truncate(scalars);
            for temporary in &mut self.temporaries {
                temporary.steps = temporary.steps.filter(|&(first, _)| first < steps);
            }
        })
    }

    #[inline(always)]
    fn finish(&mut self, guard_bytes: usize) -> Result<Plan> {
        // The size reported and the offsets used come from this one pass.
        let workspace_size = workspace::assign(&mut self.temporaries, guard_bytes)?;
        let patches = self.steps.iter_mut().flat_map(|step| &mut step.patches);
        for patch in patches.filter(|patch| patch.source == Source::Workspace) {
            patch.offset += self.temporaries[patch.index as usize].offset as u64;
        }
        Ok(Plan {
            name: self.frame.op.name,
            device: self.device,
            scalar_inputs: self.scalar_names.len() - self.derived.len(),
            slot_count: self.given_slots + self.omitted.len(),
            workspace_size,
            steps: take(&mut self.steps),
            derived: take(&mut self.derived),
            omitted: take(&mut self.omitted),
            dynamic_outputs: take(&mut self.dynamic_outputs),
            temporaries: take(&mut self.temporaries),
            annotations: take(&mut self.annotations),
            attachment: self.attachment.take(),
        })
    }
}
