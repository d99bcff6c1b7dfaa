//! Whole calls against a driver that does nothing: time, scaling with threads, and memory.

mod common;

use std::time::Instant;

use common::calls::Calls;
use common::{contender, median, packing};
use oparg::PlanCache;

fn main() {
    let mut criterion = common::criterion();
    let calls = Calls::new();
    let one = calls.tensors(0);
    let lists = calls.lists();
    let values = packing::Values::default();
    let many: Vec<_> = (0..10_000).map(|variant| calls.tensors(variant)).collect();
    let mut turns = many.iter().cycle();
    many.iter().for_each(|tensors| calls.call(tensors));
    let contenders = vec![
        contender("a Vec of enums, packed only", || packing::vec6(&values)),
        contender("warm call", || calls.call(&one)),
        contender("warm call, 10,000 plans in turn", || calls.call(turns.next().unwrap())),
    ];
    common::compare(&mut criterion, "dispatch", 10_000, contenders);
    common::compare(
        &mut criterion,
        "dispatch lists",
        50,
        vec![contender("4 lists of 400 tensors", || calls.list_call(&lists))],
    );
    threads();
    memory(&calls);
}

fn calls_per_second(threads: usize) -> f64 {
    const CALLS: usize = 1_000_000;
    let start = Instant::now();
    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                let calls = Calls::new();
                let tensors = calls.tensors(0);
                (0..CALLS).for_each(|_| calls.call(&tensors));
            });
        }
    });
    (threads * CALLS) as f64 / start.elapsed().as_secs_f64()
}

fn threads() {
    let ratios = (0..11).map(|_| calls_per_second(2) / calls_per_second(1)).collect();
    println!("\ntwo threads make {:.2}x the calls a second of one (median of 11 pairs)", median(ratios));
}

fn resident_mebibytes() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
}

fn memory(calls: &Calls) {
    const SHAPES: usize = 1_000_000;
    PlanCache::clear();
    let largest = calls.tensors(SHAPES - 1);
    println!("\n10 million calls over 1 million shapes");
    for pass in 1..=10 {
        for shape in 0..SHAPES {
            calls.call(&largest.each_ref().map(|tensor| {
                let dims = [2, 3 + shape / 1000, 4 + shape % 1000, 8];
                tensor.as_strided(&dims, &[dims[1] * dims[2] * 8, dims[2] * 8, 8, 1], 0).unwrap()
            }));
        }
        let stats = PlanCache::stats();
        let cache = stats.bytes as f64 / f64::from(1 << 20);
        println!(
            "  after {pass:>2} million: {} plans in {cache:.1} MiB, process {:.1} MiB",
            stats.plans,
            resident_mebibytes()
        );
    }
}
