//! What a plan remembers only for people to read. Every cache miss pays for it, so it is kept compact.

use std::borrow::Cow;
use std::fmt::{self, Formatter};

use oparg_core::Group;
use oparg_tensor::internal::{Label, origin, scalar_from_bits};
use oparg_tensor::{DataType, Geometry, MAX_RANK, Scalar, TensorRef};
use smallvec::SmallVec;

use super::{Action, Place, Plan, Source, Step, held};
use crate::compile::signature::Parameter;

#[derive(Default)]
pub(crate) struct Annotations {
    scopes: Vec<Scope>,
    /// One for each address that a step takes, in the order of its patches.
    uses: Vec<Use>,
    /// Each dim of each [`Shape`], with its stride.
    extents: Vec<(usize, usize)>,
}

/// An op that another called, or a label.
struct Scope {
    parent: Option<u32>,
    /// An op's name is borrowed, and a label is owned.
    name: Cow<'static, str>,
}

#[derive(Clone, Copy)]
struct Use {
    label: Label,
    group: Group,
    shape: Shape,
}

/// A geometry, at a small part of its size.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    start: u32,
    rank: u8,
    dtype: DataType,
}

/// A tensor that a step takes.
pub(crate) struct Operand {
    /// Its name in the op that made the step.
    pub label: Label,
    pub group: Group,
    pub view: Geometry,
    /// What it is a view of.
    pub base: Place,
    /// In bytes from the start of the base.
    pub offset: usize,
    /// Where its address is in the step's buffer.
    pub at: usize,
}

impl Operand {
    pub(crate) fn is_written(&self) -> bool {
        !matches!(self.group, Group::Input | Group::Attr)
    }
}

impl Annotations {
    /// With room for a plan that passes each of its arguments once, since growing costs more than all the rest.
    #[inline]
    pub(crate) fn with_capacity(tensors: usize, total_rank: usize) -> Self {
        Self { scopes: Vec::new(), uses: Vec::with_capacity(tensors), extents: Vec::with_capacity(total_rank) }
    }

    #[inline]
    pub(crate) fn keep(&mut self, geometry: &Geometry) -> Shape {
        let start = self.extents.len() as u32;
        self.extents.extend(geometry.dims().iter().zip(geometry.strides()).map(|(&dim, &stride)| (dim, stride)));
        Shape { start, rank: geometry.rank() as u8, dtype: geometry.dtype() }
    }

    pub(crate) fn next_use(&self) -> u32 {
        self.uses.len() as u32
    }

    #[inline]
    pub(crate) fn add_use(&mut self, tensor: &TensorRef, group: Group) {
        let shape = self.keep(tensor);
        self.uses.push(Use { label: origin(tensor).label, group, shape });
    }

    /// Adds an earlier use again, for a step whose uses other steps have come between.
    pub(crate) fn repeat_use(&mut self, index: u32) {
        self.uses.push(self.uses[index as usize]);
    }

    pub(crate) fn add_scope(&mut self, parent: Option<u32>, name: Cow<'static, str>) -> Option<u32> {
        self.scopes.push(Scope { parent, name });
        Some(self.scopes.len() as u32 - 1)
    }

    /// A label that replaces `current` if that is a label too, and otherwise lies inside it.
    pub(crate) fn add_label(&mut self, current: Option<u32>, text: String) -> Option<u32> {
        let scope = current.map(|scope| &self.scopes[scope as usize]);
        let old_label = scope.filter(|scope| matches!(scope.name, Cow::Owned(_)));
        self.add_scope(old_label.map_or(current, |old| old.parent), text.into())
    }

