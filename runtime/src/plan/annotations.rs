//! What a plan remembers only for people to read. Every cache miss pays for it, so it is kept compact.

use std::borrow::Cow;
use std::fmt;

use oparg_core::Group;
use oparg_tensor::internal::{Label, origin};
use oparg_tensor::{DataType, Geometry, TensorRef};

use super::planner::Place;
use super::{Action, Plan, Planner, Source, Step, held};
use crate::call::key::Key;

pub(crate) struct Facts {
    scopes: Vec<Scope>,
    /// One for each address that a step takes, in the order of its patches.
    uses: Vec<Use>,
    /// The dims and then the strides of each [`Shape`].
    extents: Vec<usize>,
}

/// An op that another called, or a label.
struct Scope {
    parent: Option<u32>,
    /// An op's name is borrowed, and a label is owned.
    name: Cow<'static, str>,
}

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

impl Facts {
    /// With room for a plan that passes each of its arguments once, since growing costs more than all the rest.
    pub(super) fn for_key(key: &Key) -> Self {
        let ranks: usize = key.tensors.iter().map(|tensor| tensor.geometry.rank()).sum();
        Self { scopes: Vec::new(), uses: Vec::with_capacity(key.tensors.len()), extents: Vec::with_capacity(2 * ranks) }
    }

    pub(super) fn keep(&mut self, geometry: &Geometry) -> Shape {
        let start = self.extents.len() as u32;
        self.extents.extend_from_slice(geometry.dims());
        self.extents.extend_from_slice(geometry.strides());
        Shape { start, rank: geometry.rank() as u8, dtype: geometry.dtype() }
    }

    pub(super) fn next_use(&self) -> u32 {
        self.uses.len() as u32
    }

    pub(super) fn add_use(&mut self, tensor: &TensorRef, group: Group) {
        let shape = self.keep(tensor);
        self.uses.push(Use { label: origin(tensor).label, group, shape });
    }

    pub(super) fn add_scope(&mut self, parent: Option<u32>, name: Cow<'static, str>) -> Option<u32> {
        self.scopes.push(Scope { parent, name });
        Some(self.scopes.len() as u32 - 1)
    }

    fn geometry(&self, shape: Shape) -> Geometry {
        let rank = usize::from(shape.rank);
        let (dims, strides) = self.extents[shape.start as usize..][..2 * rank].split_at(rank);
        // Only an empty view can have strides that a new geometry may not.
        let geometry =
            Geometry::strided(shape.dtype, dims, strides).or_else(|_| Geometry::contiguous(shape.dtype, &[0]));
        geometry.expect("an empty vector is a geometry")
    }

    pub(super) fn heap_bytes(&self) -> usize {
        let labels = self.scopes.iter().map(|scope| if let Cow::Owned(text) = &scope.name { text.len() } else { 0 });
        held(&self.scopes) + held(&self.uses) + held(&self.extents) + labels.sum::<usize>()
    }
}

impl Planner {
    /// Labels the steps that follow, up to the next label or the end of this op's planner. The label shows wherever
    /// they do: in a printed plan, a trace and errors.
    pub fn label(&mut self, text: impl fmt::Display) {
        let current = self.scope.map(|scope| &self.facts.scopes[scope as usize]);
        let parent = current.filter(|scope| matches!(scope.name, Cow::Owned(_))).map_or(self.scope, |old| old.parent);
        self.scope = self.facts.add_scope(parent, text.to_string().replace(char::is_control, " ").into());
    }
}

impl Plan {
    /// The ops and labels that led to a step, outermost first.
    pub(crate) fn lineage(&self, step: &Step) -> Vec<&str> {
        let scope = |index: Option<u32>| Some(&self.facts.scopes[index? as usize]);
        let inner = std::iter::successors(scope(step.scope), |inner| scope(inner.parent));
        let mut names: Vec<_> = inner.map(|scope| &*scope.name).chain([self.key.op.name]).collect();
        names.reverse();
        names
    }

    pub(crate) fn operands(&self, step: &Step) -> impl Iterator<Item = Operand> {
        let addresses = step.patches.iter().filter(|patch| patch.source != Source::Scalar);
        addresses.zip(&self.facts.uses[step.first_use as usize..]).map(|(patch, &Use { label, group, shape })| {
            let (base, start) = match patch.source {
                Source::Slot => (Place::Slot(patch.index), 0),
                Source::Workspace => (Place::Temporary(patch.index), self.temporaries[patch.index as usize].offset),
                _ => (Place::Faults, patch.offset as usize),
            };
            let (view, offset) = (self.facts.geometry(shape), patch.offset as usize - start);
            Operand { label, group, view, base, offset, at: patch.at.into() }
        })
    }

    /// The whole of an argument or a temporary.
    pub(crate) fn base_geometry(&self, base: Place) -> Option<Geometry> {
        match base {
            Place::Slot(slot) => Some(*self.geometry(slot as usize)),
            Place::Temporary(index) => Some(self.facts.geometry(self.temporaries[index as usize].shape)),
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
