//! `oparg bench`.

use std::time::{Duration, Instant};

use oparg::Result;

use crate::job::{InputOptions, Job, JobOptions, Loaded};
use crate::memory::size;
use crate::output::print;

/// About how long each of the two measurements takes, unless the number of runs is given.
const BUDGET: Duration = Duration::from_millis(250);
const MAX_RUNS: u32 = 1000;

pub(crate) fn bench(options: &JobOptions, inputs: &InputOptions, runs: Option<u32>) -> Result<()> {
    let job = Job::open(options)?;
    let Loaded { executor, workspace, .. } = job.load(inputs, false)?;
    let stream = job.device.stream()?;
    // The first run pays for first touches of memory, and for libraries setting themselves up.
    let steps = executor.profile(&workspace, &stream)?;

    let mut times = vec![Vec::new(); steps.len()];
    let start = Instant::now();
    let mut count = 0;
    while runs.map_or_else(|| count == 0 || count < MAX_RUNS && start.elapsed() < BUDGET, |runs| count < runs) {
        times.iter_mut().zip(executor.profile(&workspace, &stream)?).for_each(|(times, step)| times.push(step.time));
        count += 1;
    }
    let start = stream.event()?;
    (0..count).try_for_each(|_| executor.execute(&workspace, &stream))?;
    let whole = stream.event()?.elapsed_since(&start)? / count;
    stream.synchronize()?;

    let device = job.device;
    let model = &job.device.info().model;
    let mut text = format!("on {device} ({model}), runs: {count}\n");
    text += &format!("{:>5}  {:>12}  {:>10}  {:>12}  kernel\n", "step", "time", "moves", "rate");
    for (index, (step, times)) in steps.iter().zip(&mut times).enumerate() {
        times.sort_unstable();
        let figures = figures(times[times.len() / 2], step.bytes as u128);
        text += &format!("{index:>5}  {figures}  {}, for {}\n", step.kernel, step.origin[1..].join(" > "));
    }
    print(&format!("{text}whole  {}\n", figures(whole, steps.iter().map(|step| step.bytes as u128).sum())))
}

fn figures(time: Duration, bytes: u128) -> String {
    let nanoseconds = time.as_nanos().max(1) as f64;
    format!("{:>9.1} µs  {:>10}  {:>7.2} GB/s", nanoseconds / 1e3, size(bytes), bytes as f64 / nanoseconds)
}
