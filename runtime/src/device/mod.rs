//! Devices by name, with their streams, events and memory.

pub(crate) mod batch;
mod choice;
pub(crate) mod communicator;
pub(crate) mod event;
pub mod inventory;
pub(crate) mod lent;
mod libraries;
mod measuring;
pub(crate) mod memory;
pub(crate) mod stream;
pub(crate) mod tensor_file;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};

use oparg_tensor::internal::Storage;
use oparg_tensor::{Error, ErrorKind, Result};

use self::memory::allocator::Allocator;
use self::memory::progress::Progress;
use crate::compile::disassembly::find_comgr;
use crate::compile::{Compiler, Destination};
use crate::driver::library::Toolkit;
use crate::driver::{self, Driver, Loaded, Opened};
use crate::{DeviceInfo, Stream, environment, lock};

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
    /// For the runs of tuning.
    pub tuning: OnceLock<Stream>,
    /// The storage of every tensor from [`Device::wrap_untracked`].
    pub address_space: OnceLock<Storage>,
}

impl Destination for State {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn driver(&self) -> &dyn Driver {
        self.driver.as_ref()
    }

    fn unload_when_idle(&'static self, kernel: Loaded) {
        self.allocator.drop_when_idle(self, Box::new(RetiredKernel(kernel, self)), u64::MAX);
    }
}

/// A kernel that no plan has any more. Dropping it unloads it.
struct RetiredKernel(Loaded, &'static State);

impl Drop for RetiredKernel {
    fn drop(&mut self) {
        // SAFETY: no plan can launch it, and the allocator drops it only when the streams have passed.
        unsafe { self.1.driver.unload(&self.0) };
    }
}

/// A GPU, or the CPU standing in for one. Handles of the same name are the same device.
#[derive(Clone, Copy)]
pub struct Device(pub(crate) &'static State);

impl Device {
    /// Opens `hip:N`, `cuda:N`, `host`, `host-warp32`, `host-warp64`, an emulated AMD GPU such as `emulated:gfx942`,
    /// or `auto`: the first GPU, or else `host`.
    pub fn new(name: &str) -> Result<Self> {
        static OPEN: Mutex<Vec<Device>> = Mutex::new(Vec::new());
        if name == "auto" {
            return choice::auto();
        }
        let mut open = lock(&OPEN);
        if let Some(&device) = open.iter().find(|device| device.name() == name) {
            return Ok(device);
        }
        let opened = open_driver(name).map_err(|error| error.context(format_args!("device `{name}`")))?;
        let compiler = Compiler::new(opened.target.clone(), opened.info.warp_size);
        let device = Self::from_opened(name.into(), opened, compiler.into(), Vec::new());
        open.push(device);
        Ok(device)
    }

    pub(crate) fn from_opened(name: String, opened: Opened, compiler: Arc<Compiler>, smaller: Vec<Device>) -> Self {
        let Opened { info, driver, toolkit, .. } = opened;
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
            tuning: OnceLock::new(),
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
        ("emulated", Some(architecture), _) => {
            driver::emulated::open(driver::emulated::architecture(architecture)?, &find_comgr(architecture)?)
        }
        #[cfg(feature = "null-device")]
        ("null", architecture, _) => driver::null::open(architecture),
        _ => Err(Error::new(
            ErrorKind::InvalidArgument,
            "the names are auto, hip:N, cuda:N, host, host-warp32, host-warp64 and those like emulated:gfx942",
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
