//! A code object in memory. Nothing that the file says is trusted.

mod image;
mod kernel;

use std::ops::Range;

use object::read::elf::{ElfFile64, FileHeader};
use object::{LittleEndian, Object, ObjectSymbol, SymbolKind};

use self::image::Image;
pub(crate) use self::kernel::Hidden;
pub use self::kernel::Kernel;
use crate::code::Code;
use crate::{Emulator, Error, ErrorKind, Result};

type File<'f> = ElfFile64<'f, LittleEndian>;

/// A loaded code object, with its own copy of the variables.
pub struct Module {
    image: Image,
    symbols: Vec<Symbol>,
    kernels: Vec<Kernel>,
    pub(crate) code: Code,
}

/// A function, a variable, or a kernel's descriptor, whose name ends in `.kd`.
#[derive(Clone, Debug)]
pub struct Symbol {
    /// As the linker spells it.
    pub name: String,
    /// Where it was loaded.
    pub address: u64,
    /// In bytes.
    pub size: u64,
    /// Whether it is code.
    pub is_function: bool,
    /// Whether a GPU's own loader would find it by name.
    pub is_exported: bool,
}

impl Module {
    pub(crate) fn load(emulator: &Emulator, bytes: &[u8]) -> Result<Self> {
        let file = File::parse(bytes).map_err(Error::damaged)?;
        let header = file.elf_header();
        if header.e_machine(LittleEndian) != object::elf::EM_AMDGPU {
            return Err(Error::new(ErrorKind::BadCode, "the file is not an AMD GPU code object"));
        }
        if header.e_flags(LittleEndian).0 as u8 != emulator.architecture.machine {
            let message = format!("the code object was not built for {}", emulator.architecture.name);
            return Err(Error::new(ErrorKind::BadCode, message));
        }
        let (image, start, code) = Image::load(&file)?;
        let symbols = symbols(&file, image.range());
        let kernels = kernel::read_all(&file, &symbols)?;
        Ok(Self { image, symbols, kernels, code: Code::new(emulator, start, code) })
    }

    /// The addresses that it takes up.
    pub fn range(&self) -> Range<u64> {
        self.image.range()
    }

    /// All that it defines.
    pub fn symbols(&self) -> &[Symbol] {
        &self.symbols
    }

    /// Its kernels.
    pub fn kernels(&self) -> &[Kernel] {
        &self.kernels
    }

    /// The kernel whose function has this symbol.
    pub fn kernel(&self, name: &str) -> Result<&Kernel> {
        let found = self.kernels.iter().find(|kernel| kernel.name == name);
        found.ok_or_else(|| Error::new(ErrorKind::BadCode, format!("the code object has no kernel {name}")))
    }

    /// Each instruction of its functions that the emulator could not run, whether or not a wave would reach it.
    pub fn unknown_instructions(&self) -> Vec<String> {
        let functions = self.symbols.iter().filter(|symbol| symbol.is_function);
        functions.flat_map(|symbol| self.code.unknown_within(symbol.address..symbol.address + symbol.size)).collect()
    }

    /// `address` and the function that holds it, in words.
    pub(crate) fn describe(&self, address: u64) -> String {
        let holds = |symbol: &&Symbol| symbol.is_function && address.wrapping_sub(symbol.address) < symbol.size;
        match self.symbols.iter().find(holds) {
            Some(function) => format!("{}+{:#x}", function.name, address - function.address),
            None => format!("{address:#x}"),
        }
    }
}

/// Those that lie within the image, each once.
fn symbols(file: &File<'_>, image: Range<u64>) -> Vec<Symbol> {
    let defined = file.dynamic_symbols().chain(file.symbols()).filter(|symbol| symbol.section_index().is_some());
    let mut symbols: Vec<_> = defined
        .filter_map(|symbol| {
            let address = image.start.checked_add(symbol.address())?;
            let name = symbol.name().ok().filter(|name| !name.is_empty())?.into();
            let is_function = symbol.kind() == SymbolKind::Text;
            let fits = address.checked_add(symbol.size())? <= image.end;
            fits.then_some(Symbol { name, address, size: symbol.size(), is_function, is_exported: symbol.is_global() })
        })
        .collect();
    symbols.sort_by(|a, b| a.name.cmp(&b.name));
    symbols.dedup_by(|a, b| a.name == b.name && a.address == b.address);
    symbols
}
