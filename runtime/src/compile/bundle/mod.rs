//! Bundles: compiled kernels for machines that have no compiler. See `docs/shipping.md`.

mod format;
mod identity;
pub(crate) mod installed;

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use oparg_tensor::Result;

use crate::driver::Binary;
use crate::winners::Winners;

/// Compiled kernels for some GPU architectures, made without a GPU and used without a compiler.
///
/// It displays as a list of its kernels, and of any winners of tuning.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Bundle {
    pub(crate) entries: BTreeMap<Identity, Compiled>,
    pub(crate) winners: Winners,
}

/// All that decides whether a binary may serve a launch. The compiler is no part of it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Identity {
    pub architecture: String,
    /// The kernel's name, template arguments and defines.
    pub variant: String,
    /// A hash of what its author wrote.
    pub source: [u8; 32],
    /// A hash of oparg's headers, or zeros for a kernel in plain HIP.
    pub prelude: [u8; 32],
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Compiled {
    /// Its name and version, for people.
    pub compiler: String,
    pub binary: Binary,
}

impl Bundle {
    /// An empty one.
    pub fn new() -> Self {
        Self::default()
    }

    /// The contents of its file. The same kernels give the same bytes, in whatever order they were added.
    pub fn to_bytes(&self) -> Vec<u8> {
        format::write(self)
    }

    /// Reads the contents of a file. One that is damaged, cut short or of a later version is refused.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        format::read(bytes)
    }

    /// Reads a file as [`Bundle::from_bytes`] does. Errors start with its path.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        format::read_file(path).map_err(|error| error.context(path.display()))
    }

    /// Makes every GPU of this process look here before it compiles, and plan by its winners, as `OPARG_BUNDLE` does.
    ///
    /// # Safety
    /// Its machine code will run unchecked, so it must be what [`Bundle::add`] made. The checksum
    /// finds damage, but not forgery.
    pub unsafe fn install(self) {
        installed::add(self);
    }
}

/// How much of a variant a bundle's list shows.
const LISTED_CHARS: usize = 120;

/// The start of a variant, since the defines of a fused kernel run to pages.
fn shortened(variant: &str, chars: usize) -> String {
    match variant.char_indices().nth(chars) {
        Some((end, _)) => format!("{}…", &variant[..end]),
        None => variant.into(),
    }
}

impl fmt::Display for Bundle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut heading = None;
        for (Identity { architecture, variant, .. }, Compiled { compiler, binary }) in &self.entries {
            if heading.replace((architecture, compiler)) != Some((architecture, compiler)) {
                writeln!(f, "{architecture}, by {compiler}:")?;
            }
            writeln!(f, "{:>9} bytes  {}", binary.image.len(), shortened(variant, LISTED_CHARS))?;
        }
        let mut heading = None;
        for (device, subject, label) in self.winners.iter() {
            if heading.replace(device) != Some(device) {
                writeln!(
                    f,
                    "{}, tuned on {} with {} multiprocessors:",
                    device.architecture, device.model, device.multiprocessors
                )?;
            }
            writeln!(
                f,
                "  `{}` of {}({}) is {label}",
                subject.choice,
                subject.op,
                shortened(&subject.class, LISTED_CHARS)
            )?;
        }
        let count = self.entries.len();
        write!(f, "{count} kernel{}", if count == 1 { "" } else { "s" })
    }
}

impl fmt::Debug for Bundle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.entries.keys().map(|key| (&key.architecture, &key.variant))).finish()
    }
}
