//! The macros, every kind of argument, and the arena.

mod arena;
mod groups;
mod kinds;

use oparg_core::{Group, Kind, OpArg, OpArgContext};
use oparg_tensor::{DataType, Geometry, Tensor};

fn tensor_of(dtype: DataType) -> Tensor {
    Tensor::without_storage(Geometry::contiguous(dtype, &[1, 2, 3]).unwrap())
}

/// Equal tensors, which only their addresses tell apart.
fn tensors<const N: usize>() -> [Tensor; N] {
    std::array::from_fn(|_| tensor_of(DataType::F32))
}

fn kinds_in(context: &OpArgContext<'_>, group: Group) -> Vec<Kind> {
    context.group(group).iter().map(OpArg::kind).collect()
}

/// Each group that the context has, with its length.
fn lengths(context: &OpArgContext<'_>) -> Vec<(Group, usize)> {
    Group::ALL.iter().filter(|&&group| context.has(group)).map(|&group| (group, context.group(group).len())).collect()
}

/// Asserts that a group holds these very tensors.
#[track_caller]
fn assert_holds(context: &OpArgContext<'_>, group: Group, expected: &[&Tensor]) {
    let found: Vec<_> = context.group(group).iter().map(|arg| &raw const *arg.get::<&Tensor>().unwrap()).collect();
    assert_eq!(found, expected.iter().copied().map(std::ptr::from_ref).collect::<Vec<_>>());
}
