//! The system C++ compiler, which builds kernels for the host devices.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

use object::{Object, ObjectSymbol, SymbolKind};
use oparg_tensor::{Error, ErrorKind, Result};

use super::dialect::Dialect;
use super::program::{self, Program, scratch_error};
use super::toolchain::{Output, Toolchain};
use super::unit::{MAIN_FILE, Unit};
use super::watching::Watch;
use super::{Binary, elf};
use crate::driver::host::{MAX_SHARED, sanitizer};

const NATIVE: &str = if cfg!(target_arch = "x86_64") { "-march=native" } else { "-mcpu=native" };

// System headers and arrays of variable length are refused, as they are for a GPU.
const FLAGS: &str = "-O3 -shared -fPIC -nostdinc -Werror=vla -I. -fvisibility=hidden -fno-exceptions -fno-rtti \
    -fno-strict-aliasing -fno-math-errno -fno-trapping-math -fopenmp-simd -pipe -Wl,--as-needed";
// These drop unused code, so that the symbols left tell whether the kernel needs fibers.
const GCC_FLAGS: &str = "-fno-extern-tls-init -fwhole-program";
const CLANG_FLAGS: &str = "-ffunction-sections -Wl,--gc-sections";
// These make a kernel call the hooks of `oparg/host/watch.h`. Linking a library statically adds nothing to a shared one.
const GCC_WATCH_FLAGS: &str =
    "-fsanitize=thread -static-libtsan --param=tsan-distinguish-volatile=1 --param=tsan-instrument-func-entry-exit=0";
const CLANG_WATCH_FLAGS: &str =
    "-fsanitize=thread -fno-sanitize-thread-func-entry-exit -mllvm -tsan-distinguish-volatile=1";

pub(super) struct Cxx {
    program: Program,
    flags: Vec<String>,
    /// For a kernel that is watched, and for one that is not. No kernel can have two sanitizers.
    watch_flags: &'static str,
    sanitizer_flags: &'static str,
    identity: String,
}

#[cfg(target_env = "gnu")]
fn glibc_minor_version() -> Option<u32> {
    unsafe extern "C" {
        fn gnu_get_libc_version() -> *const std::ffi::c_char;
    }
    // SAFETY: it returns a static string.
    unsafe { std::ffi::CStr::from_ptr(gnu_get_libc_version()) }.to_str().ok()?.split('.').nth(1)?.parse().ok()
}

#[cfg(not(target_env = "gnu"))]
fn glibc_minor_version() -> Option<u32> {
    None
}

impl Cxx {
    pub(super) fn find() -> Result<Self> {
        let named = ["OPARG_CXX", "CXX"]
            .into_iter()
            .filter_map(|name| env::var(name).ok())
            .find(|value| !value.trim().is_empty());
        let named = named.unwrap_or("c++".into());
        let program = Program::named(&named);
        // The predefined macros give the compiler's version and the instructions of this CPU.
        let macros = program.ask(&[NATIVE, "-dM", "-E", "-x", "c++", "-"], |reason| {
            format!("the host device needs a C++ compiler, but `{named}` did not run ({reason}); install g++, or set OPARG_CXX")
        })?;
        let version = |name: &str| macros.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<u32>().ok());
        // An older compiler lacks the flags, so its kernels are never watched.
        let (own_flags, watch_flags, sanitizer_flags) = match version("#define __clang_major__") {
            Some(major) => (CLANG_FLAGS, if major >= 14 { CLANG_WATCH_FLAGS } else { "" }, ""),
            None if version("#define __GNUC__") < Some(11) => (GCC_FLAGS, "", sanitizer::GCC_FLAGS),
            None => (GCC_FLAGS, GCC_WATCH_FLAGS, sanitizer::GCC_FLAGS),
        };
        let mut flags: Vec<_> =
            [NATIVE, FLAGS, own_flags].into_iter().flat_map(str::split_whitespace).map(String::from).collect();
        flags.extend(glibc_minor_version().map(|minor| format!("-DOPARG_GLIBC_MINOR={minor}")));
        let mut macros: Vec<_> = macros.lines().collect();
        macros.sort_unstable();
        let identity = format!("{program:?} {flags:?} {watch_flags} {sanitizer_flags} {macros:?}");
        Ok(Self { program, flags, watch_flags, sanitizer_flags, identity })
    }

    /// Gives the library and the warnings.
    fn link(
        &self,
        folder: &Path,
        unit: &Unit,
        dialect: &Dialect,
        extra_source: Option<&str>,
    ) -> Result<(Vec<u8>, String)> {
        let mut command = self.program.command();
        let checks = if unit.watch == Watch::Nothing { self.sanitizer_flags } else { self.watch_flags };
        command.current_dir(folder).args(&self.flags).args(checks.split_whitespace());
        command.args(unit.flags(dialect)).args(unit.folder_flags());
        command.arg(MAIN_FILE).args(extra_source).args(["-o", "oparg_kernel.so", "-lm"]);
        let log = program::run(&mut command, "the host")?;
        Ok((fs::read(folder.join("oparg_kernel.so")).map_err(scratch_error)?, log))
    }
}

/// `extern __shared__` arrays are left as undefined thread-local symbols. This defines them all at
/// one address, as a GPU does. `None` if there are none.
fn dynamic_shared_memory(image: &[u8]) -> Result<Option<String>> {
    let mut labels = String::new();
    for symbol in
        elf(image)?.dynamic_symbols().filter(|symbol| symbol.is_undefined() && symbol.kind() == SymbolKind::Tls)
    {
        let name = symbol.name().unwrap_or_default();
        let _ = writeln!(labels, ".globl {name}\n.hidden {name}\n.type {name}, %object\n{name}:");
    }
    Ok((!labels.is_empty()).then(|| {
        format!(
            ".section .tbss,\"awT\",%nobits\n.balign 1024\n{labels}.zero {MAX_SHARED}\n\
             .section .note.GNU-stack,\"\",%progbits\n"
        )
    }))
}

impl Toolchain for Cxx {
    fn identity(&self) -> &str {
        &self.identity
    }

    fn describe(&self) -> (String, String) {
        let version = self.program.ask(&["--version"], str::to_owned).unwrap_or_default();
        (version.lines().next().unwrap_or_default().into(), self.program.file())
    }

    fn compile(&self, unit: &Unit, dialect: &Dialect) -> Result<Output> {
        let scratch = program::scratch_folder(unit, dialect)?;
        let (mut image, log) = self.link(scratch.path(), unit, dialect, None)?;
        if let Some(assembly) = dynamic_shared_memory(&image)? {
            fs::write(scratch.path().join("oparg_shared.s"), assembly).map_err(scratch_error)?;
            (image, _) = self.link(scratch.path(), unit, dialect, Some("oparg_shared.s"))?;
        }
        Ok(Output { binary: Binary { symbol: String::new(), image }, log, inputs: Vec::new() })
    }

    fn assembly(&self, _: &Unit, _: &Dialect, _: &Binary) -> Result<String> {
        Err(Error::new(ErrorKind::Unsupported, "only a GPU's assembly can be shown"))
    }
}
