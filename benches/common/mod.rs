//! Side-by-side timing, and the workloads that several benchmarks share.
#![allow(dead_code, unreachable_pub, reason = "each benchmark uses its own part")]

pub mod calls;
pub mod device_time;
pub mod packing;

use std::time::{Duration, Instant};

use criterion::Criterion;

const ROUNDS: usize = 61;

/// One way of doing the work. `run` does it this many times, and gives the time that counts.
pub struct Contender<'a> {
    pub name: &'static str,
    pub run: Box<dyn FnMut(u64) -> Duration + 'a>,
}

pub fn contender<'a>(name: &'static str, mut call: impl FnMut() + 'a) -> Contender<'a> {
    let run = move |count| {
        let start = Instant::now();
        (0..count).for_each(|_| call());
        start.elapsed()
    };
    Contender { name, run: Box::new(run) }
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Prints each contender's time and its ratio to the first's, from batches run in turn, so that drift hits all alike.
pub fn print_ratios(title: &str, batch: u64, contenders: &mut [Contender<'_>]) {
    let mut times = vec![Vec::new(); contenders.len()];
    for _ in 0..ROUNDS {
        for (contender, times) in contenders.iter_mut().zip(&mut times) {
            (contender.run)(batch.div_ceil(8));
            times.push((contender.run)(batch).as_secs_f64() * 1e9 / batch as f64);
        }
    }
    println!("\n{title} (median of {ROUNDS} interleaved batches of {batch})");
    for (contender, own) in contenders.iter().zip(&times) {
        let ratio = median(own.iter().zip(&times[0]).map(|(own, baseline)| own / baseline).collect());
        println!("  {:<44} {:>10.1} ns {ratio:>7.2}x", contender.name, median(own.clone()));
    }
}

/// Does [`print_ratios`], and then hands them to Criterion, which runs one after another.
pub fn compare(criterion: &mut Criterion, title: &str, batch: u64, mut contenders: Vec<Contender<'_>>) {
    print_ratios(title, batch, &mut contenders);
    let mut group = criterion.benchmark_group(title);
    for Contender { name, run } in &mut contenders {
        group.bench_function(*name, |bencher| bencher.iter_custom(&mut *run));
    }
}

pub fn criterion() -> Criterion {
    Criterion::default()
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1))
        .configure_from_args()
}
