//! Phase two on a device that has batching streams.

use std::sync::Arc;

use oparg_tensor::internal::Storage;
use oparg_tensor::{Error, Result};

use super::KeyedPlan;
use crate::Stream;
use crate::compile::Function;
use crate::device::batch::{Batch, Origin};
use crate::plan::bindings::{Bindings, BoundTensor};
use crate::plan::{Action, Buffer, Site};

impl Origin for KeyedPlan {
    fn kernel(&self, step: usize) -> Arc<Function> {
        match &self.steps[step].action {
            Action::Launch(_, function) => function.clone(),
            _ => unreachable!("only plain launches are held"),
        }
    }

    fn blame(&self, step: usize, error: Error) -> Error {
        error.context(self.step_in_brief(step))
    }
}

/// As [`KeyedPlan::launch`], but a batching stream holds what it can.
///
/// # Safety
/// As for [`KeyedPlan::launch`].
#[inline(never)]
pub(super) unsafe fn launch(plan: &Arc<KeyedPlan>, bindings: &Bindings, site: Site, stream: &Stream) -> Result<()> {
    flush_other_streams(plan, bindings, stream);
    match stream.track.batch.get() {
        // SAFETY: the caller's promise.
        Some(batch) if !plan.is_watched() => unsafe { hold(plan, bindings, site, stream, batch) },
        _ => {
            stream.track.flush();
            // SAFETY: the caller's promise.
            unsafe { plan.launch(bindings, site, stream) }
        }
    }
}

/// # Safety
/// As for [`KeyedPlan::launch`].
#[inline(always)]
unsafe fn hold(plan: &Arc<KeyedPlan>, bindings: &Bindings, site: Site, stream: &Stream, batch: &Batch) -> Result<()> {
    let (clock, mut buffer) = (stream.device.0.progress.clock(), Buffer::new());
    for storage in storages(&bindings.slots[plan.key.first_written..]) {
        storage.note_held_write(stream.track.bit);
    }
    for (index, step) in plan.steps.iter().enumerate() {
        let arguments = step.arguments(bindings, site, &mut buffer);
        if let Action::Launch(launch, _) = &step.action {
            // SAFETY: the planner vouched for the kernel, and the caller for the memory.
            let held = unsafe { batch.hold(clock, launch, arguments, plan.clone(), index) };
            if held.map_err(|error| plan.blame(index, error))? {
                continue;
            }
        }
        batch.flush();
        if !batch.skips(index) {
            // SAFETY: the caller's promise.
            unsafe { plan.launch_step(step, arguments, stream.handle) }?;
        }
    }
    Ok(())
}

fn storages(slots: &[BoundTensor]) -> impl Iterator<Item = &Storage> {
    slots.iter().filter_map(|slot| slot.storage.as_ref())
}

/// Flushes the other batching streams whose held calls this one could observe: those that write what it uses, or use
/// what it writes. Streams that only read the same weights leave each other alone.
#[inline(always)]
pub(super) fn flush_other_streams(plan: &KeyedPlan, bindings: &Bindings, stream: &Stream) {
    if stream.device.0.progress.batching() & !stream.track.bit != 0 {
        let (read, written) = bindings.slots.split_at(plan.key.first_written);
        stream.flush_users_of(storages(read), storages(written));
    }
}
