//! f32 ops on `host` beside plain Rust loops, on one core each.

mod common;

use std::hint::black_box;

use common::{compare, contender, criterion};
use oparg::{DataType, Device, Executor, Result, ops};

const ROWS: usize = 512;
const COLUMNS: usize = 1024;
const EPS: f32 = 1e-5;

fn add(a: &[f32], b: &[f32], out: &mut [f32]) {
    for ((out, a), b) in out.iter_mut().zip(a).zip(b) {
        *out = a + b;
    }
}

fn softmax(input: &[f32], out: &mut [f32]) {
    for (row, out) in input.chunks(COLUMNS).zip(out.chunks_mut(COLUMNS)) {
        let highest = row.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        out.iter_mut().zip(row).for_each(|(out, x)| *out = (x - highest).exp());
        let factor = 1.0 / out.iter().sum::<f32>();
        out.iter_mut().for_each(|out| *out *= factor);
    }
}

fn layer_norm(input: &[f32], weight: &[f32], bias: &[f32], out: &mut [f32]) {
    for (row, out) in input.chunks(COLUMNS).zip(out.chunks_mut(COLUMNS)) {
        let mean = row.iter().sum::<f32>() / COLUMNS as f32;
        let variance = row.iter().map(|x| (x - mean) * (x - mean)).sum::<f32>() / COLUMNS as f32;
        let scale = 1.0 / (variance + EPS).sqrt();
        for (((out, x), weight), bias) in out.iter_mut().zip(row).zip(weight).zip(bias) {
            *out = (x - mean) * scale * weight + bias;
        }
    }
}

fn main() -> Result<()> {
    // SAFETY: no other thread has started yet.
    unsafe { std::env::set_var("OPARG_HOST_THREADS", "1") };
    let device = Device::new("host")?;
    let stream = device.stream()?;

    let values = |len: usize, step: f32| (0..len).map(|i| 2.0 * (i as f32 * step).sin()).collect::<Vec<_>>();
    let a = values(ROWS * COLUMNS, 0.7);
    let b = values(ROWS * COLUMNS, 1.3);
    let weight = values(COLUMNS, 0.3);
    let bias = values(COLUMNS, 1.1);
    let x = device.tensor(&[ROWS, COLUMNS], &a)?;
    let y = device.tensor(&[ROWS, COLUMNS], &b)?;
    let factors = device.tensor(&[COLUMNS], &weight)?;
    let shifts = device.tensor(&[COLUMNS], &bias)?;
    let out = device.zeros(DataType::F32, &[ROWS, COLUMNS])?;
    let mut plain_out = vec![0.0; ROWS * COLUMNS];

    let mut criterion = criterion();
    let mut race = |name: &str, plain: &dyn Fn(&mut [f32]), plan: &dyn Fn() -> Result<Executor>| -> Result<()> {
        let workspace = device.alloc(plan()?.workspace_size())?;
        let call = || plan().and_then(|executor| executor.execute(&workspace, &stream));
        call()?;
        plain(&mut plain_out);
        let agree = out.to_vec::<f32>()?.iter().zip(&plain_out).all(|(ours, plain)| (ours - plain).abs() < 1e-4);
        assert!(agree, "the two forms of {name} disagree");

        let contenders = vec![
            contender("plain Rust loop", || plain(black_box(&mut plain_out))),
            contender("oparg, both phases", || call().unwrap()),
        ];
        compare(&mut criterion, &format!("{name} of {ROWS}x{COLUMNS}"), 8, contenders);
        Ok(())
    };
    race("add", &|out| add(&a, &b, out), &|| ops::add_get_workspace_size(&device, &x, &y, 1.into(), &out))?;
    race("softmax", &|out| softmax(&a, out), &|| ops::softmax_get_workspace_size(&device, &x, -1, &out))?;
    race("layer norm", &|out| layer_norm(&a, &weight, &bias, out), &|| {
        ops::layer_norm_get_workspace_size(&device, &x, &[COLUMNS], Some(&factors), Some(&shifts), EPS.into(), &out)
    })?;
    criterion.final_summary();
    Ok(())
}
