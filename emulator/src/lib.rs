//! Runs AMD GPU machine code on the CPU.
//!
//! An [`Emulator`] loads a code object as a [`Module`], which runs its kernels over the memory of this process.
//! comgr turns each instruction into text when a wave first reaches it, and `isa/` turns that text into a closure.
//! Wait counts, hazards, caches and time are not modelled: each instruction ends before the next begins.

mod architecture;
mod code;
mod disassembler;
mod dispatch;
mod error;
mod host_call;
mod isa;
mod launch;
mod loader;
mod memory;
mod printf;
mod syntax;
mod wave;
mod workgroup;

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use crate::architecture::Architecture;
pub use crate::disassembler::Disassembler;
pub use crate::dispatch::{Bounds, Checks, Dispatch};
pub use crate::error::{Error, ErrorKind, Result};
pub use crate::launch::Launch;
pub use crate::loader::{Kernel, Module, Symbol};

/// Loads code objects of one architecture.
#[derive(Clone)]
pub struct Emulator {
    architecture: &'static Architecture,
    disassembler: Arc<Disassembler>,
}

impl Emulator {
    /// `architecture` is a name such as `gfx942`, and `comgr` is the file of that library.
    pub fn new(architecture: &str, comgr: &Path) -> Result<Self> {
        let architecture = Architecture::named(architecture)?;
        Ok(Self { architecture, disassembler: Arc::new(Disassembler::new(architecture.name, comgr)?) })
    }

    /// The GPU that it stands for.
    pub fn architecture(&self) -> &'static Architecture {
        self.architecture
    }

    /// Copies a code object into memory of its own, and relocates it.
    pub fn load(&self, image: &[u8]) -> Result<Module> {
        Module::load(self, image)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
