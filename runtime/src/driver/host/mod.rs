//! The host device: the same kernels, built as shared libraries and run at once on the CPU.

mod fibers;
mod module;
pub(crate) mod pool;
pub(crate) mod races;
pub(crate) mod sanitizer;
mod teams;

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};
use std::sync::{Mutex, MutexGuard};
use std::time::Instant;

use oparg_tensor::{Error, ErrorKind, Result};

use self::module::Module;
use super::{Binary, Direction, Driver, Handle, Launch, Loaded, Opened, Target, Team};
use crate::{DeviceInfo, Platform, lock};

/// The most shared memory that any host device offers.
pub(crate) const MAX_SHARED: usize = 227 << 10;
/// Each block of a cooperative launch takes an OS thread.
const MAX_RESIDENT_BLOCKS: usize = 256;
const ALIGNMENT: usize = 256;

pub(crate) fn open(warp_size: usize) -> Result<Opened> {
    pool::start()?;
    Ok(Opened { info: info(warp_size), driver: Box::new(Host::default()), target: Target::Host, toolkit: None })
}

/// With warps, the limits are those of an H100 (32) or an MI210 (64), so that planners take the same paths.
pub(super) fn info(warp_size: usize) -> DeviceInfo {
    let (model, multiprocessors, max_shared_memory) = match warp_size {
        1 => ("CPU".into(), pool::threads(), MAX_SHARED),
        32 => ("CPU, as a GPU with warps of 32".into(), 132, MAX_SHARED),
        _ => (format!("CPU, as a GPU with warps of {warp_size}"), 104, 64 << 10),
    };
    DeviceInfo {
        model,
        platform: Platform::Host,
        architecture: std::env::consts::ARCH.into(),
        warp_size,
        multiprocessors,
        max_threads_per_block: 1024,
        max_shared_memory,
        max_block: [1024, 1024, 64],
        max_grid: [i32::MAX as usize, 65535, 65535],
        total_memory: physical_memory().unwrap_or(4 << 30),
        max_cluster_blocks: if warp_size == 64 { 1 } else { 8 },
        launches_cooperatively: true,
    }
}

fn physical_memory() -> Option<usize> {
    let report = std::fs::read_to_string("/proc/meminfo").ok()?;
    report.strip_prefix("MemTotal:")?.split_whitespace().next()?.parse::<usize>().ok()?.checked_mul(1024)
}

#[derive(Default)]
struct Host {
    /// Held by whatever touches tensors, so that safe code cannot cause a data race.
    running: Mutex<()>,
}

thread_local! {
    static HOLDS_LOCK: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is within [`Driver::enter`] of a host device.
pub(crate) fn is_entered() -> bool {
    HOLDS_LOCK.get()
}

struct Running<'h>(#[expect(dead_code, reason = "it is held for its drop")] MutexGuard<'h, ()>);

impl Host {
    fn lock(&self) -> Result<Running<'_>> {
        if HOLDS_LOCK.replace(true) {
            return Err(Error::invalid("a host device cannot be used inside `Device::enter` or a library call"));
        }
        Ok(Running(lock(&self.running)))
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        HOLDS_LOCK.set(false);
    }
}

type Timestamp = Mutex<Instant>;

fn timestamp<'e>(event: Handle) -> &'e Timestamp {
    // SAFETY: a live event handle is the box that `create_event` made.
    unsafe { &*with_exposed_provenance(event.0) }
}

impl Driver for Host {
    fn allocate(&self, bytes: usize) -> Result<u64> {
        // Bytes that Rust regards as uninitialised could not be read back at all. Asking for the C
        // library's own alignment lets large blocks come as untouched zero pages.
        let layout = Layout::from_size_align(bytes.saturating_add(ALIGNMENT), 16);
        // SAFETY: the size is not zero.
        let block = layout.map_or(std::ptr::null_mut(), |layout| unsafe { alloc::alloc_zeroed(layout) });
        if block.is_null() {
            return Err(Error::new(ErrorKind::OutOfMemory, "the host is out of memory"));
        }
        let padding = ALIGNMENT - block.addr() % ALIGNMENT;
        // SAFETY: the padding is 16 to `ALIGNMENT` bytes, so the word before its end is in the block.
        unsafe { block.add(padding).cast::<usize>().sub(1).write(padding) };
        let address = (block.expose_provenance() + padding) as u64;
        sanitizer::limit(address - padding as u64, 0, padding);
        sanitizer::limit(address + bytes as u64, 0, ALIGNMENT - padding);
        Ok(address)
    }

    unsafe fn free(&self, address: u64, bytes: usize) {
        let start = with_exposed_provenance_mut::<u8>(address as usize);
        sanitizer::limit(address - size_of::<usize>() as u64, size_of::<usize>(), size_of::<usize>());
        // SAFETY: this undoes `allocate`, with the padding that it stored and the same layout.
        unsafe {
            let block = start.sub(start.cast::<usize>().sub(1).read());
            alloc::dealloc(block, Layout::from_size_align_unchecked(bytes + ALIGNMENT, 16));
        }
    }

