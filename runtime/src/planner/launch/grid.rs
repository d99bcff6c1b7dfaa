//! A launch's geometry.

use oparg_tensor::{DataType, Result, TensorRef};

use super::invalid_launch;
use crate::compile::Function;
use crate::compile::resources::ClusterRule;
use crate::driver::{Launch, Team};
use crate::{Capability, Device, DeviceInfo, Planner};

/// The blocks, the threads in each, and the dynamic shared memory of a launch.
/// A grid of no blocks launches nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    blocks: [usize; 3],
    threads: [usize; 3],
    shared_memory: usize,
    cooperative: bool,
    cluster: Option<[usize; 3]>,
}

impl Grid {
    /// Along x only.
    #[inline]
    pub fn new(blocks: usize, threads: usize) -> Self {
        Self::xyz([blocks, 1, 1], [threads, 1, 1])
    }

    /// Along x, y and z.
    #[inline]
    pub fn xyz(blocks: [usize; 3], threads: [usize; 3]) -> Self {
        Self { blocks, threads, shared_memory: 0, cooperative: false, cluster: None }
    }

    /// With this many bytes for `extern __shared__` arrays.
    #[must_use]
    pub fn shared_memory(self, bytes: usize) -> Self {
        Self { shared_memory: bytes, ..self }
    }

    /// With all its blocks running at once, so that they can wait for each other. A grid of more blocks than
    /// [`Planner::occupancy`] allows is refused.
    #[must_use]
    pub fn cooperative(self) -> Self {
        Self { cooperative: true, ..self }
    }

    /// In clusters of this many blocks along x, y and z, which must divide the grid. A kernel that has
    /// `__cluster_dims__` needs none given.
    #[must_use]
    pub fn cluster(self, blocks: [usize; 3]) -> Self {
        Self { cluster: Some(blocks), ..self }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.blocks.contains(&0)
    }

    #[inline]
    pub(super) fn check(&self, function: &Function, device: Device) -> Result<(Launch, Team)> {
        let launch = self.check_limits(function, device.info())?;
        let team = Team { cooperative: self.cooperative, cluster: self.cluster_for(function, device)? };
        if team != Team::default() {
            check_team(&launch, team, device)?;
        }
        Ok((launch, team))
    }

    /// As [`Grid::check`], for all but the number of blocks.
    pub(super) fn check_one_block(&self, function: &Function, device: Device) -> Result<(Launch, Option<[u32; 3]>)> {
        let launch = Self { blocks: [1; 3], ..*self }.check_limits(function, device.info())?;
        Ok((launch, self.cluster_for(function, device)?))
    }

    /// The cluster that the grid or the kernel asks for.
    fn cluster_for(&self, function: &Function, device: Device) -> Result<Option<[u32; 3]>> {
        let refuse = |message: String| Err(invalid_launch(message));
        let cluster = match (self.cluster, function.cluster) {
            (None, ClusterRule::Any) => return Ok(None),
            (None, ClusterRule::MustBeGiven) => {
                return refuse("it needs its clusters given with `Grid::cluster`".into());
            }
            (None, ClusterRule::Fixed(fixed)) => fixed.map(|dim| dim as usize),
            (Some(given), ClusterRule::Fixed(fixed)) if given != fixed.map(|dim| dim as usize) => {
                return refuse(format!(
                    "it has `__cluster_dims__` of {fixed:?}, but the grid's clusters are {given:?}"
                ));
            }
            (Some(given), _) => given,
        };
        let (blocks, limit) = (cluster.into_iter().fold(1, usize::saturating_mul), device.info().max_cluster_blocks);
        match limit {
            1 if blocks == 1 => Ok(None),
            1 => refuse(format!("{device} has no clusters, but those of {cluster:?} are asked for")),
            _ if (1..=limit).contains(&blocks) => Ok(Some(cluster.map(|dim| dim as u32))),
            _ => refuse(format!("a cluster of {cluster:?} has {blocks} blocks, but must have 1 to {limit}")),
        }
    }

