//! The device time of each built-in op on large bf16 tensors, beside a plain device copy.
//!
//! Arguments filter the rows by name. `scripts/peer` runs this and sets PyTorch beside it.

mod common;

use std::process::ExitCode;

use common::device_time::{Bench, is_wanted};
use oparg::{DataType, Device, Executor, Result, Tensor, ops};

const SHAPES: [[usize; 2]; 4] = [[16384, 4096], [4096, 1023], [64, 131_072], [1_048_576, 16]];

/// A row's name, how many tensors of the shape it must move, and one call on fresh tensors.
type Row = (&'static str, usize, fn(&Maker) -> Result<Executor>);

const ROWS: &[Row] = &[
    ("add", 3, |m| ops::add_get_workspace_size(&m.device, &m.full()?, &m.full()?, 1.into(), &m.full()?)),
    ("add_row", 2, |m| ops::add_get_workspace_size(&m.device, &m.full()?, &m.row()?, 1.into(), &m.full()?)),
    ("gelu", 2, |m| ops::gelu_get_workspace_size(&m.device, &m.full()?, "none", &m.full()?)),
    ("transpose", 2, |m| {
        ops::copy_get_workspace_size(&m.device, &m.full()?.transpose(0, 1)?, &m.random(&[m.columns, m.rows])?)
    }),
    ("cat", 2, |m| {
        let left = m.random(&[m.rows, m.columns / 2])?;
        let right = m.random(&[m.rows, m.columns - m.columns / 2])?;
        ops::cat_get_workspace_size(&m.device, &[&left, &right], -1, &m.full()?)
    }),
    ("sum_last", 1, |m| ops::sum_get_workspace_size(&m.device, &m.full()?, &[1], false, &m.random(&[m.rows])?)),
    ("sum_first", 1, |m| ops::sum_get_workspace_size(&m.device, &m.full()?, &[0], false, &m.row()?)),
    ("softmax", 2, |m| ops::softmax_get_workspace_size(&m.device, &m.full()?, -1, &m.full()?)),
    ("layer_norm", 2, |m| {
        let weight = m.row()?;
        let bias = m.row()?;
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
        let x = m.full()?;
        let residual = m.full()?;
        let weight = m.row()?;
        let bias = m.row()?;
        let out = m.full()?;
        let sum = m.full()?;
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
        let x = m.full()?;
        let residual = m.full()?;
        let weight = m.row()?;
        let out = m.full()?;
        let sum = m.full()?;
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
    ("batch_norm", 2, |m| {
        let x = m.full()?;
        let weight = m.row()?;
        let bias = m.row()?;
        let out = m.full()?;
        let weight = Some(&weight);
        let bias = Some(&bias);
        ops::batch_norm_get_workspace_size(&m.device, &x, None, weight, bias, true, 0.1, 1e-5, &out, None, None)
    }),
    ("layer_norm_backward", 3, |m| {
        let [mean, rstd] = [m.random(&[m.rows, 1])?, m.random(&[m.rows, 1])?];
        let weight = m.row()?;
        ops::layer_norm_backward_get_workspace_size(
            &m.device,
            &m.full()?,
            &m.full()?,
            &[m.columns],
            Some((&mean, &rstd)),
            Some(&weight),
            1e-5,
            &m.full()?,
            Some(&m.row()?),
            Some(&m.row()?),
        )
    }),
    // Its input alone is counted.
    ("block_quantize", 1, |m| {
        let out = m.device.zeros(DataType::F8E4M3, &[m.rows, m.columns])?;
        let scale = m.device.zeros(DataType::F8E8M0, &[m.rows, m.columns.div_ceil(32)])?;
        ops::block_quantize_get_workspace_size(&m.device, &m.full()?, 32, -1, &out, &scale)
    }),
];

struct Maker<'b> {
    bench: &'b Bench,
    device: Device,
    rows: usize,
    columns: usize,
}

impl Maker<'_> {
    fn random(&self, dims: &[usize]) -> Result<Tensor> {
        self.bench.random(DataType::BF16, dims)
    }

    fn full(&self) -> Result<Tensor> {
        self.random(&[self.rows, self.columns])
    }

    fn row(&self) -> Result<Tensor> {
        self.random(&[self.columns])
    }

    fn bytes(&self, tensors: usize) -> usize {
        2 * self.rows * self.columns * tensors
    }

    fn time_copy(&self) -> Result<f64> {
        let sets = self.bench.sets(self.bytes(2));
        let pairs = (0..sets).map(|_| Ok((self.full()?, self.full()?))).collect::<Result<Vec<_>>>()?;
        self.bench.time(sets, || pairs.iter().try_for_each(|(from, to)| self.bench.stream.copy(from, to)))
    }
}

fn main() -> Result<ExitCode> {
    let bench = Bench::from_env()?;
    let device = bench.device;
    let mut status = ExitCode::SUCCESS;
    println!("{device}: {}", device.info().model);
    println!("{:<20} {:>14} {:>10} {:>7} {:>8}", "op", "shape", "µs", "TB/s", "of copy");
    for [rows, columns] in SHAPES {
        let maker = Maker { bench: &bench, device, rows, columns };
        let shape = format!("{rows}x{columns}");
        let copy = maker.time_copy()?;
        let print = |name: &str, tensors: usize, seconds: f64| {
            let rate = maker.bytes(tensors) as f64 / seconds;
            let of_copy = rate * copy / maker.bytes(2) as f64;
            println!("{name:<20} {shape:>14} {:>10.2} {:>7.3} {of_copy:>8.3}", seconds * 1e6, rate / 1e12);
        };
        print("device_copy", 2, copy);
        for &(name, tensors, plan) in ROWS.iter().filter(|row| is_wanted(row.0)) {
            match bench.time_call(maker.bytes(tensors), || plan(&maker)) {
                Ok(seconds) => print(name, tensors, seconds),
                Err(error) => {
                    eprintln!("{name} on {shape} failed: {error}");
                    status = ExitCode::FAILURE;
                }
            }
        }
    }
    Ok(status)
}
