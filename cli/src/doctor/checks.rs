//! The self-test. Its numbers are small integers, so every right answer is exact.

use oparg::{DataType, Device, Error, Group, Result, Scalar, Stream, Tensor, ops};
use oparg_runtime::inventory;

pub(super) struct Check {
    pub name: &'static str,
    /// What its process runs with. A check that needs any is for GPUs only.
    pub environment: &'static [(&'static str, &'static str)],
    /// Gives a note for the report.
    pub run: fn(&Stream) -> Result<String>,
}

const NO_LIBRARY: &[(&str, &str)] = &[("OPARG_HIPBLASLT_LIBRARY", ""), ("OPARG_CUBLASLT_LIBRARY", "")];
const GRAPHS: &[(&str, &str)] = &[("OPARG_DRIVER_GRAPHS", "1")];

pub(super) const CHECKS: &[Check] = &[
    Check { name: "transfers", environment: &[], run: transfers },
    Check { name: "elementwise", environment: &[], run: elementwise },
    Check { name: "reduction", environment: &[], run: reduction },
    Check { name: "matmul", environment: &[], run: matmul },
    Check { name: "matmul, no library", environment: NO_LIBRARY, run: matmul },
    Check { name: "repeatable", environment: &[], run: repeatable },
    Check { name: "recording", environment: &[], run: recording },
    Check { name: "driver graphs", environment: GRAPHS, run: |stream| repeatable(stream).and(recording(stream)) },
];

/// It is a multiple of no warp or vector.
const LENGTH: usize = 1003;

/// A tensor of numbers from -5 to 7, and those numbers.
fn sample(device: &Device, dims: &[usize], seed: usize) -> Result<(Tensor, Vec<f32>)> {
    let value = |index: usize| ((index * index / 3 + index * seed) % 13) as f32 - 5.0;
    let values: Vec<_> = (0..dims.iter().product()).map(value).collect();
    Ok((device.tensor(dims, &values)?, values))
}

fn expect(tensor: &Tensor, reference: impl Fn(usize) -> f32) -> Result<String> {
    let found = tensor.to_vec::<f32>()?;
    let mut wrong = (0..found.len()).filter(|&index| found[index] != reference(index));
    let Some(first) = wrong.next() else { return Ok(String::new()) };
    Err(Error::invalid(format!(
        "{} of {} results are wrong; number {first} is {}, not {}",
        1 + wrong.count(),
        found.len(),
        found[first],
        reference(first)
    )))
}

/// It launches no kernel, so it tells a broken driver from a broken compiler.
fn transfers(stream: &Stream) -> Result<String> {
    let (from, values) = sample(stream.device(), &[LENGTH], 1)?;
    let to = stream.device().zeros(DataType::F32, &[LENGTH + 1])?;
    stream.copy(&from, &to.narrow(0, 0, LENGTH)?)?;
    expect(&to, |index| values.get(index).copied().unwrap_or(0.0))
}

fn elementwise(stream: &Stream) -> Result<String> {
    let (a, left) = sample(stream.device(), &[LENGTH], 1)?;
    let (b, right) = sample(stream.device(), &[LENGTH], 2)?;
    expect(&ops::add(stream, &a, &b, 3.0.into())?, |index| left[index] + 3.0 * right[index])
}

fn reduction(stream: &Stream) -> Result<String> {
    let (rows, values) = sample(stream.device(), &[5, LENGTH], 1)?;
    expect(&ops::sum(stream, &rows, &[1], false)?, |row| values[row * LENGTH..][..LENGTH].iter().sum())
}

fn matmul(stream: &Stream) -> Result<String> {
    let device = stream.device();
    let [m, n, k] = [72, 40, 56];
    let (a, left) = sample(device, &[m, k], 1)?;
    let (b, right) = sample(device, &[k, n], 2)?;
    let out = device.zeros(DataType::F32, &[m, n])?;
    let executor = ops::matmul_get_workspace_size(device, &a, &b, &out)?;
    executor.execute(&device.alloc(executor.workspace_size())?, stream)?;
    expect(&out, |index| (0..k).map(|at| left[index / n * k + at] * right[at * n + index % n]).sum())?;
    let means = if format!("{executor:?}").contains("library call") { "a library" } else { "oparg's kernel" };
    let searches =
        inventory::libraries(device).into_iter().map(|(variable, outcome)| format!("\n{variable}: {outcome}"));
    Ok(format!("by {means}{}", searches.collect::<String>()))
}

fn repeatable(stream: &Stream) -> Result<String> {
    let device = stream.device();
    let (a, left) = sample(device, &[LENGTH], 1)?;
    let (b, right) = sample(device, &[LENGTH], 2)?;
    let out = device.zeros(DataType::F32, &[LENGTH])?;
    let mut add = ops::add_get_workspace_size(device, &a, &a, 1.0.into(), &out)?.into_repeatable()?;
    let workspace = device.alloc(add.workspace_size())?;
    add.execute(&workspace, stream)?;
    expect(&out, |index| 2.0 * left[index])?;
    add.set(Group::Input, 1, &b)?;
    add.set(Group::Input, 2, &Scalar::from(4.0))?;
    add.execute(&workspace, stream)?;
    expect(&out, |index| left[index] + 4.0 * right[index])
}

fn recording(stream: &Stream) -> Result<String> {
    let device = stream.device();
    let (a, left) = sample(device, &[LENGTH], 1)?;
    let (b, right) = sample(device, &[LENGTH], 2)?;
    let mut outputs = Vec::new();
    let mut recording = stream.record(|stream| {
        let doubled = ops::add(stream, &a, &a, 1.0.into())?;
        ops::add(stream, &doubled, &a, 3.0.into()).map(|out| outputs.push(out))
    })?;
    recording.replay(stream)?;
    expect(&outputs[0], |index| 5.0 * left[index])?;
    recording.rebind(&[(&a, &b)])?;
    recording.replay(stream)?;
    expect(&outputs[0], |index| 5.0 * right[index])
}
