//! Keeps a device busy from many threads with random ops, drops and recordings. It fails if a result is wrong, or if
//! host or device memory grows. `OPARG_DEVICE` chooses the device.

mod memory;
mod steps;
mod worker;

use std::process::ExitCode;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use clap::{Command, arg, value_parser};
use oparg::{Device, MemoryStats};

use crate::memory::Gauges;
use crate::worker::{Shared, Worker};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const SAMPLES: u32 = 120;
/// The first of the samples, during which caches fill.
const WARM_UP: u32 = SAMPLES / 4;
/// Jobs that one thread does first, so that not every thread compiles each kernel.
const FIRST_JOBS: usize = 200;

fn main() -> ExitCode {
    let count = || value_parser!(u32).range(1..);
    let options = Command::new("soak")
        .about("Runs random ops from many threads, and checks results and memory. OPARG_DEVICE chooses the device.")
        .args([
            arg!(--seconds <N> "How long to run").value_parser(count()).default_value("300"),
            arg!(--threads <N> "How many threads, each with two streams").value_parser(count()).default_value("8"),
            arg!(--seed <N> "Chooses the jobs").value_parser(value_parser!(u32)).default_value("0"),
        ])
        .get_matches();
    let [seconds, threads, seed] =
        ["seconds", "threads", "seed"].map(|name| u64::from(*options.get_one::<u32>(name).expect("it has a default")));
    match soak(Duration::from_secs(seconds), threads, seed << 32) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn soak(duration: Duration, threads: u64, seed: u64) -> Result<()> {
    let device = Device::from_env()?;
    println!("{threads} threads for {duration:?} on {device} ({})", device.info().model);
    let shared = Shared::default();
    let mut gauges = Gauges::new(device)?;
    Worker::new(device, &shared, seed)?.work(FIRST_JOBS)?;

    thread::scope(|scope| {
        let shared = &shared;
        let work = move |number| Worker::new(device, shared, seed + number)?.work(usize::MAX);
        let workers: Vec<_> = (1..=threads).map(|number| scope.spawn(move || work(number))).collect();
        let start = Instant::now();
        // A worker ends early only by failing.
        let mut ticks = (1..=SAMPLES).take_while(|_| !workers.iter().any(|worker| worker.is_finished()));
        let sampled = ticks.try_for_each(|tick| {
            thread::sleep((duration * tick / SAMPLES).saturating_sub(start.elapsed()));
            shared.is_warm.store(tick >= WARM_UP / 2, Relaxed);
            if tick > WARM_UP { gauges.sample() } else { Ok(()) }
        });
        shared.is_over.store(true, Relaxed);
        workers.into_iter().try_for_each(|worker| worker.join().map_err(|_| "a thread panicked")?)?;
        sampled
    })?;
    shared.finish()?;

    device.synchronize()?;
    device.release_cached_memory();
    if device.memory_stats() != MemoryStats::default() {
        return Err(format!("everything is dropped, but the allocator has {:?}", device.memory_stats()).into());
    }
    gauges.judge()?;
    println!("every result was right, and memory stayed flat");
    Ok(())
}
