//! hipcc or clang, and nvcc: the vendors' compilers, which build whole files.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs};

use object::{Object, ObjectSection, ObjectSymbol, RelocationTarget};
use oparg_tensor::{Error, ErrorKind, Result};
use tempfile::TempDir;

use super::dialect::Dialect;
use super::program::{self, Program, scratch_error};
use super::toolchain::{Output, Toolchain};
use super::unit::{MAIN_FILE, Unit};
use crate::driver::{Binary, Target, elf, library};

const OUTPUT_FILE: &str = "oparg_kernel.out";
const INPUTS_FILE: &str = "oparg_kernel.d";

struct Vendor {
    program: &'static str,
    variable: &'static str,
    toolkit: library::Toolkit,
    /// What to install.
    advice: &'static str,
    /// Ends in the option that takes the architecture.
    flags: &'static str,
    binary_flag: &'static str,
    assembly_flag: &'static str,
    /// The variables that the compiler takes more flags from.
    settings: &'static [&'static str],
}

const AMD: Vendor = Vendor {
    program: "hipcc",
    variable: "OPARG_HIPCC",
    toolkit: library::ROCM,
    advice: "install ROCm's hipcc and HIP headers (the packages hipcc and hip-dev), or set OPARG_HIPCC to a hipcc or \
             to a clang++ that compiles HIP",
    flags: "-x hip -O3 --cuda-device-only --no-gpu-bundle-output --offload-arch=",
    binary_flag: "-c",
    assembly_flag: "-S",
    settings: &["HIPCC_COMPILE_FLAGS_APPEND", "CPATH", "CPLUS_INCLUDE_PATH"],
};

const NVIDIA: Vendor = Vendor {
    program: "nvcc",
    variable: "OPARG_NVCC",
    toolkit: library::CUDA,
    advice: "install the CUDA toolkit, or pip's nvidia-cuda-nvcc, nvidia-cuda-runtime and nvidia-cuda-cccl, or set \
             OPARG_NVCC to an nvcc",
    flags: "-x cu --expt-relaxed-constexpr --extended-lambda --gpu-architecture=",
    binary_flag: "-cubin",
    assembly_flag: "-ptx",
    settings: &["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN", "CPATH", "CPLUS_INCLUDE_PATH"],
};

pub(super) struct Toolkit {
    vendor: &'static Vendor,
    program: Program,
    architecture: String,
    name: String,
    identity: String,
}

impl Vendor {
    /// What the variable names, or else the one that is installed.
    fn command(&self) -> String {
        let named = env::var(self.variable).ok().filter(|text| !text.trim().is_empty());
        named.or_else(|| Some(self.toolkit.program(self.program)?.display().to_string())).unwrap_or(self.program.into())
    }
}

impl Toolkit {
    pub(super) fn find(target: &Target) -> Result<Self> {
        let (vendor, architecture) = match target {
            Target::Amd(architecture) => (&AMD, architecture.clone()),
            Target::Nvidia { architecture, .. } => (&NVIDIA, architecture.clone()),
            Target::Host => {
                let message =
                    "a toolkit kernel is built by a vendor's compiler, so it runs on a GPU and not on the host";
                return Err(Error::new(ErrorKind::Unsupported, message));
            }
        };
        let command = vendor.command();
        let program = Program::named(&command);
        let version = program.ask(&["--version"], |reason| {
            format!(
                "a toolkit kernel needs {}, but `{command}` did not run ({reason}); {}",
                vendor.program, vendor.advice
            )
        })?;
        let name = version.lines().find(|line| line.contains("release") || line.contains("version"));
        let name = format!("{} ({})", vendor.program, name.unwrap_or_default().trim());
        let settings: Vec<_> = vendor.settings.iter().map(env::var_os).collect();
        let identity = format!("{program:?} {version} {}{architecture} {settings:?}", vendor.flags);
        Ok(Self { vendor, program, architecture, name, identity })
    }

