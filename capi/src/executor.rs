//! Executors.

use std::ffi::{c_char, c_void};

use oparg::{Error, Group, ParamKind, Repeatable, Result};
use oparg_abi::internal::{Handle, Planned, Slot, Status, destroy_executor, execute, guard, slots, text};

use crate::arguments::{OpargScalar, OpargTensor};

pub(crate) type OpargExecutor = Handle<Planned>;

/// Phase two of any op or graph: queues the work, and only that, so it may run under a stream capture. The executor
/// stays, and can be run again. The workspace is aligned to 16 bytes, and may be NULL if none is needed.
#[unsafe(no_mangle)]
unsafe extern "C" fn opargExecute(
    workspace: *mut c_void,
    workspace_size: usize,
    executor: *mut OpargExecutor,
    stream: *mut c_void,
) -> Status {
    // SAFETY: the header's rules.
    unsafe { execute(workspace, workspace_size, executor.cast(), stream) }
}

/// It does not wait, and work that the executor queued goes on.
#[unsafe(no_mangle)]
unsafe extern "C" fn opargDestroyExecutor(executor: *mut OpargExecutor) -> Status {
    // SAFETY: the header's rules.
    unsafe { destroy_executor(executor.cast()) }
}

/// Lets an executor be rebound. On NVIDIA it then keeps a driver graph. If this fails, it can only be destroyed.
#[unsafe(no_mangle)]
unsafe extern "C" fn opargMakeRepeatable(executor: *mut OpargExecutor) -> Status {
    // SAFETY: the header's rules.
    guard(|| unsafe { Handle::get_mut(executor, "executor") }?.make_repeatable())
}

/// Calls `set` for each place in the call that the parameter `name` fills: two, if the op updates it.
fn for_each_place(
    planned: &mut Planned,
    name: &str,
    mut set: impl FnMut(&mut Repeatable, Slot, Group, usize) -> Result<()>,
) -> Result<()> {
    let op = planned.op.ok_or_else(|| Error::invalid("the executor is a graph's: use opargRebindGraph"))?;
    let repeatable = planned.repeatable()?;
    let slot = slots(op).find(|slot| slot.name() == name).ok_or_else(|| {
        let names: Vec<_> = slots(op).map(Slot::name).collect();
        Error::invalid(format!("{}: it has no parameter {name:?}, only {}", op.name(), names.join(", ")))
    })?;
    if slot.is_shape {
        // That group holds a tensor and an index for each.
        let earlier = slots(op).filter(|other| other.is_shape && other.param.index() < slot.param.index());
        return set(repeatable, slot, Group::OutShape, 2 * earlier.count());
    }
    let mut places = op.parameters().iter().filter(|param| param.name() == name);
    places.try_for_each(|param| set(repeatable, slot, param.group(), param.index()))
}

/// Gives a repeatable executor another opargTensor or opargScalar for the parameter `name`. All but its address or
/// value must stay as it was, its alignment to 16 bytes included. The next phase two checks that overlaps do too.
#[unsafe(no_mangle)]
unsafe extern "C" fn opargRebind(executor: *mut OpargExecutor, name: *const c_char, handle: *const c_void) -> Status {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        for_each_place(Handle::get_mut(executor, "executor")?, text(name, "name")?, |repeatable, slot, group, index| {
            if slot.param.kind() == ParamKind::Tensors {
                return Err(Error::invalid(format!("`{}` is a list: use opargRebindElement", slot.name())));
            }
            match (OpargTensor::try_get(handle.cast()), OpargScalar::try_get(handle.cast())) {
                (Some(placed), _) => repeatable.set(group, index, &placed.tensor),
                (_, Some(number)) => repeatable.set(group, index, &number.0),
                _ => Err(OpargTensor::refuse(handle.cast(), "handle", "an opargTensor or an opargScalar")),
            }
        })
    })
}

/// As opargRebind, for one tensor of a list.
#[unsafe(no_mangle)]
unsafe extern "C" fn opargRebindElement(
    executor: *mut OpargExecutor,
    name: *const c_char,
    element: usize,
    tensor: *const OpargTensor,
) -> Status {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        let tensor = &Handle::get(tensor, "tensor")?.tensor;
        for_each_place(Handle::get_mut(executor, "executor")?, text(name, "name")?, |repeatable, _, group, index| {
            repeatable.set_element(group, index, element, tensor)
        })
    })
}
