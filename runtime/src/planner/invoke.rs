//! Running an op's planner, for a call from outside or from another planner.

use oparg_core::internal::{StandIns, Value, entries, from_value, value};
use oparg_core::{Arguments, Group, OpArg, OpArgContext};
use oparg_tensor::internal::{Label, Origin, Waived, binding, origin, tensor_ref};
use oparg_tensor::{Error, ErrorKind, Geometry, Result, ScalarRef, Tensor, TensorRef};
use smallvec::SmallVec;

use super::choices::Choices;
use super::outputs::Frame;
use super::{Closure, ColdKernels, PlanArgs, Planner};
use crate::plan::bindings::BoundTensor;
use crate::plan::overlap::{self, Relation};
use crate::plan::{Derived, Place, Plan};
use crate::{Device, Op};

/// A call's tensors in slot order, and its scalar inputs.
#[derive(Default)]
struct StandInArgs {
    tensors: SmallVec<[TensorRef; 6]>,
    first_written: usize,
    scalars: SmallVec<[ScalarRef; 4]>,
}

/// Each argument with its group and its index there.
fn by_group<'c>(context: &'c OpArgContext<'_>) -> impl Iterator<Item = (Group, usize, &'c OpArg<'c>)> {
    let ((args, starts), mut group) = (entries(context), 0);
    args.iter().enumerate().map(move |(position, arg)| {
        while position >= starts[group + 1] as usize {
            group += 1;
        }
        (Group::ALL[group], position - starts[group] as usize, arg)
    })
}

pub(crate) fn without_indices(made: Vec<(usize, TensorRef)>) -> Vec<TensorRef> {
    made.into_iter().map(|(_, tensor)| tensor).collect()
}

fn is_written(group: Group) -> bool {
    group as usize >= Group::Output as usize
}

/// A call from outside.
#[derive(Clone, Copy)]
pub(crate) struct OutermostCall<'c> {
    pub op: &'static Op,
    /// Takes the place of the op's own planner.
    pub closure: Option<&'c Closure>,
    pub device: Device,
    pub context: &'c OpArgContext<'c>,
    pub relations: &'c [Relation],
    /// How many tensors it has, and the sum of their ranks.
    pub tensors: usize,
    pub total_rank: usize,
    /// What each temporary gets to spare on both sides.
    pub guard_bytes: usize,
}

impl OutermostCall<'_> {
    /// `choices` is filled in even if it fails.
    #[inline(always)]
    pub(crate) fn plan(&self, choices: &mut Choices, cold_kernels: &mut ColdKernels) -> Result<Plan> {
        loop {
            let may_postpone = matches!(cold_kernels, ColdKernels::SideBySide);
            let mut planner = Planner::new(self.op, self.device, self.tensors, self.total_rank);
            std::mem::swap(choices, &mut planner.choices);
            std::mem::swap(cold_kernels, &mut planner.cold_kernels);
            let mut planned = planner.call_from_outside(self);
            if planner.has_postponed {
                planned = planner.add_postponed(planned);
            }
            std::mem::swap(choices, &mut planner.choices);
            std::mem::swap(cold_kernels, &mut planner.cold_kernels);
            if planned.is_err() && may_postpone && planner.has_postponed {
                choices.start_again();
                continue;
            }
            planned?;
            if !matches!(cold_kernels, ColdKernels::Listed(_)) {
                planner.check_omitted_are_written()?;
            }
            return planner.finish(self.guard_bytes);
        }
    }
}

impl Planner {
    fn call_from_outside(&mut self, call: &OutermostCall<'_>) -> Result<()> {
        let mut args = StandInArgs::default();
        for (group, index, arg) in by_group(call.context) {
            let label = |element| call.op.label(group, index, element);
            match value(arg) {
                Value::Tensor(tensor) => self.add_given(&mut args, tensor, group, label(None)),
                Value::Tensors(list) => {
                    for (at, tensor) in (0..list.count()).filter_map(|at| Some((at, list.at(at)?))) {
                        self.add_given(&mut args, tensor, group, label(Some(at)));
                    }
                }
                Value::Scalar(scalar) if group == Group::Input => {
                    args.scalars.push(self.add_scalar_input(scalar.dtype(), label(None).0));
                }
                _ => {}
            }
        }
        for (slot, relation) in call.relations.iter().enumerate() {
            if let Some((output, true)) = relation.decode() {
                self.bases[slot].address = self.bases[output].address;
            }
        }
        self.invoke(call.closure, call.context, &mut args, call.relations)
    }

