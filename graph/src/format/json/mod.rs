//! hipDNN's JSON. It is read from borrowed text with no tree in between, so numbers are exact and memory is bounded.

mod read;
mod syntax;
mod value;
mod write;

pub(super) use read::read;
pub(super) use value::{Json, parse};
pub(super) use write::write;

const VERSION_PARTS: [&str; 3] = ["major", "minor", "patch"];
