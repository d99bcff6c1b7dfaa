//! Tuning. Candidates differ by sleeping or not, so that no outcome depends on the machine's speed. Winners belong to
//! the process, so each test has ops of its own.

mod built_in;
mod checking;
mod choosing;
mod files;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use oparg::{
    DataType, Device, Error, LibraryCall, OwnedOp, Planner, Result, Stream, Tensor, TensorRef, TunedChoice, Tuning,
    op_input, op_output,
};

use crate::support::{counting, read};

/// Ways to compute `2 * x`, or to fail at it.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Slow,
    Slower,
    Fast,
    /// Within a few roundings.
    Close,
    /// Right for 0 alone.
    Wrong,
    /// It leaves the last element alone.
    Short,
    DropsNan,
    Unplannable,
    /// It plans for at most 6 elements.
    Small,
    Failing,
}

/// One run of a step.
#[derive(Clone, Debug)]
struct Run {
    way: Way,
    addresses: [u64; 2],
    input: Vec<f32>,
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<Run>>>);

impl Log {
    fn take(&self) -> Vec<Run> {
        std::mem::take(&mut self.0.lock().unwrap())
    }

    fn take_ways(&self) -> Vec<Way> {
        self.take().iter().map(|run| run.way).collect()
    }

    /// Adds a step on vectors of f32.
    fn step(&self, plan: &mut Planner, way: Way, x: TensorRef, out: TensorRef) -> Result<()> {
        if way == Way::Unplannable || way == Way::Small && x.len() > 6 {
            return Err(Error::invalid("it needs too much shared memory"));
        }
        let (log, len, strides) = (self.clone(), x.len(), [x.strides()[0], out.strides()[0]]);
        let run = move |call: &LibraryCall| {
            let (from, to) = (call.address(0)?.cast::<f32>(), call.address(1)?.cast::<f32>());
            // SAFETY: the device's memory is the host's, and the view has these elements.
            let input: Vec<_> = (0..len).map(|at| unsafe { from.add(at * strides[0]).read() }).collect();
            for (at, &value) in input.iter().enumerate().take(len - usize::from(way == Way::Short)) {
                let result = match way {
                    Way::Close => value * 2.000_001,
                    Way::Wrong => value * 2.01,
                    Way::DropsNan if value.is_nan() => 0.0,
                    _ => value * 2.0,
                };
                // SAFETY: as above.
                unsafe { to.add(at * strides[1]).write(result) };
            }
            log.0.lock().unwrap().push(Run { way, addresses: [from as u64, to as u64], input });
            match way {
                Way::Slow => std::thread::sleep(Duration::from_millis(5)),
                Way::Slower => std::thread::sleep(Duration::from_millis(25)),
                Way::Failing => return Err(Error::invalid("the library is unwell")),
                _ => {}
            }
            Ok(())
        };
        // SAFETY: it stays within the two views.
        unsafe { plan.library_call("double", (op_input!(x), op_output!(out)), run) }
    }
}

/// An op from a vector `x` to one like it, which may be in its place.
fn vector_op(
    name: &str,
    body: impl Fn(&mut Planner, TensorRef, TensorRef) -> Result<()> + Send + Sync + 'static,
) -> OwnedOp {
    let op = OwnedOp::new(name, "x: Tensor => out: Tensor", move |args, plan| {
        let x: TensorRef = args.input(0)?;
        let out = plan.output(0, x.dims(), x.dtype())?;
        body(plan, x, out)
    });
    op.unwrap().in_place(&[("out", "x")]).unwrap()
}

/// An op with one choice, `way`.
fn doubling(name: &str, ways: &[Way]) -> (OwnedOp, Log) {
    let (log, ways) = (Log::default(), ways.to_vec());
    let own = log.clone();
    let op = vector_op(name, move |plan, x, out| {
        let way = plan.choose("way", &ways)?;
        own.step(plan, way, x, out)
    });
    (op, log)
}

fn host() -> (Device, Stream) {
    let device = Device::new("host").unwrap();
    (device, device.stream().unwrap())
}

fn tuned(calls: impl FnOnce() -> Result<()>) -> Result<Vec<TunedChoice>> {
    let tuning = Tuning::start(None)?;
    calls().map(|()| tuning.finish())
}

/// Phase one alone, under tuning.
fn tune_on(op: &OwnedOp, x: &Tensor) -> Result<Vec<TunedChoice>> {
    let device = Device::new(x.device_name().unwrap())?;
    let out = device.zeros(DataType::F32, x.dims())?;
    tuned(|| op.get_workspace_size(&device, (op_input!(x), op_output!(out))).map(drop))
}

/// Calls a doubling op on so many elements, checks its result, and gives the way that it took.
#[track_caller]
fn way_taken((op, log): &(OwnedOp, Log), len: usize) -> Way {
    let (device, stream) = host();
    let out = op.run(&stream, op_input!(counting(&device, &[len]))).unwrap();
    assert_eq!(read(&out[0]), (0..len).map(|at| 2.0 * at as f32).collect::<Vec<_>>());
    log.take().pop().unwrap().way
}

/// Each choice's name and winner.
fn winners(choices: &[TunedChoice]) -> Vec<(&str, &str)> {
    choices.iter().map(|own| (&*own.name, own.outcome.as_ref().map_or("", |&at| &own.candidates[at].label))).collect()
}
