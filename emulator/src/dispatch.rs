//! Runs a grid: checks it, and spreads its workgroups over threads.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use crate::host_call::HostCalls;
use crate::workgroup::{Progress, Workgroup};
use crate::{Error, ErrorKind, Kernel, Module, Result};

/// Starting threads costs about this much, so shorter grids stay on the caller's.
const WORTH_SHARING: Duration = Duration::from_micros(200);
const MAX_PRIVATE_SIZE: u32 = 256 << 10;
const MAX_COOPERATIVE_WORKGROUPS: u64 = 8192;

/// What an AQL dispatch packet holds.
#[derive(Clone, Copy, Debug)]
pub struct Dispatch {
    /// The address of the kernel's descriptor.
    pub descriptor: u64,
    /// The address of its arguments, hidden ones included.
    pub kernarg: u64,
    /// In threads. The last workgroup of an axis may be smaller than the others.
    pub grid: [u64; 3],
    /// The threads of a workgroup.
    pub block: [u32; 3],
    /// The bytes of shared memory, static and dynamic.
    pub shared_size: u32,
    /// The bytes of scratch memory for each lane.
    pub private_size: u32,
    /// Whether all workgroups must be running at once.
    pub cooperative: bool,
}

/// Gives the range that a kernel may use around an address, or else the nearest one below it.
pub type Bounds<'b> = &'b (dyn Fn(u64) -> Option<Range<u64>> + Sync);

/// How closely a kernel is watched.
#[derive(Clone, Copy)]
pub struct Checks<'b> {
    /// Without it, every address is trusted. The module and the arguments are always within bounds.
    pub bounds: Option<Bounds<'b>>,
    /// Whether to report races on shared memory, and reads of it that nothing wrote.
    pub shared: bool,
    /// The most threads to run on.
    pub threads: usize,
}

/// What all workgroups of a dispatch share.
pub(crate) struct Run<'r> {
    pub module: &'r Module,
    pub kernel: &'r Kernel,
    pub dispatch: &'r Dispatch,
    pub checks: &'r Checks<'r>,
    pub host_calls: Option<&'r HostCalls>,
    /// The packet as the kernel reads it, and after it zeros that stand for the queue.
    packet: [u64; 64],
    /// Workgroups along each axis.
    pub counts: [u64; 3],
    /// How many times waves have reached the hardware's barrier across workgroups.
    pub arrivals: AtomicU64,
    next: AtomicU64,
    failure: OnceLock<Error>,
}

impl Module {
    /// Runs a kernel of this module to its end, or to its first fault.
    ///
    /// # Safety
    /// The arguments and each range within `checks.bounds` are memory that nothing else uses meanwhile. With no
    /// bounds, so is all that the kernel touches.
    pub unsafe fn dispatch(&self, dispatch: &Dispatch, checks: &Checks<'_>) -> Result<()> {
        // SAFETY: the caller vouches for the same.
        unsafe { self.dispatch_with(dispatch, checks, None) }
    }

    /// # Safety
    /// As for [`Module::dispatch`].
    pub(crate) unsafe fn dispatch_with(
        &self,
        dispatch: &Dispatch,
        checks: &Checks<'_>,
        host_calls: Option<&HostCalls>,
    ) -> Result<()> {
        let kernel = self.kernels().iter().find(|kernel| kernel.descriptor == dispatch.descriptor);
        let kernel = kernel.ok_or_else(|| Error::new(ErrorKind::BadCode, "the module has no such descriptor"))?;
        let counts = self.count_workgroups(dispatch).map_err(|reason| {
            Error::new(ErrorKind::BadCode, format!("{} cannot be launched: {reason}", kernel.name))
        })?;
        let run = Run {
            module: self,
            kernel,
            dispatch,
            checks,
            host_calls,
            packet: packet(dispatch),
            counts,
            arrivals: AtomicU64::new(0),
            next: AtomicU64::new(0),
            failure: OnceLock::new(),
        };
        run.spread();
        run.failure.into_inner().map_or(Ok(()), Err)
    }

