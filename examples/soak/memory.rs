//! Samples of memory in use, and whether they stay flat.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::c_int;
use std::fs;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use libloading::Library;
use oparg::{Device, MemoryStats, Platform};

use crate::Result;

const MIB: f64 = (1 << 20) as f64;
/// Drivers and the C library take memory in pieces of some MiB.
const ALLOWED_GROWTH_MIB: f64 = 16.0;

struct Gauge {
    name: &'static str,
    read: Box<dyn Fn() -> Result<usize>>,
    samples: Vec<usize>,
}

pub(crate) struct Gauges(Vec<Gauge>);

/// Counts Rust's live bytes, which tells a leak of oparg's from the caches of the driver and its libraries.
struct CountedHeap(AtomicUsize);

#[global_allocator]
static HEAP: CountedHeap = CountedHeap(AtomicUsize::new(0));

// SAFETY: it only forwards to the system's allocator.
unsafe impl GlobalAlloc for CountedHeap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.0.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        self.0.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn resident_bytes() -> Result<usize> {
    let status = fs::read_to_string("/proc/self/status")?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next());
    Ok(kib.ok_or("/proc/self/status has no VmRSS")?.parse::<usize>()? << 10)
}

/// What the driver says is in use, by any process, beside what the allocator holds.
fn driver_gauge(device: Device, file: &str, function: &'static str) -> Result<impl Fn() -> Result<usize> + use<>> {
    let maps = fs::read_to_string("/proc/self/maps")?;
    let path = maps.lines().filter_map(|line| line.get(line.find('/')?..)).find(|path| path.contains(file));
    // SAFETY: the library is already loaded.
    let library = unsafe { Library::new(path.ok_or(format!("{file} is not loaded"))?) }?;
    Ok(move || {
        // SAFETY: both vendors' functions have this type.
        let query = unsafe { library.get::<extern "C" fn(&mut usize, &mut usize) -> c_int>(function) }?;
        let mut free = 0;
        let mut total = 0;
        let MemoryStats { in_use, cached, .. } = device.memory_stats();
        match device.enter(|| Ok(query(&mut free, &mut total)))? {
            0 => Ok((total - free).saturating_sub(in_use + cached)),
            status => Err(format!("{function} gave the error {status}").into()),
        }
    })
}

fn median_mib(samples: &[usize]) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_unstable();
    sorted[sorted.len() / 2] as f64 / MIB
}

impl Gauges {
    pub(crate) fn new(device: Device) -> Result<Self> {
        let gauge = |name, read| Gauge { name, read, samples: Vec::new() };
        let mut gauges = vec![
            gauge("host, resident", Box::new(resident_bytes)),
            gauge("host, Rust's heap", Box::new(|| Ok(HEAP.0.load(Relaxed)))),
            gauge("allocator, in use", Box::new(move || Ok(device.memory_stats().in_use))),
            gauge("allocator, cached", Box::new(move || Ok(device.memory_stats().cached))),
        ];
        let driver = match device.info().platform {
            Platform::Amd => Some(driver_gauge(device, "/libamdhip64.so", "hipMemGetInfo")?),
            Platform::Nvidia => Some(driver_gauge(device, "/libcuda.so", "cuMemGetInfo_v2")?),
            _ => None,
        };
        gauges.extend(driver.map(|read| gauge("driver, all the rest", Box::new(read))));
        Ok(Self(gauges))
    }

    pub(crate) fn sample(&mut self) -> Result<()> {
        self.0.iter_mut().try_for_each(|gauge| (gauge.read)().map(|bytes| gauge.samples.push(bytes)))
    }

    /// Prints the median of each sixth of the samples, and compares the last with the first.
    pub(crate) fn judge(&self) -> Result<()> {
        let mut growing: Vec<&str> = Vec::new();
        for Gauge { name, samples, .. } in &self.0 {
            let medians: Vec<_> = samples.chunks(samples.len().div_ceil(6)).map(median_mib).collect();
            let growth = medians[medians.len() - 1] - medians[0];
            println!("{name:<22} {medians:.1?} MiB: {growth:+.1}");
            growing.extend((growth > ALLOWED_GROWTH_MIB).then_some(*name));
        }
        if growing.is_empty() { Ok(()) } else { Err(format!("{growing:?} did not stay flat").into()) }
    }
}
