//! The workloads that `scripts/count-instructions` counts. Usage: `instructions NAME REPEATS`.

mod common;

use std::hint::black_box;

use common::calls::Calls;
use common::packing;

/// Callgrind counts only what happens in here.
#[inline(never)]
fn measured(repeats: usize, work: &mut dyn FnMut()) {
    (0..black_box(repeats)).for_each(|_| work());
}

fn count(repeats: usize, mut work: impl FnMut()) {
    // The first calls fill the pools and the cache.
    (0..2).for_each(|_| work());
    measured(repeats, &mut work);
}

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [name, repeats] = &arguments[..] else {
        return println!("this benchmark is run by scripts/count-instructions");
    };
    let repeats = repeats.parse().unwrap();
    let values = packing::Values::default();
    let calls = if name == "batched_call" { Calls::batching() } else { Calls::new() };
    match name.as_str() {
        "pack6" => count(repeats, || packing::pack6(black_box(&values))),
        "pack18" => count(repeats, || packing::pack18(black_box(&values))),
        "warm_call" | "batched_call" => {
            let tensors = calls.tensors(0);
            count(repeats, || calls.call(&tensors));
        }
        "warm_call_10000_plans" => {
            let all: Vec<_> = (0..10_000).map(|variant| calls.tensors(variant)).collect();
            all.iter().for_each(|tensors| calls.call(tensors));
            let mut turns = all.iter().cycle();
            count(repeats, || calls.call(turns.next().unwrap()));
        }
        "list_call_per_tensor" => {
            let lists = calls.lists();
            count(repeats / common::calls::LIST_TENSORS, || calls.list_call(&lists));
        }
        "new_shape" => count(repeats, calls.new_shapes()),
        _ => panic!("there is no workload {name}"),
    }
}
