//! Graphs and their files.

mod builder;
mod flatc;
mod hostile;
mod json;
mod knobs;
mod layers;
mod real_files;
mod round_trip;
mod samples;
mod schema;
mod stored;
mod support;
mod validation;
