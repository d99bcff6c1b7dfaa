//! A driver graph of launches in a line, which can be patched to be any other such line.

use std::sync::Arc;

use oparg_tensor::Result;

use super::outlet::Outlet;
use super::segment::{Launches, Segment};
use crate::compile::Function;
use crate::driver::graph::Graph;
use crate::driver::{Driver, Handle, Launch, Room};

/// Kernels that a chain no longer names. Unloading one may run others' code, so drop them under no lock.
pub(super) type Retired = Vec<Arc<Function>>;

pub(super) struct Chain {
    graph: Graph,
    nodes: Vec<Handle>,
    /// What the nodes now hold.
    launches: Launches,
    /// A node's kernel must stay loaded, or another could get its handle.
    kernels: Vec<Arc<Function>>,
    /// Whether each node may start before the one ahead of it ends. No patch changes that.
    early: Vec<bool>,
}

/// Releasing cached memory would wait for the very stream that the chain is for, and plain launches will do.
struct NoRoom;

impl Room for NoRoom {
    fn release_cached_memory(&self) {}
}

impl Chain {
    /// Of the first `count` launches. Unless `may_overlap`, no node starts early, and so each can take any kernel.
    pub(super) fn new(outlet: &Outlet, segment: &Segment, count: usize, may_overlap: bool) -> Result<Self> {
        let is_early = |index| may_overlap && index > 0 && segment.launches.get(index).launch().early;
        let (early, mut nodes): (Vec<_>, _) = ((0..count).map(is_early).collect(), Vec::new());
        let graph = Graph::capture(&NoRoom, outlet.gpu, |capture| {
            early.iter().enumerate().try_for_each(|(index, &early)| {
                let packed = segment.launches.get(index);
                // SAFETY: the arguments fit the kernel, and under a capture nothing runs.
                unsafe { outlet.gpu.launch(&Launch { early, ..packed.launch() }, packed.arguments(), capture.stream) }?;
                capture.last_node().map(|node| nodes.push(node))
            })
        })?;
        let mut launches = Launches::default();
        launches.assign(&segment.launches, count);
        let kernels = segment.steps[..count].iter().map(|(origin, step)| origin.kernel(*step)).collect();
        Ok(Self { graph: graph.expect("the device uses graphs"), nodes, launches, kernels, early })
    }

    /// Whether it is the first `count` of these already.
    pub(super) fn is(&self, launches: &Launches, count: usize) -> bool {
        self.launches.bytes(self.nodes.len()) == launches.bytes(count)
    }

    /// Whether patches can make it the first `count` of these.
    pub(super) fn can_become(&self, launches: &Launches, count: usize) -> bool {
        self.nodes.len() == count && (0..count).all(|index| !self.early[index] || launches.get(index).launch().early)
    }

    /// Queues a segment's first launches, which it [can become](Chain::can_become). Gives false, with nothing queued,
    /// if the stream is being captured. After an error, drop the chain.
    pub(super) fn run(&mut self, outlet: &Outlet, segment: &Segment, retired: &mut Retired) -> Result<bool> {
        let Some(current) = self.graph.enter(outlet.stream)? else { return Ok(false) };
        if !self.is(&segment.launches, self.nodes.len()) {
            self.settle(outlet)?;
            for (index, &node) in self.nodes.iter().enumerate() {
                let (old, new) = (self.launches.get(index), segment.launches.get(index));
                if old.bytes() == new.bytes() {
                    continue;
                }
                // SAFETY: the arguments fit the kernel, which waits for the one before it if the node starts early.
                unsafe { self.graph.set_kernel(&current, node, &new.launch(), new.arguments()) }?;
                if old.launch().function != new.launch().function {
                    let (origin, step) = &segment.steps[index];
                    retired.push(std::mem::replace(&mut self.kernels[index], origin.kernel(*step)));
                }
            }
            self.launches.assign(&segment.launches, self.nodes.len());
        }
        // SAFETY: the nodes hold the segment's launches, whose memory is not reused while they are held.
        unsafe { self.graph.launch(&current, outlet.stream) }.map(|()| true)
    }

    fn settle(&self, outlet: &Outlet) -> Result<()> {
        if self.graph.must_be_idle() { outlet.gpu.synchronize(outlet.stream) } else { Ok(()) }
    }

    pub(super) fn retire(self, outlet: &Outlet, retired: &mut Retired) {
        // If two waits fail, the device is lost.
        let _ = self.settle(outlet).or_else(|_| self.settle(outlet));
        retired.extend(self.kernels);
    }
}
