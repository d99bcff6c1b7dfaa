//! How graphs and signatures take the path of any op: each is an [`OwnedOp`] whose planner holds its body.

use std::sync::Arc;

use oparg_core::{Group, OpArg, OpArgContext};
use oparg_runtime::internal::is_planned_for;
use oparg_runtime::{Device, Executor, OwnedOp, PlanArgs, Planner, Repeatable, Stream};
use oparg_tensor::{Error, Geometry, Result, ScalarRef, Tensor, TensorRef};

use super::bindings::{Bindable, Bindings, Interface, Role, Sorted};
use super::lower::inverse;

/// What a graph or a signature does with its arguments.
pub(crate) trait Body: Send + Sync + 'static {
    /// `graph` or `signature`.
    const NAME: &str;

    /// The dims of an allocated output, from the outermost in memory to the innermost.
    fn memory_order(&self, slot: usize, rank: usize) -> Vec<usize>;

    fn plan(&self, frame: &Frame, plan: &mut Planner) -> Result<()>;
}

/// A slot's argument, as a planner sees it.
#[derive(Clone, Copy)]
pub(crate) enum Given {
    Nothing,
    Tensor(TensorRef),
    Scalar(ScalarRef),
    /// An output that the caller gave, and that is still to be stated.
    Output(Geometry),
}

impl From<TensorRef> for Given {
    fn from(tensor: TensorRef) -> Self {
        Self::Tensor(tensor)
    }
}

/// One call's arguments, by slot.
pub(crate) struct Frame {
    pub given: Vec<Given>,
}

impl Frame {
    /// States the outputs, in the order of their slots: all that were given, and those to allocate.
    pub(crate) fn state_outputs(
        &self,
        body: &impl Body,
        plan: &mut Planner,
        outputs: Vec<(usize, Geometry)>,
    ) -> Result<Vec<TensorRef>> {
        let is_given = |slot: usize| matches!(self.given[slot], Given::Output(_));
        let order = |&(slot, geometry): &(usize, Geometry)| body.memory_order(slot, geometry.rank());
        let (given, omitted): (Vec<(usize, Geometry)>, Vec<_>) = outputs.iter().partition(|&&(slot, _)| is_given(slot));
        let given = plan.output_list(0, given.iter().map(|(_, geometry)| (geometry.dims(), geometry.dtype())))?;
        // A planner allocates row-major tensors, so these are stated with their dims in memory order.
        let in_memory = |output: &(usize, Geometry)| {
            order(output).into_iter().map(|axis| output.1.dims()[axis]).collect::<Vec<_>>()
        };
        let dims: Vec<_> = omitted.iter().map(in_memory).collect();
        let made =
            plan.output_list(1, dims.iter().zip(&omitted).map(|(dims, output)| (&dims[..], output.1.dtype())))?;

        let mut given = given.into_iter();
        let mut made = made.into_iter();
        let next = |output: &(usize, Geometry)| match is_given(output.0) {
            true => given.next().map(Ok),
            false => made.next().map(|tensor| tensor.permute(&inverse(&order(output)))),
        };
        outputs.iter().filter_map(next).collect()
    }
}

struct Shared<B> {
    interface: Interface,
    body: B,
}

impl<B: Body> Shared<B> {
    fn plan(&self, args: &PlanArgs, plan: &mut Planner) -> Result<()> {
        let mut inputs = args.input::<Vec<TensorRef>>(0)?.into_iter();
        let mut scalars = 0;
        let mut given = Vec::with_capacity(self.interface.slots.len());
        for slot in &self.interface.slots {
            given.push(match slot.role {
                Role::Input => inputs.next().map_or(Given::Nothing, Given::Tensor),
                Role::Scalar(_) => {
                    scalars += 1;
                    Given::Scalar(args.input(scalars)?)
                }
                _ => Given::Nothing,
            });
        }
        for (slot, geometry) in args.attr::<Vec<usize>>(0)?.into_iter().zip(args.given_output_list(0)?) {
            given[slot] = Given::Output(geometry);
        }
        self.body.plan(&Frame { given }, plan)
    }
}

/// A body, and the slots that a call binds for it.
pub(crate) struct Callable<B> {
    shared: Arc<Shared<B>>,
    op: OwnedOp,
}

impl<B> Clone for Callable<B> {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone(), op: self.op.clone() }
    }
}

impl<B: Body> Callable<B> {
    pub(crate) fn new(slots: Vec<Bindable>, body: B) -> Result<Self> {
        let scalars = slots.iter().filter(|slot| matches!(slot.role, Role::Scalar(_))).count();
        let scalars: String = (0..scalars).map(|index| format!(", s{index}: Scalar")).collect();
        let params = format!("output_slots: Ints, inputs: Tensors{scalars} => outputs: Tensors, allocated: Tensors");
        let shared = Arc::new(Shared { interface: Interface::new(slots), body });
        let planned = shared.clone();
        Ok(Self { shared, op: OwnedOp::new(B::NAME, &params, move |args, plan| planned.plan(args, plan))? })
    }

    pub(crate) fn body(&self) -> &B {
        &self.shared.body
    }

    pub(crate) fn get_workspace_size(&self, device: &Device, bindings: &Bindings<'_>) -> Result<Executor> {
        self.with_context(&self.sort_complete(bindings)?, |op, context| op.get_workspace_size(device, context))
    }

    pub(crate) fn rebind(&self, repeatable: &mut Repeatable, bindings: &Bindings<'_>) -> Result<()> {
        if !is_planned_for(repeatable, &self.op) {
            return Err(Error::invalid(format!(
                "{0}: the executor was planned for another {0} or op; only the one that made it can rebind it",
                B::NAME
            )));
        }
        self.with_context(&self.sort_complete(bindings)?, |_, context| repeatable.rebind(context))
    }

    pub(crate) fn run(&self, stream: &Stream, bindings: &Bindings<'_>) -> Result<Vec<Tensor>> {
        let sorted = self.shared.interface.sort(bindings).map_err(|error| error.context(B::NAME))?;
        let made = self.with_context(&sorted, |op, context| op.run(stream, context))?;
        let logical = |(tensor, &slot): (Tensor, _)| {
            tensor.permute(&inverse(&self.shared.body.memory_order(slot, tensor.rank())))
        };
        made.into_iter().zip(&sorted.omitted).map(logical).collect()
    }

    fn sort_complete<'a>(&self, bindings: &Bindings<'a>) -> Result<Sorted<'a>> {
        let interface = &self.shared.interface;
        let complete = |sorted: Sorted<'a>| match sorted.omitted.first() {
            Some(&slot) => Err(interface.slots[slot].unbound()),
            None => Ok(sorted),
        };
        interface.sort(bindings).and_then(complete).map_err(|error| error.context(B::NAME))
    }

    fn with_context<T>(
        &self,
        sorted: &Sorted<'_>,
        call: impl FnOnce(&OwnedOp, &OpArgContext<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut context = OpArgContext::default();
        context.push(Group::Input, OpArg::new(&sorted.inputs[..]))?;
        sorted.scalars.iter().try_for_each(|scalar| context.push(Group::Input, OpArg::new(scalar)))?;
        context.push(Group::Attr, OpArg::new(&sorted.output_slots[..]))?;
        context.push(Group::Output, OpArg::new(&sorted.outputs[..]))?;
        call(&self.op, &context)
    }
}
