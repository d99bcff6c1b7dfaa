//! Launches that take more than one plain call to the driver: teams of blocks, and kernels whose variables are set.

use std::sync::Arc;

use oparg_tensor::Result;

use crate::compile::Function;
use crate::driver::{Direction, Handle, Launch, Team};
use crate::{Device, lock};

pub(crate) struct Coordinated {
    pub launch: Launch,
    pub function: Arc<Function>,
    pub team: Team,
    /// Of each parameter.
    pub offsets: Vec<usize>,
    pub copies: Vec<VariableCopy>,
}

/// A copy to one of the kernel's variables before the launch, or from it afterwards.
pub(crate) struct VariableCopy {
    pub variable: u64,
    /// Where the address of the other side is in the step's buffer, after the parameters.
    pub at: usize,
    pub bytes: usize,
    pub is_read_back: bool,
}

impl Coordinated {
    /// # Safety
    /// As for `Plan::launch_step`.
    pub(super) unsafe fn run(&self, device: Device, arguments: &[u8], stream: Handle) -> Result<()> {
        let driver = device.driver();
        let copy = |is_read_back: bool| {
            self.copies.iter().filter(|copy| copy.is_read_back == is_read_back).try_for_each(|copy| {
                let other = bytemuck::pod_read_unaligned(&arguments[copy.at..][..8]);
                let (to, from) = if is_read_back { (other, copy.variable) } else { (copy.variable, other) };
                // SAFETY: planning checked the size against both the variable and the tensor.
                unsafe { driver.copy(to, from, copy.bytes, Direction::Within, stream) }
            })
        };
        let work = || {
            copy(false)?;
            let parameters = &arguments[..self.function.bytes];
            // SAFETY: the planner vouched for the kernel, and planning checked that the team fits the device.
            unsafe {
                match self.team == Team::default() {
                    true => driver.launch(&self.launch, parameters, stream),
                    false => driver.launch_team(&self.launch, self.team, parameters, &self.offsets, stream),
                }
            }?;
            copy(true)
        };
        if self.copies.is_empty() {
            return work();
        }
        // A kernel has one set of variables for all streams, so its launches take turns.
        let mut turn = lock(&self.function.turn);
        match (driver.as_gpu(), &mut *turn) {
            (Some(gpu), Some((event, has_run))) => {
                let queued = gpu.in_turn(*event, !*has_run, stream, work);
                *has_run = true;
                queued
            }
            // On the host, the work is done before the lock is gone.
            _ => work(),
        }
    }
}
