//! Checks that ten times the nodes cost at most twelve times the time and memory.

use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use oparg_graph::node::PointwiseMode;
use oparg_graph::{Graph, GraphAttributes, GraphBuilder};
use oparg_tensor::{DataType, Result};

const SIZES: [usize; 2] = [10_000, 100_000];
const MAX_RATIO: f64 = 12.0;
const ROUNDS: usize = 9;

static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: it only forwards to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // There is one thread, so plain loads and stores count exactly, and cost less.
        LIVE.store(LIVE.load(Relaxed) + layout.size(), Relaxed);
        PEAK.store(PEAK.load(Relaxed).max(LIVE.load(Relaxed)), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE.store(LIVE.load(Relaxed) - layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// A chain of matmuls and activations, with its nodes in reverse so that validation has to sort them.
fn build(nodes: usize) -> Result<Graph> {
    let mut builder =
        GraphBuilder::new(GraphAttributes::new().with_io_dtype(DataType::F16).with_intermediate_dtype(DataType::F32));
    let (mut x, weight) = (builder.input("x", &[64, 64]), builder.input("weight", &[64, 64]));
    for _ in 0..nodes / 2 {
        let product = builder.matmul(x, weight)?;
        x = builder.pointwise(PointwiseMode::ReluFwd, &[product])?;
    }
    builder.output(x, "y")?;
    let mut graph = builder.finish()?.into_graph();
    graph.nodes.reverse();
    Ok(graph)
}

struct Input {
    graph: Graph,
    json: String,
    flatbuffer: Vec<u8>,
}

/// Milliseconds and peak megabytes.
type Cost = [f64; 2];

fn measure<T>(task: impl FnOnce() -> Result<T>) -> Result<Cost> {
    let before = LIVE.load(Relaxed);
    PEAK.store(before, Relaxed);
    let start = Instant::now();
    let _result = black_box(task()?);
    Ok([start.elapsed().as_secs_f64() * 1e3, (PEAK.load(Relaxed) - before) as f64 / 1e6])
}

type Task = fn(&Input) -> Result<Cost>;

const TASKS: [(&str, Task); 5] = [
    ("build, validate", |input| measure(|| build(input.graph.nodes.len()))),
    ("read JSON, validate", |input| measure(|| Graph::from_bytes(input.json.as_bytes())?.validate())),
    ("read FlatBuffer, validate", |input| measure(|| Graph::from_bytes(&input.flatbuffer)?.validate())),
    ("write JSON", |input| measure(|| input.graph.to_json())),
    ("write FlatBuffer", |input| measure(|| input.graph.to_flatbuffer())),
];

/// Runs one task at one size in a fresh process, as a user would, so that no size inherits another's warm heap.
fn in_new_process(task: usize, nodes: usize) -> Cost {
    let mut command = std::process::Command::new(std::env::current_exe().expect("the benchmark has a path"));
    let output = command.args(["--one", &task.to_string(), &nodes.to_string()]).output().expect("it starts");
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)))
}

fn main() -> Result<ExitCode> {
    if let [_, flag, task, nodes] = &std::env::args().collect::<Vec<_>>()[..]
        && let ("--one", Ok(task), Ok(nodes)) = (flag.as_str(), task.parse::<usize>(), nodes.parse())
    {
        let graph = build(nodes)?;
        let input = Input { json: graph.to_json()?, flatbuffer: graph.to_flatbuffer()?, graph };
        println!("{:?}", TASKS[task].1(&input)?);
        return Ok(ExitCode::SUCCESS);
    }

    println!("| task | ms, {0} nodes | ms, {1} | ratio | MB, {0} | MB, {1} | ratio |", SIZES[0], SIZES[1]);
    let mut worst: f64 = 0.0;
    for (task, (name, _)) in TASKS.iter().enumerate() {
        let mut best = [[f64::INFINITY; 2]; 2];
        for _ in 0..ROUNDS {
            for (best, nodes) in best.iter_mut().zip(SIZES) {
                let cost = in_new_process(task, nodes);
                *best = [best[0].min(cost[0]), best[1].min(cost[1])];
            }
        }
        print!("| {name} |");
        for (small, large) in best[0].into_iter().zip(best[1]) {
            print!(" {small:.1} | {large:.1} | {:.1} |", large / small);
            worst = worst.max(large / small);
        }
        println!();
    }
    println!("the worst ratio is {worst:.1}, and the limit is {MAX_RATIO}");
    Ok(if worst <= MAX_RATIO { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
