//! What `oparg compile` shows of a kernel.

use oparg_tensor::Result;

use super::resources::{self, KernelInfo};
use super::toolchain::{self, Output};
use super::unit::Unit;
use super::{Compiler, parameter_bytes, signature};
use crate::{DeviceInfo, Instance};

/// A kernel as it was just compiled.
#[derive(Debug)]
pub struct Report {
    /// The compiler's name and version.
    pub compiler: String,
    /// What the compiler printed.
    pub warnings: String,
    /// Each one's type, as errors name it, and its size in bytes.
    pub parameters: Vec<(String, usize)>,
    /// Its registers, spills and shared memory.
    pub resources: KernelInfo,
    /// Empty unless it was asked for.
    pub assembly: String,
}

impl Compiler {
    /// Compiles afresh, since the cache keeps no warnings.
    pub(crate) fn report(&self, instance: &Instance, device: &DeviceInfo, with_assembly: bool) -> Result<Report> {
        let unit = Unit::new(instance, device.platform, self.warp_size, &instance.kernel.flags_for(device))?;
        let toolchain = self.toolchain(&unit)?;
        let (Output { binary, log, .. }, dialect) = toolchain::compile(toolchain, &unit)?;
        let parameters = signature::read(&binary, device.platform)?;
        parameter_bytes(&parameters)?;
        Ok(Report {
            compiler: toolchain.describe().0,
            warnings: log,
            parameters: parameters.iter().map(|parameter| (parameter.to_string(), parameter.size)).collect(),
            resources: resources::read(&binary, device.platform)?,
            assembly: if with_assembly { toolchain.assembly(&unit, &dialect, &binary)? } else { String::new() },
        })
    }
}
