//! An AMD GPU whose machine code runs on the CPU. Its memory, streams and events are those of a host device.

mod bounds;

use std::path::Path;
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};
use std::sync::Mutex;

use oparg_emulator::{Architecture, Checks, Emulator, Kernel, Module};
use oparg_tensor::{Error, ErrorKind, Result};

use self::bounds::Allocations;
pub(crate) use self::bounds::Confinement;
use super::host::{self, pool};
use super::{Binary, Direction, Driver, Handle, Launch, Loaded, Opened, Target, Team};
use crate::environment::switch;
use crate::{DeviceInfo, Platform, lock};

/// A cooperative launch keeps all its waves' registers at once, so it gets few blocks.
const RESIDENT_BLOCKS_PER_UNIT: usize = 1;

pub(crate) fn architecture(name: &str) -> Result<&'static Architecture> {
    Architecture::named(name).map_err(|error| Error::invalid(error.to_string()))
}

/// `comgr` is the file of that library.
pub(crate) fn open(architecture: &'static Architecture, comgr: &Path) -> Result<Opened> {
    let emulator = Emulator::new(architecture.name, comgr);
    let emulator = emulator.map_err(|error| Error::new(ErrorKind::Unavailable, error.to_string()))?;
    let Opened { driver: host, info, .. } = host::open(architecture.wave_size)?;
    let info = DeviceInfo {
        model: format!("CPU, emulating an AMD {}", architecture.model),
        platform: Platform::Amd,
        architecture: architecture.name.into(),
        multiprocessors: architecture.compute_units,
        max_shared_memory: architecture.shared_memory,
        max_block: [1024; 3],
        max_cluster_blocks: 1,
        ..info
    };
    // CDNA's features, as its GPUs usually have them.
    let features = if architecture.wave_size == 64 { ":sramecc+:xnack-" } else { "" };
    let checks_shared = switch("OPARG_CHECK_SHARED_MEMORY", true)?;
    let driver = Box::new(Emulated { host, emulator, allocations: Mutex::default(), checks_shared });
    Ok(Opened { info, driver, target: Target::Amd(format!("{}{features}", architecture.name)), toolkit: None })
}

struct Emulated {
    host: Box<dyn Driver>,
    emulator: Emulator,
    allocations: Mutex<Allocations>,
    checks_shared: bool,
}

struct Function {
    module: Module,
    kernel: Kernel,
}

fn function<'f>(handle: Handle) -> &'f Function {
    // SAFETY: a live function handle is the box that `load` made.
    unsafe { &*with_exposed_provenance(handle.0) }
}

impl Emulated {
    /// # Safety
    /// As for [`Driver::launch`].
    unsafe fn run(&self, launch: &Launch, cooperative: bool, parameters: &[u8]) -> Result<()> {
        let (Function { module, kernel }, tensors) = (function(launch.function), bounds::step_tensors());
        let bounds = |address| lock(&self.allocations).around(address, &tensors);
        let checks = Checks { bounds: Some(&bounds), shared: self.checks_shared, threads: pool::threads() };
        let Launch { grid, block, shared: dynamic_shared, .. } = *launch;
        let launch = oparg_emulator::Launch { grid, block, dynamic_shared, cooperative };
        self.host.enter(&mut || {
            // SAFETY: the bounds have only this device's memory, which `enter` keeps others from.
            unsafe { module.launch(kernel, &launch, parameters, &checks) }.map_err(|error| match error.kind() {
                oparg_emulator::ErrorKind::Unavailable => Error::new(ErrorKind::Driver, error.to_string()),
                _ => Error::new(ErrorKind::InvalidLaunch, error.to_string()),
            })
        })
    }
}

impl Driver for Emulated {
    fn allocate(&self, bytes: usize) -> Result<u64> {
        self.host.allocate(bytes).inspect(|&address| lock(&self.allocations).set(address, bytes))
    }

