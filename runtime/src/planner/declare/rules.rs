//! One application of an op's rules: where they read arguments, and where they leave the outputs.
#![expect(missing_docs, reason = "only what `#[op]` writes names these")]

use oparg_core::{Group, OpArg};
use oparg_tensor::internal::Label;
use oparg_tensor::{DataType, Error, ErrorKind, MAX_RANK, Result, Scalar, TensorRef};
use serde_json::{Value, json};
use smallvec::SmallVec;

use super::checks::{DataTypeSource, Part, Types, expect_like, join};
use super::stand_ins::Sizes;
use super::tensor_type::TensorType;
use super::values::RuleValue;
use crate::planner::memory_order::Followed;
use crate::planner::param::Param;
use crate::planner::{Op, PlanArgs, Planner};

enum Arguments<'a> {
    Planned(&'a PlanArgs<'a>),
    /// An array with a value for each parameter.
    Traced(&'a Value),
}

/// Parameters are given by their positions among all of the op's.
pub struct Rules<'a> {
    parameters: &'a [Param],
    arguments: Arguments<'a>,
    /// Each tensor of each output that the call makes, with the output's position.
    stated: SmallVec<[(usize, TensorType); 2]>,
    /// The positions of the lists that it makes, which may be empty.
    stated_lists: SmallVec<[usize; 2]>,
}

impl<'a> Rules<'a> {
    #[inline]
    pub fn planned(args: &'a PlanArgs<'a>) -> Self {
        Self::new(args.op.parameters(), Arguments::Planned(args))
    }

    pub(super) fn traced(op: &'a Op, arguments: &'a Value) -> Self {
        Self::new(op.parameters(), Arguments::Traced(arguments))
    }

    #[inline]
    fn new(parameters: &'a [Param], arguments: Arguments<'a>) -> Self {
        Self { parameters, arguments, stated: SmallVec::new(), stated_lists: SmallVec::new() }
    }

    #[inline]
    fn label(&self, position: usize) -> Label {
        Label(self.parameters[position].name(), None)
    }

    /// Such as "input 0 (`x`)".
    fn place(&self, position: usize) -> String {
        let param = &self.parameters[position];
        format!("{} {} ({})", param.group(), param.index(), self.label(position))
    }

