//! The device time, in microseconds, of the large calls that models make. The sizes are meant for a GPU.
//!
//! Arguments filter the rows by name. `scripts/peer` runs this and sets PyTorch beside it.

mod common;

use std::process::ExitCode;

use common::device_time::{Bench, is_wanted};
use oparg::DataType::{self, BF16, F32};
use oparg::ops::AttentionOptions;
use oparg::{Result, Tensor, ops};

/// A row's name, and the seconds for one call.
type Row = (&'static str, fn(&Bench) -> Result<f64>);

const ROWS: &[Row] = &[
    ("matmul", matmul),
    ("adamw", adamw),
    ("attention", |bench| attention(bench, LARGE_HEADS, 32, CAUSAL)),
    ("attention_full", |bench| attention(bench, LARGE_HEADS, 32, [None, None])),
    ("attention_gpt2", |bench| attention(bench, [1, 12, 1024, 64], 12, CAUSAL)),
    ("attention_window", |bench| attention(bench, [1, 32, 8192, 128], 8, [Some(4096), Some(0)])),
    ("attention_backward", |bench| attention_backward(bench, BF16)),
    ("attention_backward_f32", |bench| attention_backward(bench, F32)),
];

fn matmul(bench: &Bench) -> Result<f64> {
    const SIDE: usize = 4096;
    let square = || bench.random(BF16, &[SIDE, SIDE]);
    bench.time_call(BF16.bytes(3 * SIDE * SIDE), || {
        ops::matmul_get_workspace_size(&bench.device, &square()?, &square()?, &square()?)
    })
}

/// The dims of GPT-2's 148 parameters.
fn gpt2_parameters() -> Vec<Vec<usize>> {
    let norm = || [vec![768], vec![768]];
    let linear = |inputs, outputs| [vec![inputs, outputs], vec![outputs]];
    let layer = [norm(), linear(768, 2304), linear(768, 768), norm(), linear(768, 3072), linear(3072, 768)].concat();
    [vec![50257, 768], vec![1024, 768]].into_iter().chain(vec![layer; 12].concat()).chain(norm()).collect()
}

fn adamw(bench: &Bench) -> Result<f64> {
    let parameters = gpt2_parameters();
    let random = || parameters.iter().map(|dims| bench.random(F32, dims)).collect::<Result<Vec<Tensor>>>();
    let zeros = || parameters.iter().map(|dims| bench.device.zeros(F32, dims)).collect::<Result<Vec<Tensor>>>();
    let count: usize = parameters.iter().map(|dims| dims.iter().product::<usize>()).sum();
    // It reads four lists and writes three.
    bench.time_call(F32.bytes(7 * count), || {
        let lists = [random()?, random()?, zeros()?, zeros()?];
        let [params, grads, means, squares] = lists.each_ref().map(|list| list.iter().collect::<Vec<_>>());
        let lr = 1e-3.into();
        let step = 1.into();
        ops::adamw_get_workspace_size(
            &bench.device,
            &params,
            &grads,
            &means,
            &squares,
            lr,
            step,
            [0.9, 0.999],
            1e-8,
            0.01,
        )
    })
}

/// The keys that a query sees before and after its own position.
type Window = [Option<usize>; 2];

const CAUSAL: Window = [None, Some(0)];
const LARGE_HEADS: [usize; 4] = [4, 32, 2048, 128];

fn within(window: Window) -> AttentionOptions<'static> {
    let mut options = AttentionOptions::default();
    [options.window_left, options.window_right] = window;
    options
}

fn attention(bench: &Bench, dims: [usize; 4], key_heads: usize, window: Window) -> Result<f64> {
    let heads = |count| bench.random(BF16, &[dims[0], count, dims[2], dims[3]]);
    bench.time_call(BF16.bytes(4 * dims.iter().product::<usize>()), || {
        let query = heads(dims[1])?;
        let key = heads(key_heads)?;
        let value = heads(key_heads)?;
        let out = heads(dims[1])?;
        ops::attention_get_workspace_size(&bench.device, &query, &key, &value, &within(window), &out, None, None)
    })
}

fn attention_backward(bench: &Bench, dtype: DataType) -> Result<f64> {
    let heads = || bench.random(dtype, &LARGE_HEADS);
    let options = within(CAUSAL);
    bench.time_call(dtype.bytes(8 * LARGE_HEADS.iter().product::<usize>()), || {
        let grad_out = heads()?;
        let query = heads()?;
        let key = heads()?;
        let value = heads()?;
        let (out, logsumexp) = ops::attention(&bench.stream, &query, &key, &value, &options)?;
        let grads = [&heads()?, &heads()?, &heads()?];
        ops::attention_backward_get_workspace_size(
            &bench.device,
            &grad_out,
            &query,
            &key,
            &value,
            &out,
            &logsumexp,
            &options,
            grads[0],
            grads[1],
            grads[2],
            None,
        )
    })
}

fn main() -> Result<ExitCode> {
    let bench = Bench::from_env()?;
    let mut status = ExitCode::SUCCESS;
    for (name, time) in ROWS.iter().filter(|row| is_wanted(row.0)) {
        match time(&bench) {
            Ok(seconds) => println!("{name} {:.2}", seconds * 1e6),
            Err(error) => {
                eprintln!("{name} failed: {error}");
                status = ExitCode::FAILURE;
            }
        }
    }
    Ok(status)
}
