//! An op's parameters as C sees them.

use std::borrow::Cow;
use std::ffi::c_char;

use oparg_core::Group;
use oparg_runtime::{Op, Param};

use crate::abi::{AS_TENSOR, DYNAMIC, KEYWORD_ONLY, OPTIONAL, OpInfo, PARAM_KINDS, ParamInfo, SHAPE, UPDATED};
use crate::status::c_string;

/// One argument of a call from C.
#[derive(Clone, Copy)]
pub struct Slot {
    /// The parameter that it is, or is the shape of.
    pub param: &'static Param,
    /// Whether it receives the shape of a dynamic output.
    pub is_shape: bool,
}

/// The arguments of a call from C: each parameter, with those that are updated only once, and then the shapes.
#[inline]
pub fn slots(op: &Op) -> impl Iterator<Item = Slot> + use<> {
    let own = op.parameters().iter().filter(|param| !(param.is_updated() && param.group() == Group::Output));
    let shapes = op.parameters().iter().filter(|param| param.is_dynamic());
    own.map(|param| Slot { param, is_shape: false }).chain(shapes.map(|param| Slot { param, is_shape: true }))
}

impl Slot {
    /// The parameter's name, with `_shape` after it for a shape.
    pub fn name(self) -> Cow<'static, str> {
        if self.is_shape { format!("{}_shape", self.param.name()).into() } else { self.param.name().into() }
    }

    /// The index of the output that it is, is updated as, or is the shape of.
    pub fn output(self, op: &Op) -> Option<usize> {
        let is_it = |other: &&Param| other.group() == Group::Output && other.name() == self.param.name();
        op.parameters().iter().find(is_it).map(Param::index)
    }

    fn describe(self, op: &Op) -> ParamInfo {
        let (param, is_own) = (self.param, !self.is_shape);
        let flags = [
            (param.is_optional(), OPTIONAL),
            (param.is_updated() && is_own, UPDATED),
            (param.is_dynamic() && is_own, DYNAMIC),
            (self.is_shape, SHAPE),
            (param.is_keyword_only(), KEYWORD_ONLY),
            (param.__typed_kind() != param.kind(), AS_TENSOR),
        ];
        let output = self.output(op);
        let in_place = (0..u64::BITS).zip(slots(op)).filter(|(_, other)| {
            is_own && other.param.group() == Group::Input && op.allows_in_place(param.name(), other.param.name())
        });
        ParamInfo {
            name: lasting(&self.name()),
            kind: PARAM_KINDS.iter().position(|&kind| kind == param.kind()).map_or(-1, |number| number as i32),
            flags: flags.into_iter().filter_map(|(is_set, flag)| is_set.then_some(flag)).sum(),
            output: output.map_or(-1, |index| index as i32),
            in_place: output.map_or(0, |_| in_place.map(|(bit, _)| 1 << bit).sum()),
        }
    }
}

impl OpInfo {
    /// Describes an op of `library`. What the result points to is never freed.
    pub fn new(library: &str, op: &Op) -> Self {
        let params = slots(op).map(|slot| slot.describe(op)).collect::<Vec<_>>().leak();
        Self { name: lasting(op.name()), library: lasting(library), param_count: params.len(), params: params.as_ptr() }
    }
}

pub(crate) fn lasting(text: &str) -> *const c_char {
    c_string(text).into_raw()
}