    /// Makes the stand-in for the next tensor of a call from outside. It takes only what is in the key.
    #[inline]
    fn add_given(&mut self, args: &mut StandInArgs, tensor: &Tensor, group: Group, label: Label) {
        let place = Place::Slot(args.tensors.len() as u32);
        let origin = self.add_origin(place, tensor, binding(tensor).aligned, is_written(group), label);
        args.tensors.push(tensor_ref(*tensor.geometry(), origin));
        args.first_written += usize::from(!is_written(group));
    }
}

impl Planner {
    /// Adds the steps of another op to this plan. Its arguments are checked as in any call. Outputs
    /// that they leave out become temporaries, which it returns in order with lists flattened,
    /// followed by any data-dependent shapes that they leave out. An input that the op updates stands for its output
    /// if that is left out.
    pub fn call<'a>(&mut self, op: &'static Op, arguments: impl Arguments<'a>) -> Result<Vec<TensorRef>> {
        arguments.with_context(|context| self.call_with(op, None, context)).map(without_indices)
    }

    /// As [`Planner::call`], with the index of each tensor's output. A `closure` takes the place of the op's own planner.
    pub(crate) fn call_with(
        &mut self,
        op: &'static Op,
        closure: Option<&Closure>,
        context: &OpArgContext<'_>,
    ) -> Result<Vec<(usize, TensorRef)>> {
        let caller = std::mem::replace(&mut self.frame, Frame::new(op, false));
        let outer = self.scope;
        self.scope = self.annotations.add_scope(outer, op.name.into());
        let planned = self.atomically(|planner| planner.call_updating(closure, context));
        self.scope = outer;
        let callee = std::mem::replace(&mut self.frame, caller);
        planned.map(|()| callee.into_made()).map_err(|error| error.context(op.name))
    }

    /// The geometries of what [`Planner::call_with`] would make. It adds no step.
    pub(crate) fn rehearse(
        &mut self,
        op: &'static Op,
        closure: Option<&Closure>,
        context: &OpArgContext<'_>,
    ) -> Result<Vec<(usize, Geometry)>> {
        let mut made = Ok(Vec::new());
        // A failure takes the steps back.
        drop(self.atomically::<()>(|planner| {
            made = planner.call_with(op, closure, context);
            Err(Error::invalid("it was a rehearsal"))
        }));
        Ok(made?.into_iter().map(|(index, tensor)| (index, *tensor.geometry())).collect())
    }

    /// Gives the updated inputs as outputs too, where the call leaves those out.
    fn call_updating(&mut self, closure: Option<&Closure>, context: &OpArgContext<'_>) -> Result<()> {
        let (op, omitted) = (self.frame.op, self.frame.op.omitted_updates(context));
        let Some(last) = omitted.last() else { return self.call_context(closure, context) };
        let mut whole = OpArgContext::default();
        context.iter().try_for_each(|(group, arg)| whole.push(group, *arg))?;
        for output in omitted {
            if !output.is_updated() {
                let (updated, earlier) = (last.name(), output.name());
                return Err(Error::invalid(format!(
                    "it updates `{updated}`, so a planner must give `{earlier}` before that"
                )));
            }
            let input = op.updated_input(output, context);
            whole.push(Group::Output, input)?;
            let tensors = input.get::<Vec<TensorRef>>().unwrap_or_default().into_iter().chain(input.get().ok());
            self.frame.made.extend(tensors.map(|tensor| (output.index(), tensor)));
        }
        self.call_context(closure, &whole)
    }

    fn call_context(&mut self, closure: Option<&Closure>, context: &OpArgContext<'_>) -> Result<()> {
        let (op, mut args) = (self.frame.op, StandInArgs::default());
        let mut slots = SmallVec::<[BoundTensor; 6]>::new();
        for (group, index, arg) in by_group(context) {
            let name = op.label(group, index, None).0;
            let mut add = |tensor: &TensorRef, element: Option<usize>| {
                let (own, label) = (*origin(tensor), op.label(group, index, element));
                if is_written(group) && !own.writable {
                    return Err(Error::invalid(format!(
                        "{label} is written, but was given {tensor}, which the caller may only read"
                    )));
                }
                let start = self.base(tensor)?.address + own.offset as u64;
                slots.push(BoundTensor {
                    start,
                    end: start + tensor.dtype().bytes(tensor.span()) as u64,
                    storage: None,
                });
                let inner = Origin { writable: is_written(group), label, waived: Waived::default(), ..own };
                args.tensors.push(tensor_ref(*tensor.geometry(), inner));
                args.first_written += usize::from(!is_written(group));
                Ok(())
            };
            match *value(arg) {
                Value::TensorRef(tensor) => add(tensor, None)?,
                Value::TensorRefs(list) => list
                    .iter()
                    .enumerate()
                    .try_for_each(|(at, tensor)| tensor.map_or(Ok(()), |tensor| add(tensor, Some(at))))?,
                Value::ScalarRef(scalar) if group == Group::Input => args.scalars.push(scalar),
                Value::Scalar(scalar) if group == Group::Input => {
                    args.scalars.push(self.add_scalar(Derived::Constant(scalar), scalar.dtype(), name))
                }
                Value::Tensor(_) | Value::Tensors(_) => {
                    return Err(Error::new(
                        ErrorKind::WrongType,
                        format!("`{name}` is a real tensor, but a planner may pass only stand-ins"),
                    ));
                }
                _ => {}
            }
        }
        let mut relations = Vec::new();
        overlap::relate(
            &slots,
            |slot| args.tensors[slot].geometry(),
            args.first_written,
            &mut Vec::new(),
            &mut relations,
        );
        self.invoke(closure, context, &mut args, &relations)
    }

    fn invoke(
        &mut self,
        closure: Option<&Closure>,
        context: &OpArgContext<'_>,
        stand_ins: &mut StandInArgs,
        relations: &[Relation],
    ) -> Result<()> {
        let op = self.frame.op;
        check_arguments(op, context)?;
        self.separate(stand_ins, relations)?;

        // A list with holes needs a form of its own, which must outlive the arguments that borrow it.
        let has_list =
            entries(context).0.iter().any(|arg| matches!(value(arg), Value::Tensors(_) | Value::TensorRefs(_)));
        let lists = if has_list { lists_with_holes(context, &stand_ins.tensors) } else { Vec::new() };
        let (mut tensors, mut scalars, mut lists) = (&stand_ins.tensors[..], stand_ins.scalars.iter(), lists.iter());
        let mut args = SmallVec::<[OpArg<'_>; 8]>::from_slice(entries(context).0);
        for arg in &mut args {
            let stand_in = match value(arg) {
                Value::Tensor(_) | Value::TensorRef(_) => tensors.split_off_first().map(Value::TensorRef),
                Value::Tensors(_) | Value::TensorRefs(_) => {
                    let (len, present) = tensor_counts(arg);
                    let own = tensors.split_off(..present).unwrap_or_default();
                    let with_holes = if len == present { None } else { lists.next() };
                    Some(Value::TensorRefs(with_holes.map_or(StandIns::Full(own), |list| StandIns::WithHoles(list))))
                }
                // The inputs come first, and only they have stand-ins for their scalars.
                Value::Scalar(_) | Value::ScalarRef(_) => scalars.next().copied().map(Value::ScalarRef),
                _ => None,
            };
            if let Some(stand_in) = stand_in {
                *arg = from_value(stand_in);
            }
        }
        let args = PlanArgs { op, args: &args, starts: *entries(context).1 };
        self.frame.open(&args)?;
        self.frame.input_class = self.choices.class_of(&args);
        let (first_choice, first_step) = (self.choices.made.len(), self.steps.len());
        match closure.or(op.closure.as_deref().copied()) {
            Some(closure) => closure(&args, self),
            None => (op.planner)(&args, self),
        }?;
        self.close_frame()?;
        self.choices.close(first_choice, first_step..self.steps.len());
        Ok(())
    }

    /// Refuses outputs that overlap, and copies each input that an output would overwrite.
    fn separate(&mut self, stand_ins: &mut StandInArgs, relations: &[Relation]) -> Result<()> {
        let StandInArgs { tensors, first_written, .. } = stand_ins;
        if let Some(output) = tensors[*first_written..].iter().find(|output| output.may_overlap_itself()) {
            return Err(Error::invalid(format!(
                "{output} is written, so its elements must not share memory, but it is {:?}",
                output.geometry()
            )));
        }
        for (slot, relation) in relations.iter().enumerate() {
            let Some((output, same)) = relation.decode() else { continue };
            let (tensor, output) = (tensors[slot], tensors[output]);
            if slot >= *first_written {
                return Err(Error::invalid(format!(
                    "{tensor} and {output} are both written, so they must not overlap"
                )));
            }
            let (Label(name, element), Label(output_name, output_element)) =
                (origin(&tensor).label, origin(&output).label);
            if !(same && element == output_element && self.frame.op.allows_in_place(output_name, name)) {
                tensors[slot] = self.copy_to_temporary(tensor)?;
            }
        }
        Ok(())
    }
}

