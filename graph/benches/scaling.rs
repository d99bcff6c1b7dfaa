//! Checks that ten times the nodes cost at most twelve times the time and memory.

use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use oparg_graph::node::PointwiseMode;
use oparg_graph::{Graph, GraphAttributes, GraphBuilder};
use oparg_tensor::{DataType, Result};

const SIZES: [usize; 2] = [10_000, 100_000];
const MAX_RATIO: f64 = 12.0;
const ROUNDS: usize = 9;

static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

/// There is one thread, so plain loads and stores count exactly, and cost less.
fn count(freed: usize, taken: usize) {
    let live = LIVE.load(Relaxed) - freed + taken;
    LIVE.store(live, Relaxed);
    PEAK.store(PEAK.load(Relaxed).max(live), Relaxed);
}

struct Counting;

// SAFETY: it only forwards to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(0, layout.size());
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(layout.size(), 0);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(layout.size(), size);
        // SAFETY: the caller's promise.
        unsafe { System.realloc(pointer, layout, size) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// A chain of matmuls and activations, with its nodes in reverse so that validation has to sort them.
fn build(nodes: usize) -> Result<Graph> {
    let mut builder =
        GraphBuilder::new(GraphAttributes::new().with_io_dtype(DataType::F16).with_intermediate_dtype(DataType::F32));
    let mut x = builder.input("x", &[64, 64]);
    let weight = builder.input("weight", &[64, 64]);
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

/// On a busy machine the wall clock would favour the runs that are short enough to escape being preempted.
fn cpu_milliseconds() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only writes `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    time.tv_sec as f64 * 1e3 + time.tv_nsec as f64 / 1e6
}

/// Milliseconds and peak megabytes.
type Cost = [f64; 2];

fn measure<T>(task: impl FnOnce() -> Result<T>) -> Result<Cost> {
    let before = LIVE.load(Relaxed);
    PEAK.store(before, Relaxed);
    let start = cpu_milliseconds();
    let _result = black_box(task()?);
    Ok([cpu_milliseconds() - start, (PEAK.load(Relaxed) - before) as f64 / 1e6])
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

fn median(mut values: [f64; ROUNDS]) -> f64 {
    values.sort_by(f64::total_cmp);
    values[ROUNDS / 2]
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
        let rounds = [(); ROUNDS].map(|()| SIZES.map(|nodes| in_new_process(task, nodes)));
        print!("| {name} |");
        for quantity in 0..2 {
            let [small, large] = [0, 1].map(|size| median(rounds.map(|costs| costs[size][quantity])));
            print!(" {small:.1} | {large:.1} | {:.1} |", large / small);
            worst = worst.max(large / small);
        }
        println!();
    }
    println!("the worst ratio is {worst:.1}, and the limit is {MAX_RATIO}");
    Ok(if worst <= MAX_RATIO { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
