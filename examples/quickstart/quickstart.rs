//! Runs `add_layer_norm` on real GPT-2 activations through both phases, and checks the result.
//!
//! Usage: `quickstart [FILE]`, where FILE is a safetensors file with the tensors `x`, `residual`,
//! `weight`, `bias` and `expected`. `OPARG_DEVICE` chooses the device.

use std::error::Error;
use std::process::ExitCode;
use std::time::Instant;

use oparg::{DataType, Device, Tensor, ops};
use safetensors::{Dtype, SafeTensors};

const CALLS: u32 = 1000;
const TOLERANCE: f64 = 1e-4;

fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn run() -> Result<(), Box<dyn Error>> {
    let bytes = match std::env::args_os().nth(1) {
        Some(path) => std::fs::read(&path).map_err(|error| format!("cannot read {}: {error}", path.display()))?,
        None => include_bytes!("../data/add_layer_norm.safetensors").into(),
    };
    let file =
        SafeTensors::deserialize(&bytes).map_err(|error| format!("the file is not in safetensors format: {error}"))?;
    let device = Device::from_env()?;
    let stream = device.stream()?;
    let [x, residual, weight, bias, expected] =
        ["x", "residual", "weight", "bias", "expected"].map(|name| upload(&device, &file, name));
    let x = x?;
    let residual = residual?;
    let weight = weight?;
    let bias = bias?;
    let expected = expected?;
    let out = device.zeros(x.dtype(), x.dims())?;

    // Phase one checks the arguments and plans; the first call also compiles the kernel.
    let plan = || {
        ops::add_layer_norm_get_workspace_size(
            &device,
            &x,
            &residual,
            weight.dims(),
            Some(&weight),
            Some(&bias),
            1e-5,
            &out,
            None,
        )
    };
    let executor = plan()?;
    let workspace = device.alloc(executor.workspace_size())?;
    // Phase two only launches.
    executor.execute(&workspace, &stream)?;
    stream.synchronize()?;

    let start = Instant::now();
    for _ in 0..CALLS {
        plan()?.execute(&workspace, &stream)?;
    }
    stream.synchronize()?;
    println!("device:         {device} ({})", device.info().model);
    println!("input:          {}", x.geometry());
    println!("workspace:      {} bytes", executor.workspace_size());
    println!("time per call:  {:.2?} (both phases and the kernel, mean of {CALLS})", start.elapsed() / CALLS);

    if expected.dims() != out.dims() {
        return Err(format!("`expected` has dims {:?}, but `x` has {:?}", expected.dims(), out.dims()).into());
    }
    let as_f64 = |tensor| ops::copy(&stream, tensor, DataType::F64)?.to_vec::<f64>();
    compare(&as_f64(&out)?, &as_f64(&expected)?)
}

fn upload(device: &Device, file: &SafeTensors<'_>, name: &str) -> Result<Tensor, Box<dyn Error>> {
    let view = file.tensor(name).map_err(|_| format!("the file has no tensor `{name}`, only {:?}", file.names()))?;
    let dtype = match view.dtype() {
        Dtype::F16 => DataType::F16,
        Dtype::BF16 => DataType::BF16,
        Dtype::F32 => DataType::F32,
        Dtype::F64 => DataType::F64,
        other => return Err(format!("`{name}` is {other}, but must be F16, BF16, F32 or F64").into()),
    };
    Ok(device.tensor_from_bytes(dtype, view.shape(), view.data())?)
}

fn compare(got: &[f64], expected: &[f64]) -> Result<(), Box<dyn Error>> {
    let errors =
        || got.iter().zip(expected).map(|(got, expected)| ((got - expected).abs(), TOLERANCE * (1.0 + expected.abs())));
    println!("largest error:  {:.2e}", errors().map(|(error, _)| error).max_by(f64::total_cmp).unwrap_or(0.0));
    match errors().filter(|(error, allowed)| !error.is_finite() || error > allowed).count() {
        0 => Ok(()),
        wrong => Err(format!(
            "{wrong} of {} values are further than {TOLERANCE:e}·(1 + |expected|) from `expected`",
            got.len()
        )
        .into()),
    }
}
