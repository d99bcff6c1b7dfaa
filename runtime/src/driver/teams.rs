//! A GPU's cooperative and cluster launches, and launches that take turns across streams.

use std::ffi::c_int;
use std::ptr::null;

use oparg_tensor::{Error, ErrorKind, Result};
use smallvec::SmallVec;

use super::gpu::{Gpu, Vendor};
use super::table::{self, CudaLaunchAttribute, CudaLaunchConfig, CudaOnly};
use super::{Driver, Handle, Launch, Team};

/// A cluster of more blocks needs its kernel's opt-in.
const PORTABLE_CLUSTER_BLOCKS: u32 = 8;

/// Neither vendor takes a cooperative launch's parameters as one packed buffer.
pub(super) fn pointers_to(parameters: &[u8], offsets: &[usize]) -> SmallVec<[*const u8; 64]> {
    offsets.iter().map(|&offset| parameters[offset..].as_ptr()).collect()
}

fn attribute(id: c_int, [first, second, third]: [u32; 3]) -> CudaLaunchAttribute {
    CudaLaunchAttribute { id, value: [u64::from(first) | u64::from(second) << 32, third.into(), 0, 0, 0, 0, 0, 0] }
}

/// Lends CUDA's description of a launch.
fn with_config<R>(launch: &Launch, team: Team, stream: Handle, call: impl FnOnce(&CudaLaunchConfig) -> R) -> R {
    let Launch { grid, block, shared, .. } = *launch;
    let cooperative = attribute(table::CUDA_LAUNCH_COOPERATIVE, [team.cooperative.into(), 0, 0]);
    let attributes = [cooperative, attribute(table::CUDA_LAUNCH_CLUSTER, team.cluster.unwrap_or_default())];
    let attribute_count = if team.cluster.is_some() { 2 } else { 1 };
    call(&CudaLaunchConfig { grid, block, shared, stream, attributes: attributes.as_ptr(), attribute_count })
}

impl Gpu {
    /// # Safety
    /// As for [`Driver::launch_team`], with a pointer to each parameter.
    pub(super) unsafe fn launch_together(
        &self,
        launch: &Launch,
        team: Team,
        parameters: &[*const u8],
        stream: Handle,
    ) -> Result<()> {
        let Launch { function, grid: [x, y, z], block, shared, .. } = *launch;
        let _current = self.make_current()?;
        // SAFETY: the caller vouches for the parameters, which the driver copies before it returns.
        let status = unsafe {
            match &self.vendor {
                Vendor::Nvidia { calls, .. } => with_config(launch, team, stream, |config| {
                    (calls.launch_with)(config, function, parameters.as_ptr().cast(), null())
                }),
                Vendor::Amd { cooperative: Some(calls), .. } => {
                    (calls.launch)(function, x, y, z, block[0], block[1], block[2], shared, stream, parameters.as_ptr())
                }
                // Planning refuses it on a real device, so this is one that runs nothing.
                Vendor::Amd { cooperative: None, .. } => 0,
            }
        };
        self.check("launch a kernel", status)
    }

    pub(super) fn resident_in_clusters(&self, calls: &CudaOnly, launch: &Launch, cluster: [u32; 3]) -> Result<usize> {
        let (function, blocks) = (launch.function, cluster.iter().product::<u32>());
        if blocks > PORTABLE_CLUSTER_BLOCKS {
            // SAFETY: the function is loaded.
            self.call("allow a kernel large clusters", |_| unsafe {
                (calls.set_function_attribute)(function, table::CUDA_FUNCTION_ALLOW_LARGE_CLUSTERS, 1)
            })?;
        }
        let (one, team) = (Launch { grid: cluster, ..*launch }, Team { cooperative: false, cluster: Some(cluster) });
        let clusters = self.get("work out a kernel's occupancy", |_, out: &mut c_int| {
            // SAFETY: the function is loaded, and the pointers are to locals.
            with_config(&one, team, Handle(0), |config| unsafe { (calls.resident_clusters)(out, function, config) })
        });
        let clusters = clusters.map_err(|error| Error::new(ErrorKind::InvalidLaunch, error.to_string()))?;
        Ok(clusters as usize * blocks as usize)
    }

    /// Queues `work` after all that was last queued with this event, on whatever stream. `is_first` says that nothing
    /// was. Only one thread at a time may call it for an event.
    pub(crate) fn in_turn(
        &self,
        event: Handle,
        is_first: bool,
        stream: Handle,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        if !self.is_capturing(stream)? {
            if !is_first {
                self.wait_for_event(stream, event)?;
            }
            // Some of the work may be queued even if it fails.
            return work().and(self.record_event(event, stream));
        }
        // HIP cannot capture a wait for work outside the graph.
        let Vendor::Nvidia { calls, .. } = &self.vendor else { return work() };
        // SAFETY: the handles are live.
        self.call("order a stream after an event", |common| unsafe {
            (common.stream_wait)(stream, event, table::CUDA_EVENT_EXTERNAL)
        })?;
        work()?;
        // SAFETY: the handles are live.
        self.call("record an event", |_| unsafe {
            (calls.record_event_with)(event, stream, table::CUDA_EVENT_EXTERNAL)
        })
    }
}