    unsafe fn free(&self, address: u64, bytes: usize) {
        lock(&self.allocations).set(address, 0);
        // SAFETY: the caller's promise.
        unsafe { self.host.free(address, bytes) }
    }

    fn mark_usable(&self, address: u64, usable: usize, _: usize) {
        lock(&self.allocations).set(address, usable);
    }

    fn allocate_mapped(&self, bytes: usize) -> Result<u64> {
        self.allocate(bytes)
    }

    unsafe fn copy(&self, to: u64, from: u64, bytes: usize, direction: Direction, stream: Handle) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.host.copy(to, from, bytes, direction, stream) }
    }

    unsafe fn zero(&self, address: u64, bytes: usize, stream: Handle) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.host.zero(address, bytes, stream) }
    }

    fn create_stream(&self) -> Result<Handle> {
        self.host.create_stream()
    }

    fn destroy_stream(&self, stream: Handle) {
        self.host.destroy_stream(stream);
    }

    fn synchronize(&self, stream: Handle) -> Result<()> {
        self.host.synchronize(stream)
    }

    fn is_capturing(&self, stream: Handle) -> Result<bool> {
        self.host.is_capturing(stream)
    }

    fn create_event(&self, timed: bool) -> Result<Handle> {
        self.host.create_event(timed)
    }

    fn destroy_event(&self, event: Handle) {
        self.host.destroy_event(event);
    }

    fn record_event(&self, event: Handle, stream: Handle) -> Result<()> {
        self.host.record_event(event, stream)
    }

    fn is_reached(&self, event: Handle) -> Result<bool> {
        self.host.is_reached(event)
    }

    fn synchronize_event(&self, event: Handle) -> Result<()> {
        self.host.synchronize_event(event)
    }

    fn wait_for_event(&self, stream: Handle, event: Handle) -> Result<()> {
        self.host.wait_for_event(stream, event)
    }

    fn milliseconds_between(&self, start: Handle, end: Handle) -> Result<f32> {
        self.host.milliseconds_between(start, end)
    }

    fn load(&self, binary: &Binary) -> Result<Loaded> {
        let failure = |error: oparg_emulator::Error| Error::new(ErrorKind::Driver, error.to_string());
        let module = self.emulator.load(&binary.image).map_err(failure)?;
        let kernel = module.kernel(&binary.symbol).map_err(failure)?.clone();
        let (max_threads, static_shared) = (kernel.max_threads as usize, kernel.shared_size as usize);
        let handle = Handle(Box::into_raw(Box::new(Function { module, kernel })).expose_provenance());
        Ok(Loaded { handle, module: handle, binary: binary.clone(), max_threads, static_shared })
    }

    unsafe fn unload(&self, kernel: &Loaded) {
        // SAFETY: the handle is the box that `load` made, and this is its last use.
        drop(unsafe { Box::from_raw(with_exposed_provenance_mut::<Function>(kernel.module.0)) });
    }

    unsafe fn launch(&self, launch: &Launch, parameters: &[u8], _: Handle) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.run(launch, false, parameters) }
    }

    unsafe fn launch_team(&self, launch: &Launch, team: Team, parameters: &[u8], _: &[usize], _: Handle) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.run(launch, team.cooperative, parameters) }
    }

    fn resident_blocks(&self, _: &Launch, _: Option<[u32; 3]>, multiprocessors: usize) -> Result<usize> {
        Ok(RESIDENT_BLOCKS_PER_UNIT * multiprocessors)
    }

    fn variable(&self, kernel: &Loaded, symbol: &str) -> Result<u64> {
        let found = function(kernel.module).module.symbols().iter().find(|own| own.name == symbol && own.is_exported);
        let found =
            found.ok_or_else(|| Error::new(ErrorKind::Driver, format!("the binary does not export {symbol}")))?;
        Ok(found.address)
    }

    fn enter(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        self.host.enter(work)
    }

    fn checks_bounds(&self) -> bool {
        true
    }
}
