//! The sizes past which a graph or a file is refused. All are far above real use.

use oparg_tensor::{Error, Result};

/// The size of a file, in either format.
pub(crate) const MAX_FILE_BYTES: usize = 512 << 20;

/// The nodes in a graph.
pub(crate) const MAX_NODES: usize = 1_000_000;

/// The tensors in a graph, and the entries in any list of numbers but a custom op's data.
pub(crate) const MAX_TENSORS: usize = 2_000_000;

/// How deep JSON arrays and objects may nest. A graph needs five levels.
pub(crate) const MAX_JSON_DEPTH: usize = 64;

/// The keys in one JSON object.
pub(crate) const MAX_JSON_KEYS: usize = 1024;

/// How many times its own size a FlatBuffer may amount to, when shared parts count once for each use.
pub(crate) const MAX_EXPANSION: usize = 16;

pub(crate) fn check(count: usize, limit: usize, things: &str) -> Result<()> {
    if count > limit {
        return Err(Error::invalid(format!("{count} {things} are over the limit of {limit}")));
    }
    Ok(())
}
