//! Kernels as people write them: the portable dialect, and whole files for a vendor's toolkit.

#[path = "../common/mod.rs"]
mod common;

#[path = "../common/child.rs"]
#[expect(dead_code, reason = "each test program uses its own part")]
mod child;

mod built_ins;
mod includes;
mod pipelines;
mod portable;
mod races;
mod support;
mod tiles;
mod toolkit;