    fn mark_usable(&self, address: u64, usable: usize, size: usize) {
        sanitizer::limit(address, usable, size);
    }

    fn allocate_mapped(&self, bytes: usize) -> Result<u64> {
        self.allocate(bytes)
    }

    unsafe fn copy(&self, to: u64, from: u64, bytes: usize, _: Direction, _: Handle) -> Result<()> {
        let _running = self.lock()?;
        // SAFETY: the caller vouches for both ranges.
        unsafe {
            with_exposed_provenance_mut::<u8>(to as usize).copy_from(with_exposed_provenance(from as usize), bytes)
        };
        Ok(())
    }

    unsafe fn zero(&self, address: u64, bytes: usize, _: Handle) -> Result<()> {
        let _running = self.lock()?;
        // SAFETY: the caller vouches for the range.
        unsafe { with_exposed_provenance_mut::<u8>(address as usize).write_bytes(0, bytes) };
        Ok(())
    }

    fn create_stream(&self) -> Result<Handle> {
        Ok(Handle(0))
    }

    fn destroy_stream(&self, _: Handle) {}

    fn synchronize(&self, _: Handle) -> Result<()> {
        Ok(())
    }

    fn is_capturing(&self, _: Handle) -> Result<bool> {
        Ok(false)
    }

    fn create_event(&self, _: bool) -> Result<Handle> {
        Ok(Handle(Box::into_raw(Box::new(Timestamp::new(Instant::now()))).expose_provenance()))
    }

    fn destroy_event(&self, event: Handle) {
        // SAFETY: the handle is the box that `create_event` made, and this is its last use.
        drop(unsafe { Box::from_raw(with_exposed_provenance_mut::<Timestamp>(event.0)) });
    }

    fn record_event(&self, event: Handle, _: Handle) -> Result<()> {
        *lock(timestamp(event)) = Instant::now();
        Ok(())
    }

    fn is_reached(&self, _: Handle) -> Result<bool> {
        Ok(true)
    }

    fn synchronize_event(&self, _: Handle) -> Result<()> {
        Ok(())
    }

    fn wait_for_event(&self, _: Handle, _: Handle) -> Result<()> {
        Ok(())
    }

    fn milliseconds_between(&self, start: Handle, end: Handle) -> Result<f32> {
        let [start, end] = [start, end].map(|event| *lock(timestamp(event)));
        Ok(end.duration_since(start).as_secs_f32() * 1e3)
    }

    fn load(&self, binary: &Binary) -> Result<Loaded> {
        let module = Handle(Box::into_raw(Box::new(Module::load(&binary.image)?)).expose_provenance());
        Ok(Loaded { handle: module, module, binary: binary.clone(), max_threads: 1024, static_shared: 0 })
    }

    unsafe fn unload(&self, kernel: &Loaded) {
        // SAFETY: the handle is the box that `load` made, and this is its last use.
        drop(unsafe { Box::from_raw(with_exposed_provenance_mut::<Module>(kernel.module.0)) });
    }

    unsafe fn launch(&self, launch: &Launch, parameters: &[u8], _: Handle) -> Result<()> {
        let _running = self.lock()?;
        // SAFETY: the handle is the module that `load` made.
        let module = unsafe { &*with_exposed_provenance::<Module>(launch.function.0) };
        // SAFETY: the caller's promise.
        unsafe { module.run(launch, parameters) }.inspect(|()| module.report_race(launch.function))
    }

    unsafe fn launch_team(&self, launch: &Launch, team: Team, parameters: &[u8], _: &[usize], _: Handle) -> Result<()> {
        let _running = self.lock()?;
        // SAFETY: the handle is the module that `load` made.
        let module = unsafe { &*with_exposed_provenance::<Module>(launch.function.0) };
        // SAFETY: the caller's promise.
        unsafe { teams::run(module, launch, team, parameters) }.inspect(|()| module.report_race(launch.function))
    }

    fn resident_blocks(&self, _: &Launch, cluster: Option<[u32; 3]>, multiprocessors: usize) -> Result<usize> {
        let blocks = (MAX_RESIDENT_BLOCKS / multiprocessors).max(1) * multiprocessors;
        Ok(blocks - blocks % cluster.map_or(1, |dims| dims.iter().product::<u32>() as usize))
    }

    fn variable(&self, kernel: &Loaded, symbol: &str) -> Result<u64> {
        // SAFETY: the handle is the module that `load` made.
        unsafe { &*with_exposed_provenance::<Module>(kernel.module.0) }.variable(symbol)
    }

    fn enter(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        let _running = self.lock()?;
        work()
    }
}
