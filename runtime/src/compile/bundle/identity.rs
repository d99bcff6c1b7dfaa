//! What a bundle knows an instance by. Stored bundles rely on this staying as it is.

use std::fmt::Write;

use sha2::{Digest, Sha256};

use super::Identity;
use crate::Instance;
use crate::compile::headers::{self, absorb};
use crate::compile::kernel::Code;
use crate::compile::unit::Unit;

impl Identity {
    /// `flags` are those that the author gave for this architecture.
    pub(crate) fn of(instance: &Instance, unit: &Unit, architecture: &str, flags: &[&str]) -> Self {
        let (kernel, mut variant) = (instance.kernel, instance.to_string());
        for (index, (name, value)) in instance.variant.defines().enumerate() {
            let _ = write!(variant, "{} {name}={value}", if index == 0 { " with" } else { "," });
        }
        // A toolkit kernel goes by its file's name and not its path, which differs between machines.
        if let Some(name) = unit.toolkit_file.as_ref().and_then(|file| file.file_name()) {
            let _ = write!(variant, " in {}", name.display());
        }
        let sources: Vec<_> = match kernel.code {
            Code::Source(source) => vec![source],
            _ => unit.on_disk.texts.iter().map(String::as_str).collect(),
        };
        let headers = || kernel.headers.iter().flat_map(|&(name, contents)| [name, contents]);
        let hasher = absorb(absorb(Sha256::new(), sources.iter().copied()), headers());
        let hasher = absorb(hasher, instance.variant.defines().flat_map(|(name, value)| [name, value]));
        // What plain HIP means does not change with our headers, so such a kernel outlives a release.
        let uses_ours =
            || headers().chain(sources.iter().copied()).chain([&*variant]).any(|text| text.contains("oparg"));
        let is_plain = unit.toolkit_file.is_some() || !kernel.prelude && !uses_ours();
        Self {
            architecture: architecture.into(),
            source: absorb(hasher, flags.iter().copied()).finalize().into(),
            prelude: if is_plain { [0; 32] } else { headers::HASHED.clone().finalize().into() },
            variant,
        }
    }
}
