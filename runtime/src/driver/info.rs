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
