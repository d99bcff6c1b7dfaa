//! Running the same calls again for less: repeatable executors and recordings.

mod recording;
mod repeatable;

use std::any::Any;
use std::sync::{Arc, Mutex, MutexGuard};

use oparg_tensor::Result;

pub use self::recording::Recording;
pub use self::repeatable::{Repeatable, is_planned_for, rebind_as};
use super::{KeyedPlan, batching, debug};
use crate::device::communicator::link::Link;
use crate::device::stream::Role;
use crate::driver::gpu::Current;
use crate::driver::graph::Graph;
use crate::driver::{Driver, Handle, Launch};
use crate::plan::bindings::Bindings;
use crate::plan::{Action, Buffer, Site};
use crate::{Device, Stream, Workspace, lock};

#[derive(Clone)]
pub(crate) struct RecordedCall {
    pub plan: Arc<KeyedPlan>,
    pub bindings: Bindings,
    pub workspace: Workspace,
}

/// The calls that a [`Role::Recorder`] has collected.
pub(crate) fn recorded(calls: &dyn Any) -> MutexGuard<'_, Vec<RecordedCall>> {
    lock(calls.downcast_ref::<Mutex<_>>().expect("a recorder holds a list of calls"))
}

/// One call of a driver graph.
type Call<'c> = (&'c KeyedPlan, &'c Bindings, Site);

/// A step as the graph holds it.
struct Node {
    /// `None` for a library call, which may be any number of nodes and cannot be patched.
    kernel: Option<Handle>,
    arguments: Box<[u8]>,
}

/// A driver graph of some calls, and the arguments that it now has.
struct Replay {
    device: Device,
    graph: Graph,
    nodes: Vec<Node>,
    /// Where it last ran, unless something was rebound since. Running there again needs no patches.
    site: Option<Site>,
    /// The bits of the streams that may still be running it.
    streams: u64,
    /// The communicators that its collectives use.
    links: Vec<Arc<Link>>,
}

