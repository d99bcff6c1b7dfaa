//! The file that `OPARG_TRACE` names: a trace in Chrome's JSON format, to which every layer adds its own work.

use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use oparg_tensor::{Error, Result};
use serde_json::{Value, json};

use crate::{environment, lock};

pub(crate) struct Trace {
    path: PathBuf,
    process: u32,
    epoch: Instant,
    /// `None` once the file is finished, or has failed.
    writer: Mutex<Option<Writer>>,
}

pub(crate) struct Writer {
    file: BufWriter<File>,
    /// The number of each track, by its name.
    tracks: HashMap<String, usize>,
}

/// The trace that the environment asks for. The first call creates its file.
pub(crate) fn open() -> Result<Option<&'static Trace>> {
    static TRACE: LazyLock<Result<Option<Trace>>> =
        LazyLock::new(|| environment::variable("OPARG_TRACE").map(|path| Trace::create(path.into())).transpose());
    TRACE.as_ref().map(Option::as_ref).map_err(Error::clone)
}

/// A child of `fork` shares the file, and so leaves it alone.
pub(crate) fn current() -> Option<&'static Trace> {
    open().ok()?.filter(|trace| trace.process == std::process::id())
}

extern "C" fn finish_at_exit() {
    if let Some(trace) = current() {
        trace.finish();
    }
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

pub(crate) fn thread_track() -> String {
    // SAFETY: the call has no arguments and cannot fail.
    format!("thread {}", unsafe { libc::gettid() })
}

fn microseconds(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e3
}

impl Trace {
    fn create(path: PathBuf) -> Result<Self> {
        let process = std::process::id();
        let first = json!({"ph": "M", "name": "process_name", "pid": process, "args": {"name": "oparg"}});
        let file = (claim(&path).and_then(|mut file| write!(file, "[\n{first}").map(|()| file)))
            .map_err(|error| Error::invalid(format!("OPARG_TRACE: cannot write {path:?}: {error}")))?;
        let writer = Writer { file: BufWriter::new(file), tracks: HashMap::new() };
        // SAFETY: the handler may run at any time.
        unsafe { libc::atexit(finish_at_exit) };
        Ok(Self { path, process, epoch: Instant::now(), writer: Mutex::new(Some(writer)) })
    }

    /// Ends the file. Later work is not traced.
    pub(crate) fn finish(&self) {
        self.write(|writer| {
            writer.file.write_all(b"\n]\n")?;
            writer.file.flush()
        });
        *lock(&self.writer) = None;
    }

    /// Times some work of this thread, until the result is dropped.
    pub(crate) fn phase(&self, category: &'static str, name: String) -> Phase<'_> {
        Phase { trace: self, category, name, start: Instant::now() }
    }

    /// The work being traced has been queued by now, so a failure ends only the trace.
    pub(crate) fn write(&self, work: impl FnOnce(&mut Writer) -> io::Result<()>) {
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
    pub(crate) fn put(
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
}

pub(crate) struct Phase<'t> {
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
