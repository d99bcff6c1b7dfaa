//! The bundles that this process takes kernels from.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, fmt};

use oparg_tensor::Result;

use super::{Bundle, Compiled, Identity, shortened};
use crate::lock;
use crate::winners::shared;

const VARIABLE: &str = "OPARG_BUNDLE";

/// The files that `OPARG_BUNDLE` names.
pub fn named_bundles() -> Vec<PathBuf> {
    env::split_paths(&env::var_os(VARIABLE).unwrap_or_default()).filter(|path| !path.as_os_str().is_empty()).collect()
}

static INSTALLED: Mutex<BTreeMap<Identity, Compiled>> = Mutex::new(BTreeMap::new());

/// Why no bundle serves a kernel.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Miss {
    NoBundle,
    NoArchitecture,
    NoVariant,
    OtherSource,
    OtherPrelude,
}

impl Miss {
    pub(crate) fn is_stale(self) -> bool {
        matches!(self, Self::OtherSource | Self::OtherPrelude)
    }

    pub(crate) fn explain(self, Identity { architecture, variant, .. }: &Identity) -> impl fmt::Display {
        const SHOWN: usize = 400;
        let variant = shortened(variant, SHOWN);
        let stale = |cause| format!("the bundle's `{variant}` for {architecture} is stale: {cause}");
        match self {
            Self::NoBundle => format!("{VARIABLE} names no bundle with `{variant}` for {architecture}"),
            Self::NoArchitecture => format!("the bundle has nothing for {architecture}, so it lacks `{variant}`"),
            Self::NoVariant => format!("the bundle lacks `{variant}` for {architecture}"),
            Self::OtherSource => stale("its source has changed"),
            Self::OtherPrelude => stale("another release of oparg made it"),
        }
    }
}

pub(super) fn add(bundle: Bundle) {
    lock(&INSTALLED).extend(bundle.entries);
    // A tuning file may have been made on this very machine, so its winners come first.
    shared::change(|all| all.fill_from(&bundle.winners));
}

/// Adds the bundles that the environment names, unless that is done.
#[inline]
fn add_named() -> Result<()> {
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    static READING: Mutex<()> = Mutex::new(());
    if IS_DONE.load(Ordering::Acquire) {
        return Ok(());
    }
    let _reading = lock(&READING);
    if !IS_DONE.load(Ordering::Acquire) {
        for path in named_bundles() {
            add(Bundle::from_file(path).map_err(|error| error.context(VARIABLE))?);
        }
        IS_DONE.store(true, Ordering::Release);
    }
    Ok(())
}

/// Shares the winners of the bundles that the environment names. [`find`] reports a file that does not read.
#[inline]
pub(crate) fn read_winners() {
    drop(add_named());
}

/// It fails for as long as a file that the environment names does not read.
///
/// A toolkit kernel's file may be absent. It then takes the entry of its name, if there is only one.
pub(crate) fn find(wanted: &Identity, has_source: bool) -> Result<Result<Compiled, Miss>> {
    add_named()?;
    let entries = lock(&INSTALLED);
    let is_namesake =
        |other: &Identity| (&other.architecture, &other.variant) == (&wanted.architecture, &wanted.variant);
    if !has_source && let [(_, only)] = entries.iter().filter(|(other, _)| is_namesake(other)).collect::<Vec<_>>()[..] {
        return Ok(Ok(only.clone()));
    }
    Ok(entries.get(wanted).cloned().ok_or_else(|| {
        let nearness = |other: &Identity| match other {
            _ if other.architecture != wanted.architecture => Miss::NoArchitecture,
            _ if other.variant != wanted.variant => Miss::NoVariant,
            _ if other.source != wanted.source => Miss::OtherSource,
            _ => Miss::OtherPrelude,
        };
        entries.keys().map(nearness).max_by_key(|&miss| miss as u8).unwrap_or(Miss::NoBundle)
    }))
}
