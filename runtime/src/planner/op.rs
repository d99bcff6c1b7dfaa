use std::fmt;

use oparg_core::{Arguments, Group, OpArgContext, op_input};
use oparg_tensor::internal::{Label, binding};
use oparg_tensor::{Error, Geometry, Result, Tensor};

use crate::param::same_text;
use crate::plan::COPY;
use crate::stream::Role;
use crate::{Device, Executor, Param, PlanArgs, Planner, Stream, call};

/// An operator: a name, its parameters, and a function that plans it. Declare it as a `static`.
pub struct Op {
    pub(crate) name: &'static str,
    pub(crate) planner: fn(&PlanArgs<'_>, &mut Planner) -> Result<()>,
    params: &'static [Param],
    in_place: &'static [(&'static str, &'static str)],
}

impl Op {
    /// An op with no parameters yet. The planner runs once for each distinct key.
    pub const fn new(name: &'static str, planner: fn(&PlanArgs<'_>, &mut Planner) -> Result<()>) -> Self {
        Self { name, planner, params: &[], in_place: &[] }
    }

    /// Declares its parameters, which [`params!`](crate::params) makes. A call may leave out the last inputs and
    /// attributes, which then read as absent, and the last outputs, which [`Op::run`] then allocates.
    #[must_use]
    pub const fn params(self, params: &'static [Param]) -> Self {
        Self { params, ..self }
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

    /// Whether these two parameters may be given the very same view: see [`Op::in_place`].
    pub fn allows_in_place(&self, output: &str, input: &str) -> bool {
        let is_updated = || output == input && self.params.iter().any(|own| own.is_updated() && own.name() == input);
        self.in_place.contains(&(output, input)) || is_updated()
    }

    pub(crate) fn label(&self, group: Group, index: usize, element: Option<usize>) -> Label {
        let unnamed = if group == Group::OutShape { "output shape" } else { "unnamed argument" };
        Label(self.group(group).nth(index).map_or(unnamed, Param::name), element.map(|element| element as u32))
    }

    /// Phase one: checks the arguments and finds or makes their plan. It touches no device memory.
    #[inline]
    pub fn get_workspace_size<'a>(&'static self, device: &Device, arguments: impl Arguments<'a>) -> Result<Executor> {
        arguments.with_context(|context| call::prepare(self, *device, context))
    }

    /// Both phases in one call. It allocates the workspace, and the outputs that the arguments leave
    /// out, which it returns in order with lists flattened. If one of those has a data-dependent
    /// shape, it waits for the stream.
    #[inline]
    pub fn run<'a>(&'static self, stream: &Stream, arguments: impl Arguments<'a>) -> Result<Vec<Tensor>> {
        arguments.with_context(|context| self.run_context(stream, context))
    }

    fn run_context(&'static self, stream: &Stream, context: &OpArgContext<'_>) -> Result<Vec<Tensor>> {
        let mut executor = call::prepare(self, stream.device, context)?;
        if executor.plan.workspace_size == 0 && executor.plan.omitted.is_empty() {
            return executor.execute(&crate::Workspace(None), stream).map(|()| Vec::new());
        }
        let in_op = |error: Error| error.context(self.name);
        let first_use = first_use(stream).map_err(in_op)?;
        let mut tensors = Vec::with_capacity(executor.plan.omitted.len());
        for omitted in &executor.plan.omitted {
            let tensor = stream.device.tensor_for(omitted.geometry, first_use).map_err(in_op)?;
            if matches!(stream.role, Role::Recorder(_)) {
                // Nothing writes it before the first replay.
                stream.device.clear(&tensor)?;
            }
            executor.bindings.push_tensor(binding(&tensor));
            tensors.push(tensor);
        }
        let (plan, workspace) = (&executor.plan, stream.device.workspace_for(executor.plan.workspace_size, first_use));
        executor.execute(&workspace.map_err(in_op)?, stream)?;
        if tensors.len() <= 1 && plan.dynamic_outputs.is_empty() {
            return Ok(tensors);
        }
        let indexed = plan.omitted.iter().zip(tensors).filter_map(|(omitted, tensor)| Some((omitted.output?, tensor)));
        let mut outputs: Vec<_> = indexed.collect();
        outputs.sort_by_key(|&(index, _)| index);
        for (index, tensor) in &mut outputs {
            if plan.dynamic_outputs.iter().any(|dynamic| dynamic.index == *index) {
                // A view would keep the largest size alive, and let the unwritten rest be read.
                *tensor = COPY.run(stream, op_input!(executor.output_view(*index, stream)?))?.remove(0);
            }
        }
        Ok(outputs.into_iter().map(|(_, tensor)| tensor).collect())
    }
}

impl Executor {
    /// What must be allocated for the outputs that the call left out, as [`Op::run`] does: each tensor's output index
    /// and geometry, in order with lists flattened. An executor that has any cannot be executed.
    pub fn omitted_outputs(&self) -> Vec<(usize, Geometry)> {
        let indexed = self.plan.omitted.iter().filter_map(|omitted| Some((omitted.output?, omitted.geometry)));
        let mut outputs: Vec<_> = indexed.collect();
        outputs.sort_by_key(|&(index, _)| index);
        outputs
    }
}

/// The bit of the stream that will be the first to use what a call allocates, or 0 if any may be.
fn first_use(stream: &Stream) -> Result<u64> {
    if matches!(stream.role, Role::Recorder(_)) {
        return Ok(0);
    }
    if matches!(stream.role, Role::Untracked) {
        return Err(Error::invalid("cannot allocate for an untracked stream: use both phases"));
    }
    if stream.is_capturing()? {
        return Err(Error::invalid(
            "cannot allocate under a stream capture, since the graph would outlive the memory: use both phases",
        ));
    }
    Ok(stream.track.bit)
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
