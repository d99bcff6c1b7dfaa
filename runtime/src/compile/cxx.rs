//! The system C++ compiler, which builds kernels for the host devices.

use std::ffi::OsString;
use std::fmt::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs, io};

use object::{Object, ObjectSymbol, SymbolKind};
use oparg_tensor::{Error, ErrorKind, Result};

use super::unit::{MAIN_FILE, Unit};
use super::{Binary, Toolchain, elf};
use crate::driver::host::{MAX_SHARED, sanitizer};

const NATIVE: &str = if cfg!(target_arch = "x86_64") { "-march=native" } else { "-mcpu=native" };

// Without system headers, what compiles here also compiles for a GPU.
const FLAGS: &str = "-O3 -shared -fPIC -nostdinc -I. -fvisibility=hidden -fno-exceptions -fno-rtti \
    -fno-strict-aliasing -fno-math-errno -fno-trapping-math -fopenmp-simd -pipe -Wl,--as-needed";
// These drop unused code, so that the symbols left tell whether the kernel needs fibers.
const GCC_FLAGS: &str = "-fno-extern-tls-init -fwhole-program";
const CLANG_FLAGS: &str = "-ffunction-sections -Wl,--gc-sections";

pub(super) struct Cxx {
    /// The program, and any arguments that `CXX` gave it.
    command: Vec<OsString>,
    flags: Vec<String>,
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
        let mut command: Vec<OsString> = if Path::new(&named).is_file() {
            vec![named.as_str().into()]
        } else {
            named.split_whitespace().map(Into::into).collect()
        };
        // It will run in a scratch folder, where a relative path would not find it.
        if command[0].as_encoded_bytes().contains(&b'/')
            && let Ok(absolute) = std::path::absolute(&command[0])
        {
            command[0] = absolute.into();
        }
        let mut cxx = Self { command, flags: Vec::new(), identity: String::new() };
        // The predefined macros give the compiler's version and the instructions of this CPU.
        let probe = cxx.command().args([NATIVE, "-dM", "-E", "-x", "c++", "-"]).output();
        let macros = match probe {
            Ok(output) if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
            Ok(output) => Err(String::from_utf8_lossy(&output.stderr).into_owned()),
            Err(error) if error.raw_os_error() == Some(libc::ECHILD) => return Err(children_are_ignored()),
            Err(error) => Err(error.to_string()),
        };
        let macros = macros.map_err(|reason| {
            let message = format!(
                "the host device needs a C++ compiler, but `{named}` did not run ({}); install g++, or set OPARG_CXX",
                reason.trim()
            );
            Error::new(ErrorKind::Unavailable, message)
        })?;
        let own_flags: &[&str] =
            if macros.contains("__clang__") { &[CLANG_FLAGS] } else { &[GCC_FLAGS, sanitizer::GCC_FLAGS] };
        cxx.flags = [NATIVE, FLAGS]
            .iter()
            .chain(own_flags)
            .flat_map(|flags| flags.split_whitespace())
            .map(Into::into)
            .collect();
        cxx.flags.extend(glibc_minor_version().map(|minor| format!("-DOPARG_GLIBC_MINOR={minor}")));
        let mut macros: Vec<_> = macros.lines().collect();
        macros.sort_unstable();
        cxx.identity = format!("{:?} {:?} {macros:?}", cxx.command, cxx.flags);
        Ok(cxx)
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).stdin(Stdio::null());
        command
    }

    fn link(&self, folder: &Path, unit: &Unit, extra_source: Option<&str>) -> Result<Vec<u8>> {
        let mut command = self.command();
        command.current_dir(folder).args(&self.flags).args(&unit.flags).arg(MAIN_FILE).args(extra_source);
        let output = command.args(["-o", "oparg_kernel.so", "-lm"]).output().map_err(scratch_error)?;
        if !output.status.success() {
            let log = String::from_utf8_lossy(&output.stderr);
            return Err(Error::new(
                ErrorKind::Compile,
                format!("did not compile for the host ({}):\n{}", output.status, log.trim_end()),
            ));
        }
        fs::read(folder.join("oparg_kernel.so")).map_err(scratch_error)
    }
}

fn children_are_ignored() -> Error {
    Error::new(
        ErrorKind::Compile,
        "cannot wait for the C++ compiler, since this process ignores SIGCHLD or reaps its children",
    )
}

fn scratch_error(error: io::Error) -> Error {
    if error.raw_os_error() == Some(libc::ECHILD) {
        return children_are_ignored();
    }
    Error::new(
        ErrorKind::Compile,
        format!("could not compile in {}, which TMPDIR chooses: {error}", env::temp_dir().display()),
    )
}

fn write_sources(folder: &Path, unit: &Unit) -> io::Result<()> {
    for (name, contents) in unit.headers().chain([(MAIN_FILE, unit.main.as_str())]) {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::write(path, contents)?;
    }
    Ok(())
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
            ".section .tbss,\"awT\",%nobits\n.balign 128\n{labels}.zero {MAX_SHARED}\n\
             .section .note.GNU-stack,\"\",%progbits\n"
        )
    }))
}

impl Toolchain for Cxx {
    fn identity(&self) -> &str {
        &self.identity
    }

    fn describe(&self) -> (String, String) {
        let version = self.command().arg("--version").output().map(|output| output.stdout).unwrap_or_default();
        let version = String::from_utf8_lossy(&version).lines().next().unwrap_or_default().into();
        let folders = env::var_os("PATH").unwrap_or_default();
        let file = env::split_paths(&folders).find_map(|folder| folder.join(&self.command[0]).canonicalize().ok());
        (version, file.unwrap_or_else(|| self.command[0].clone().into()).display().to_string())
    }

    fn compile(&self, unit: &Unit) -> Result<Binary> {
        let scratch = tempfile::Builder::new().prefix("oparg-").tempdir().map_err(scratch_error)?;
        write_sources(scratch.path(), unit).map_err(scratch_error)?;
        let mut image = self.link(scratch.path(), unit, None)?;
        if let Some(assembly) = dynamic_shared_memory(&image)? {
            fs::write(scratch.path().join("oparg_shared.s"), assembly).map_err(scratch_error)?;
            image = self.link(scratch.path(), unit, Some("oparg_shared.s"))?;
        }
        Ok(Binary { symbol: String::new(), image })
    }
}
