//! What every reader of files says when it is given something else.

use std::io;
use std::path::Path;

use crate::Error;

/// How many of a file's first bytes tell its kind.
pub const TELLING_BYTES: usize = 32;

/// The kinds of file that oparg reads.
#[derive(Clone, Copy, PartialEq)]
pub enum FileKind {
    /// JSON or FlatBuffers.
    Graph,
    /// Safetensors.
    Tensors,
    /// Compiled kernels.
    Bundle,
    /// The winners of tuning.
    Tuning,
}

impl FileKind {
    /// The error for a file that did not read as this kind. If it starts as another kind does, the error says that
    /// in place of what the reader made of it.
    pub fn explain(self, start: &[u8], error: Error) -> Error {
        let Some((found, kind)) = recognize(start).filter(|&(_, kind)| kind != Some(self)) else { return error };
        let wanted = match self {
            Self::Graph => "a hipDNN graph in JSON or FlatBuffers",
            Self::Tensors => "a safetensors file",
            Self::Bundle => "a kernel bundle",
            Self::Tuning => "a tuning file",
        };
        let mend = match (self, kind) {
            _ if found == LFS_POINTER => "fetch the file itself with `git lfs pull`",
            _ if found == COMPRESSED => "unpack it first",
            (Self::Graph, Some(Self::Tensors)) => "give it as the graph's inputs, and the graph's own file here",
            (Self::Tensors, Some(Self::Graph)) => "if it is the graph, give it as that, and its inputs here",
            (Self::Graph, _) => "give a graph that hipDNN or oparg wrote",
            (Self::Tensors, _) => "save the tensors with `save_file` from `safetensors.torch` or `safetensors.numpy`",
            (Self::Bundle, _) => "make one with `oparg bundle` or `Bundle::add`",
            (Self::Tuning, _) => "give a file that tuning wrote",
        };
        Error::invalid(format!("it is not {wanted}, but {found}: {mend}"))
    }
}

const LFS_POINTER: &str = "a Git LFS pointer";
const COMPRESSED: &str = "a compressed file";

/// What to call the file, and its kind if oparg reads such files.
fn recognize(start: &[u8]) -> Option<(&'static str, Option<FileKind>)> {
    let foreign = match start {
        [b'O', b'P', b'A', b'R', b'G', b'B', b'U', b'N', ..] => {
            return Some(("a kernel bundle", Some(FileKind::Bundle)));
        }
        // The length of a header, and then its JSON.
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => return Some(("a safetensors file", Some(FileKind::Tensors))),
        [b'P', b'K', 3, 4, ..] => "a zip archive, as `.pt` and `.npz` files are",
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => "a NumPy `.npy` file",
        [0x80, 2..=5, 1..=0xFF, ..] => "a Python pickle, as older `.pt` files are",
        [0x89, b'H', b'D', b'F', ..] => "an HDF5 file",
        [b'G', b'G', b'U', b'F', ..] => "a GGUF file",
        [0x7F, b'E', b'L', b'F', ..] => "a program, a library or a code object",
        [0x1F, 0x8B, 8, ..] | [0x28, 0xB5, 0x2F, 0xFD, ..] | [0xFD, b'7', b'z', b'X', b'Z', ..] => COMPRESSED,
        _ if start.starts_with(b"version https://git-lfs") => LFS_POINTER,
        _ if is_json(start) => return Some(("JSON text", Some(FileKind::Graph))),
        _ => return None,
    };
    Some((foreign, None))
}

fn is_json(text: &[u8]) -> bool {
    let start = &text[..text.len().min(TELLING_BYTES)];
    let start = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start);
    start.trim_ascii_start().starts_with(b"{") && !start.contains(&0)
}

/// The error for a failed open or read.
pub fn unreadable(error: io::Error) -> Error {
    Error::invalid(format!("cannot read it: {error}"))
}

/// Starts an error with the path of its file. A file's contents in the place of its path are not repeated.
pub fn in_file(path: &Path, error: Error) -> Error {
    let text = path.as_os_str().as_encoded_bytes();
    if is_json(text) && text.contains(&b'"') && !path.exists() {
        return Error::invalid(
            "JSON text was given as a file's path: give the path of a file that holds it, or give it as bytes \
             (to `from_bytes` in Rust, or as `text.encode()` in Python)",
        );
    }
    error.context(path.display())
}
