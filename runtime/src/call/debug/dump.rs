//! A safetensors file for each step, with the arguments and temporaries that it reads and writes.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use oparg_tensor::{Error, Result};

use super::Execution;
use crate::TensorFile;
use crate::device::tensor_file::zeroed;
use crate::plan::Place;

pub(super) struct Dumps {
    folder: PathBuf,
    /// The ops whose steps are dumped; all, if there are none.
    ops: Vec<String>,
    executions: AtomicU64,
}

/// The dump of one execution.
pub(super) struct Dump<'d> {
    dumps: &'d Dumps,
    number: u64,
}

/// The dump of one step.
pub(super) struct StepFile {
    path: PathBuf,
    step: usize,
    tensors: TensorFile,
}

/// An earlier run's files would otherwise be replaced, or pass for this run's.
fn first_free_number(folder: &Path) -> u64 {
    let names = fs::read_dir(folder).into_iter().flatten().filter_map(|file| file.ok()?.file_name().into_string().ok());
    let number =
        |name: String| name.strip_suffix(".safetensors")?.split_once('-')?.0.parse::<u64>().ok()?.checked_add(1);
    names.filter_map(number).max().unwrap_or(0)
}

impl Dumps {
    pub(super) fn new(folder: &Path, ops: Option<OsString>) -> Result<Self> {
        // An absolute path outlasts a change of the working folder.
        let folder = (fs::create_dir_all(folder).and_then(|()| folder.canonicalize()))
            .map_err(|error| Error::invalid(format!("OPARG_DUMP: cannot make the folder {folder:?}: {error}")))?;
        let ops = ops.unwrap_or_default();
        let ops = ops.to_string_lossy().split([',', ' ']).filter(|op| !op.is_empty()).map(String::from).collect();
        Ok(Self { executions: AtomicU64::new(first_free_number(&folder)), folder, ops })
    }

    pub(super) fn next_execution(&self) -> Dump<'_> {
        Dump { dumps: self, number: self.executions.fetch_add(1, Ordering::Relaxed) }
    }
}

impl Dump<'_> {
    /// `None` if no op that made the step was asked for.
    pub(super) fn start(&self, execution: &Execution<'_>, step: usize) -> Option<StepFile> {
        let (plan, ops) = (execution.plan, &self.dumps.ops);
        let lineage = plan.lineage(&plan.steps[step]);
        if !ops.is_empty() && !ops.iter().any(|op| lineage.contains(&op.as_str())) {
            return None;
        }
        let plain = |character: char| if character.is_ascii_alphanumeric() { character } else { '_' };
        let op: String = plan.key.op.name.chars().take(64).map(plain).collect();
        let path = self.dumps.folder.join(format!("{:06}-{op}-{step:03}.safetensors", self.number));
        let tensors = TensorFile::with_note("step", plan.step_in_full(step, execution.bindings).to_string());
        Some(StepFile { path, step, tensors })
    }
}

impl StepFile {
    /// Adds the whole of each tensor that the step reads, or of each that it writes. It saves the file both times, so
    /// that a step which never returns leaves its inputs.
    ///
    /// # Safety
    /// As for `KeyedPlan::launch`.
    pub(super) unsafe fn add(&mut self, execution: &Execution<'_>, written: bool) -> Result<()> {
        let Execution { plan, bindings, site, .. } = *execution;
        for operand in plan.operands(&plan.steps[self.step]).filter(|operand| operand.is_written() == written) {
            let Some(geometry) = plan.base_geometry(operand.base) else { continue };
            let address = match operand.base {
                Place::Slot(slot) => bindings.slots[slot as usize].start,
                Place::Temporary(index) => site.workspace + plan.temporaries[index as usize].offset as u64,
                Place::Faults => continue,
            };
            let name = plan.base_name(operand.base).replace('`', "");
            let key = format!("{}.{name}", if written { "out" } else { "in" });
            if self.tensors.keys().any(|known| known == key) {
                continue;
            }
            let mut span = zeroed(geometry.dtype().bytes(geometry.span()))?;
            // SAFETY: the range is the argument's or the temporary's own.
            unsafe { execution.read(address, &mut span) }?;
            self.tensors.insert_span(&key, &geometry, span)?;
        }
        fs::write(&self.path, self.tensors.to_bytes()?)
            .map_err(|error| Error::invalid(format!("OPARG_DUMP: cannot write {:?}: {error}", self.path)))
    }
}
