//! An op's outputs. Stating one checks it if it was given, and says what to allocate if not.

use oparg_core::internal::{Value, value};
use oparg_core::{Group, OpArg};
use oparg_tensor::internal::{Origin, check_dims, origin, refuse_dtype, tensor_ref};
use oparg_tensor::{DataType, Error, ErrorKind, Geometry, Result, TensorRef};
use smallvec::SmallVec;

use super::memory_order::Order;
use super::{PlanArgs, Planner};
use crate::plan::{DynamicOutput, Omitted, Place, Source};
use crate::{Op, Param};

enum Output {
    /// Past the end of `op_output!`.
    Omitted,
    /// Given as `None`.
    Absent,
    Tensor(TensorRef),
    List(Vec<Option<TensorRef>>),
    Stated(TensorRef),
    /// A list that is stated, or anything that could not be.
    Taken,
}

/// The entries of `op_outshape!`: each output's index, and the tensor for its shape.
pub(super) fn shape_pairs(group: &[OpArg<'_>]) -> impl Iterator<Item = Result<(usize, TensorRef)>> {
    const RULE: &str = "`op_outshape!` takes a tensor, then the index of the output that it describes";
    group.chunks(2).map(|pair| {
        let entry = pair.get(1).and_then(|index| Some((index.get().ok()?, pair[0].get().ok()?)));
        entry.ok_or_else(|| Error::new(ErrorKind::WrongType, RULE))
    })
}

/// The op being planned: the outermost, or one that another called.
pub(super) struct Frame {
    pub op: &'static Op,
    outermost: bool,
    outputs: SmallVec<[Output; 2]>,
    /// The tensors in `op_outshape!` that are still to be asked for, by output.
    shapes: Vec<(usize, TensorRef)>,
    /// Temporaries that stand for strided outputs.
    copy_backs: Vec<(TensorRef, TensorRef)>,
    /// What was made for omitted outputs, by output; shapes come last.
    pub made: Vec<(usize, TensorRef)>,
    /// What those take their strides from, unless they are contiguous.
    pub order: Option<Order>,
    /// See [`Choices::class_of`](super::choices::Choices::class_of).
    pub input_class: Option<String>,
}

impl Frame {
    #[inline]
    pub(super) fn new(op: &'static Op, outermost: bool) -> Self {
        let (shapes, copy_backs, made) = Default::default();
        Self { op, outermost, outputs: SmallVec::new(), shapes, copy_backs, made, order: None, input_class: None }
    }

    pub(super) fn open(&mut self, args: &PlanArgs<'_>) -> Result<()> {
        let given = args.group(Group::Output);
        for arg in given {
            match value(arg) {
                Value::TensorRef(tensor) => self.outputs.push(Output::Tensor(**tensor)),
                Value::Absent(_) => self.outputs.push(Output::Absent),
                _ => self.outputs.push(Output::List(arg.get()?)),
            }
        }
        for _ in given.len()..self.op.count(Group::Output) {
            self.outputs.push(Output::Omitted);
        }
        for pair in shape_pairs(args.group(Group::OutShape)) {
            self.shapes.push(pair?);
        }
        if !args.group(Group::Option).is_empty() {
            self.order = Order::of(args);
        }
        Ok(())
    }

    /// The outputs that a choice's class has. It is the same whether a call gives a plain output or leaves it out.
    pub(super) fn telling_outputs(&self) -> impl Iterator<Item = &TensorRef> {
        self.outputs.iter().filter_map(|output| match output {
            Output::Stated(stated) => Some(stated),
            Output::Tensor(given) if !given.is_contiguous() => Some(given),
            _ => None,
        })
    }

    pub(super) fn into_made(mut self) -> Vec<(usize, TensorRef)> {
        self.made.sort_by_key(|&(index, _)| index);
        self.made
    }

    #[inline]
    fn output_mut(&mut self, index: usize) -> Result<&mut Output> {
        let count = self.outputs.len();
        let refuse = || Error::invalid(format!("the planner states output {index}, but the op names only {count}"));
        self.outputs.get_mut(index).ok_or_else(refuse)
    }

    fn take(&mut self, index: usize) -> Result<Output> {
        Ok(std::mem::replace(self.output_mut(index)?, Output::Taken))
    }

    #[cold]
    fn refuse(&self, index: usize, expected: &str, found: &Output) -> Error {
        let found = match found {
            Output::Stated(_) | Output::Taken => {
                return Error::invalid(format!("the planner states output {index} twice"));
            }
            Output::Omitted | Output::Absent => "absent".into(),
            Output::Tensor(_) => "a tensor".into(),
            Output::List(list) if list.iter().any(Option::is_none) => "a list with a hole".into(),
            Output::List(list) => format!("a list of {} tensors", list.len()),
        };
        Error::new(
            ErrorKind::WrongType,
            format!(
                "output {index} ({}) must be {expected}, but is {found}",
                self.op.label(Group::Output, index, None)
            ),
        )
    }
}

impl Planner {
    /// States the dims and dtype of output `index`, and returns it with whatever strides it has.
    pub fn output(&mut self, index: usize, dims: &[usize], dtype: DataType) -> Result<TensorRef> {
        self.state_output(index, dims, dtype).copied()
    }

    pub(super) fn state_output(&mut self, index: usize, dims: &[usize], dtype: DataType) -> Result<&TensorRef> {
        match self.frame.take(index)? {
            Output::Tensor(ref given) => {
                if given.dtype() != dtype {
                    return Err(refuse_dtype(origin(given).label, given.dtype(), &[dtype]));
                }
                check_dims(given, dims)?;
                self.frame.outputs[index] = Output::Stated(*given);
            }
            Output::Omitted => {
                self.frame.outputs[index] = Output::Stated(self.make_output(Some(index), None, dims, dtype)?)
            }
            ref other => return Err(self.frame.refuse(index, "a tensor", other)),
        }
        let Output::Stated(stated) = &self.frame.outputs[index] else { unreachable!("it was just stated") };
        Ok(stated)
    }

    /// As [`Planner::output`], for an output that callers can decline by passing `None`.
    pub fn optional_output(&mut self, index: usize, dims: &[usize], dtype: DataType) -> Result<Option<TensorRef>> {
        if matches!(self.frame.outputs.get(index), Some(Output::Absent)) {
            return Ok(None);
        }
        self.output(index, dims, dtype).map(Some)
    }

    /// As [`Planner::output`], but always contiguous: see [`Planner::contiguous_target`].
    pub fn contiguous_output(&mut self, index: usize, dims: &[usize], dtype: DataType) -> Result<TensorRef> {
        let output = self.output(index, dims, dtype)?;
        self.contiguous_target(output)
    }

    /// `output` itself if it is contiguous; else a temporary that is copied to it after this op's last step.
    pub fn contiguous_target(&mut self, output: TensorRef) -> Result<TensorRef> {
        if output.is_contiguous() {
            return Ok(output);
        }
        let temporary = self.temporary_for(&output)?;
        self.frame.copy_backs.push((temporary, output));
        Ok(temporary)
    }

    /// States that output `index` is a list with these dims and dtypes.
    pub fn output_list<'d>(
        &mut self,
        index: usize,
        elements: impl ExactSizeIterator<Item = (&'d [usize], DataType)>,
    ) -> Result<Vec<TensorRef>> {
        match self.frame.take(index)? {
            Output::List(given) if given.len() == elements.len() && given.iter().all(Option::is_some) => given
                .into_iter()
                .flatten()
                .zip(elements)
                .map(|(given, (dims, dtype))| given.expect_dtype(&[dtype])?.expect_dims(dims))
                .collect(),
            Output::Omitted => elements
                .enumerate()
                .map(|(at, (dims, dtype))| self.make_output(Some(index), Some(at), dims, dtype))
                .collect(),
            other => Err(self.frame.refuse(index, &format!("a list of {} tensors", elements.len()), &other)),
        }
    }

    /// Says that output `index`, declared `dynamic` and stated at its largest size, has a data-dependent shape.
    /// Returns the contiguous `i64` tensor, one element for each dim, that a kernel must write it to.
    pub fn output_shape(&mut self, index: usize) -> Result<TensorRef> {
        let Some(&Output::Stated(output)) = self.frame.outputs.get(index) else {
            return Err(Error::invalid(format!(
                "the planner must state output {index} as a tensor before it asks for its shape"
            )));
        };
        if !self.frame.op.group(Group::Output).nth(index).is_some_and(Param::is_dynamic) {
            return Err(Error::invalid(format!(
                "the planner asks for the shape of {output}, so `params!` must declare it `dynamic`"
            )));
        }
        let shape = match self.frame.shapes.iter().position(|&(described, _)| described == index) {
            Some(at) => self.frame.shapes.remove(at).1.expect_dtype(&[DataType::I64])?.expect_dims(&[output.rank()])?,
            None if self.frame.made.iter().any(|&(made, _)| made == index) => {
                self.make_output(None, None, &[output.rank()], DataType::I64)?
            }
            None => {
                return Err(Error::invalid(format!(
                    "{output} has a data-dependent shape, so the call needs `op_outshape!(shape, {index})`"
                )));
            }
        };
        if let (true, Place::Slot(slot), Place::Slot(shape_slot)) =
            (self.frame.outermost, self.base(&output)?.place, self.base(&shape)?.place)
        {
            self.dynamic_outputs.push(DynamicOutput { index, slot: slot as usize, shape_slot: shape_slot as usize });
        }
        self.contiguous_target(shape)
    }

    /// What stands for an omitted output or, with no `output`, an omitted shape.
    fn make_output(
        &mut self,
        output: Option<usize>,
        element: Option<usize>,
        dims: &[usize],
        dtype: DataType,
    ) -> Result<TensorRef> {
        let geometry = match self.frame.order.as_ref().filter(|_| output.is_some()) {
            Some(order) => order.geometry(dtype, dims, element),
            None => Geometry::contiguous(dtype, dims),
        }?;
        let label = self.frame.op.label(
            if output.is_some() { Group::Output } else { Group::OutShape },
            output.unwrap_or(0),
            element,
        );
        let tensor = if self.frame.outermost {
            let place = Place::Slot((self.given_slots + self.omitted.len()) as u32);
            self.omitted.push(Omitted { geometry, output });
            self.add_base(place, geometry, true, true, label)
        } else {
            let temporary = self.temporary(dtype, dims)?;
            tensor_ref(geometry, Origin { label, ..*origin(&temporary) })
        };
        self.frame.made.push((output.unwrap_or(usize::MAX), tensor));
        Ok(tensor)
    }

    pub(super) fn close_frame(&mut self) -> Result<()> {
        if let Some(index) =
            self.frame.outputs.iter().position(|output| matches!(output, Output::Tensor(_) | Output::List(_)))
        {
            return Err(Error::invalid(format!(
                "{} was given, but this call does not produce it",
                self.frame.op.label(Group::Output, index, None)
            )));
        }
        if let Some((index, _)) = self.frame.shapes.first() {
            return Err(Error::invalid(format!(
                "`op_outshape!` describes output {index}, which has no data-dependent shape"
            )));
        }
        if self.frame.copy_backs.is_empty() {
            return Ok(());
        }
        std::mem::take(&mut self.frame.copy_backs)
            .into_iter()
            .try_for_each(|(temporary, output)| self.copy(temporary, output))
    }

    /// An omitted output that no step touches would show the bytes of an earlier tensor.
    pub(super) fn check_omitted_are_written(&self) -> Result<()> {
        if self.omitted.is_empty() {
            return Ok(());
        }
        let mut is_unwritten: SmallVec<[_; 16]> = self.omitted.iter().map(|own| !own.geometry.is_empty()).collect();
        let patches = self.steps.iter().flat_map(|step| &step.patches).filter(|patch| patch.source == Source::Slot);
        for at in patches.filter_map(|patch| (patch.index as usize).checked_sub(self.given_slots)) {
            is_unwritten[at] = false;
        }
        match is_unwritten.iter().position(|&is_unwritten| is_unwritten) {
            Some(at) => {
                Err(Error::invalid(format!("the planner states {}, but no step writes it", self.frame.made[at].1)))
            }
            None => Ok(()),
        }
    }
}