    fn check_limits(&self, function: &Function, device: &DeviceInfo) -> Result<Launch> {
        let refuse = |message: String| Err(invalid_launch(message));
        let Self { blocks, threads, shared_memory, .. } = *self;
        for (axis, name) in ["x", "y", "z"].into_iter().enumerate() {
            if blocks[axis] > device.max_grid[axis] {
                return refuse(format!(
                    "the grid has {} blocks along {name}, over the limit of {}",
                    blocks[axis], device.max_grid[axis]
                ));
            }
            if threads[axis] == 0 || threads[axis] > device.max_block[axis] {
                return refuse(format!(
                    "a block has {} threads along {name}, but must have 1 to {}",
                    threads[axis], device.max_block[axis]
                ));
            }
            // HIP's limit. It holds everywhere, so that what runs on one platform runs on all.
            if blocks[axis] * threads[axis] >= 1 << 32 {
                return refuse(format!(
                    "{} blocks of {} threads along {name} reach the limit of 2^32 threads",
                    blocks[axis], threads[axis]
                ));
            }
        }
        let (total, limit) =
            (threads.iter().product::<usize>(), function.loaded.max_threads.min(device.max_threads_per_block));
        if total > limit {
            return refuse(format!("a block has {total} threads, over this kernel's limit of {limit}"));
        }
        let shared = shared_memory.saturating_add(function.loaded.static_shared);
        if shared > device.max_shared_memory {
            return refuse(format!(
                "a block needs {shared} bytes of shared memory, over the limit of {}",
                device.max_shared_memory
            ));
        }
        let [grid, block] = [blocks, threads].map(|dims| dims.map(|dim| dim as u32));
        Ok(Launch {
            function: function.loaded.handle,
            grid,
            block,
            shared: shared_memory as u32,
            early: function.early,
        })
    }
}

/// Checks that blocks which must run at once can.
fn check_team(launch: &Launch, team: Team, device: Device) -> Result<()> {
    let (refuse, grid) = (|message: String| Err(invalid_launch(message)), launch.grid);
    if team.cooperative && !device.info().supports(Capability::CooperativeLaunch) {
        return refuse(format!("{device} has no cooperative launches"));
    }
    let cluster = team.cluster.unwrap_or([1; 3]);
    if grid.iter().zip(cluster).any(|(blocks, size)| !blocks.is_multiple_of(size)) {
        return refuse(format!("clusters of {cluster:?} do not divide the grid of {grid:?}"));
    }
    let (what, dims) = if team.cooperative { ("cooperative grid", grid) } else { ("cluster", cluster) };
    let needed = dims.iter().map(|&dim| dim as usize).product::<usize>();
    let resident = device.driver().resident_blocks(launch, team.cluster, device.info().multiprocessors)?;
    if needed > resident {
        return refuse(format!("a {what} has {needed} blocks, but only {resident} of these can be resident at once"));
    }
    Ok(())
}

impl Planner {
    /// A grid for a kernel that loops over `oparg::indices(count)`. It may have fewer threads than that.
    #[inline]
    pub fn grid_for(&self, count: usize) -> Grid {
        match self.device.info().warp_size {
            1 => Grid::new(count.div_ceil(1 << 13).min(1 << 20), 1),
            // At most 2^31 threads, so that a 32-bit index below 2^31 cannot wrap when it steps.
            _ => Grid::new(count.div_ceil(256).min(1 << 23), 256),
        }
    }

    /// The narrowest of `U32` and `U64` that can index all of these views, by span and by count.
    #[inline]
    pub fn index_type(&self, views: &[TensorRef]) -> DataType {
        if views.iter().all(|view| view.span().max(view.len()) < 1 << 31) { DataType::U32 } else { DataType::U64 }
    }
}
