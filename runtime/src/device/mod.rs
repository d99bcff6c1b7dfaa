//! Devices, by name.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};

use oparg_tensor::internal::Storage;
use oparg_tensor::{Error, ErrorKind, Result};

use crate::compile::Compiler;
use crate::driver::library::Toolkit;
use crate::driver::{self, Driver};
use crate::memory::allocator::Allocator;
use crate::memory::progress::Progress;
use crate::{Stream, environment, lock};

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

/// What a driver gives when it opens a device.
pub(crate) struct Opened {
    pub info: DeviceInfo,
    pub driver: Box<dyn Driver>,
    pub compiler: Arc<Compiler>,
    /// Where its vendor's libraries are, if it is a real GPU.
    pub toolkit: Option<Toolkit>,
}

/// There is one for each name, for the life of the process, so calls count no references to it.
pub(crate) struct State {
    pub name: String,
    pub info: DeviceInfo,
    pub driver: Box<dyn Driver>,
    pub compiler: Arc<Compiler>,
    pub toolkit: Option<Toolkit>,
    /// How each search for an optional library ended, for reports.
    pub searches: Mutex<BTreeMap<String, String>>,
    /// While a bundle is made: this device with each smaller number of multiprocessors.
    pub smaller: Vec<Device>,
    pub progress: Progress,
    pub allocator: Allocator,
    /// For work that the caller waits on: uploads, reads and clears.
    pub transfers: OnceLock<Stream>,
    /// The storage of every tensor from [`Device::wrap_untracked`].
    pub address_space: OnceLock<Storage>,
}

/// A GPU, or the CPU standing in for one. Handles of the same name are the same device.
#[derive(Clone, Copy)]
pub struct Device(pub(crate) &'static State);

impl Device {
    /// Opens `hip:N`, `cuda:N`, `host`, `host-warp32`, `host-warp64`, or `auto`: the first GPU, or else `host`.
    pub fn new(name: &str) -> Result<Self> {
        static OPEN: Mutex<Vec<Device>> = Mutex::new(Vec::new());
        if name == "auto" {
            return Self::new("hip:0").or_else(|_| Self::new("cuda:0")).or_else(|_| Self::new("host"));
        }
        let mut open = lock(&OPEN);
        if let Some(&device) = open.iter().find(|device| device.name() == name) {
            return Ok(device);
        }
        let opened = open_driver(name).map_err(|error| error.context(format_args!("device `{name}`")))?;
        let device = Self::from_opened(name.into(), opened, Vec::new());
        open.push(device);
        Ok(device)
    }

    pub(crate) fn from_opened(name: String, opened: Opened, smaller: Vec<Device>) -> Self {
        let Opened { info, driver, compiler, toolkit } = opened;
        Self(Box::leak(Box::new(State {
            name,
            allocator: Allocator::new(&info),
            info,
            driver,
            compiler,
            toolkit,
            searches: Mutex::default(),
            smaller,
            progress: Progress::default(),
            transfers: OnceLock::new(),
            address_space: OnceLock::new(),
        })))
    }

    /// Opens the device that `OPARG_DEVICE` names, or `auto` if it is not set.
    pub fn from_env() -> Result<Self> {
        match environment::variable("OPARG_DEVICE") {
            Some(name) => Self::new(name.to_string_lossy().trim()).map_err(|error| error.context("OPARG_DEVICE")),
            None => Self::new("auto"),
        }
    }

    /// The name that opens it.
    pub fn name(&self) -> &'static str {
        &self.0.name
    }

    /// What it is, and its limits.
    #[inline]
    pub fn info(&self) -> &'static DeviceInfo {
        &self.0.info
    }

    /// Waits for all work on this device's streams.
    pub fn synchronize(&self) -> Result<()> {
        let finished = self.0.progress.wait(self.driver(), u64::MAX);
        self.0.allocator.drop_owners(self.0);
        finished
    }

    /// Runs `work` with this device current on the thread, as calls to vendor libraries need.
    /// `work` must not read or write tensors through oparg, or execute ops.
    pub fn enter<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let (mut work, mut result) = (Some(work), None);
        self.driver().enter(&mut || {
            result = work.take().map(|work| work()).transpose()?;
            Ok(())
        })?;
        Ok(result.expect("the driver runs the work or fails"))
    }

    #[inline]
    pub(crate) fn driver(&self) -> &'static dyn Driver {
        self.0.driver.as_ref()
    }

    /// What tensors on this device have as their `Binding::device`.
    #[inline]
    pub(crate) fn id(&self) -> usize {
        std::ptr::from_ref(self.0).addr()
    }
}

fn open_driver(name: &str) -> Result<Opened> {
    let (family, detail) = name.split_once(':').map_or((name, None), |(family, detail)| (family, Some(detail)));
    // One spelling for each number, or two names would be two devices.
    let ordinal = detail.and_then(|text| text.parse::<u16>().ok().filter(|number| number.to_string() == text));
    match (family, detail, ordinal) {
        ("hip", _, Some(ordinal)) => driver::open::hip(ordinal.into()),
        ("cuda", _, Some(ordinal)) => driver::open::cuda(ordinal.into()),
        ("host", None, _) => driver::host::open(1),
        ("host-warp32", None, _) => driver::host::open(32),
        ("host-warp64", None, _) => driver::host::open(64),
        #[cfg(feature = "null-device")]
        ("null", architecture, _) => driver::null::open(architecture),
        _ => Err(Error::new(
            ErrorKind::InvalidArgument,
            "the names are auto, hip:N, cuda:N, host, host-warp32 and host-warp64",
        )),
    }
}

impl PartialEq for Device {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl Eq for Device {}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({self})")
    }
}