    /// Gives the folder that holds the output, and the warnings.
    fn run(&self, unit: &Unit, output_flag: &str) -> Result<(TempDir, String)> {
        if let Some(file) = &unit.toolkit_file {
            fs::read(file).map_err(|error| Error::invalid(format!("cannot read {}: {error}", file.display())))?;
        }
        let (dialect, mut command) = (Dialect::default(), self.program.command());
        let scratch = program::scratch_folder(unit, &dialect)?;
        command.current_dir(&scratch).env("TMPDIR", ".").env("HIP_PLATFORM", "amd");
        command.args(format!("{}{}", self.vendor.flags, self.architecture).split(' '));
        command.args([output_flag, "-DOPARG_TOOLKIT=1", "-I."]);
        // hipcc and nvcc pass their arguments through a shell, so they get each folder by a plain name.
        let link = |index| format!("oparg_folder_{index}_");
        for (index, folder) in unit.folders.iter().enumerate() {
            symlink(folder, scratch.path().join(link(index))).map_err(scratch_error)?;
            command.arg(format!("-I{}", link(index)));
        }
        command.args(unit.flags(&dialect)).args(["-MD", "-MF", INPUTS_FILE, MAIN_FILE, "-o", OUTPUT_FILE]);
        let with_real_names = |log: String| {
            let folders = unit.folders.iter().enumerate();
            folders.fold(log, |log, (index, folder)| log.replace(&link(index), &folder.to_string_lossy()))
        };
        match program::run(&mut command, &self.architecture) {
            Ok(log) => Ok((scratch, with_real_names(log))),
            Err(error) => Err(Error::new(error.kind(), with_real_names(error.to_string()))),
        }
    }
}

/// The files that a Makefile rule lists, but for those of the scratch folder.
fn inputs(scratch: &Path, rule: &str) -> Vec<PathBuf> {
    // An escaped space is held as a NUL while the names are parted.
    let names = rule.replace("\\\n", " ").replace("\\ ", "\0").replace("\\#", "#").replace("$$", "$");
    let path = |name: &str| scratch.join(name.replace('\0', " ")).canonicalize().ok();
    let scratch = scratch.canonicalize().unwrap_or_default();
    names.split_whitespace().filter_map(path).filter(|path| !path.starts_with(&scratch)).collect()
}

/// The symbol whose address `oparg/toolkit_entry.h` takes. Only the compiler knows how it spells a C++ name.
fn kernel_symbol(image: &[u8]) -> Option<String> {
    let file = elf(image).ok()?;
    let entry = file.symbol_by_name("oparg_entry")?;
    // A code object is linked, and a cubin is not.
    let section = file.section_by_index(entry.section_index()?).ok()?;
    let mut relocations = file.dynamic_relocations().into_iter().flatten().chain(section.relocations());
    let (_, relocation) = relocations.find(|(address, _)| *address == entry.address())?;
    let symbol = match relocation.target() {
        RelocationTarget::Symbol(index) => file.symbol_by_index(index).ok()?,
        _ => file.symbols().find(|symbol| {
            symbol.kind() == object::SymbolKind::Text && symbol.address() == relocation.addend() as u64
        })?,
    };
    Some(symbol.name().ok()?.into())
}

impl Toolchain for Toolkit {
    fn identity(&self) -> &str {
        &self.identity
    }

    fn describe(&self) -> (String, String) {
        (self.name.clone(), self.program.file())
    }

    fn compile(&self, unit: &Unit, _: &Dialect) -> Result<Output> {
        let (scratch, log) = self.run(unit, self.vendor.binary_flag)?;
        let read = |name| fs::read(scratch.path().join(name)).map_err(scratch_error);
        let (image, rule) = (read(OUTPUT_FILE)?, read(INPUTS_FILE)?);
        let symbol = kernel_symbol(&image).ok_or_else(|| {
            Error::new(ErrorKind::Compile, format!("{} made no linked binary with the kernel in it", self.name))
        })?;
        let inputs = inputs(scratch.path(), &String::from_utf8_lossy(&rule));
        Ok(Output { binary: Binary { symbol, image }, log, inputs })
    }

    fn assembly(&self, unit: &Unit, _: &Dialect, _: &Binary) -> Result<String> {
        let (scratch, _) = self.run(unit, self.vendor.assembly_flag)?;
        fs::read_to_string(scratch.path().join(OUTPUT_FILE)).map_err(scratch_error)
    }
}
