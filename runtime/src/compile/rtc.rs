//! hiprtc and NVRTC, which differ in little but their names.

use std::ffi::{CStr, CString, c_char, c_int};
use std::path::{Path, PathBuf};
use std::ptr::null;

use oparg_tensor::{Error, ErrorKind, Result};

use super::dialect::Dialect;
use super::toolchain::{Output, Toolchain};
use super::unit::{MAIN_FILE, Unit};
use super::{Binary, architectures, disassembly};
use crate::Platform;
use crate::driver::library::{self, Library, Search, function_table};
use crate::driver::{Handle, base_architecture};

type Text = *const c_char;

const MISSING: &str = "the run-time compiler is missing";

function_table! {
    Calls {
        version ["hiprtcVersion", "nvrtcVersion"] (*mut c_int, *mut c_int) -> c_int;
        error_text ["hiprtcGetErrorString", "nvrtcGetErrorString"] (c_int) -> Text;
        create ["hiprtcCreateProgram", "nvrtcCreateProgram"]
            (*mut Handle, Text, Text, c_int, *const Text, *const Text) -> c_int;
        destroy ["hiprtcDestroyProgram", "nvrtcDestroyProgram"] (*mut Handle) -> c_int;
        add_name ["hiprtcAddNameExpression", "nvrtcAddNameExpression"] (Handle, Text) -> c_int;
        compile ["hiprtcCompileProgram", "nvrtcCompileProgram"] (Handle, c_int, *const Text) -> c_int;
        log_size ["hiprtcGetProgramLogSize", "nvrtcGetProgramLogSize"] (Handle, *mut usize) -> c_int;
        log ["hiprtcGetProgramLog", "nvrtcGetProgramLog"] (Handle, *mut u8) -> c_int;
        code_size ["hiprtcGetCodeSize", "nvrtcGetCUBINSize"] (Handle, *mut usize) -> c_int;
        code ["hiprtcGetCode", "nvrtcGetCUBIN"] (Handle, *mut u8) -> c_int;
        // hiprtc makes no assembly. Its nearest functions fill the column.
        assembly_size ["hiprtcGetCodeSize", "nvrtcGetPTXSize"] (Handle, *mut usize) -> c_int;
        assembly ["hiprtcGetCode", "nvrtcGetPTX"] (Handle, *mut u8) -> c_int;
        lowered_name ["hiprtcGetLoweredName", "nvrtcGetLoweredName"] (Handle, Text, *mut Text) -> c_int;
    }
}

pub(super) struct Rtc {
    calls: Calls,
    architecture: String,
    flags: Vec<String>,
    identity: String,
    name: String,
    path: PathBuf,
}

/// hiprtc's own version number has not changed in years, but its file is named for ROCm's.
fn hiprtc_name(file: &Path) -> String {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    match name.split_once(".so.") {
        Some((_, version)) => format!("hiprtc of ROCm {}", version.split('.').take(2).collect::<Vec<_>>().join(".")),
        None => "hiprtc".into(),
    }
}

impl Rtc {
    pub(super) fn hiprtc(target: &str) -> Result<Self> {
        let names = &["libhiprtc.so.7", "libhiprtc.so.6", "libhiprtc.so.5", "libhiprtc.so"];
        let search = Search { variable: "OPARG_HIPRTC_LIBRARY", names, toolkit: library::ROCM };
        let library = search.open().map_err(|error| error.context(MISSING))?;
        let flags = vec![format!("--offload-arch={target}"), "-O3".into()];
        let rtc = Self::open(library, (0, "hiprtcVersion"), target, flags)?;
        // hiprtc crashes on an architecture that it does not know.
        let architecture = target.split(':').next().unwrap_or(target);
        let known = architectures::of_hiprtc(&rtc.path);
        if !target.is_empty() && known.is_some_and(|known| !known.iter().any(|name| name == architecture)) {
            let message = format!("{} does not know {architecture}: that takes another ROCm", rtc.name);
            return Err(Error::new(ErrorKind::Unavailable, message));
        }
        Ok(rtc)
    }

    /// The newest that the driver can follow and that knows the architecture. New ones drop old GPUs.
    pub(super) fn nvrtc(architecture: &str, cuda_major: u32) -> Result<Self> {
        let names = ["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"];
        let search = Search {
            variable: "OPARG_NVRTC_LIBRARY",
            names: &names[usize::from(cuda_major < 13)..],
            toolkit: library::CUDA,
        };
        let found = search.find(|library| {
            let flags = vec![format!("--gpu-architecture={architecture}"), "-default-device".into()];
            let rtc = Self::open(library, (1, "nvrtcVersion"), architecture, flags)?;
            let wanted = base_architecture(architecture);
            if !wanted.is_empty() && !architectures::of_nvrtc(library)?.iter().any(|name| name == wanted) {
                return Err(Error::new(ErrorKind::Unavailable, format!("{} does not know {wanted}", rtc.name)));
            }
            Ok(rtc)
        });
        found.map_err(|error| error.context(MISSING))
    }

