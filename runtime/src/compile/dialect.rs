//! How much of the portable dialect a kernel is compiled with.
//!
//! Most kernels need only its common part, which is quick to compile. One that does not compile with that is tried with
//! more. So an addition to the dialect costs the others no time, and cannot clash with a name of theirs.

use std::sync::LazyLock;

use hashbrown::HashSet;
use oparg_tensor::{Error, ErrorKind, Result};

use super::toolchain::{Output, Toolchain};
use super::unit::Unit;
use super::{headers, scan};
use crate::Platform;

/// What `oparg/dialect.h` defines so that a device passes for a vendor's GPU.
const PLATFORM_MACROS: [&str; 5] =
    ["__HIP_PLATFORM_AMD__", "__HIP_PLATFORM_NVIDIA__", "__HIPCC__", "__CUDACC__", "__AMDGCN_WAVEFRONT_SIZE"];

const CORRECTIONS: [&str; 2] = ["oparg/rare/amd_corrections.h", "oparg/rare/amd_half_corrections.h"];

const VECTOR_ELEMENTS: [&str; 12] =
    ["char", "uchar", "short", "ushort", "int", "uint", "long", "ulong", "longlong", "ulonglong", "float", "double"];

/// Attributes that change a type's size, and that some compilers ignore with only a warning.
const TYPE_ATTRIBUTES: [&str; 3] = ["ext_vector_type", "vector_size", "matrix_type"];

#[derive(Clone, Default)]
pub(crate) struct Dialect {
    has_rare_built_ins: bool,
    /// The vector types that get constructors. With them a type is no aggregate.
    constructible: Vec<String>,
    /// Whether hiprtc takes a function with no `__device__` as device code, as the other compilers do.
    is_device_by_default: bool,
    /// For a kernel whose path for a vendor's GPU has what only that GPU can run.
    hides_platform: bool,
}

impl Dialect {
    pub(super) fn flags<'f>(&self, platform: Platform) -> impl Iterator<Item = &'f str> + use<'f> {
        let flags = [
            (self.has_rare_built_ins, "-DOPARG_RARE_BUILT_INS"),
            (self.has_rare_built_ins && platform == Platform::Nvidia, "--device-int128"),
            (self.hides_platform, "-DOPARG_NO_PLATFORM_MACROS"),
        ];
        flags.into_iter().filter_map(|(is_wanted, flag)| is_wanted.then_some(flag))
    }

    /// The lines that include the author's source, with what this dialect puts around them.
    pub(super) fn around(&self, source: &str) -> String {
        let replace = |name| {
            format!(
                "using oparg_{name} = oparg::Constructible<{name}>;\n\
                 #define {name} oparg_{name}\n#define make_{name} oparg_{name}\n"
            )
        };
        let vectors: String = self.constructible.iter().map(replace).collect();
        let pragma = |end| format!("#pragma clang force_cuda_host_device {end}\n");
        if self.is_device_by_default { vectors + &pragma("begin") + source + &pragma("end") } else { vectors + source }
    }

    /// The next one to try, after this one failed with `log`.
    fn next(&self, unit: &Unit, log: &str) -> Option<Self> {
        if !self.has_rare_built_ins {
            return Some(Self { has_rare_built_ins: true, ..self.clone() });
        }
        if !self.is_device_by_default && unit.platform == Platform::Amd && log.contains("__host__ function") {
            return Some(Self { is_device_by_default: true, ..self.clone() });
        }
        let constructible = vector_types(unit);
        if constructible != self.constructible {
            return Some(Self { constructible, ..self.clone() });
        }
        let asks_for_platform = unit.texts().any(|text| PLATFORM_MACROS.iter().any(|name| text.contains(name)));
        (asks_for_platform && !self.hides_platform).then(|| Self { hides_platform: true, ..Self::default() })
    }
}

fn vector_types(unit: &Unit) -> Vec<String> {
    let is_vector =
        |word: &&str| word.strip_suffix(['1', '2', '3', '4']).is_some_and(|it| VECTOR_ELEMENTS.contains(&it));
    let mut names: Vec<_> = unit.texts().flat_map(scan::words).filter(is_vector).map(String::from).collect();
    names.sort();
    names.dedup();
    names
}

