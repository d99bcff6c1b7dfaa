//! What a compiled kernel needs of a device. It is read from the binary, so it takes no GPU.

use object::{Object, ObjectSymbol};
use oparg_tensor::Result;

use super::{Binary, code_object, cubin, elf};
use crate::Platform;

/// What a compiled kernel uses. On a host device, all but the limit on threads are 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelInfo {
    /// For each thread. On AMD these are the vector registers.
    pub registers: usize,
    /// The memory that each thread has for what does not fit in registers: spills, and arrays that a variable indexes.
    pub spilled_bytes: usize,
    /// In bytes for each block, without [`Grid::shared_memory`](crate::Grid::shared_memory).
    pub static_shared_memory: usize,
    /// The most threads in a block of this kernel.
    pub max_threads_per_block: usize,
}

impl KernelInfo {
    pub(super) const UNLIMITED: Self =
        Self { registers: 0, spilled_bytes: 0, static_shared_memory: 0, max_threads_per_block: 1024 };
}

pub(crate) fn read(binary: &Binary, platform: Platform) -> Result<KernelInfo> {
    match platform {
        Platform::Amd => code_object::resources(binary),
        Platform::Nvidia => cubin::resources(binary),
        Platform::Host => Ok(KernelInfo::UNLIMITED),
    }
}

/// What a kernel's `__cluster_dims__` asks of a launch.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ClusterRule {
    Any,
    Fixed([u32; 3]),
    MustBeGiven,
}

pub(super) fn cluster_rule(binary: &Binary, platform: Platform) -> Result<ClusterRule> {
    match platform {
        Platform::Amd => Ok(ClusterRule::Any),
        Platform::Nvidia => cubin::cluster_rule(binary),
        Platform::Host => host_cluster_rule(&binary.image),
    }
}

/// `oparg/host/teams.h` leaves a symbol for each `__cluster_dims__` in the source, but not which kernel has it.
fn host_cluster_rule(image: &[u8]) -> Result<ClusterRule> {
    let file = elf(image)?;
    let names = || file.symbols().filter_map(|symbol| symbol.name().ok());
    if !names().any(|name| name.contains("oparg_host_cluster")) {
        return Ok(ClusterRule::Any);
    }
    // The arguments are mangled as in `Lj2ELj1ELj1E`.
    let dims = |arguments: &str| -> Vec<u32> {
        arguments.split('E').filter_map(|argument| argument.strip_prefix("Lj")?.parse().ok()).collect()
    };
    let shapes: Vec<_> = names().filter_map(|name| name.strip_prefix("_Z18oparg_cluster_dimsI")).map(dims).collect();
    Ok(match (shapes.len(), shapes.first().map(Vec::as_slice)) {
        (0, _) => ClusterRule::Any,
        (1, Some(&[x, y, z])) if x != 0 => ClusterRule::Fixed([x, y, z]),
        _ => ClusterRule::MustBeGiven,
    })
}
