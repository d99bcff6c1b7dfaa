//! What every compiler offers, and compiling through the disk cache.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use oparg_tensor::Result;
use sha2::{Digest, Sha256};

use super::dialect::{self, Dialect};
use super::progress::Listed;
use super::unit::Unit;
use super::{cxx, disk_cache, rtc, toolkit};
use crate::driver::{Binary, Target};

pub(crate) trait Toolchain: Send + Sync {
    /// Text that changes whenever the output might: the version, the target and the fixed flags.
    fn identity(&self) -> &str;
    /// Its name with its version, and its file.
    fn describe(&self) -> (String, String);
    fn compile(&self, unit: &Unit, dialect: &Dialect) -> Result<Output>;
    /// The assembly of what `compile` made of the same unit and dialect.
    fn assembly(&self, unit: &Unit, dialect: &Dialect, binary: &Binary) -> Result<String>;
}

pub(crate) struct Output {
    pub binary: Binary,
    /// The compiler's warnings.
    pub log: String,
    /// The files that a toolkit's compiler read, its own headers included.
    pub inputs: Vec<PathBuf>,
}

impl Target {
    /// The compiler of portable kernels.
    pub(crate) fn find_toolchain(&self) -> Result<Box<dyn Toolchain>> {
        Ok(match self {
            Self::Host => Box::new(cxx::Cxx::find()?),
            Self::Amd(target) => Box::new(rtc::Rtc::hiprtc(target)?),
            Self::Nvidia { architecture, cuda_major } => Box::new(rtc::Rtc::nvrtc(architecture, *cuda_major)?),
        })
    }

    /// The compiler of toolkit kernels.
    pub(crate) fn find_toolkit(&self) -> Result<Box<dyn Toolchain>> {
        Ok(Box::new(toolkit::Toolkit::find(self)?))
    }
}

pub(super) fn compile(toolchain: &dyn Toolchain, unit: &Unit) -> Result<(Output, Dialect)> {
    let _listed = Listed::new(&unit.expression);
    if unit.toolkit_file.is_some() {
        Ok((toolchain.compile(unit, &Dialect::default())?, Dialect::default()))
    } else {
        dialect::compile(toolchain, unit)
    }
}

pub(super) fn compile_cached(toolchain: &dyn Toolchain, unit: &Unit) -> Result<Binary> {
    let key = unit.digest(toolchain.identity());
    if unit.toolkit_file.is_some() {
        return compile_by_inputs(toolchain, unit, &key);
    }
    // A file that only a macro names cannot be in the key.
    let is_cached = !unit.on_disk.is_partial || unit.folders.is_empty();
    if let Some(binary) = disk_cache::read(&key).filter(|_| is_cached) {
        return Ok(binary);
    }
    let (Output { binary, .. }, _) = compile(toolchain, unit)?;
    disk_cache::write(&key, &binary);
    Ok(binary)
}

/// Only a toolkit's compiler knows all the files that it reads. So the entry at `key` lists those of the last compile,
/// and the binary is kept under a hash of what they hold.
fn compile_by_inputs(toolchain: &dyn Toolchain, unit: &Unit, key: &[u8; 32]) -> Result<Binary> {
    let key_of_binary = |list: &[u8]| -> [u8; 32] {
        let contents = list.split(|&byte| byte == 0).map(|path| fs::read(OsStr::from_bytes(path)).unwrap_or_default());
        let start = Sha256::new().chain_update(key);
        contents.fold(start, |hasher, bytes| hasher.chain_update(Sha256::digest(bytes))).finalize().into()
    };
    if let Some(binary) = disk_cache::read(key).and_then(|list| disk_cache::read(&key_of_binary(&list.image))) {
        return Ok(binary);
    }
    let (Output { binary, inputs, .. }, _) = compile(toolchain, unit)?;
    let list = inputs.iter().map(|path| path.as_os_str().as_bytes()).collect::<Vec<_>>().join(&0);
    disk_cache::write(&key_of_binary(&list), &binary);
    disk_cache::write(key, &Binary { symbol: String::new(), image: list });
    Ok(binary)
}