    pub(crate) fn geometry(&self, shape: Shape) -> Geometry {
        let axes = self.extents[shape.start as usize..][..shape.rank.into()].iter().copied();
        let (dims, strides): (SmallVec<[_; MAX_RANK]>, SmallVec<[_; MAX_RANK]>) = axes.unzip();
        // Only an empty view can have strides that a new geometry may not.
        let geometry =
            Geometry::strided(shape.dtype, &dims, &strides).or_else(|_| Geometry::contiguous(shape.dtype, &[0]));
        geometry.expect("an empty vector is a geometry")
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        let labels = self.scopes.iter().map(|scope| if let Cow::Owned(text) = &scope.name { text.len() } else { 0 });
        held(&self.scopes) + held(&self.uses) + held(&self.extents) + labels.sum::<usize>()
    }
}

impl Plan {
    /// The ops and labels that led to a step, outermost first.
    pub(crate) fn lineage(&self, step: &Step) -> Vec<&str> {
        let scope = |index: Option<u32>| Some(&self.annotations.scopes[index? as usize]);
        let inner = std::iter::successors(scope(step.scope), |inner| scope(inner.parent));
        let mut names: Vec<_> = inner.map(|scope| &*scope.name).chain([self.name]).collect();
        names.reverse();
        names
    }

    pub(crate) fn operands(&self, step: &Step) -> impl Iterator<Item = Operand> {
        let addresses = step.patches.iter().filter(|patch| patch.source != Source::Scalar);
        addresses.zip(&self.annotations.uses[step.first_use as usize..]).map(|(patch, &Use { label, group, shape })| {
            let (base, start) = match patch.source {
                Source::Slot => (Place::Slot(patch.index), 0),
                Source::Workspace => (Place::Temporary(patch.index), self.temporaries[patch.index as usize].offset),
                _ => (Place::Faults, patch.offset as usize),
            };
            let (view, offset) = (self.annotations.geometry(shape), patch.offset as usize - start);
            Operand { label, group, view, base, offset, at: patch.at.into() }
        })
    }

    /// The ops that made a step, its number and its kernel, as errors name them.
    pub(crate) fn step_in_brief(&self, index: usize) -> String {
        let step = &self.steps[index];
        format!("{}: step {index}: {step:?}", self.lineage(step).join(" > "))
    }
}

impl Step {
    /// The kernel with its template arguments, or the library call.
    pub(crate) fn name(&self) -> &str {
        match &self.action {
            Action::Launch(_, function) => &function.name,
            Action::Coordinated(own) => &own.function.name,
            Action::Library(library) => library.name,
            Action::Collective(collective) => collective.name,
        }
    }

    pub(crate) fn parameters(&self) -> Vec<Parameter> {
        match &self.action {
            Action::Launch(_, function) => function.parameters.clone(),
            Action::Coordinated(own) => own.function.parameters.clone(),
            Action::Library(library) => library.parameters().collect(),
            Action::Collective(_) => (0..2).map(|index| super::library::parameter(index, None)).collect(),
        }
    }

    pub(crate) fn constant(&self, at: usize, dtype: DataType) -> Scalar {
        let (mut bits, size) = ([0; 8], dtype.bytes(1));
        bits[..size].copy_from_slice(&self.bytes[at..][..size]);
        scalar_from_bits(dtype, u64::from_le_bytes(bits))
    }
}

impl fmt::Debug for Step {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Some(launch) = self.action.launch() else { return write!(f, "library call `{}`", self.name()) };
        write!(f, "kernel `{}` on grid {:?}, block {:?}", self.name(), launch.grid, launch.block)?;
        if let Action::Coordinated(own) = &self.action {
            if own.team.cooperative {
                f.write_str(", cooperative")?;
            }
            if let Some(cluster) = own.team.cluster {
                write!(f, ", in clusters of {cluster:?}")?;
            }
        }
        if launch.shared == 0 { Ok(()) } else { write!(f, ", with {} bytes of shared memory", launch.shared) }
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut plan = f.debug_struct(self.name);
        plan.field("device", &self.device)
            .field("workspace_size", &self.workspace_size)
            .field("steps", &self.steps)
            .finish()
    }
}
