//! Gives the shared library its SONAME.

use std::env;
use std::path::PathBuf;

/// The interface only grows, so the number stays. `install` has it too.
const SONAME: &str = "liboparg.so.1";

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var("CARGO_CFG_TARGET_OS").as_deref() != Ok("linux") {
        return;
    }
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,{SONAME}");
    // A program asks the loader for that name, so one that runs from `target/PROFILE` needs it there. Cargo does not
    // name that folder, but `OUT_DIR` is inside its `build`. Nothing else needs the link, which may be there already.
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets it"));
    if let Some(build) = out.ancestors().find(|folder| folder.ends_with("build")) {
        _ = std::os::unix::fs::symlink("liboparg.so", build.with_file_name(SONAME));
    }
}
