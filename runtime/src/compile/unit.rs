//! The translation unit that is built around an author's source.

use std::fmt::Write;
use std::sync::LazyLock;

use oparg_tensor::{Error, Result};
use sha2::{Digest, Sha256};

use crate::compile::bundle::Identity;
use crate::{DeviceInfo, Instance, Platform};

const BUILT_IN_HEADERS: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/headers.rs"));

pub(super) const MAIN_FILE: &str = "oparg_main.cpp";

pub(crate) struct Unit {
    pub main: String,
    /// The C++ expression that names the kernel.
    pub expression: String,
    pub flags: Vec<String>,
    /// The author's source and headers.
    files: Vec<(String, &'static str)>,
}

fn is_identifier(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit())
        && text.chars().all(|char| char.is_ascii_alphanumeric() || char == '_')
}

/// The host compiler reads headers from a scratch folder, which a name must not leave.
fn is_plain_path(path: &str) -> bool {
    let is_plain = |char: char| char.is_ascii_alphanumeric() || "_-.+".contains(char);
    path.split('/').all(|part| !part.is_empty() && !part.starts_with('.') && part.chars().all(is_plain))
}

fn is_one_line(code: &str) -> bool {
    !code.contains(['\n', '\r', '\0']) && !code.trim_end().ends_with('\\')
}

impl Unit {
    pub(super) fn new(instance: &Instance, source: &'static str, platform: Platform, warp_size: usize) -> Result<Self> {
        let (kernel, expression) = (instance.kernel, instance.to_string());
        if !kernel.name.split("::").all(is_identifier) || !is_one_line(&expression) {
            return Err(Error::invalid(
                "a kernel's name must be a C++ identifier, and its template arguments one line",
            ));
        }
        // As a file of its own, the source keeps its line numbers in the compiler's messages.
        let file = format!("{}.hip", kernel.name.replace("::", "."));
        let mut files = vec![(file.clone(), source)];
        for &(name, contents) in kernel.headers {
            if !is_plain_path(name)
                || name.starts_with("oparg/")
                || name == MAIN_FILE
                || files.iter().any(|(taken, _)| taken == name)
            {
                return Err(Error::invalid(format!(
                    "the header name {name:?} must be a plain relative path that is not taken"
                )));
            }
            files.push((name.into(), contents));
        }

        let mut main = String::from("#include <oparg/dialect.h>\n");
        if kernel.prelude {
            main += "#include <oparg/prelude.h>\n";
        }
        for (name, value) in &instance.defines {
            if !is_identifier(name) || !is_one_line(value) {
                return Err(Error::invalid(format!(
                    "the define {name:?} must be an identifier with a value on one line, found {value:?}"
                )));
            }
            let _ = writeln!(main, "#define {name} {value}");
        }
        let _ = writeln!(main, "#include <{file}>\n#define OPARG_KERNEL {expression}\n#include <oparg/signature.h>");
        let platform_flag = match platform {
            Platform::Amd => "-DOPARG_AMD=1",
            Platform::Nvidia => "-DOPARG_NVIDIA=1",
            Platform::Host => {
                main += "#include <oparg/host_entry.h>\n";
                "-DOPARG_HOST=1"
            }
        };
        let mut flags = vec!["-std=c++17".into(), platform_flag.into(), format!("-DOPARG_WARP_SIZE={warp_size}")];
        flags.extend(kernel.flags.iter().filter(|(target, _)| *target == platform).map(|(_, flag)| flag.to_string()));
        Ok(Self { main, expression, flags, files })
    }

    /// Every file that can be included. The author's replace built-in ones of the same name.
    pub(super) fn headers(&self) -> impl Iterator<Item = (&str, &str)> {
        let built_in =
            BUILT_IN_HEADERS.iter().copied().filter(|(name, _)| self.files.iter().all(|(own, _)| own != name));
        self.files.iter().map(|(name, contents)| (name.as_str(), *contents)).chain(built_in)
    }

    /// A hash of everything that the binary depends on.
    pub(super) fn digest(&self, toolchain: &str) -> [u8; 32] {
        let hasher = absorb(BUILT_IN.clone(), [toolchain, &self.main]);
        let hasher = absorb(hasher, self.flags.iter().map(String::as_str));
        absorb(hasher, self.files.iter().flat_map(|(name, contents)| [name, *contents])).finalize().into()
    }
}

static BUILT_IN: LazyLock<Sha256> =
    LazyLock::new(|| absorb(Sha256::new(), BUILT_IN_HEADERS.iter().flat_map(|&(name, contents)| [name, contents])));

fn absorb<'t>(hasher: Sha256, texts: impl IntoIterator<Item = &'t str>) -> Sha256 {
    let hasher = texts
        .into_iter()
        .fold(hasher, |hasher, text| hasher.chain_update((text.len() as u64).to_le_bytes()).chain_update(text));
    hasher.chain_update(u64::MAX.to_le_bytes())
}

/// What a bundle knows an instance by. Stored bundles rely on this staying as it is.
pub(super) fn identity(instance: &Instance, source: &str, info: &DeviceInfo) -> Identity {
    let (kernel, mut variant) = (instance.kernel, instance.to_string());
    for (index, (name, value)) in instance.defines.iter().enumerate() {
        let _ = write!(variant, "{} {name}={value}", if index == 0 { " with" } else { "," });
    }
    let headers = || kernel.headers.iter().flat_map(|&(name, contents)| [name, contents]);
    let hasher = absorb(absorb(Sha256::new(), [source]), headers());
    let hasher = absorb(hasher, instance.defines.iter().flat_map(|(name, value)| [*name, value]));
    let flags = kernel.flags.iter().filter(|(platform, _)| *platform == info.platform);
    // What plain HIP means does not change with our headers, so such a kernel outlives a release.
    let is_plain = !kernel.prelude && !headers().chain([source, &variant]).any(|text| text.contains("oparg"));
    Identity {
        architecture: info.architecture.clone(),
        source: absorb(hasher, flags.map(|&(_, flag)| flag)).finalize().into(),
        prelude: if is_plain { [0; 32] } else { BUILT_IN.clone().finalize().into() },
        variant,
    }
}
