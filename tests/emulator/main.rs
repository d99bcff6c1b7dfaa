//! The emulated AMD devices: that their instructions are right, and what they report.

#[path = "../common/child.rs"]
#[expect(dead_code, reason = "each test program uses its own part")]
mod child;
#[path = "../common/mod.rs"]
mod common;

mod arithmetic;
mod built_ins;
mod comparison;
mod loading;
mod matrices;
mod memory;
mod reports;
mod support;
