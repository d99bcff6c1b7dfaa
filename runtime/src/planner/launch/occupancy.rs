//! What a planner can ask about a compiled kernel.

use oparg_tensor::Result;

use crate::compile::resources;
use crate::{Grid, Instance, KernelInfo, Planner};

/// How many blocks of a launch can run at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Occupancy {
    /// On each multiprocessor.
    pub blocks_per_multiprocessor: usize,
    /// On the whole device, in whole clusters. A cooperative launch can have no more.
    pub resident_blocks: usize,
}

impl Planner {
    /// Compiles a kernel, and says what it uses.
    pub fn kernel_info(&self, kernel: impl Into<Instance>) -> Result<KernelInfo> {
        let function = self.function(&kernel.into())?;
        let mut info = resources::read(&function.loaded.binary, self.device.info().platform)?;
        // The driver also knows for how many threads there are registers.
        info.max_threads_per_block = info.max_threads_per_block.min(function.loaded.max_threads);
        Ok(info)
    }

    /// Compiles a kernel, and asks how it fills the device with a grid's threads, shared memory and clusters.
    /// The grid's own number of blocks does not matter.
    pub fn occupancy(&self, kernel: impl Into<Instance>, grid: Grid) -> Result<Occupancy> {
        let (function, driver) = (self.function(&kernel.into())?, self.device.driver());
        let ask = || {
            let (launch, cluster) = grid.check_one_block(&function, self.device)?;
            let multiprocessors = self.device.info().multiprocessors;
            Ok(Occupancy {
                blocks_per_multiprocessor: driver.resident_blocks(&launch, None, multiprocessors)? / multiprocessors,
                resident_blocks: driver.resident_blocks(&launch, cluster, multiprocessors)?,
            })
        };
        ask().map_err(|error: oparg_tensor::Error| error.context(format_args!("kernel `{}`", function.name)))
    }
}
