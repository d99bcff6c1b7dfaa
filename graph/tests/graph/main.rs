//! Graphs and their files.

mod real_files;
mod support;
