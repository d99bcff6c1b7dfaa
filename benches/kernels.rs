//! The device time of each built-in op on large bf16 tensors, beside a plain device copy.
//!
//! Arguments filter the rows by name. `scripts/torch-peer.py` runs this and sets PyTorch beside it.

mod common;

use oparg::{DataType, Device, Executor, Platform, Result, Stream, Tensor, bf16, ops};

const SHAPES: [[usize; 2]; 4] = [[16384, 4096], [4096, 1023], [64, 131_072], [1_048_576, 16]];
/// Buffers take turns until this much has moved, so that no cache holds them.
const ROTATION_BYTES: usize = 512 << 20;

/// A row's name, how many tensors of the shape it must move, and one call on fresh tensors.
type Row = (&'static str, usize, fn(&Maker) -> Result<Executor>);

const ROWS: &[Row] = &[
    ("add", 3, |m| ops::add_get_workspace_size(&m.device, &m.full()?, &m.full()?, 1.into(), &m.full()?)),
    ("add_row", 2, |m| ops::add_get_workspace_size(&m.device, &m.full()?, &m.row()?, 1.into(), &m.full()?)),
    ("transpose", 2, |m| {
        ops::copy_get_workspace_size(&m.device, &m.full()?.transpose(0, 1)?, &m.random(&[m.columns, m.rows])?)
    }),
    ("cat", 2, |m| {
        let (left, right) = (m.random(&[m.rows, m.columns / 2])?, m.random(&[m.rows, m.columns - m.columns / 2])?);
        ops::cat_get_workspace_size(&m.device, &[&left, &right], -1, &m.full()?)
    }),
    ("sum_last", 1, |m| ops::sum_get_workspace_size(&m.device, &m.full()?, &[1], false, &m.random(&[m.rows])?)),
    ("sum_first", 1, |m| ops::sum_get_workspace_size(&m.device, &m.full()?, &[0], false, &m.row()?)),
    ("softmax", 2, |m| ops::softmax_get_workspace_size(&m.device, &m.full()?, -1, &m.full()?)),
    ("layer_norm", 2, |m| {
        let (weight, bias) = (m.row()?, m.row()?);
        ops::layer_norm_get_workspace_size(
            &m.device,
            &m.full()?,
            &[m.columns],
            Some(&weight),
            Some(&bias),
            1e-5,
            &m.full()?,
        )
    }),
    ("rms_norm", 2, |m| {
        ops::rms_norm_get_workspace_size(&m.device, &m.full()?, &[m.columns], Some(&m.row()?), 1e-5, &m.full()?)
    }),
    ("add_layer_norm", 4, |m| {
        let (x, residual, weight, bias, out, sum) = (m.full()?, m.full()?, m.row()?, m.row()?, m.full()?, m.full()?);
        ops::add_layer_norm_get_workspace_size(
            &m.device,
            &x,
            &residual,
            &[m.columns],
            Some(&weight),
            Some(&bias),
            1e-5,
            &out,
            Some(&sum),
        )
    }),
    ("add_rms_norm", 4, |m| {
        let (x, residual, weight, out, sum) = (m.full()?, m.full()?, m.row()?, m.full()?, m.full()?);
        ops::add_rms_norm_get_workspace_size(
            &m.device,
            &x,
            &residual,
            &[m.columns],
            Some(&weight),
            1e-5,
            &out,
            Some(&sum),
        )
    }),
];

struct Maker {
    device: Device,
    stream: Stream,
    rows: usize,
    columns: usize,
    noise: Tensor,
}

impl Maker {
    /// Random values in -2..2, which repeat after a large prime number of them.
    fn random(&self, dims: &[usize]) -> Result<Tensor> {
        let (len, period) = (dims.iter().product::<usize>(), self.noise.len());
        let repeated =
            ops::copy(&self.stream, &self.noise.broadcast_to(&[len.div_ceil(period), period])?, DataType::BF16)?;
        repeated.reshape(&[repeated.len()])?.narrow(0, 0, len)?.reshape(dims)
    }

    fn full(&self) -> Result<Tensor> {
        self.random(&[self.rows, self.columns])
    }

    fn row(&self) -> Result<Tensor> {
        self.random(&[self.columns])
    }

    /// How many sets of buffers take turns, for a call that moves this many tensors.
    fn sets(&self, tensors: usize) -> usize {
        if self.device.info().platform == Platform::Host {
            2
        } else {
            ROTATION_BYTES.div_ceil(self.bytes(tensors)).max(2)
        }
    }

    fn bytes(&self, tensors: usize) -> usize {
        2 * self.rows * self.columns * tensors
    }

    /// The median seconds that the device takes for one of the `calls` that `queue` makes.
    fn time(&self, calls: usize, mut queue: impl FnMut() -> Result<()>) -> Result<f64> {
        let mut times = Vec::new();
        for _ in 0..15 {
            // The first round keeps the device busy while the timed ones are queued.
            queue()?;
            let start = self.stream.event()?;
            (0..4).try_for_each(|_| queue())?;
            times.push(self.stream.event()?.elapsed_since(&start)?.as_secs_f64() / (4 * calls) as f64);
        }
        Ok(common::median(times))
    }

    fn time_copy(&self) -> Result<f64> {
        let pairs = (0..self.sets(2)).map(|_| Ok((self.full()?, self.full()?))).collect::<Result<Vec<_>>>()?;
        self.time(pairs.len(), || pairs.iter().try_for_each(|(from, to)| self.stream.copy(from, to)))
    }

    /// It replays a recording, as the peer replays a CUDA graph, so that no launch overhead is counted.
    fn time_op(&self, &(_, tensors, plan): &Row) -> Result<f64> {
        let executors = (0..self.sets(tensors)).map(|_| plan(self)).collect::<Result<Vec<_>>>()?;
        let workspace = self.device.alloc(executors[0].workspace_size())?;
        let mut recording = self
            .stream
            .record(|stream| executors.iter().try_for_each(|executor| executor.execute(&workspace, stream)))?;
        self.time(executors.len(), || recording.replay(&self.stream))
    }
}

fn main() -> Result<()> {
    let filters: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let device = Device::from_env()?;
    let noise: Vec<_> = (1..=65_521u32)
        .map(|i| bf16::from_f32((i.wrapping_mul(i).wrapping_mul(2_654_435_761) >> 8) as f32 / 4_194_304.0 - 2.0))
        .collect();
    println!(
        "{device}: {}\n{:<16} {:>14} {:>10} {:>7} {:>8}",
        device.info().model,
        "op",
        "shape",
        "µs",
        "TB/s",
        "of copy"
    );
    for [rows, columns] in SHAPES {
        let maker =
            Maker { device, stream: device.stream()?, rows, columns, noise: device.tensor(&[noise.len()], &noise)? };
        let copy = maker.time_copy()?;
        let print = |name: &str, tensors: usize, seconds: f64| {
            let (rate, shape) = (maker.bytes(tensors) as f64 / seconds, format!("{rows}x{columns}"));
            println!(
                "{name:<16} {shape:>14} {:>10.2} {:>7.3} {:>8.2}",
                seconds * 1e6,
                rate / 1e12,
                rate * copy / maker.bytes(2) as f64
            );
        };
        print("device_copy", 2, copy);
        for row in ROWS.iter().filter(|row| filters.is_empty() || filters.iter().any(|filter| filter == row.0)) {
            print(row.0, row.1, maker.time_op(row)?);
        }
    }
    Ok(())
}
