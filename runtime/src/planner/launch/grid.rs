//! A launch's geometry.

use oparg_tensor::{DataType, Error, ErrorKind, Result, TensorRef};

use super::Planner;
use crate::DeviceInfo;
use crate::compile::Function;
use crate::driver::Launch;

/// The blocks, the threads in each, and the dynamic shared memory of a launch.
/// A grid of no blocks launches nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    blocks: [usize; 3],
    threads: [usize; 3],
    shared_memory: usize,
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
        Self { blocks, threads, shared_memory: 0 }
    }

    /// With this many bytes for `extern __shared__` arrays.
    #[must_use]
    pub fn shared_memory(self, bytes: usize) -> Self {
        Self { shared_memory: bytes, ..self }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.blocks.contains(&0)
    }

    pub(super) fn check(&self, function: &Function, device: &DeviceInfo) -> Result<Launch> {
        let refuse = |message: String| Err(Error::new(ErrorKind::InvalidLaunch, message));
        let Self { blocks, threads, shared_memory } = *self;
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
