//! Reading settings. An empty variable counts as unset.

use std::ffi::OsString;
use std::path::PathBuf;

use oparg_tensor::{Error, Result};

pub(crate) fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

/// What `parse` makes of a variable. `rule` says what it takes.
pub(crate) fn parsed<T>(name: &str, rule: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<Option<T>> {
    let Some(value) = variable(name) else { return Ok(None) };
    let refuse = || Error::invalid(format!("{name} must be {rule}, but is {value:?}"));
    value.to_str().and_then(parse).map(Some).ok_or_else(refuse)
}

pub(crate) fn switch(name: &str, default: bool) -> Result<bool> {
    Ok(parsed(name, "1 or 0", |text| matches!(text, "0" | "1").then_some(text == "1"))?.unwrap_or(default))
}

/// `OPARG_CACHE_DIR`, or else `oparg` in the user's cache folder.
pub fn cache_folder() -> Option<PathBuf> {
    let path = |name| variable(name).map(PathBuf::from);
    let user_cache = || path("XDG_CACHE_HOME").or_else(|| Some(path("HOME")?.join(".cache")));
    path("OPARG_CACHE_DIR").or_else(|| Some(user_cache()?.join("oparg")))
}
