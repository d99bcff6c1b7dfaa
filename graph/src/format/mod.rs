//! hipDNN's two file formats.

mod fault;
pub(crate) mod flat;
mod json;
mod names;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use oparg_tensor::internal::{FileKind, TELLING_BYTES, in_file, unreadable};
use oparg_tensor::{Error, Result};
use serde_json::value::RawValue;

pub(crate) use self::fault::{Fault, Parsed, Within};
use self::flat::{Encoded, Flat, Reader, Writer};
use self::json::Json;
use crate::Graph;
use crate::limits::{self, MAX_FILE_BYTES};

impl Graph {
    /// Reads JSON, a FlatBuffer or hipDNN's graph-and-plan container, whichever the bytes are. It does not validate.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::parse(bytes).map_err(|error| FileKind::Graph.explain(bytes, error))
    }

    fn parse(bytes: &[u8]) -> Result<Self> {
        check_size(bytes.len())?;
        if bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff") {
            return Err(Error::invalid("the file is UTF-16 text, but JSON must be UTF-8"));
        }
        Ok(if is_text(bytes) { json::read(bytes) } else { flat::read(bytes) }?)
    }

    /// Reads a file as [`from_bytes`](Self::from_bytes) does. Errors start with its path.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        read_file(path).and_then(|bytes| Self::from_bytes(&bytes)).map_err(|error| in_file(path, error))
    }

    /// As hipDNN's JSON. It fails for a dtype that hipDNN lacks, and past the limits.
    pub fn to_json(&self) -> Result<String> {
        self.check_counts()?;
        Ok(json::write(self)?)
    }

    /// As hipDNN's FlatBuffer. It fails for a dtype that hipDNN lacks, and past the limits.
    pub fn to_flatbuffer(&self) -> Result<Vec<u8>> {
        self.check_counts()?;
        Ok(flat::write(self)?)
    }
}

fn check_size(bytes: usize) -> Result<()> {
    limits::check(bytes, MAX_FILE_BYTES, "bytes")
}

fn read_file(path: &Path) -> Result<Vec<u8>> {
    let mut file = File::open(path).map_err(unreadable)?;
    let size = file.metadata().map_err(unreadable)?.len() as usize;
    let mut bytes = Vec::new();
    file.by_ref().take(TELLING_BYTES as u64).read_to_end(&mut bytes).map_err(unreadable)?;
    check_size(size).map_err(|error| FileKind::Graph.explain(&bytes, error))?;
    bytes.reserve_exact(size.saturating_sub(bytes.len()));
    // A pipe has no size, and may have no end.
    file.take((MAX_FILE_BYTES + 1 - bytes.len()) as u64).read_to_end(&mut bytes).map_err(unreadable)?;
    Ok(bytes)
}

/// A FlatBuffer starts with the offset of its root table: a multiple of 4, small enough that its last byte is 0.
fn is_text(bytes: &[u8]) -> bool {
    match bytes.first_chunk::<4>() {
        Some([_, _, _, 0]) => false,
        Some(&start) if start[0] != b' ' && start[0] % 4 == 0 => u32::from_le_bytes(start) as usize >= bytes.len(),
        _ => true,
    }
}

/// A node's field as the formats see it, whatever its type.
pub(crate) trait Stored {
    fn is_nullable(&self) -> bool;
    fn load_json(&mut self, raw: &RawValue) -> Parsed<()>;
    fn store_json(&self, numbered: bool) -> Parsed<String>;
    fn load_flat(&mut self, reader: &mut Reader, at: usize) -> Parsed<()>;
    fn store_flat(&self, writer: &mut Writer) -> Parsed<Encoded>;
}

impl<T: Json + Flat> Stored for T {
    fn is_nullable(&self) -> bool {
        T::NULLABLE
    }

    fn load_json(&mut self, raw: &RawValue) -> Parsed<()> {
        json::parse(raw).map(|value| *self = value)
    }

    fn store_json(&self, numbered: bool) -> Parsed<String> {
        if numbered { self.to_numbered_json() } else { self.to_json() }
    }

    fn load_flat(&mut self, reader: &mut Reader, at: usize) -> Parsed<()> {
        T::read(reader, at).map(|value| *self = value)
    }

    fn store_flat(&self, writer: &mut Writer) -> Parsed<Encoded> {
        self.write(writer)
    }
}