fn check_arguments(op: &Op, context: &OpArgContext<'_>) -> Result<()> {
    for group in [Group::Input, Group::Attr, Group::Output] {
        let given = context.group(group).len();
        if given > op.count(group) {
            let names: Vec<_> = op.group(group).map(crate::Param::name).collect();
            return Err(Error::new(
                ErrorKind::WrongType,
                format!("its {group} arguments are {names:?}, but {given} were given"),
            ));
        }
    }
    if context.has(Group::Workspace) || context.has(Group::Memset) {
        return Err(Error::new(
            ErrorKind::WrongType,
            "`op_workspace!` and `op_memset!` are for a kernel's launch, not for an op",
        ));
    }
    op.parameters().iter().try_for_each(|param| param.check(context.group(param.group()).get(param.index())))
}

/// Whether each element of a list is present.
fn presence<'a>(arg: &OpArg<'a>) -> impl Iterator<Item = bool> + use<'a> {
    let (real, stand_ins) = match *value(arg) {
        Value::Tensors(list) => (Some(list), None),
        Value::TensorRefs(list) => (None, Some(list)),
        _ => (None, None),
    };
    let real = real.into_iter().flat_map(|list| (0..list.count()).map(move |index| list.at(index).is_some()));
    real.chain(stand_ins.into_iter().flat_map(StandIns::iter).map(|tensor| tensor.is_some()))
}

/// How many tensors an argument has, with and without holes.
#[inline]
fn tensor_counts(arg: &OpArg<'_>) -> (usize, usize) {
    match value(arg) {
        Value::Tensor(_) | Value::TensorRef(_) => (1, 1),
        Value::Tensors(_) | Value::TensorRefs(_) => {
            presence(arg).fold((0, 0), |(len, count), present| (len + 1, count + usize::from(present)))
        }
        _ => (0, 0),
    }
}

fn lists_with_holes(context: &OpArgContext<'_>, mut tensors: &[TensorRef]) -> Vec<Vec<Option<TensorRef>>> {
    let with_holes = |arg| {
        let (len, present) = tensor_counts(arg);
        let mut own = tensors.split_off(..present)?.iter().copied();
        (len != present).then(|| presence(arg).map(|present| present.then(|| own.next()).flatten()).collect())
    };
    entries(context).0.iter().filter_map(with_holes).collect()
}
