//! Whether a graph fits in memory, by arithmetic. Linux grants far more than it has, and kills a process that uses it.

use std::fs;
use std::path::Path;

use oparg::graph::{GraphOp, Port};
use oparg::{Device, Error, ErrorKind, Platform, Result};

/// The bytes that a graph takes, apart from its workspace.
pub(crate) struct Demand<'o> {
    tensors: u128,
    /// The most that is in host memory at once, on the way to or from the device.
    staging: u128,
    largest: Option<&'o Port>,
}

fn span(port: &Port) -> u128 {
    port.geometry.dtype().bytes(port.geometry.span()) as u128
}

impl<'o> Demand<'o> {
    pub(crate) fn new(op: &'o GraphOp, inputs: Option<&Path>, reads_outputs: bool) -> Self {
        let widest = |ports: &[Port]| ports.iter().map(span).max().unwrap_or(0);
        let file = inputs.and_then(|path| fs::metadata(path).ok()).map_or(0, |file| file.len());
        // An element may take a whole byte in a file.
        let stored = |port: &Port| (port.geometry.dtype().bytes(1) * port.geometry.len()) as u128;
        let stored: u128 = op.outputs().iter().map(stored).sum();
        let reading = if reads_outputs { stored + stored.max(widest(op.outputs())) } else { 0 };
        let ports = || op.inputs().iter().chain(op.outputs());
        Self {
            tensors: ports().map(span).sum(),
            staging: reading.max(u128::from(file) + widest(op.inputs())),
            largest: ports().max_by_key(|port| span(port)),
        }
    }

    pub(crate) fn check(&self, device: &Device, workspace: usize) -> Result<()> {
        let on_device = self.tensors + workspace as u128;
        if device.info().platform != Platform::Host {
            self.fits(device.name(), on_device, device.info().total_memory as u128, workspace)?;
        }
        let on_host = self.staging + if device.info().platform == Platform::Host { on_device } else { 0 };
        available_on_host().map_or(Ok(()), |available| self.fits("the host", on_host, available, workspace))
    }

    fn fits(&self, place: &str, needed: u128, available: u128, workspace: usize) -> Result<()> {
        if needed <= available {
            return Ok(());
        }
        let culprit = match self.largest.filter(|port| span(port) > workspace as u128) {
            Some(port) => format!("its largest tensor, {:?} ({}), takes {}", port.key, port.geometry, size(span(port))),
            None => format!("its workspace takes {}", size(workspace as u128)),
        };
        let needed = size(needed);
        let available = size(available);
        let message = format!("the graph is too large: it needs {needed} of memory on {place}, which has {available}");
        Err(Error::new(ErrorKind::OutOfMemory, format!("{message}; {culprit}")))
    }
}

/// What the machine has free, within any limit of this process's control groups.
fn available_on_host() -> Option<u128> {
    let read = |path: &Path| fs::read_to_string(path).unwrap_or_default();
    let report = read("/proc/meminfo".as_ref());
    let free = report.split_once("MemAvailable:").and_then(|(_, rest)| rest.split_whitespace().next()?.parse().ok());
    let groups = read("/proc/self/cgroup".as_ref());
    let own = Path::new(groups.lines().find_map(|line| line.strip_prefix("0::/")).unwrap_or_default());
    let limits = own.ancestors().map(|group| group.join("memory.max")).chain(["memory/memory.limit_in_bytes".into()]);
    let limits = limits.filter_map(|file| read(&Path::new("/sys/fs/cgroup").join(file)).trim().parse().ok());
    limits.chain(free.map(|kibibytes: u128| kibibytes << 10)).min()
}

/// Such as `12 B` or `1.5 GiB`.
pub(crate) fn size(bytes: u128) -> String {
    const UNITS: [&str; 7] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    let power = (bytes.max(1).ilog2() as usize / 10).min(UNITS.len() - 1);
    format!("{:.*} {}", power.min(1), bytes as f64 / (1u64 << (10 * power)) as f64, UNITS[power])
}
