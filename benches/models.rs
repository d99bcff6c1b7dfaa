//! The device time, in microseconds, of the large calls that models make. The sizes are meant for a GPU.
//!
//! Arguments filter the rows by name. `scripts/torch-peer.py` runs this and sets PyTorch beside it.

mod common;

use std::process::ExitCode;

use common::device_time::{Bench, is_wanted};
use oparg::DataType::{BF16, F32};
use oparg::{Result, Tensor, ops};

/// A row's name, and the seconds for one call.
type Row = (&'static str, fn(&Bench) -> Result<f64>);

const ROWS: &[Row] = &[
    ("matmul", matmul),
    ("adamw", adamw),
    ("attention", |bench| causal_attention(bench, [4, 32, 2048, 128])),
    ("attention_gpt2", |bench| causal_attention(bench, [1, 12, 1024, 64])),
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
        let (lr, step) = (1e-3.into(), 1.into());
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

fn causal_attention(bench: &Bench, dims: [usize; 4]) -> Result<f64> {
    let heads = || bench.random(BF16, &dims);
    bench.time_call(BF16.bytes(4 * dims.iter().product::<usize>()), || {
        let (query, key, value, out) = (heads()?, heads()?, heads()?, heads()?);
        ops::scaled_dot_product_attention_get_workspace_size(
            &bench.device,
            &query,
            &key,
            &value,
            None,
            true,
            None,
            &out,
        )
    })
}

fn main() -> Result<ExitCode> {
    let (bench, mut status) = (Bench::from_env()?, ExitCode::SUCCESS);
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
