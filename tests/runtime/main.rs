//! The runtime, through small ops written as an author would.

#[path = "../common/mod.rs"]
mod common;

#[path = "../common/child.rs"]
mod child;

#[path = "../common/capture.rs"]
mod capturing;

#[macro_use]
mod support;

mod batching;
mod cache;
mod capture;
mod cold_start;
mod debugging;
mod declaring;
mod dialect;
mod equivalence;
mod executors;
mod kernels;
mod limits;
mod memory;
mod overlap;
mod owned;
mod parameters;
mod planning;
mod profiling;
mod real_kernels;
mod replay;
mod sanitizer;
mod shape_rules;
mod signatures;
mod teams;
mod tensor_files;
mod tensor_maps;
mod tuning;
mod tutorial;
mod updating;
mod variables;
