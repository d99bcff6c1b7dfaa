//! Ops that are made at run time.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Weak};

use oparg_core::{Arguments, OpArgContext};
use oparg_tensor::{Geometry, Result, Tensor, TensorRef};

use super::one_call::{Made, run_with};
use super::{Callee, cache, prepare_with};
use crate::planner::op_text::OpText;
use crate::planner::{Closure, without_indices};
use crate::{Device, Executor, Op, Param, PlanArgs, Planner, Stream};

/// An op that is made at run time, and whose planner is a closure. Cloning it is cheap, and shares its plans.
///
/// Dropping the last clone drops the closure and this thread's cached plans. Another thread drops its plans when it
/// next makes one. Executors keep theirs. Only the names stay, once for each distinct declaration.
///
/// ```
/// # use oparg_core::op_input;
/// # use oparg_runtime::{Device, OwnedOp};
/// # use oparg_tensor::{DataType, TensorRef};
/// let rows = 3;
/// let repeat = OwnedOp::new("repeat", "x: Tensor => out: Tensor", move |args, plan| {
///     let x: TensorRef = args.input(0)?;
///     let out = plan.output(0, &[rows, x.len()], x.dtype())?;
///     plan.copy(x.broadcast_to(out.dims())?, out)
/// })?;
/// let device = Device::new("host")?;
/// let out = repeat.run(&device.stream()?, op_input!(device.tensor(&[2], &[1, 2])?))?;
/// assert_eq!(out[0].to_vec::<i32>()?, [1, 2, 1, 2, 1, 2]);
/// # Ok::<(), oparg_tensor::Error>(())
/// ```
#[derive(Clone)]
pub struct OwnedOp(Arc<Definition>);

pub(super) struct Definition {
    text: OpText,
    declared: &'static Op,
    planner: Arc<Closure>,
}

impl Drop for Definition {
    fn drop(&mut self) {
        cache::note_dropped_op();
    }
}

impl OwnedOp {
    /// `params` is what [`params!`](crate::params) takes, as text. The planner runs once for each distinct key.
    pub fn new(
        name: &str,
        params: &str,
        planner: impl Fn(&PlanArgs<'_>, &mut Planner) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::define(OpText { name: name.into(), params: params.into(), in_place: Vec::new() }, Arc::new(planner))
    }

    /// The same op with these pairs of an output and an input: see [`Op::in_place`].
    pub fn in_place(self, pairs: &[(&str, &str)]) -> Result<Self> {
        let in_place = pairs.iter().map(|&(output, input)| (output.into(), input.into())).collect();
        Self::define(OpText { in_place, ..self.0.text.clone() }, self.0.planner.clone())
    }

    fn define(text: OpText, planner: Arc<Closure>) -> Result<Self> {
        Ok(Self(Arc::new(Definition { declared: text.intern()?, text, planner })))
    }

    /// The same op for the life of the process, for whatever takes a `&'static Op`.
    pub fn leak(self) -> &'static Op {
        let op = self.0.text.to_op().expect("the text was read when the op was made");
        let planner = self.0.planner.clone();
        with_closure(op, move |args, plan| planner(args, plan))
    }

    /// Its name.
    pub fn name(&self) -> &str {
        self.0.declared.name
    }

    /// Its parameters, as they are declared.
    pub fn parameters(&self) -> &[Param] {
        self.0.declared.parameters()
    }

    /// See [`Op::get_workspace_size`].
    #[inline]
    pub fn get_workspace_size<'a>(&self, device: &Device, arguments: impl Arguments<'a>) -> Result<Executor> {
        arguments.with_context(|context| self.prepare(*device, context))
    }

    /// See [`Op::run`].
    #[inline]
    pub fn run<'a>(&self, stream: &Stream, arguments: impl Arguments<'a>) -> Result<Vec<Tensor>> {
        let phase_one = |context: &OpArgContext<'_>| self.prepare(stream.device, context);
        arguments.with_context(|context| run_with(self.0.declared, stream, context, phase_one)).map(Made::into_vec)
    }

    fn prepare(&self, device: Device, context: &OpArgContext<'_>) -> Result<Executor> {
        let callee = Callee { op: self.0.declared, identity: self.identity(), owned: Some(self) };
        prepare_with(callee, device, context, |plan, bindings| plan.derive_scalars(bindings))
    }

    /// What keys know it by. No other op can have this address while a plan holds [`OwnedOp::watch`].
    pub(super) fn identity(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    pub(super) fn watch(&self) -> Weak<Definition> {
        Arc::downgrade(&self.0)
    }

    pub(super) fn planner(&self) -> &Closure {
        &*self.0.planner
    }
}

/// `op` with another planner, for the life of the process.
pub fn with_closure(
    mut op: Op,
    planner: impl Fn(&PlanArgs<'_>, &mut Planner) -> Result<()> + Send + Sync + 'static,
) -> &'static Op {
    op.closure = Some(AssertUnwindSafe(Box::leak(Box::new(planner))));
    Box::leak(Box::new(op))
}

impl Planner {
    /// As [`Planner::call`], for an op that was made at run time. The steps stay valid once it is dropped.
    pub fn call_owned<'a>(&mut self, op: &OwnedOp, arguments: impl Arguments<'a>) -> Result<Vec<TensorRef>> {
        arguments.with_context(|context| AnyOp::Owned(op).call(self, context)).map(without_indices)
    }
}

/// An op of either kind, for a front that has both.
#[derive(Clone, Copy)]
pub enum AnyOp<'o> {
    /// One that lasts for the life of the process.
    Static(&'static Op),
    /// One that was made at run time.
    Owned(&'o OwnedOp),
}

impl<'o> AnyOp<'o> {
    /// Its name and parameters. That of an owned op has no planner.
    #[inline]
    pub fn declaration(self) -> &'static Op {
        match self {
            Self::Static(op) => op,
            Self::Owned(op) => op.0.declared,
        }
    }

    /// See [`Op::get_workspace_size`].
    #[inline]
    pub fn get_workspace_size(self, device: &Device, context: &OpArgContext<'_>) -> Result<Executor> {
        match self {
            Self::Static(op) => op.get_workspace_size(device, context),
            Self::Owned(op) => op.prepare(*device, context),
        }
    }

    /// As [`Planner::call`], with the index of each tensor's output.
    pub fn call(self, plan: &mut Planner, context: &OpArgContext<'_>) -> Result<Vec<(usize, TensorRef)>> {
        plan.call_with(self.declaration(), self.closure(), context)
    }

    /// The geometries of what [`AnyOp::call`] would make. It adds no step.
    pub fn rehearse(self, plan: &mut Planner, context: &OpArgContext<'_>) -> Result<Vec<(usize, Geometry)>> {
        plan.rehearse(self.declaration(), self.closure(), context)
    }

    fn closure(self) -> Option<&'o Closure> {
        if let Self::Owned(op) = self { Some(op.planner()) } else { None }
    }
}

impl fmt::Debug for OwnedOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.declared.fmt(f)
    }
}