    pub fn optional<T: RuleValue<'a>>(&self, position: usize) -> Result<Option<T>> {
        match self.present(position) {
            Some(arg) => T::planned(arg, self.label(position)).map(Some).map_err(|error| self.placed(position, error)),
            None => self.traced_value(position),
        }
    }

    pub fn required<T: RuleValue<'a>>(&self, position: usize) -> Result<T> {
        let missing = || Error::new(ErrorKind::WrongType, format!("{} is missing", self.place(position)));
        match self.present(position) {
            Some(arg) => T::planned(arg, self.label(position)).map_err(|error| self.placed(position, error)),
            None => self.traced_value(position)?.ok_or_else(missing),
        }
    }

    #[inline(never)]
    fn traced_value<T: RuleValue<'a>>(&self, position: usize) -> Result<Option<T>> {
        let Arguments::Traced(json) = self.arguments else { return Ok(None) };
        let read = json.get(position).filter(|json| !json.is_null()).map(|json| T::traced(json, self.label(position)));
        read.transpose().map_err(|error| self.placed(position, error))
    }

    #[cold]
    fn placed(&self, position: usize, error: Error) -> Error {
        error.context(self.place(position))
    }

    #[inline]
    pub fn scalar(&self, position: usize, default: Scalar) -> TensorType {
        TensorType::scalar(default.dtype(), self.label(position))
    }

    /// What a planned call has for a parameter, unless it leaves that out.
    #[inline]
    fn given(&self, position: usize) -> Option<&'a OpArg<'a>> {
        let (Arguments::Planned(args), param) = (&self.arguments, &self.parameters[position]) else { return None };
        args.group(param.group()).get(param.index())
    }

    #[inline]
    fn present(&self, position: usize) -> Option<&'a OpArg<'a>> {
        self.given(position).filter(|arg| !arg.is_absent())
    }

    /// Whether the call gives `None` for an output, which differs from leaving it out.
    fn is_declined(&self, position: usize) -> bool {
        self.given(position).is_some_and(OpArg::is_absent)
    }

    /// `lead` is the name of the list that `list` must be like.
    pub fn expect_like_list(&self, position: usize, list: &impl Types, lead: &str, like: &[TensorType]) -> Result<()> {
        let (list, is_optional) = (list.types(), self.parameters[position].is_optional());
        if list.iter().any(TensorType::is_scalar) || list.is_empty() && is_optional {
            return Ok(());
        }
        if list.len() != like.len() {
            let (name, expected, found) = (self.label(position), like.len(), list.len());
            return Err(Error::invalid(format!(
                "{name} must have {expected} tensors, as `{lead}` has, but has {found}"
            )));
        }
        list.iter().zip(like).try_for_each(|(tensor, like)| expect_like(tensor, like))
    }

    /// Whether there is a `source` to write to the output that updates an input. If so, it may not be declined.
    pub fn is_written_with(&self, position: usize, source: &impl Types) -> Result<bool> {
        match source.types().first() {
            Some(source) if self.is_declined(position) => {
                let (target, index) = (self.label(position), self.parameters[position].index());
                Err(Error::invalid(format!("{source} is written to {target}, which must then be output {index} too")))
            }
            source => Ok(source.is_some()),
        }
    }

    /// `dims` and `dtype` take the place of those of `like`. The macro has checked that neither is lacking.
    #[inline]
    pub fn state(
        &mut self,
        position: usize,
        like: Option<TensorType>,
        dims: Option<&[Part<'_>]>,
        dtype: Option<DataTypeSource>,
    ) -> Result<TensorType> {
        let label = self.label(position);
        let lacking = || Error::invalid(format!("the rule for {label} names what is absent"));
        let dtype = dtype.map(|source| source.0).or(like.map(|like| like.dtype)).ok_or_else(lacking)?;
        let output = match dims {
            Some(parts) => joined(dtype, parts, label, lacking)?,
            None => like.ok_or_else(lacking)?,
        };
        Ok(self.add(position, output.into_output(label, dtype)))
    }

    pub fn state_list(
        &mut self,
        position: usize,
        like: Option<Vec<TensorType>>,
        dtype: Option<DataTypeSource>,
    ) -> Vec<TensorType> {
        self.stated_lists.push(position);
        let name = self.label(position).0;
        let add = |(at, like): (u32, TensorType)| {
            self.add(position, like.into_output(Label(name, Some(at)), dtype.map_or(like.dtype, |source| source.0)))
        };
        (0..).zip(like.unwrap_or_default()).map(add).collect()
    }

    fn add(&mut self, position: usize, output: TensorType) -> TensorType {
        self.stated.push((position, output));
        output
    }

    fn stated_at(&self, position: usize) -> impl Iterator<Item = &TensorType> {
        self.stated.iter().filter(move |(own, _)| *own == position).map(|(_, tensor)| tensor)
    }

    /// Whether the planner is to state an output. An updated input that this call does not write is still stated if
    /// the caller gave it as an output, so that one call by name serves both cases.
    fn is_wanted(&self, position: usize) -> bool {
        let param = &self.parameters[position];
        match param.__condition() {
            Some(with) if self.present(with).is_none() => self.present(position).is_some(),
            _ => !(param.is_optional() && self.is_declined(position)),
        }
    }

    /// Gives the planner an output as the rules stated it. `None` if the call does not make it, or declines it.
    pub fn output(&self, plan: &mut Planner, position: usize, followed: &[&dyn Followed]) -> Result<Option<TensorRef>> {
        let Some(output) = self.stated_at(position).next() else { return Ok(None) };
        if !self.is_wanted(position) {
            return Ok(None);
        }
        plan.follow(followed);
        let mut sizes = [0; MAX_RANK];
        sizes.iter_mut().zip(output.dims()).for_each(|(size, dim)| *size = dim.sizes());
        plan.state_output(self.parameters[position].index(), &sizes[..output.rank()], output.dtype)
            .map(|own| Some(*own))
    }

    pub fn output_list(
        &self,
        plan: &mut Planner,
        position: usize,
        followed: &[&dyn Followed],
    ) -> Result<Option<Vec<TensorRef>>> {
        if !self.stated_lists.contains(&position) || !self.is_wanted(position) {
            return Ok(None);
        }
        let elements: Vec<_> = self.stated_at(position).map(|element| (sizes(element), element.dtype)).collect();
        plan.follow(followed);
        let elements = elements.iter().map(|(dims, dtype)| (&dims[..], *dtype));
        plan.output_list(self.parameters[position].index(), elements).map(Some)
    }

    /// For each output: its tensor, its list, or null if the call does not make it.
    pub(super) fn outputs_as_json(&self) -> Value {
        let tensor = |tensor: &TensorType| {
            let dims: Vec<_> = tensor.dims().iter().map(|dim| dim.to_json()).collect();
            json!({ "dtype": tensor.dtype.name(), "dims": dims })
        };
        let positions = (0..self.parameters.len()).filter(|&at| self.parameters[at].group() == Group::Output);
        let output = |position| match self.stated_lists.contains(&position) {
            true => self.stated_at(position).map(tensor).collect(),
            false => self.stated_at(position).next().map_or(Value::Null, tensor),
        };
        positions.map(output).collect()
    }
}

#[inline(never)]
fn joined(dtype: DataType, parts: &[Part<'_>], label: Label, lacking: impl Fn() -> Error) -> Result<TensorType> {
    TensorType::new(dtype, &join(parts, |_| Err(lacking()))?).map_err(|error| error.context(label))
}

fn sizes(tensor: &TensorType) -> SmallVec<[usize; MAX_RANK]> {
    tensor.dims().iter().filter_map(|dim| dim.size()).collect()
}
