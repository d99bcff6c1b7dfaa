//! Timing each step of one execution.

use std::time::Duration;

use oparg_tensor::Result;

use super::Execution;
use crate::{Executor, Stream, Workspace};

/// What [`Executor::profile`] found of one step.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StepProfile {
    /// The ops and labels that led to the step, outermost first.
    pub origin: Vec<String>,
    /// The kernel with its template arguments, or the name of the library call.
    pub kernel: String,
    /// The bytes that it moves if it touches each element of its tensors once.
    pub bytes: usize,
    /// The device's time between events on either side of it, which on a GPU adds a few microseconds.
    pub time: Duration,
}

impl Executor {
    /// Executes once with an event between steps, waits, and describes each step.
    /// It is an error under a capture or a recording.
    pub fn profile(&self, workspace: &Workspace, stream: &Stream) -> Result<Vec<StepProfile>> {
        let (plan, site) = (&*self.plan, self.admit(workspace, stream)?);
        let execution = Execution { plan, bindings: &self.bindings, site, stream };
        stream.synchronize().map_err(|error| error.context(plan.key.op.name))?;
        let mut events = vec![stream.event()?];
        for index in 0..plan.steps.len() {
            // SAFETY: `admit` checked and stamped the tensors and the workspace.
            unsafe { execution.launch_step(index, None) }?;
            events.push(stream.event()?);
        }
        stream.synchronize()?;
        let profile = |(step, around): (_, &[crate::Event])| {
            Ok(StepProfile {
                origin: plan.lineage(step).into_iter().map(String::from).collect(),
                bytes: plan.bytes_moved(step),
                kernel: step.name().into(),
                time: around[1].elapsed_since(&around[0])?,
            })
        };
        plan.steps.iter().zip(events.windows(2)).map(profile).collect()
    }
}
