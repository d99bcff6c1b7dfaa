//! `oparg tune`.

use std::path::PathBuf;

use oparg::{Error, Result, Tuning};
use oparg_runtime::internal::default_tuning_file;

use crate::job::{InputOptions, Job, JobOptions};
use crate::output::{print, report};

pub(crate) fn tune(options: &JobOptions, inputs: &InputOptions, file: Option<PathBuf>) -> Result<()> {
    let job = Job::open(options)?;
    let file = file.map_or_else(default_tuning_file, Ok)?;
    let tuning = Tuning::start(Some(&file))?.on_progress(|text| report(text));
    let loaded = job.load(inputs, false);
    let choices = tuning.finish();

    let (device, model) = (job.device, &job.device.info().model);
    let tables: String = choices.iter().map(|choice| format!("\n{choice}\n")).collect();
    // What was measured before a failure is still worth seeing.
    if loaded.is_ok() || !choices.is_empty() {
        print(&format!("on {device} ({model})\n{tables}\n"))?;
    }
    loaded?;
    let file = file.display();
    match choices.iter().filter(|choice| choice.outcome.is_ok()).count() {
        _ if choices.is_empty() => {
            print(&format!("nothing to tune: the graph has no choice that lacks a winner in {file}\n"))
        }
        0 => Err(Error::invalid("no choice could be tuned")),
        _ => print(&format!("the winners are in {file}; name that file in OPARG_TUNING_FILE to use them\n")),
    }
}