impl Replay {
    /// `None` if the device does not use graphs, there is nothing to launch, each step is to be watched, or one does
    /// not fit in a graph.
    ///
    /// # Safety
    /// Each call's bindings have its plan's key and cover all its slots.
    #[inline(never)]
    unsafe fn capture<'c>(device: Device, calls: impl Iterator<Item = Call<'c>> + Clone) -> Result<Option<Self>> {
        let Some(gpu) = device.driver().as_gpu().filter(|_| calls.clone().any(|(plan, ..)| !plan.steps.is_empty()))
        else {
            return Ok(None);
        };
        let mut steps = calls.clone().flat_map(|(plan, ..)| &plan.steps);
        if debug::settings()?.watch_steps() || !steps.all(|step| step.action.fits_in_graph(device.info().platform)) {
            return Ok(None);
        }
        let (mut nodes, mut links, mut buffer) = (Vec::new(), Vec::new(), Buffer::new());
        let graph = Graph::capture(device.0, gpu, |capture| {
            for (plan, bindings, site) in calls {
                for step in &plan.steps {
                    let arguments = step.arguments(bindings, site, &mut buffer);
                    // SAFETY: under capture nothing runs, so the addresses need not be valid yet.
                    unsafe {
                        match step.action {
                            // The first kernel has none to overlap, and is slower to replay if marked so.
                            Action::Launch(launch, _) if nodes.is_empty() => {
                                gpu.launch(&Launch { early: false, ..launch }, arguments, capture.stream)
                            }
                            _ => plan.launch_step(step, arguments, capture.stream),
                        }
                    }?;
                    let kernel = step.action.launch().map(|_| capture.last_node()).transpose()?;
                    nodes.push(Node { kernel, arguments: arguments.into() });
                    if let Action::Collective(own) = &step.action
                        && !links.iter().any(|link| Arc::ptr_eq(link, &own.link))
                    {
                        links.push(own.link.clone());
                    }
                }
            }
            Ok(())
        })?;
        Ok(graph.map(|graph| Self { device, graph, nodes, site: None, streams: 0, links }))
    }

    /// Patches the nodes whose arguments differ. False if a library call's do, which takes a new capture.
    ///
    /// # Safety
    /// As for [`Replay::capture`], with the same plans.
    #[inline]
    unsafe fn update<'c>(&mut self, current: &Current<'_>, calls: impl Iterator<Item = Call<'c>>) -> Result<bool> {
        self.settle();
        let (mut nodes, mut buffer) = (self.nodes.iter_mut(), Buffer::new());
        for (plan, bindings, site) in calls {
            for (step, node) in plan.steps.iter().zip(&mut nodes) {
                let arguments = step.arguments(bindings, site, &mut buffer);
                if *arguments == *node.arguments {
                    continue;
                }
                let Some(kernel) = node.kernel else { return Ok(false) };
                // SAFETY: the node was captured from this step.
                unsafe {
                    match &step.action {
                        Action::Launch(launch, _) => self.graph.set_kernel(current, kernel, launch, arguments),
                        Action::Coordinated(own) => {
                            self.graph.set_team_kernel(current, kernel, &own.launch, arguments, &own.offsets)
                        }
                        Action::Library(_) | Action::Collective(_) => return Ok(false),
                    }
                }?;
                node.arguments.copy_from_slice(arguments);
            }
        }
        Ok(true)
    }

    /// Queues `calls`: as the graph, or one by one under a capture.
    ///
    /// # Safety
    /// As for `KeyedPlan::launch`, with the plans that were captured.
    #[inline(always)]
    unsafe fn run<'c>(
        &mut self,
        calls: impl Iterator<Item = Call<'c>> + Clone,
        site: Site,
        stream: &Stream,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            if self.graph.must_be_idle() && matches!(stream.role, Role::Untracked) {
                // Nothing could wait for this stream before the graph is changed or destroyed.
                return launch_each(calls, stream);
            }
            let Some(current) = self.graph.enter(stream.handle)? else { return launch_each(calls, stream) };
            let op = || calls.clone().next().map(|(plan, ..)| plan.key.op.name);
            let _span = tracing::trace_span!(target: "oparg", "replay", op = op(), steps = self.nodes.len()).entered();
            if self.site != Some(site) {
                self.site = None;
                if !self.update(&current, calls.clone())? {
                    *self = Self::capture(self.device, calls)?.expect("these calls were captured before");
                }
                // A graph with collectives comes this way each time, so that no other pays for asking.
                if self.links.is_empty() {
                    self.site = Some(site);
                } else {
                    self.check_links()?;
                }
            }
            self.streams |= stream.track.bit;
            self.graph.launch(&current, stream.handle)
        }
    }

    #[inline(never)]
    fn check_links(&self) -> Result<()> {
        self.links.iter().try_for_each(|link| link.check()).map_err(|error| error.context("a recorded collective"))
    }

    #[inline]
    fn settle(&mut self) {
        if self.graph.must_be_idle() {
            self.device.0.progress.drain(self.device.driver(), std::mem::take(&mut self.streams));
        }
    }
}

/// Submits the held calls that must come before a replay of `calls`.
#[inline(always)]
fn flush_before<'c>(calls: impl Iterator<Item = Call<'c>>, stream: &Stream) {
    if stream.device.0.progress.batching() != 0 {
        std::hint::cold_path();
        stream.track.flush();
        calls.for_each(|(plan, bindings, _)| batching::flush_other_streams(plan, bindings, stream));
    }
}

/// # Safety
/// As for `KeyedPlan::launch`.
#[inline(never)]
unsafe fn launch_each<'c>(mut calls: impl Iterator<Item = Call<'c>>, stream: &Stream) -> Result<()> {
    // SAFETY: the caller's promise.
    calls.try_for_each(|(plan, bindings, site)| unsafe { plan.launch(bindings, site, stream) })
}

/// Notes that the arguments have changed since the graph last ran.
fn mark_rebound(replay: &mut Option<Replay>) {
    if let Some(replay) = replay {
        replay.site = None;
    }
}

impl Drop for Replay {
    fn drop(&mut self) {
        self.settle();
    }
}
