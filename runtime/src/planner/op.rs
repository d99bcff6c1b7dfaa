//! An op's declaration.

use std::fmt;
use std::panic::AssertUnwindSafe;

use oparg_core::{Group, OpArg, OpArgContext};
use oparg_tensor::Result;
use oparg_tensor::internal::Label;

use super::declare::Declaration;
use super::param::{absent, same_text};
use crate::{Param, PlanArgs, Planner};

/// A planner that may own data.
pub(crate) type Closure = dyn Fn(&PlanArgs<'_>, &mut Planner) -> Result<()> + Send + Sync;

/// An operator: a name, its parameters, and a function that plans it. Declare it with `#[op]`, or as a `static`.
pub struct Op {
    pub(crate) name: &'static str,
    pub(crate) planner: fn(&PlanArgs<'_>, &mut Planner) -> Result<()>,
    /// Takes the place of `planner` in a leaked [`OwnedOp`](crate::OwnedOp).
    pub(crate) closure: Option<AssertUnwindSafe<&'static Closure>>,
    params: &'static [Param],
    /// How many of them each group has.
    counts: [u32; Group::ALL.len()],
    in_place: &'static [(&'static str, &'static str)],
    pub(super) declaration: Option<&'static dyn Declaration>,
}

impl Op {
    /// An op with no parameters yet. The planner runs once for each distinct key.
    pub const fn new(name: &'static str, planner: fn(&PlanArgs<'_>, &mut Planner) -> Result<()>) -> Self {
        Self { name, planner, closure: None, params: &[], counts: [0; _], in_place: &[], declaration: None }
    }

    /// Declares its parameters, which [`params!`](crate::params) makes. A call may leave out the last inputs and
    /// attributes, which then read as absent, and the last outputs, which [`Op::run`] then allocates.
    #[must_use]
    pub const fn params(self, params: &'static [Param]) -> Self {
        let (mut counts, mut rest) = ([0; _], params);
        while let [param, others @ ..] = rest {
            counts[param.group() as usize] += 1;
            rest = others;
        }
        Self { params, counts, ..self }
    }

    /// Pairs of an output and an input that its kernels allow to be the very same view; for lists,
    /// element by element. Any other input that overlaps an output is first copied to the workspace.
    ///
    /// # Panics
    /// Unless [`Op::params`] came first and declared those names. For a `static` that is an error at compile time:
    /// ```compile_fail,E0080
    /// # use oparg_runtime::{Op, params};
    /// static OP: Op = Op::new("op", |_, _| Ok(())).params(params![x: Tensor => y: Tensor]).in_place(&[("x", "y")]);
    /// ```
    #[must_use]
    pub const fn in_place(self, in_place: &'static [(&'static str, &'static str)]) -> Self {
        let mut rest = in_place;
        while let [(output, input), others @ ..] = rest {
            assert!(
                self.declares(Group::Output, output) && self.declares(Group::Input, input),
                "`in_place` takes pairs of an output and an input that `params` has declared"
            );
            rest = others;
        }
        Self { in_place, ..self }
    }

    /// For `#[op]`: adds what the attributes and comments say.
    #[doc(hidden)]
    pub const fn __declared(self, declaration: &'static dyn Declaration) -> Self {
        Self { declaration: Some(declaration), ..self }
    }

    const fn declares(&self, group: Group, name: &str) -> bool {
        let mut rest = self.params;
        while let [param, others @ ..] = rest {
            if param.group() as u8 == group as u8 && same_text(param.name(), name) {
                return true;
            }
            rest = others;
        }
        false
    }

    /// Its name.
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// Its parameters, as they are declared.
    pub const fn parameters(&self) -> &'static [Param] {
        self.params
    }

    pub(crate) fn group(&self, group: Group) -> impl Iterator<Item = &'static Param> + use<> {
        self.params.iter().filter(move |param| param.group() == group)
    }

    #[inline]
    pub(crate) fn count(&self, group: Group) -> usize {
        self.counts[group as usize] as usize
    }

    /// Whether these two parameters may be given the very same view: see [`Op::in_place`].
    pub fn allows_in_place(&self, output: &str, input: &str) -> bool {
        let is_updated = || output == input && self.params.iter().any(|own| own.is_updated() && own.name() == input);
        self.in_place.contains(&(output, input)) || is_updated()
    }

    /// The outputs that `context` leaves out, as far as the last one that updates an input.
    #[inline]
    pub(crate) fn omitted_updates(&self, context: &OpArgContext<'_>) -> &'static [Param] {
        let given = context.group(Group::Output).len();
        let is_omitted = |param: &&Param| param.group() == Group::Output && param.index() >= given;
        let omitted = &self.params[self.params.len() - self.params.iter().rev().take_while(is_omitted).count()..];
        &omitted[..omitted.iter().rposition(Param::is_updated).map_or(0, |last| last + 1)]
    }

    /// What a call that gives an updated input only once has for its `output`.
    pub(crate) fn updated_input<'c>(&self, output: &Param, context: &'c OpArgContext<'_>) -> OpArg<'c> {
        let given = |param: &Param| context.group(Group::Input).get(param.index()).filter(|arg| !arg.is_absent());
        let is_written = output.__condition().is_none_or(|with| given(&self.params[with]).is_some());
        let input = self.group(Group::Input).find(|input| is_written && input.name() == output.name());
        input.and_then(given).copied().unwrap_or(absent(output.kind()))
    }

    #[inline]
    pub(crate) fn label(&self, group: Group, index: usize, element: Option<usize>) -> Label {
        let unnamed = if group == Group::OutShape { "output shape" } else { "unnamed argument" };
        Label(self.group(group).nth(index).map_or(unnamed, Param::name), element.map(|element| element as u32))
    }
}

impl fmt::Debug for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |outputs: bool| {
            let mut params = self.params.iter().filter(|param| (param.group() == Group::Output) == outputs);
            let mut list: Vec<_> = params.clone().map(Param::to_string).collect();
            if let Some(at) = params.position(Param::is_keyword_only) {
                list.insert(at, "*".into());
            }
            list.join(", ")
        };
        write!(f, "{}({} => {})", self.name, list(false), list(true))
    }
}
