//! The device that a bundle is made on: it has an architecture's properties, and runs nothing.

use std::sync::Arc;

use oparg_core::{OpArgContext, op_input};
use oparg_tensor::{Error, ErrorKind, Result, Tensor};

use super::KeyedPlan;
use super::tuning::Request;
use crate::Instance;
use crate::call::key::Key;
use crate::compile::Compiler;
use crate::compile::report::Report;
use crate::driver::{Opened, base_architecture, null};
use crate::planner::COPY;
use crate::planner::choices::Choices;
use crate::winners::{settings, shared};
use crate::{Bundle, Device, DeviceInfo, OwnedOp, Platform};

/// Names, the most multiprocessors of any product, and the KiB of shared memory in a block.
const ARCHITECTURES: &[(&[&str], usize, usize)] = &[
    (&["gfx908", "gfx90a", "gfx900", "gfx906"], 128, 64),
    (&["gfx942"], 304, 64),
    (&["gfx950"], 256, 160),
    (&["gfx1010", "gfx1011", "gfx1012", "gfx1030", "gfx1031", "gfx1032"], 80, 64),
    (&["gfx1033", "gfx1034", "gfx1035", "gfx1036"], 16, 64),
    (&["gfx1100", "gfx1101", "gfx1102", "gfx1103"], 96, 64),
    (&["gfx1150", "gfx1151", "gfx1152", "gfx1153"], 40, 64),
    (&["gfx1200", "gfx1201"], 64, 64),
    (&["sm_70", "sm_72"], 84, 96),
    (&["sm_75"], 72, 64),
    (&["sm_80", "sm_87"], 128, 163),
    (&["sm_86"], 84, 99),
    (&["sm_89"], 144, 99),
    (&["sm_90"], 144, 227),
    (&["sm_100", "sm_103", "sm_110"], 160, 227),
    (&["sm_120", "sm_121"], 192, 99),
];

impl Bundle {
    /// Adds every kernel that the calls made by `calls` may need on any GPU of an architecture, such
    /// as `gfx942` or `sm_90`. The device that it is lent plans and compiles but runs nothing: its
    /// tensors take no memory, and read as zeros. After an error the bundle is unchanged.
    ///
    /// The winners of [tuning](crate::Tuning) that this process has for the architecture go in too, with their kernels.
    pub fn add(&mut self, architecture: &str, calls: impl FnOnce(&Device) -> Result<()>) -> Result<()> {
        let device = open(architecture)?;
        settings::get()?.load(false)?;
        calls(&device)?;
        self.winners.replace_with(&shared::all().of_architecture(&device.info().architecture));
        self.entries.extend(device.0.compiler.take_collected());
        Ok(())
    }
}

/// Compiles one kernel for an architecture, with no GPU.
pub fn compile_report(instance: &Instance, architecture: &str, with_assembly: bool) -> Result<Report> {
    let device = open(architecture)?;
    let report = device.0.compiler.report(instance, device.info(), with_assembly);
    report.map_err(|error| error.context(format_args!("kernel `{instance}`")))
}

/// A new device each time, so that no plan cache has seen it.
fn open(architecture: &str) -> Result<Device> {
    let architecture = base_architecture(architecture);
    let &(_, most, shared) =
        ARCHITECTURES.iter().find(|(names, ..)| names.contains(&architecture)).ok_or_else(|| {
            let names: Vec<_> = ARCHITECTURES.iter().flat_map(|&(names, ..)| names).copied().collect();
            Error::invalid(format!("the architecture must be one of {}, found {architecture:?}", names.join(", ")))
        })?;
    let (mut info, target) = null::describe(Some(architecture));
    info.max_shared_memory = shared << 10;
    if info.platform == Platform::Amd {
        info.max_block = [1024; 3];
    }
    let compiler = Arc::new(Compiler::collecting(target.clone(), info.warp_size));
    let with = |multiprocessors, smaller| {
        let opened = Opened {
            info: DeviceInfo { multiprocessors, ..info.clone() },
            driver: null::driver(&info)?,
            target: target.clone(),
            toolkit: None,
        };
        Ok(Device::from_opened(format!("offline:{architecture}"), opened, compiler.clone(), smaller))
    };
    // Products and their partitions differ in their multiprocessors, and planners choose variants by that number.
    with(most, (1..most).map(|count| with(count, Vec::new())).collect::<Result<_>>()?)
}

/// Compiles what a real device might need for this call beyond the kernels of `plan`.
#[cold]
pub(crate) fn plan_alternatives(plan: &KeyedPlan, owned: Option<&OwnedOp>, context: &OpArgContext<'_>) -> Result<()> {
    let device = plan.key.device;
    for &smaller in &device.0.smaller {
        match KeyedPlan::new(Key { device: smaller, ..plan.key.clone() }, owned, context, &mut Choices::default()) {
            Err(error) if error.kind() == ErrorKind::Compile => return Err(error),
            // A call that is refused there needs no kernels there.
            _ => {}
        }
    }
    for (tuned, labels) in shared::all().of_architecture(&device.info().architecture).devices() {
        let alike = device.0.smaller.iter().find(|own| own.info().multiprocessors == tuned.multiprocessors);
        let key = &Key { device: *alike.unwrap_or(&device), ..plan.key.clone() };
        // What does not plan with winners is planned without them, which the loop above has done.
        drop(Request { key, owned, context }.plan_by(Some(labels.clone()), false));
    }
    // The one-call form copies the filled part of such an output. These lengths give each kind of copy.
    for output in &plan.dynamic_outputs {
        let largest = Tensor::without_storage(*plan.geometry(output.slot));
        for (axis, &dim) in largest.dims().iter().enumerate() {
            for length in [1, 2, 3, 4, 8, 16, dim] {
                COPY.get_workspace_size(&device, op_input!(largest.narrow(axis, 0, length.min(dim))?))?;
            }
        }
    }
    Ok(())
}
