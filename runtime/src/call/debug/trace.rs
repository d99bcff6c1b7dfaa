//! A trace in Chrome's JSON format, with a track for each thread and each stream.
//!
//! A step's device time comes from two events, which are read once a later call finds them reached, or at exit.

use std::collections::{HashMap, VecDeque};
use std::fs::{File, TryLockError};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use oparg_tensor::{Error, Result};
use serde_json::{Value, json};

use crate::plan::Plan;
use crate::{Device, Event, Stream, lock};

pub(super) struct Trace {
    path: PathBuf,
    process: u32,
    epoch: Instant,
    /// `None` once the file is finished, or has failed.
    writer: Mutex<Option<Writer>>,
    clocks: Mutex<Vec<Clock>>,
}

struct Writer {
    file: BufWriter<File>,
    /// The number of each track, by its name.
    tracks: HashMap<String, usize>,
    /// For each stream's track, the steps that the device may not have finished.
    queued: HashMap<String, VecDeque<Queued>>,
}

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

/// A child of `fork` shares the file, and so leaves it alone.
pub(super) fn current() -> Option<&'static Trace> {
    super::settings().ok()?.trace.as_ref().filter(|trace| trace.process == std::process::id())
}

/// Has the trace finished at exit, ahead of the handlers that exist now. Those of a driver shut it down.
fn finish_at_exit() {
    extern "C" fn finish() {
        if let Some(trace) = current() {
            trace.write(|writer| {
                trace.collect(writer, true)?;
                writer.file.write_all(b"\n]\n")?;
                writer.file.flush()
            });
            *lock(&trace.writer) = None;
        }
    }
    // SAFETY: the handler may run at any time, and more than once.
    unsafe { libc::atexit(finish) };
}

/// Empties and locks `path`. If another process or a loaded library's runtime has it, the file is `path.1`, and so on.
fn claim(path: &Path) -> io::Result<File> {
    let mut own = path.to_owned();
    for number in 1.. {
        let file = File::options().write(true).create(true).truncate(false).open(&own)?;
        // A pipe or a device can be neither locked nor emptied.
        if !file.metadata()?.is_file() {
            return Ok(file);
        }
        if !matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
            return file.set_len(0).map(|()| file);
        }
        own = path.with_added_extension(number.to_string());
    }
    Err(io::ErrorKind::AlreadyExists.into())
}

fn thread_track() -> String {
    // SAFETY: the call has no arguments and cannot fail.
    format!("thread {}", unsafe { libc::gettid() })
}

fn microseconds(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e3
}

impl Trace {
    pub(super) fn create(path: PathBuf) -> Result<Self> {
        let process = std::process::id();
        let first = json!({"ph": "M", "name": "process_name", "pid": process, "args": {"name": "oparg"}});
        let file = (claim(&path).and_then(|mut file| write!(file, "[\n{first}").map(|()| file)))
            .map_err(|error| Error::invalid(format!("OPARG_TRACE: cannot write {path:?}: {error}")))?;
        let writer = Writer { file: BufWriter::new(file), tracks: HashMap::new(), queued: HashMap::new() };
        finish_at_exit();
        Ok(Self { path, process, epoch: Instant::now(), writer: Mutex::new(Some(writer)), clocks: Mutex::default() })
    }

