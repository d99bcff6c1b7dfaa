//! The runtime, through small ops written as an author would.

#[path = "../common/mod.rs"]
mod common;

#[macro_use]
mod support;

mod cache;
mod capture;
mod dialect;
mod equivalence;
mod executors;
mod kernels;
mod memory;
mod overlap;
mod parameters;
mod planning;
mod replay;