/// Whether the kernel has the name of a built-in that hiprtc takes, but gets wrong.
fn needs_corrections(unit: &Unit) -> bool {
    static NAMES: LazyLock<HashSet<&str>> = LazyLock::new(|| {
        let texts = CORRECTIONS.into_iter().filter_map(headers::contents);
        texts.flat_map(scan::defined_macros).collect()
    });
    unit.platform == Platform::Amd && unit.texts().flat_map(scan::words).any(|word| NAMES.contains(word))
}

fn ignored_attribute(log: &str) -> Option<Error> {
    let is_ignored = |name: &&&str| {
        let says_so = |line: &str| line.contains("attribute directive ignored") || line.contains("unknown attribute");
        log.lines().any(|line| says_so(line) && line.contains(**name))
    };
    let name = TYPE_ATTRIBUTES.iter().find(is_ignored)?;
    let message = format!(
        "this device's compiler would ignore the attribute `{name}`, and take the type as one element: \
         use `float4` and its like or `oparg::Vector`, or keep the type under `#ifdef OPARG_AMD`\n{log}"
    );
    Some(Error::new(ErrorKind::Compile, message))
}

/// Says so if the kernel failed for what only a vendor's toolkit has.
fn point_to_toolkit(unit: &Unit, error: Error) -> Error {
    const ADVICE: &str = "if it needs a vendor's toolkit, declare it with `Kernel::toolkit`, or give `--toolkit`";
    let log = error.to_string();
    // hiprtc finds the system's headers, and then fails inside them.
    let is_blamed = |name: &str| {
        let says_missing = ["No such file", "not found", "open source file"];
        log.contains(&format!("/{name}:"))
            || log.lines().any(|line| line.contains(name) && says_missing.iter().any(|words| line.contains(words)))
    };
    let is_offered = |name: &str| headers::contents(name).is_some() || unit.headers().any(|(own, _)| own == name);
    match unit.on_disk.unresolved.iter().find(|name| !is_offered(name) && is_blamed(name)) {
        Some(name) => {
            error.context(format_args!("`{name}` is neither a portable header nor the kernel's own; {ADVICE}"))
        }
        None if log.contains("<<<") => error.context(format_args!("a portable kernel has no host code; {ADVICE}")),
        None => error,
    }
}

/// Compiles a portable kernel with the least of the dialect that it takes.
pub(super) fn compile(toolchain: &dyn Toolchain, unit: &Unit) -> Result<(Output, Dialect)> {
    if needs_corrections(unit) {
        // They are among the rare built-ins. A kernel that does not compile with those goes the usual way.
        let dialect = Dialect { has_rare_built_ins: true, ..Dialect::default() };
        if let Some(output) = toolchain.compile(unit, &dialect).ok().filter(|it| ignored_attribute(&it.log).is_none()) {
            return Ok((output, dialect));
        }
    }
    let (mut dialect, mut earlier) = (Dialect::default(), None);
    loop {
        let outcome = toolchain.compile(unit, &dialect);
        let log = outcome.as_ref().map_or_else(ToString::to_string, |output| output.log.clone());
        let error = match (ignored_attribute(&log), outcome) {
            (None, Ok(output)) => return Ok((output, dialect)),
            (Some(error), _) | (None, Err(error)) => error,
        };
        // More of the dialect cannot mend a failure of the compiler itself, which leaves no message on the source.
        let blames_source =
            error.to_string().lines().skip(1).any(|line| line.contains("error") || line.contains("warning"));
        // Making every function device code joins a `__host__` one to its `__device__` twin, which hides the real fault.
        let is_our_doing = dialect.is_device_by_default && log.contains("redefinition of");
        let error = earlier.take().filter(|_| is_our_doing).unwrap_or(error);
        match dialect.next(unit, &log).filter(|_| blames_source) {
            Some(next) => (dialect, earlier) = (next, Some(error)),
            None => return Err(point_to_toolkit(unit, error)),
        }
    }
}
