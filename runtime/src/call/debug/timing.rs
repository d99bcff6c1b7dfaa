//! The steps of executions in the trace, with a track for each stream.
//!
//! A step's device time comes from two events, which are read once a later call finds them reached, or at exit.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use oparg_tensor::Result;
use serde_json::{Value, json};

use crate::call::KeyedPlan;
use crate::trace::{self, Trace, Writer, thread_track};
use crate::{Device, Event, Stream, lock};

static CLOCKS: Mutex<Vec<Clock>> = Mutex::new(Vec::new());

/// For each stream's track, the steps that the device may not have finished. It is locked only inside [`Trace::write`].
static QUEUED: Mutex<BTreeMap<String, VecDeque<Queued>>> = Mutex::new(BTreeMap::new());

/// Ties a device's events to the host's clock.
struct Clock {
    idle: Stream,
    anchor: Arc<Anchor>,
}

struct Anchor {
    event: Event,
    reached: Instant,
}

struct Queued {
    slice: Value,
    anchor: Arc<Anchor>,
    events: [Event; 2],
}

/// Has the last steps written at exit, ahead of the handlers that exist now. Those of a driver shut it down.
fn collect_at_exit() {
    extern "C" fn finish() {
        if let Some(trace) = trace::current() {
            trace.write(|writer| collect(trace, writer, true));
            trace.finish();
        }
    }
    // SAFETY: the handler may run at any time, and more than once.
    unsafe { libc::atexit(finish) };
}

fn anchor(device: Device) -> Result<Arc<Anchor>> {
    /// The driver gives times as `f32`, and the two clocks drift.
    const LIFE: Duration = Duration::from_secs(1);
    let new_anchor = |idle: &Stream| {
        let event = idle.event()?;
        event.synchronize().map(|()| Arc::new(Anchor { event, reached: Instant::now() }))
    };
    let mut clocks = lock(&CLOCKS);
    if let Some(clock) = clocks.iter_mut().find(|clock| clock.idle.device == device) {
        if clock.anchor.reached.elapsed() > LIFE {
            clock.anchor = new_anchor(&clock.idle)?;
        }
        return Ok(clock.anchor.clone());
    }
    let idle = device.stream()?;
    let anchor = new_anchor(&idle)?;
    clocks.push(Clock { idle, anchor: anchor.clone() });
    collect_at_exit();
    Ok(anchor)
}

/// Writes the steps that their devices have finished; with `wait`, all. Those of a failed device are left out.
fn collect(trace: &Trace, writer: &mut Writer, wait: bool) -> io::Result<()> {
    let mut queued = lock(&QUEUED);
    for (track, steps) in queued.iter_mut() {
        while let Some(Queued { slice, anchor, events: [start, end] }) =
            steps.pop_front_if(|step| wait || step.events[1].is_reached().unwrap_or(true))
        {
            if let (Ok(delay), Ok(time)) = (start.elapsed_since(&anchor.event), end.elapsed_since(&start)) {
                trace.put(writer, track, slice, anchor.reached + delay, time)?;
            }
        }
    }
    queued.retain(|_, steps| !steps.is_empty());
    Ok(())
}

pub(super) struct Timing<'t> {
    trace: &'t Trace,
    plan: &'t KeyedPlan,
    stream: &'t Stream,
    anchor: Arc<Anchor>,
    start: Instant,
    /// When each launch began, how long it took the host, and the events around it.
    steps: Vec<(Instant, Duration, [Event; 2])>,
}

impl<'t> Timing<'t> {
    /// Times an execution, until the result is dropped.
    pub(super) fn start(trace: &'t Trace, plan: &'t KeyedPlan, stream: &'t Stream) -> Result<Self> {
        let anchor = anchor(stream.device).map_err(|error| error.context("OPARG_TRACE"))?;
        let steps = Vec::with_capacity(plan.steps.len());
        Ok(Self { trace, plan, stream, anchor, start: Instant::now(), steps })
    }

    /// Times the next step.
    pub(super) fn step(&mut self, launch: impl FnOnce() -> Result<()>) -> Result<()> {
        let (before, start) = (self.stream.event()?, Instant::now());
        launch()?;
        let time = start.elapsed();
        self.steps.push((start, time, [before, self.stream.event()?]));
        Ok(())
    }
}

/// Formatting waits until now, so that it does not come between launches.
impl Drop for Timing<'_> {
    fn drop(&mut self) {
        let (trace, plan, time) = (self.trace, self.plan, self.start.elapsed());
        let thread = thread_track();
        let stream = format!("{} stream {}", self.stream.device, self.stream.track.bit.trailing_zeros());
        trace.write(|writer| {
            trace.put(writer, &thread, json!({"name": plan.key.op.name, "cat": "execute"}), self.start, time)?;
            for (index, (step, (start, time, events))) in plan.steps.iter().zip(self.steps.drain(..)).enumerate() {
                let details =
                    json!({"op": plan.lineage(step).join(" > "), "step": index, "bytes": plan.bytes_moved(step)});
                let slice = |category| json!({"name": step.name(), "cat": category, "args": details});
                trace.put(writer, &thread, slice("host"), start, time)?;
                let queued = Queued { slice: slice("device"), anchor: self.anchor.clone(), events };
                lock(&QUEUED).entry(stream.clone()).or_default().push_back(queued);
            }
            collect(trace, writer, false)
        });
    }
}
