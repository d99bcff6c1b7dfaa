//! Says on standard error what is being compiled, once that takes long.

use std::io::{IsTerminal, stderr};
use std::thread;
use std::time::Duration;

use oparg_runtime::internal::{CompileProgress, compile_progress};

use crate::output::report;

const TICK: Duration = Duration::from_millis(100);
/// The most characters that are shown of a kernel's name and template arguments.
const NAME_WIDTH: usize = 60;

/// Watches from a thread of its own, until the process ends. Without that thread the command works all the same.
pub(crate) fn watch() {
    // A log needs fewer lines than a person who waits.
    let interval = Duration::from_secs(if stderr().is_terminal() { 2 } else { 5 });
    let _ = thread::Builder::new().name("progress".into()).spawn(move || {
        let (mut spent, mut next_report) = (Duration::ZERO, interval);
        loop {
            thread::sleep(TICK);
            let Some(line) = describe(&compile_progress()) else { continue };
            spent += TICK;
            if spent >= next_report {
                report(format_args!("{line}, after {} s", spent.as_secs()));
                next_report += interval;
            }
        }
    });
}

/// `None` if nothing is being compiled.
fn describe(CompileProgress { under_way, ended }: &CompileProgress) -> Option<String> {
    let (oldest, others) = under_way.split_first()?;
    let name = match oldest.char_indices().nth(NAME_WIDTH) {
        Some((end, _)) => format!("{}…", &oldest[..end]),
        None => oldest.clone(),
    };
    let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
    Some(format!("compiling `{name}`{more}: {ended} done"))
}
