//! `oparg run` and `oparg explain`.

use std::path::Path;

use oparg::graph::Port;
use oparg::{DataType, Result, TensorFile};

use crate::job::{InputOptions, Job, JobOptions, Loaded};
use crate::output::{check_target, print, write_file};

pub(crate) fn run(options: &JobOptions, inputs: &InputOptions, target: Option<&Path>) -> Result<()> {
    if let Some(target) = target {
        let sources =
            [("graph", &*options.graph)].into_iter().chain(inputs.inputs.as_deref().map(|path| ("inputs", path)));
        check_target(target, sources).map_err(|error| error.context(target.display()))?;
    }
    let job = Job::open(options)?;
    let Loaded { executor, workspace, outputs } = job.load(inputs, true)?;
    let stream = job.device.stream()?;
    executor.execute(&workspace, &stream)?;
    stream.synchronize()?;

    let ports = job.op.outputs();
    let mut file = TensorFile::new();
    ports.iter().zip(&outputs).try_for_each(|(port, tensor)| file.insert(&port.key, tensor))?;
    match target {
        Some(path) => write_file(path, &file.to_bytes()?).map_err(|error| error.context(path.display())),
        None => ports.iter().try_for_each(|port| print(&summary(port, file.values(&port.key, &port.geometry)?))),
    }
}

fn summary(port: &Port, values: impl Iterator<Item = f64>) -> String {
    const SHOWN: usize = 6;
    let dtype = port.geometry.dtype();
    let len = port.geometry.len();
    let real = |value: f64| if dtype == DataType::F64 { format!("{value:?}") } else { format!("{:?}", value as f32) };
    // From 2^53 on, an `f64` no longer holds an integer's last digits.
    let is_exact = |value: f64| !dtype.is_float() && value.abs() < (1u64 << f64::MANTISSA_DIGITS) as f64;
    let number = |value: f64| if is_exact(value) { value.to_string() } else { real(value) };
    let mut first = Vec::new();
    let mut finite = 0;
    let mut sum = 0.0;
    let mut least = f64::INFINITY;
    let mut most = f64::NEG_INFINITY;
    for value in values {
        if first.len() < SHOWN {
            first.push(number(value));
        }
        if value.is_finite() {
            least = least.min(value);
            most = most.max(value);
            sum += value;
            finite += 1;
        }
    }
    first.extend((len > SHOWN).then(|| "…".into()));
    let mut statistics = Vec::new();
    if finite > 0 {
        statistics.push(format!("min {}, max {}, mean {}", number(least), number(most), real(sum / finite as f64)));
    }
    statistics.extend((finite < len).then(|| format!("{} of {len} not finite", len - finite)));
    format!("{:?}: {dtype} {:?}, {}\n  {}\n", port.key, port.geometry.dims(), statistics.join(", "), first.join(", "))
}

pub(crate) fn explain(options: &JobOptions) -> Result<()> {
    let job = Job::open(options)?;
    let op = &job.op;
    let executor = job.plan()?;
    let inputs = |by_value| op.inputs().iter().filter(move |port| port.is_by_value == by_value).enumerate();
    // These are the names that the plan's steps use.
    let names = (inputs(false).map(|(at, port)| (format!("inputs[{at}]"), port)))
        .chain(inputs(true).map(|(at, port)| (format!("s{at}"), port)))
        .chain(op.outputs().iter().enumerate().map(|(at, port)| (format!("outputs[{at}]"), port)));
    let legend: String = names.map(|(name, port)| format!("`{name}` is {:?}: {}\n", port.key, port.geometry)).collect();
    print(&format!("{legend}\n{op}\n{executor}\n"))
}
