//! Adding a transfer between ranks to a plan.

use oparg_core::{Group, OpArg};
use oparg_tensor::{Error, Result, TensorRef};

use super::Passed;
use super::packer::Packer;
use crate::device::communicator::agreement::Claims;
use crate::device::communicator::transfer::{Pattern, Transfer};
use crate::plan::Action;
use crate::plan::collective::Collective;
use crate::plan::library::parameter;
use crate::{Communicator, Planner};

/// Adds a step that runs this rank's part in a collective.
///
/// # Safety
/// The tensors are contiguous, and fit the pattern and the communicator as `Engine::run` needs.
pub unsafe fn add_collective(
    plan: &mut Planner,
    communicator: &Communicator,
    pattern: Pattern<'static>,
    [input, output]: [Option<TensorRef>; 2],
    claims: Claims,
) -> Result<()> {
    let link = communicator.link().clone();
    // For a bundle, the call is planned again on smaller devices of the same name.
    if link.device.name() != plan.device.name() {
        let (own, found) = (plan.device, link.device);
        return Err(Error::invalid(format!("`communicator` must be on {own}, as the call is, but is on {found}")));
    }
    plan.note_side_effects();
    let bytes = |tensor: Option<TensorRef>| tensor.map_or(0, |tensor| tensor.dtype().bytes(tensor.len()));
    let transfer = Transfer { pattern, input_bytes: bytes(input), output_bytes: bytes(output) };
    let claims = link.is_checked.then_some(claims);
    let collective = Box::new(Collective { name: plan.frame.op.name, link, transfer, claims });
    let add = move |planner: &mut Planner, passed: &Passed<'_>| {
        let mut packer = Packer::new(planner, 8 * passed.len());
        for (index, &(group, arg)) in passed.iter().enumerate() {
            packer.pack(&parameter(index, None), group, arg)?;
        }
        packer.finish(Action::Collective(collective));
        Ok(())
    };
    let (input, output) = (OpArg::new(&input), OpArg::new(&output));
    let passed = Passed::from_iter([(Group::Input, &input), (Group::Output, &output)]);
    if !plan.is_postponing() {
        return plan.atomically(|planner| add(planner, &passed));
    }
    plan.postpone(None, &passed, add);
    Ok(())
}