    fn count_workgroups(&self, dispatch: &Dispatch) -> Result<[u64; 3], String> {
        let Dispatch { grid, block, shared_size, private_size, .. } = *dispatch;
        let threads = block.iter().fold(1, |product: u32, &dim| product.saturating_mul(dim));
        // A GPU knows nothing of a kernel's own limit, and ROCm 7's copies go over theirs.
        if threads == 0 || threads > 1024 {
            return Err(format!("it takes 1 to 1024 threads in a block, not {threads}"));
        }
        if shared_size as usize > self.code.emulator.architecture.shared_memory {
            return Err(format!("{shared_size} bytes of shared memory are more than the GPU has"));
        }
        if private_size > MAX_PRIVATE_SIZE {
            return Err(format!("{private_size} bytes of scratch memory are more than a lane can have"));
        }
        if grid.iter().any(|&dim| dim > u32::MAX.into()) {
            return Err(format!("a grid of {grid:?} threads has an axis that does not fit in 32 bits"));
        }
        let counts = std::array::from_fn(|axis| grid[axis].div_ceil(block[axis].into()));
        let total = counts.iter().fold(1, |product: u64, &count| product.saturating_mul(count));
        if total > if dispatch.cooperative { MAX_COOPERATIVE_WORKGROUPS } else { u64::MAX / 2 } {
            return Err(format!("{counts:?} blocks are too many"));
        }
        Ok(counts)
    }
}

fn packet(dispatch: &Dispatch) -> [u64; 64] {
    const KERNEL_DISPATCH_IN_THREE_DIMS: u64 = 2 | 3 << 16;
    let (block, grid) = (dispatch.block.map(u64::from), dispatch.grid);
    let mut words = [0; 64];
    words[0] = KERNEL_DISPATCH_IN_THREE_DIMS | block[0] << 32 | block[1] << 48;
    words[1] = block[2] | grid[0] << 32;
    words[2] = grid[1] | grid[2] << 32;
    words[3] = u64::from(dispatch.private_size) | u64::from(dispatch.shared_size) << 32;
    words[4] = dispatch.descriptor;
    words[5] = dispatch.kernarg;
    words
}

impl Run<'_> {
    pub(crate) fn packet(&self) -> Range<u64> {
        let start = self.packet.as_ptr().expose_provenance() as u64;
        start..start + size_of_val(&self.packet) as u64
    }

    pub(crate) fn kernarg(&self) -> Range<u64> {
        self.dispatch.kernarg..self.dispatch.kernarg + u64::from(self.kernel.kernarg_size)
    }

    fn total(&self) -> u64 {
        self.counts.iter().product()
    }

    fn spread(&self) {
        let threads = self.checks.threads.min(self.total() as usize).max(1);
        if self.dispatch.cooperative {
            return self.run_together();
        }
        let started = Instant::now();
        std::thread::scope(|scope| {
            let mut helpers = threads - 1;
            self.run_in_turn(&mut || {
                while helpers > 0 && started.elapsed() > WORTH_SHARING {
                    helpers -= 1;
                    // A thread that cannot start only costs speed.
                    drop(std::thread::Builder::new().spawn_scoped(scope, || self.run_in_turn(&mut || ())));
                }
            });
        });
    }

    /// Takes workgroups in order, as a GPU does, so that one may wait for an earlier one.
    fn run_in_turn(&self, meanwhile: &mut dyn FnMut()) {
        let mut workgroup = Workgroup::new(self);
        loop {
            let number = self.next.fetch_add(1, Ordering::Relaxed);
            if number >= self.total() || self.failure.get().is_some() {
                return;
            }
            workgroup.start(number);
            meanwhile();
            while self.advance(&mut workgroup) {
                meanwhile();
            }
        }
    }

    fn run_together(&self) {
        let mut workgroups: Vec<_> = (0..self.total()).map(|_| Workgroup::new(self)).collect();
        for (number, workgroup) in (0..).zip(&mut workgroups) {
            workgroup.start(number);
        }
        while !workgroups.is_empty() {
            workgroups.retain_mut(|workgroup| self.advance(workgroup));
        }
    }

    /// Whether the workgroup has more to do.
    fn advance(&self, workgroup: &mut Workgroup<'_>) -> bool {
        if self.failure.get().is_some() {
            return false;
        }
        match workgroup.advance() {
            Ok(progress) => progress == Progress::Paused,
            Err(error) => {
                self.failure.get_or_init(|| error);
                false
            }
        }
    }
}
