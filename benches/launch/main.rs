//! What a call costs on a real device. On NVIDIA, the driver's own calls and cudarc run beside it.

mod batching;
#[path = "../common/mod.rs"]
mod common;
mod cuda;

use std::time::{Duration, Instant};

use common::Contender;
use cuda::RawLaunch;
use oparg::graph::node::PointwiseMode;
use oparg::graph::{Bindings, GraphAttributes, GraphBuilder, GraphOp, RunOptions};
use oparg::{
    DataType, Device, Executor, Group, Op, PlanArgs, Planner, Platform, Repeatable, Result, Scalar, ScalarRef, Stream,
    Tensor, TensorRef, op_input, op_output, ops, params,
};

const LEN: usize = 1024;
/// Few enough that the driver's queue never fills and makes the caller wait.
const BATCH: u64 = 200;

static ADD_FOUR_TIMES: Op =
    Op::new("add_four_times", plan_four).params(params![a: Tensor, b: Tensor, alpha: Scalar => out: Tensor]);

fn plan_four(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
    let (mut sum, b, alpha): (TensorRef, TensorRef, ScalarRef) = (args.input(0)?, args.input(1)?, args.input(2)?);
    let out = plan.output(0, sum.dims(), sum.dtype())?;
    for _ in 0..3 {
        sum = plan.call(&ops::ADD, op_input!(sum, b, alpha))?[0];
    }
    plan.call(&ops::ADD, (op_input!(sum, b, alpha), op_output!(out))).map(drop)
}

/// Times only the calls. Between batches it lets the device catch up.
fn queued<'a>(name: &'static str, wait: impl Fn() + 'a, mut call: impl FnMut() + 'a) -> Contender<'a> {
    let run = move |count: u64| {
        // The first graph launches after plain ones are slower, which would count against whoever comes next.
        for _ in 0..3 {
            (0..BATCH).for_each(|_| call());
            wait();
        }
        let mut total = Duration::ZERO;
        for first in (0..count).step_by(BATCH as usize) {
            let start = Instant::now();
            (first..count.min(first + BATCH)).for_each(|_| call());
            total += start.elapsed();
            wait();
        }
        total
    };
    Contender { name, run: Box::new(run) }
}

struct Bench {
    device: Device,
    stream: Stream,
    /// Sets of two inputs and an output.
    sets: Vec<[Tensor; 3]>,
    alpha: Scalar,
}

impl Bench {
    fn plan(&self, op: &'static Op, [a, b, out]: &[Tensor; 3]) -> Executor {
        op.get_workspace_size(&self.device, (op_input!(a, b, self.alpha), op_output!(out))).unwrap()
    }

    fn add(&self, set: &[Tensor; 3], stream: &Stream) {
        self.plan(&ops::ADD, set).execute(&Default::default(), stream).unwrap();
    }

    fn queued<'a>(&'a self, name: &'static str, call: impl FnMut() + 'a) -> Contender<'a> {
        queued(name, || self.stream.synchronize().unwrap(), call)
    }

    fn until_idle<'a>(&'a self, name: &'static str, mut call: impl FnMut() + 'a) -> Contender<'a> {
        common::contender(name, move || {
            call();
            self.stream.synchronize().unwrap();
        })
    }

    /// Each call has new addresses for all three tensors.
    fn repeatable(&self, op: &'static Op) -> [Contender<'_>; 2] {
        let contender = |name, rebind: fn(&mut Repeatable, &[Tensor; 3], Scalar) -> Result<()>| {
            let mut repeatable = self.plan(op, &self.sets[0]).into_repeatable().unwrap();
            let workspace = self.device.alloc(repeatable.workspace_size()).unwrap();
            let mut turns = self.sets.iter().cycle();
            self.queued(name, move || {
                rebind(&mut repeatable, turns.next().unwrap(), self.alpha).unwrap();
                repeatable.execute(&workspace, &self.stream).unwrap();
            })
        };
        [
            contender("oparg: repeatable, tensors set by position", |repeatable, [a, b, out], _| {
                repeatable.set(Group::Input, 0, a)?;
                repeatable.set(Group::Input, 1, b)?;
                repeatable.set(Group::Output, 0, out)
            }),
            contender("oparg: repeatable, all arguments rebound", |repeatable, [a, b, out], alpha| {
                repeatable.rebind((op_input!(a, b, alpha), op_output!(out)))
            }),
        ]
    }

    /// A graph of one add: phase two alone, and both phases with tensors bound by name.
    fn graph(&self) -> Result<[Contender<'_>; 2]> {
        let mut graph = GraphBuilder::new(GraphAttributes::new().with_io_dtype(DataType::F32));
        let inputs = ["a", "b"].map(|name| graph.input(name, &[LEN as i64]));
        let sum = graph.pointwise(PointwiseMode::Add, &inputs)?;
        graph.output(sum, "out")?;
        let op = GraphOp::new(graph.finish()?, &RunOptions::default())?;
        let plan = move || {
            let bindings: Bindings = ["a", "b", "out"].into_iter().zip(&self.sets[0]).collect();
            op.get_workspace_size(&self.device, &bindings).unwrap()
        };
        let planned = plan();
        let execute = |executor: &Executor| executor.execute(&Default::default(), &self.stream);
        Ok([
            self.queued("oparg: a planned graph of one node", move || execute(&planned).unwrap()),
            self.queued("oparg: that graph, both phases", move || execute(&plan()).unwrap()),
        ])
    }

    /// Goes through more lengths than the cache holds, so that every call plans and evicts.
    fn new_shapes(&self) -> Contender<'_> {
        const LENGTHS: usize = 50_000;
        let whole = [(); 3].map(|()| self.device.zeros(DataType::F32, &[LENGTHS + LEN]).unwrap());
        let mut lengths = (LEN + 1..LEN + LENGTHS).cycle();
        let mut call = move || {
            let len = lengths.next().unwrap();
            let part = |index: usize| whole[index].narrow(0, 0, len).unwrap();
            self.add(&[part(0), part(1), part(2)], &self.stream);
        };
        (0..LENGTHS).for_each(|_| call());
        self.queued("oparg: a new shape each call", call)
    }
}

