//! What a driver says of its device.

/// Who compiles and runs a device's kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Platform {
    /// HIP and hiprtc.
    Amd,
    /// The CUDA driver and NVRTC.
    Nvidia,
    /// The CPU and the system C++ compiler.
    Host,
}

/// What a device is, and its limits.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The product's name.
    pub model: String,
    /// Who compiles and runs its kernels.
    pub platform: Platform,
    /// Such as `gfx942`, `sm_90` or `x86_64`.
    pub architecture: String,
    /// 32 or 64 on a GPU. On `host` it is 1, and blocks of one thread are fastest.
    pub warp_size: usize,
    /// Compute units, multiprocessors or cores.
    pub multiprocessors: usize,
    /// The most threads in a block.
    pub max_threads_per_block: usize,
    /// The most bytes of shared memory in a block.
    pub max_shared_memory: usize,
    /// The most threads along each axis of a block.
    pub max_block: [usize; 3],
    /// The most blocks along each axis of a grid.
    pub max_grid: [usize; 3],
    /// In bytes.
    pub total_memory: usize,
    /// The most blocks in a cluster; 1 where there are no clusters.
    pub max_cluster_blocks: usize,
    pub(crate) launches_cooperatively: bool,
}

/// What only some devices can do: see [`DeviceInfo::supports`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Capability {
    /// [`Grid::cooperative`](crate::Grid::cooperative), and so barriers across the grid.
    CooperativeLaunch,
    /// [`Grid::cluster`](crate::Grid::cluster) and `__cluster_dims__`.
    Clusters,
    /// [`TensorMap`](crate::TensorMap), for NVIDIA's `cp.async.bulk.tensor`.
    TensorMaps,
    /// NVIDIA's `cp.async`.
    AsyncCopy,
    /// NVIDIA's `mma.sync` on 16 × 8 × 16 tiles of f16 and bf16.
    WarpMma,
    /// NVIDIA's `wgmma`.
    WarpgroupMma,
    /// The matrix instructions of AMD's CDNA.
    Mfma,
    /// The matrix instructions of AMD's RDNA.
    Wmma,
}

impl DeviceInfo {
    /// Whether its kernels and launches can use this.
    pub fn supports(&self, capability: Capability) -> bool {
        let nvidia = nvidia_number(&self.architecture).unwrap_or(0);
        let is_amd = |families: &[&str]| families.iter().any(|family| self.architecture.starts_with(family));
        match capability {
            Capability::CooperativeLaunch => self.launches_cooperatively,
            Capability::Clusters => self.max_cluster_blocks > 1,
            Capability::TensorMaps => nvidia >= 90,
            Capability::AsyncCopy | Capability::WarpMma => nvidia >= 80,
            Capability::WarpgroupMma => nvidia == 90,
            Capability::Mfma => is_amd(&["gfx908", "gfx90a", "gfx94", "gfx95"]),
            Capability::Wmma => is_amd(&["gfx11", "gfx12"]),
        }
    }
}

/// 90 for `sm_90` and for `sm_90a`.
fn nvidia_number(architecture: &str) -> Option<u32> {
    let name = architecture.strip_prefix("sm_")?;
    name.strip_suffix(['a', 'f']).unwrap_or(name).parse().ok()
}

/// The architecture of the devices that a target is for: `sm_90` for `sm_90a`.
pub(crate) fn base_architecture(target: &str) -> &str {
    if nvidia_number(target).is_some() { target.trim_end_matches(['a', 'f']) } else { target }
}

/// The most blocks in a cluster of a GPU. More than 8 take a kernel's opt-in, which a launch gives.
pub(super) fn max_cluster_blocks(architecture: &str) -> usize {
    match nvidia_number(architecture) {
        Some(90..110) => 16,
        Some(110..) => 8,
        _ => 1,
    }
}

/// What a device's kernels must be compiled for.
#[derive(Clone)]
pub(crate) enum Target {
    Host,
    /// An architecture with its features.
    Amd(String),
    /// `cuda_major` is the newest CUDA whose binaries the driver can load.
    Nvidia {
        architecture: String,
        cuda_major: u32,
    },
}

impl Target {
    /// A binary is built for one architecture anyway, so from sm_90 on it gets that one's own instructions too.
    pub(crate) fn nvidia(architecture: &str, cuda_major: u32) -> Self {
        let suffix = if nvidia_number(architecture) >= Some(90) { "a" } else { "" };
        Self::Nvidia { architecture: format!("{}{suffix}", base_architecture(architecture)), cuda_major }
    }
}
