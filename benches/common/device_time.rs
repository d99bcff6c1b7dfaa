//! The time that calls take on a device. `scripts/peer` times PyTorch the same way.

use std::time::{Duration, Instant};

use oparg::{DataType, Device, Executor, Platform, Result, Stream, Tensor, bf16, ops};

/// Buffers take turns until this much has moved, so that no cache holds them.
const ROTATION_BYTES: usize = 512 << 20;
/// A slow call gets fewer rounds once this much has gone by.
const PATIENCE: Duration = Duration::from_millis(300);

/// Whether the program's arguments name this row, or name none.
pub fn is_wanted(name: &str) -> bool {
    let mut filters = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).peekable();
    filters.peek().is_none() || filters.any(|filter| filter == name)
}

pub struct Bench {
    pub device: Device,
    pub stream: Stream,
    noise: Tensor,
}

impl Bench {
    /// On the device that `OPARG_DEVICE` names.
    pub fn from_env() -> Result<Self> {
        let device = Device::from_env()?;
        let noise: Vec<_> = (1..=65_521u32)
            .map(|i| bf16::from_f32((i.wrapping_mul(i).wrapping_mul(2_654_435_761) >> 8) as f32 / 4_194_304.0 - 2.0))
            .collect();
        Ok(Self { device, stream: device.stream()?, noise: device.tensor(&[noise.len()], &noise)? })
    }

    /// Random values in -2..2, which repeat after a large prime number of them.
    pub fn random(&self, dtype: DataType, dims: &[usize]) -> Result<Tensor> {
        let len = dims.iter().product::<usize>();
        let period = self.noise.len();
        let repeated = ops::copy(&self.stream, &self.noise.broadcast_to(&[len.div_ceil(period), period])?, dtype)?;
        repeated.reshape(&[repeated.len()])?.narrow(0, 0, len)?.reshape(dims)
    }

    /// How many sets of buffers take turns, for a call that moves this many bytes.
    pub fn sets(&self, bytes: usize) -> usize {
        if self.device.info().platform == Platform::Host { 2 } else { ROTATION_BYTES.div_ceil(bytes).max(2) }
    }

    /// The median seconds that the device takes for one of the `calls` that `queue` makes.
    pub fn time(&self, calls: usize, mut queue: impl FnMut() -> Result<()>) -> Result<f64> {
        let mut times = Vec::new();
        let began = Instant::now();
        while times.len() < 3 || times.len() < 15 && began.elapsed() < PATIENCE {
            // The first round keeps the device busy while the timed ones are queued.
            queue()?;
            let start = self.stream.event()?;
            (0..4).try_for_each(|_| queue())?;
            times.push(self.stream.event()?.elapsed_since(&start)?.as_secs_f64() / (4 * calls) as f64);
        }
        Ok(super::median(times))
    }

    /// The seconds for one call that moves `bytes`. `plan` makes it on fresh tensors.
    ///
    /// It replays a recording, as the peer replays a CUDA graph, so that no launch overhead is counted.
    pub fn time_call(&self, bytes: usize, plan: impl Fn() -> Result<Executor>) -> Result<f64> {
        let executors = (0..self.sets(bytes)).map(|_| plan()).collect::<Result<Vec<_>>>()?;
        let workspace = self.device.alloc(executors[0].workspace_size())?;
        let mut recording = self
            .stream
            .record(|stream| executors.iter().try_for_each(|executor| executor.execute(&workspace, stream)))?;
        self.time(executors.len(), || recording.replay(&self.stream))
    }
}