    fn open(library: Library, (column, symbol): (usize, &str), architecture: &str, flags: Vec<String>) -> Result<Self> {
        // SAFETY: the table follows both libraries' headers.
        let calls = unsafe { Calls::load(&|name| library.symbol(name), column) }?;
        let (mut major, mut minor) = (0, 0);
        // SAFETY: the pointers are to locals.
        unsafe { (calls.version)(&mut major, &mut minor) };
        let path = library.path(symbol).unwrap_or_default();
        // NVRTC opens this by name alone, which fails outside the loader's path unless it is already loaded.
        // SAFETY: it is part of the library that was just loaded.
        std::mem::forget(unsafe {
            libloading::Library::new(path.with_file_name(format!("libnvrtc-builtins.so.{major}.{minor}")))
        });
        // The file's name and size tell patch releases apart.
        let identity = format!(
            "{major}.{minor} {:?} {:?} {flags:?}",
            path.file_name(),
            path.metadata().map(|file| file.len()).ok()
        );
        let name = if column == 0 { hiprtc_name(&path) } else { format!("NVRTC {major}.{minor}") };
        Ok(Self { calls, architecture: architecture.into(), flags, identity, name, path })
    }

    fn build(&self, unit: &Unit, dialect: &Dialect) -> Result<Program<'_>> {
        let names = Texts::new(unit.headers().map(|(name, _)| name))?;
        // hiprtc refuses an empty file.
        let contents = Texts::new(unit.headers().map(|(_, text)| if text.is_empty() { "\n" } else { text }))?;
        let folders: Vec<_> = unit.folder_flags().collect();
        let flags = Texts::new(self.flags.iter().chain(&folders).map(String::as_str).chain(unit.flags(dialect)))?;
        let texts = Texts::new([&unit.main(dialect), MAIN_FILE, &unit.expression])?;
        let (main, file, expression) = (texts.1[0], texts.1[1], texts.1[2]);

        let mut handle = Handle(0);
        // SAFETY: all strings end in NUL, and both arrays have the stated length.
        self.check(unsafe {
            (self.calls.create)(&mut handle, main, file, names.1.len() as c_int, contents.1.as_ptr(), names.1.as_ptr())
        })?;
        let program = Program(self, handle);
        // SAFETY: the program is live, and the array has the stated length.
        let compiled = unsafe {
            self.check((self.calls.add_name)(handle, expression))?;
            self.check((self.calls.compile)(handle, flags.1.len() as c_int, flags.1.as_ptr()))
        };
        match compiled {
            Ok(()) => Ok(program),
            Err(error) => Err(Error::new(ErrorKind::Compile, format!("{error}:\n{}", program.log()))),
        }
    }

    fn check(&self, status: c_int) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: it returns a static string, or null for a code that hiprtc has no text for.
        let text = unsafe {
            Some((self.calls.error_text)(status)).filter(|text| !text.is_null()).map(|text| CStr::from_ptr(text))
        };
        let text = text.map_or_else(|| format!("error {status}"), |text| text.to_string_lossy().into_owned());
        Err(Error::new(ErrorKind::Compile, format!("did not compile for {} ({text})", self.architecture)))
    }
}

struct Program<'r>(&'r Rtc, Handle);

impl Program<'_> {
    fn fetch(
        &self,
        size: unsafe extern "C" fn(Handle, *mut usize) -> c_int,
        read: unsafe extern "C" fn(Handle, *mut u8) -> c_int,
    ) -> Result<Vec<u8>> {
        let mut len = 0;
        // SAFETY: the program is live, and the pointer is to a local.
        self.0.check(unsafe { size(self.1, &mut len) })?;
        let mut bytes = vec![0; len + 1];
        // SAFETY: the buffer has the size just reported, and room for a NUL that it may not count.
        self.0.check(unsafe { read(self.1, bytes.as_mut_ptr()) })?;
        bytes.truncate(len);
        Ok(bytes)
    }

    fn log(&self) -> String {
        text(&self.fetch(self.0.calls.log_size, self.0.calls.log).unwrap_or_default())
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end_matches(['\0', '\n']).into()
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        // SAFETY: the program is live, and this is its last use.
        unsafe { (self.0.calls.destroy)(&mut self.1) };
    }
}

/// C strings, and an array of pointers to them.
struct Texts(#[expect(dead_code, reason = "owns what the pointers name")] Vec<CString>, Vec<Text>);

impl Texts {
    fn new<'t>(texts: impl IntoIterator<Item = &'t str>) -> Result<Self> {
        let owned: Result<Vec<_>, _> = texts.into_iter().map(CString::new).collect();
        let owned = owned.map_err(|_| Error::invalid("a kernel's source and flags cannot hold a NUL"))?;
        let pointers = owned.iter().map(|text| text.as_ptr()).collect();
        Ok(Self(owned, pointers))
    }
}

impl Toolchain for Rtc {
    fn identity(&self) -> &str {
        &self.identity
    }

    fn describe(&self) -> (String, String) {
        (self.name.clone(), self.path.display().to_string())
    }

    fn compile(&self, unit: &Unit, dialect: &Dialect) -> Result<Output> {
        let (program, expression) = (self.build(unit, dialect)?, Texts::new([unit.expression.as_str()])?);
        let mut symbol = null();
        // SAFETY: the expression was added before compiling, and the name lives as long as the program.
        let symbol = unsafe {
            self.check((self.calls.lowered_name)(program.1, expression.1[0], &mut symbol))?;
            CStr::from_ptr(symbol).to_string_lossy().into_owned()
        };
        let image = program.fetch(self.calls.code_size, self.calls.code)?;
        Ok(Output { binary: Binary { symbol, image }, log: program.log(), inputs: Vec::new() })
    }

    fn assembly(&self, unit: &Unit, dialect: &Dialect, binary: &Binary) -> Result<String> {
        if unit.platform == Platform::Amd {
            return disassembly::disassemble(binary, &self.architecture, &self.path);
        }
        Ok(text(&self.build(unit, dialect)?.fetch(self.calls.assembly_size, self.calls.assembly)?))
    }
}
