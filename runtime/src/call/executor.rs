//! Phase two.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use oparg_tensor::internal::{binding, tensor_at};
use oparg_tensor::{Error, Result, Tensor};

use super::pooled::Pooled;
use super::{KeyedPlan, batching, warm_up};
use crate::call::replay::{RecordedCall, recorded};
use crate::device::stream::Role;
use crate::plan::Site;
use crate::plan::bindings::Bindings;
use crate::{Stream, Workspace};

/// A planned call, ready to run. It keeps its tensors' memory alive, and can move between threads.
pub struct Executor {
    pub(crate) plan: Arc<KeyedPlan>,
    pub(crate) bindings: Pooled,
}

impl Executor {
    /// The bytes of workspace that [`Executor::execute`] needs.
    #[inline]
    pub fn workspace_size(&self) -> usize {
        self.plan.workspace_size
    }

    /// Queues the work on `stream`. On a GPU it allocates no device memory and never waits, so it may
    /// run under a stream capture. On a host device the work is done when it returns.
    ///
    /// Nor does it plan, but for an op of a loaded library: that library looks up its own plan here, and makes it anew
    /// if this thread's cache lacks it.
    pub fn execute(&self, workspace: &Workspace, stream: &Stream) -> Result<()> {
        if !self.plan.runs_on(stream.device) {
            // During a warm-up, a call that was planned for it does nothing.
            return if self.plan.is_for_warm_up() && warm_up::is_on() {
                Ok(())
            } else {
                Err(self.refuse_stream(stream))
            };
        }
        let site = self.admit(workspace, stream)?;
        if let Role::Recorder(calls) = &stream.role {
            self.record(workspace, calls.as_ref());
            return Ok(());
        }
        // SAFETY: `admit` checked and stamped the tensors and the workspace.
        unsafe {
            match stream.device.0.progress.batching() {
                0 => self.plan.launch(&self.bindings, site, stream),
                _ => batching::launch(&self.plan, &self.bindings, site, stream),
            }
        }
    }

    #[cold]
    fn record(&self, workspace: &Workspace, calls: &dyn Any) {
        let workspace = if self.plan.workspace_size == 0 { Workspace(None) } else { workspace.clone() };
        recorded(calls).push(RecordedCall { plan: self.plan.clone(), bindings: self.bindings.clone(), workspace });
    }

    /// Checks what phase one could not, and stamps all memory with the stream.
    #[inline(always)]
    pub(crate) fn admit(&self, workspace: &Workspace, stream: &Stream) -> Result<Site> {
        let (plan, bindings) = (&*self.plan, &*self.bindings);
        if !plan.runs_on(stream.device) {
            return Err(self.refuse_stream(stream));
        }
        if bindings.slots.len() != plan.slot_count {
            return Err(self.refuse(format_args!(
                "the call leaves out an output: give them all, or use the one-call form, which allocates"
            )));
        }
        if !self.bindings.stamp(stream.track.bit) {
            let slot = bindings.slots.iter().take_while(|slot| slot.storage.is_some()).count();
            return Err(self.refuse(format_args!(
                "{} has no storage: it can be planned with, but not executed",
                plan.key.label(slot)
            )));
        }
        let mut site = Site { workspace: 0, faults: stream.track.faults.address() };
        if plan.workspace_size != 0 {
            check_workspace(plan, bindings, workspace)?;
            workspace
                .0
                .iter()
                .flat_map(|tensor| &binding(tensor).storage)
                .for_each(|storage| storage.stamp(stream.track.bit));
            site.workspace = workspace.address();
        }
        Ok(site)
    }

    #[cold]
    fn refuse_stream(&self, Stream { device, .. }: &Stream) -> Error {
        if self.plan.is_for_warm_up() {
            return self.refuse(format_args!("it was planned during a warm-up, and so cannot run: plan it again"));
        }
        self.refuse(format_args!("the stream is on {device}, but the call was planned for {}", self.plan.key.device))
    }

    #[cold]
    fn refuse(&self, reason: fmt::Arguments<'_>) -> Error {
        Error::invalid(format!("{}: {reason}", self.plan.key.op.name))
    }

    /// Waits for `stream`, and returns the part of output `index` that the op filled, as its kernel
    /// wrote in `op_outshape!`. It is an error under a capture or a recording.
    pub fn output_view(&self, index: usize, stream: &Stream) -> Result<Tensor> {
        let dynamic = self.plan.dynamic_outputs.iter().find(|dynamic| dynamic.index == index);
        let dynamic = dynamic.ok_or_else(|| self.refuse(format_args!("output {index} has no data-dependent shape")))?;
        stream.synchronize().map_err(|error| error.context(self.plan.key.op.name))?;
        let tensor = |slot: usize| {
            let bound = self.bindings.slots.get(slot).and_then(|bound| Some((bound.storage.clone()?, bound.start)));
            let (storage, address) =
                bound.ok_or_else(|| self.refuse(format_args!("{} has no storage", self.plan.key.label(slot))))?;
            tensor_at(*self.plan.geometry(slot), storage, address)
        };
        let largest = tensor(dynamic.slot)?;
        if self.plan.is_for_warm_up() {
            // In a warm-up no kernel writes the dims.
            return Ok(largest);
        }
        let dims = tensor(dynamic.shape_slot)?.to_vec::<i64>()?;
        if dims.iter().zip(largest.dims()).any(|(&dim, &limit)| dim as usize > limit) {
            return Err(self.refuse(format_args!(
                "the kernel gave the dims {dims:?}, which do not fit the output's {:?}",
                largest.dims()
            )));
        }
        (0..).zip(dims).try_fold(largest, |view, (axis, dim)| view.narrow(axis, 0, dim as usize))
    }
}

/// Checks a workspace for a plan that needs one.
#[inline]
pub(crate) fn check_workspace(plan: &KeyedPlan, bindings: &Bindings, workspace: &Workspace) -> Result<()> {
    let refuse =
        |reason: fmt::Arguments<'_>| Err(Error::invalid(format!("{}: the workspace {reason}", plan.key.op.name)));
    let Some(tensor) = workspace.0.as_ref().filter(|_| workspace.size() >= plan.workspace_size) else {
        return refuse(format_args!("has {} bytes, but {} are needed", workspace.size(), plan.workspace_size));
    };
    if binding(tensor).device != plan.key.device.id() {
        return refuse(format_args!(
            "is on {}, but the call was planned for {}",
            tensor.device_name().unwrap_or_default(),
            plan.key.device
        ));
    }
    let start = workspace.address();
    match bindings
        .slots
        .iter()
        .position(|slot| slot.intersects(start, start + plan.workspace_size as u64) && slot.start != slot.end)
    {
        Some(slot) => refuse(format_args!("overlaps {}", plan.key.label(slot))),
        None => Ok(()),
    }
}

/// Shows the plan's steps.
impl fmt::Debug for Executor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.plan.fmt(f)
    }
}
