//! Both sides of a step that runs in a process of its own.

use std::io::{self, Read, Seek};
use std::process::{Command, ExitCode, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, fmt, thread};

use oparg::{Device, Error, ErrorKind};
use oparg_runtime::inventory::TOOLS;

use super::checks::CHECKS;
use crate::devices::description;
use crate::output::print;

/// The exit status of a step that found no such tool or device.
const ABSENT: u8 = 3;
/// A crashing driver or a compiler may write a great deal.
const MAX_OUTPUT_BYTES: u64 = 4000;

#[derive(clap::Subcommand)]
pub(crate) enum Step {
    Tool { name: String },
    Open { device: String },
    Check { device: String, name: String },
}

pub(crate) fn perform(step: Step) -> ExitCode {
    let unknown = || Error::invalid("there is no such step");
    let outcome = match step {
        Step::Tool { name } => {
            (TOOLS.iter().find(|(known, _)| *known == name).ok_or_else(unknown)).and_then(|(_, probe)| {
                probe().map(|(version, file)| format!("{}, {file}", version.trim_start_matches(&name).trim_start()))
            })
        }
        Step::Open { device } => Device::new(&device).map(description),
        Step::Check { device, name } => (CHECKS.iter().find(|check| check.name == name).ok_or_else(unknown))
            .and_then(|check| (check.run)(&Device::new(&device)?.stream()?)),
    };
    let (text, status) = match outcome {
        Ok(text) => (text, 0),
        Err(error) => (error.to_string(), if error.kind() == ErrorKind::Unavailable { ABSENT } else { 1 }),
    };
    print(&format!("{}\n", text.trim_end())).map_or(ExitCode::FAILURE, |()| status.into())
}

/// How a step ended, and what it wrote.
pub(super) enum Outcome {
    Done(String),
    Absent(String),
    Failed(String),
    Crashed(ExitStatus, String),
    Hung(Duration, String),
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match self {
            Self::Done(text) => text.clone(),
            Self::Absent(text) | Self::Failed(text) => format!("FAILED: {text}"),
            Self::Crashed(status, text) => format!("CRASHED with {status}\n{text}"),
            Self::Hung(timeout, text) => format!("HUNG for {} s\n{text}", timeout.as_secs()),
        };
        f.write_str(text.trim_end())
    }
}

pub(super) fn run(arguments: &[&str], environment: &[(&str, &str)], timeout: Duration) -> Outcome {
    attempt(arguments, environment, timeout)
        .unwrap_or_else(|error| Outcome::Failed(format!("could not run it: {error}")))
}

fn attempt(arguments: &[&str], environment: &[(&str, &str)], timeout: Duration) -> io::Result<Outcome> {
    // Files, since a pipe would stay open for as long as a hung compiler lives.
    let mut files = [tempfile::tempfile()?, tempfile::tempfile()?];
    let mut command = Command::new(env::current_exe()?);
    command.args(["doctor-step", arguments[0], "--"]).args(&arguments[1..]).envs(environment.iter().copied());
    let mut child = command.stdin(Stdio::null()).stdout(files[0].try_clone()?).stderr(files[1].try_clone()?).spawn()?;
    let start = Instant::now();
    let mut status = None;
    while status.is_none() && start.elapsed() < timeout {
        thread::sleep(Duration::from_millis(10));
        status = child.try_wait()?;
    }
    if status.is_none() {
        // It is not waited for: a process that is stuck in a kernel driver may never end.
        child.kill()?;
    }
    let mut bytes = Vec::new();
    for file in &mut files {
        file.rewind()?;
        file.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes)?;
    }
    let text = String::from_utf8_lossy(&bytes).trim_end().to_owned();
    Ok(match status.map(|status| (status, status.code())) {
        None => Outcome::Hung(timeout, text),
        Some((_, Some(0))) => Outcome::Done(text),
        Some((_, Some(1))) => Outcome::Failed(text),
        Some((_, Some(code))) if code == i32::from(ABSENT) => Outcome::Absent(text),
        Some((status, _)) => Outcome::Crashed(status, text),
    })
}