    /// Times some work of this thread, until the result is dropped.
    pub(super) fn phase(&self, category: &'static str, name: String) -> Phase<'_> {
        Phase { trace: self, category, name, start: Instant::now() }
    }

    /// Times an execution, until the result is dropped.
    pub(super) fn time<'t>(&'t self, plan: &'t Plan, stream: &'t Stream) -> Result<Timing<'t>> {
        let anchor = self.anchor(stream.device).map_err(|error| error.context("OPARG_TRACE"))?;
        let steps = Vec::with_capacity(plan.steps.len());
        Ok(Timing { trace: self, plan, stream, anchor, start: Instant::now(), steps })
    }

    fn anchor(&self, device: Device) -> Result<Arc<Anchor>> {
        /// The driver gives times as `f32`, and the two clocks drift.
        const LIFE: Duration = Duration::from_secs(1);
        let drop_anchor = |idle: &Stream| {
            let event = idle.event()?;
            event.synchronize().map(|()| Arc::new(Anchor { event, reached: Instant::now() }))
        };
        let mut clocks = lock(&self.clocks);
        if let Some(clock) = clocks.iter_mut().find(|clock| clock.idle.device == device) {
            if clock.anchor.reached.elapsed() > LIFE {
                clock.anchor = drop_anchor(&clock.idle)?;
            }
            return Ok(clock.anchor.clone());
        }
        let idle = device.stream()?;
        let anchor = drop_anchor(&idle)?;
        clocks.push(Clock { idle, anchor: anchor.clone() });
        finish_at_exit();
        Ok(anchor)
    }

    /// The work being traced has been queued by now, so a failure ends only the trace.
    fn write(&self, work: impl FnOnce(&mut Writer) -> io::Result<()>) {
        if self.process != std::process::id() {
            return;
        }
        let mut writer = lock(&self.writer);
        if let Some(Err(error)) = writer.as_mut().map(work) {
            *writer = None;
            let _ = writeln!(io::stderr(), "oparg: OPARG_TRACE: cannot write {:?}: {error}", self.path);
        }
    }

    /// `slice` has a name, a category and perhaps arguments.
    fn put(
        &self,
        writer: &mut Writer,
        track: &str,
        mut slice: Value,
        start: Instant,
        time: Duration,
    ) -> io::Result<()> {
        let (next, mut text) = (writer.tracks.len() + 1, String::new());
        let number = *writer.tracks.entry(track.into()).or_insert(next);
        if number == next {
            let name = json!({"name": track});
            let naming = json!({"ph": "M", "name": "thread_name", "pid": self.process, "tid": number, "args": name});
            text = format!(",\n{naming}");
        }
        (slice["ph"], slice["pid"], slice["tid"]) = (json!("X"), json!(self.process), json!(number));
        (slice["ts"], slice["dur"]) = (json!(microseconds(start - self.epoch)), json!(microseconds(time)));
        // In one write, so that a process which is killed leaves only whole entries.
        writer.file.write_all(format!("{text},\n{slice}").as_bytes())
    }

    /// Writes the steps that their devices have finished; with `wait`, all. Those of a failed device are left out.
    fn collect(&self, writer: &mut Writer, wait: bool) -> io::Result<()> {
        let mut queued = std::mem::take(&mut writer.queued);
        for (track, steps) in &mut queued {
            while let Some(Queued { slice, anchor, events: [start, end] }) =
                steps.pop_front_if(|step| wait || step.events[1].is_reached().unwrap_or(true))
            {
                if let (Ok(delay), Ok(time)) = (start.elapsed_since(&anchor.event), end.elapsed_since(&start)) {
                    self.put(writer, track, slice, anchor.reached + delay, time)?;
                }
            }
        }
        queued.retain(|_, steps| !steps.is_empty());
        writer.queued = queued;
        Ok(())
    }
}

pub(super) struct Phase<'t> {
    trace: &'t Trace,
    category: &'static str,
    name: String,
    start: Instant,
}

impl Drop for Phase<'_> {
    fn drop(&mut self) {
        let time = self.start.elapsed();
        let slice = json!({"name": format!("{} {}", self.category, self.name), "cat": self.category});
        self.trace.write(|writer| self.trace.put(writer, &thread_track(), slice, self.start, time));
    }
}

pub(super) struct Timing<'t> {
    trace: &'t Trace,
    plan: &'t Plan,
    stream: &'t Stream,
    anchor: Arc<Anchor>,
    start: Instant,
    /// When each launch began, how long it took the host, and the events around it.
    steps: Vec<(Instant, Duration, [Event; 2])>,
}

impl Timing<'_> {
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
                let facts =
                    json!({"op": plan.lineage(step).join(" > "), "step": index, "bytes": plan.bytes_moved(step)});
                let slice = |category| json!({"name": step.name(), "cat": category, "args": facts});
                trace.put(writer, &thread, slice("host"), start, time)?;
                let queued = Queued { slice: slice("device"), anchor: self.anchor.clone(), events };
                writer.queued.entry(stream.clone()).or_default().push_back(queued);
            }
            trace.collect(writer, false)
        });
    }
}
