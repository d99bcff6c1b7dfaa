//! The host side of the AMD path, without a GPU: finding libraries, bundles, and a stand-in for the runtime whose
//! calls can fail or stay unfinished. `tests/rocm` has what the real runtime shows.

// Linked at build time, the runtime cannot be swapped for another.
#![cfg(not(feature = "hip-sys"))]

#[path = "../common/child.rs"]
mod child;
#[path = "../common/mod.rs"]
mod common;

mod batching;
mod binaries;
mod bundle_files;
mod bundles;
mod failures;
mod graphs;
mod launches;
mod memory;
mod opening;
mod probe;
mod searching;
mod stand_in;
mod teams;
mod watching;

use std::ffi::OsString;

/// The path in an environment variable. Without it, the test is skipped.
fn tool(variable: &str) -> Option<OsString> {
    let path = std::env::var_os(variable).filter(|path| !path.is_empty());
    if path.is_none() {
        common::skip_for_missing_tool(&format!("{variable} is not set"));
    }
    path
}

fn hiprtc() -> Option<OsString> {
    tool("OPARG_HIPRTC_LIBRARY")
}
