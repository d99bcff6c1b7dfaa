//! The GPUs that can be emulated.

use crate::{Error, ErrorKind, Result};

/// An instruction set, with the size of a typical GPU that has it.
#[derive(Debug)]
pub struct Architecture {
    /// Such as `gfx942`.
    pub name: &'static str,
    /// The GPU whose size it takes.
    pub model: &'static str,
    /// The lanes in a wave of a HIP kernel.
    pub wave_size: usize,
    /// How many compute units that GPU has.
    pub compute_units: usize,
    /// The most bytes of shared memory in a workgroup.
    pub shared_memory: usize,
    pub(crate) generation: Generation,
    /// The low byte of a code object's ELF flags.
    pub(crate) machine: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Generation {
    Cdna2,
    Cdna3,
    Cdna4,
    Rdna3,
    Rdna4,
}

impl Generation {
    pub(crate) fn is_rdna(self) -> bool {
        self >= Self::Rdna3
    }
}

static ALL: [Architecture; 5] = [
    Architecture::new("gfx90a", "MI210", Generation::Cdna2, 0x3f, 104),
    Architecture::new("gfx942", "MI300X", Generation::Cdna3, 0x4c, 304),
    Architecture::new("gfx950", "MI355X", Generation::Cdna4, 0x4f, 256),
    Architecture::new("gfx1100", "RX 7900 XTX", Generation::Rdna3, 0x41, 96),
    Architecture::new("gfx1201", "RX 9070 XT", Generation::Rdna4, 0x4e, 64),
];

impl Architecture {
    const fn new(name: &'static str, model: &'static str, generation: Generation, machine: u8, units: usize) -> Self {
        let wave_size = if matches!(generation, Generation::Rdna3 | Generation::Rdna4) { 32 } else { 64 };
        let shared_memory = if matches!(generation, Generation::Cdna4) { 160 << 10 } else { 64 << 10 };
        Self { name, model, wave_size, compute_units: units, shared_memory, generation, machine }
    }

    /// The one with this name. The error lists them all.
    pub fn named(name: &str) -> Result<&'static Self> {
        ALL.iter().find(|architecture| architecture.name == name).ok_or_else(|| {
            let known: Vec<_> = ALL.iter().map(|architecture| architecture.name).collect();
            Error::new(ErrorKind::Unavailable, format!("the emulator knows {}, and not {name:?}", known.join(", ")))
        })
    }
}