fn main() {
    let mut criterion = common::criterion();
    let device = Device::from_env().unwrap();
    let sets = (0..16).map(|_| [(); 3].map(|()| device.zeros(DataType::F32, &[LEN]).unwrap())).collect();
    let bench = &Bench { device, stream: device.stream().unwrap(), sets, alpha: 2f32.into() };
    let stream = &bench.stream;
    let first = &bench.sets[0];
    println!("{device}: {}", device.info().model);
    bench.add(first, stream);
    let raw = (device.info().platform == Platform::Nvidia).then(|| RawLaunch::of(stream, || bench.add(first, stream)));
    let raw = raw.as_ref();

    batching::compare(&mut criterion, bench, raw);

    let mut one = Vec::from_iter(raw.map(|raw| bench.queued("cuLaunchKernel", || raw.launch())));
    one.extend(raw.map(|raw| bench.queued("a bare dependent launch", || raw.launch_early())));
    one.extend([bench.queued("oparg: warm add, both phases", || bench.add(first, stream)), bench.new_shapes()]);
    one.extend(bench.repeatable(&ops::ADD));
    one.extend(bench.graph().unwrap());
    one.extend(raw.map(|raw| {
        let others: Vec<_> = bench.sets.iter().map(|set| RawLaunch::of(stream, || bench.add(set, stream))).collect();
        let replay = raw.patched_graph();
        let mut turns = (0..others.len()).cycle();
        bench.queued("hand-made graph, new addresses each call", move || replay(&others[turns.next().unwrap()]))
    }));
    for (name, tracks_events) in
        [("cudarc", true), ("cudarc without event tracking", false)].into_iter().filter(|_| raw.is_some())
    {
        let (launch, wait) = cuda::cudarc(LEN, tracks_events);
        one.push(queued(name, wait, launch));
    }
    common::compare(&mut criterion, "one kernel", BATCH, one);

    let workspace = device.alloc(bench.plan(&ADD_FOUR_TIMES, first).workspace_size()).unwrap();
    let mut four =
        Vec::from_iter(raw.map(|raw| bench.queued("4 x cuLaunchKernel", || (0..4).for_each(|_| raw.launch()))));
    four.push(
        bench.queued("oparg: both phases", || bench.plan(&ADD_FOUR_TIMES, first).execute(&workspace, stream).unwrap()),
    );
    four.extend(bench.repeatable(&ADD_FOUR_TIMES));
    common::compare(&mut criterion, "four kernels", BATCH / 4, four);

    let add = |stream: &Stream| bench.plan(&ops::ADD, first).execute(&workspace, stream);
    let mut recording = stream.record(|stream| (0..100).try_for_each(|_| add(stream))).unwrap();
    let mut hundred = Vec::from_iter(raw.map(|raw| bench.until_idle("hand-made CUDA graph", raw.graph(100))));
    hundred.push(bench.until_idle("oparg: recording", move || recording.replay(stream).unwrap()));
    common::compare(&mut criterion, "100 kernels, until the device is idle", 10, hundred);
}
