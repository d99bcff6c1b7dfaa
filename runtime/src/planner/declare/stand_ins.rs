//! What an `#[op]` function's planner does to the stand-ins before its body gets them.
#![expect(missing_docs, reason = "only what `#[op]` writes names these")]

use oparg_core::OperandRef;
use oparg_tensor::{Result, Scalar, ScalarRef, TensorRef};

use super::dim::Dim;
use crate::plan::Derived;
use crate::planner::Planner;

/// A parameter's tensors: one, none or a list.
pub trait StandIns: Clone {
    fn tensors(&mut self) -> impl Iterator<Item = &mut TensorRef>;
}

impl StandIns for TensorRef {
    fn tensors(&mut self) -> impl Iterator<Item = &mut TensorRef> {
        std::iter::once(self)
    }
}

impl StandIns for OperandRef {
    fn tensors(&mut self) -> impl Iterator<Item = &mut TensorRef> {
        (if let Self::Tensor(tensor) = self { Some(tensor) } else { None }).into_iter()
    }
}

impl<T: StandIns> StandIns for Option<T> {
    fn tensors(&mut self) -> impl Iterator<Item = &mut TensorRef> {
        self.iter_mut().flat_map(T::tensors)
    }
}

impl<T: StandIns> StandIns for Vec<T> {
    fn tensors(&mut self) -> impl Iterator<Item = &mut TensorRef> {
        self.iter_mut().flat_map(T::tensors)
    }
}

pub fn contiguous_inputs(plan: &mut Planner, inputs: &mut impl StandIns) -> Result<()> {
    inputs.tensors().try_for_each(|input| plan.contiguous(*input).map(|copy| *input = copy))
}

pub fn contiguous_outputs(plan: &mut Planner, outputs: &mut impl StandIns) -> Result<()> {
    outputs.tensors().try_for_each(|output| plan.contiguous_target(*output).map(|target| *output = target))
}

/// A kernel may update only a part of a tensor, so a temporary in its place starts with the old values.
pub fn contiguous_updated(plan: &mut Planner, inputs: &impl StandIns, outputs: &mut impl StandIns) -> Result<()> {
    for (input, output) in inputs.clone().tensors().zip(outputs.tensors()) {
        if !output.is_contiguous() {
            *output = plan.contiguous_target(*output)?;
            plan.copy(*input, *output)?;
        }
    }
    Ok(())
}

/// The stand-in for a scalar's default.
pub fn constant(plan: &mut Planner, value: Scalar, name: &'static str) -> ScalarRef {
    plan.add_scalar(Derived::Constant(value), value.dtype(), name)
}

/// The value of a dim's name, in plain numbers. It comes from a planned tensor, so it is a size.
pub trait Sizes {
    type Plain;
    fn sizes(self) -> Self::Plain;
}

impl Sizes for Dim {
    type Plain = usize;
    fn sizes(self) -> usize {
        self.size().unwrap_or_default()
    }
}

impl Sizes for Vec<Dim> {
    type Plain = Vec<usize>;
    fn sizes(self) -> Vec<usize> {
        self.into_iter().map(Dim::sizes).collect()
    }
}

impl<T: Sizes> Sizes for Option<T> {
    type Plain = Option<T::Plain>;
    fn sizes(self) -> Self::Plain {
        self.map(T::sizes)
    }
}
