//! The safetensors format: its dtypes, and reading and writing its bytes.

use std::borrow::Cow;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use oparg_tensor::internal::{FileKind, TELLING_BYTES, in_file, unreadable};
use oparg_tensor::{DataType, Error, Geometry, Result};
use safetensors::tensor::Metadata;
use safetensors::{Dtype, View};

use super::{Entry, TensorFile, zeroed};

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;

const DTYPES: [(DataType, Dtype); 21] = [
    (DataType::Bool, Dtype::BOOL),
    (DataType::I8, Dtype::I8),
    (DataType::I16, Dtype::I16),
    (DataType::I32, Dtype::I32),
    (DataType::I64, Dtype::I64),
    (DataType::U8, Dtype::U8),
    (DataType::U16, Dtype::U16),
    (DataType::U32, Dtype::U32),
    (DataType::U64, Dtype::U64),
    (DataType::F16, Dtype::F16),
    (DataType::BF16, Dtype::BF16),
    (DataType::F32, Dtype::F32),
    (DataType::F64, Dtype::F64),
    (DataType::F8E4M3, Dtype::F8_E4M3),
    (DataType::F8E5M2, Dtype::F8_E5M2),
    (DataType::F8E4M3Fnuz, Dtype::F8_E4M3FNUZ),
    (DataType::F8E5M2Fnuz, Dtype::F8_E5M2FNUZ),
    (DataType::F8E8M0, Dtype::F8_E8M0),
    (DataType::F6E2M3, Dtype::F6_E2M3),
    (DataType::F6E3M2, Dtype::F6_E3M2),
    (DataType::F4E2M1, Dtype::F4),
];

/// The dtype under which a tensor is stored. The format has no `i4`, and no tensor that ends within a byte, so there
/// each element takes a byte.
pub(super) fn stored_as(geometry: &Geometry) -> Dtype {
    match DTYPES.iter().find(|&&(dtype, _)| dtype == geometry.dtype()) {
        Some(&(dtype, stored)) if (geometry.len() * dtype.bits()).is_multiple_of(8) => stored,
        Some(_) => Dtype::U8,
        None => Dtype::I8,
    }
}

/// Our name for a stored dtype.
pub(super) fn name(stored: Dtype) -> String {
    DTYPES.iter().find(|&&(_, own)| own == stored).map_or_else(|| stored.to_string(), |(dtype, _)| dtype.to_string())
}

impl View for &Entry {
    fn dtype(&self) -> Dtype {
        self.dtype
    }

    fn shape(&self) -> &[usize] {
        &self.dims
    }

    fn data(&self) -> Cow<'_, [u8]> {
        Cow::Borrowed(&self.bytes)
    }

    fn data_len(&self) -> usize {
        self.bytes.len()
    }
}

impl TensorFile {
    /// Reads a safetensors file, which may be a pipe.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let file = File::open(path).map_err(unreadable);
        file.and_then(|file| Self::read(BufReader::new(file))).map_err(|error| in_file(path, error))
    }

    /// Reads the bytes of a safetensors file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::read(bytes)
    }

    fn read(mut source: impl Read) -> Result<Self> {
        let mut start = Vec::new();
        source.by_ref().take(TELLING_BYTES as u64).read_to_end(&mut start).map_err(unreadable)?;
        Self::parse(start.chain(source)).map_err(|error| FileKind::Tensors.explain(&start, error))
    }

    /// The header comes first, so that what is no such file is refused without reading it all.
    fn parse(mut source: impl Read) -> Result<Self> {
        let refuse = |reason: String| Error::invalid(format!("it is not a whole safetensors file: {reason}"));
        let mut fill = |bytes: &mut [u8], part: &str| {
            source.read_exact(bytes).map_err(|error| match error.kind() {
                std::io::ErrorKind::UnexpectedEof => refuse(format!("it ends within {part}")),
                _ => unreadable(error),
            })
        };
        let mut length = [0; 8];
        fill(&mut length, "its first 8 bytes")?;
        if u64::from_le_bytes(length) > MAX_HEADER_BYTES {
            return Err(refuse(format!("it starts with \"{}\", which is no header's length", length.escape_ascii())));
        }
        let mut header = zeroed(usize::from_le_bytes(length))?;
        fill(&mut header, "its header")?;
        let header: Metadata = serde_json::from_slice(&header)
            .map_err(|error| refuse(format!("in its header: {}", error.to_string().escape_debug())))?;
        let mut file = Self::default();
        for key in header.offset_keys() {
            let Some(info) = header.info(&key) else { continue };
            let part = format!("the tensor {key:?}");
            let mut bytes = zeroed(info.data_offsets.1 - info.data_offsets.0).map_err(|error| error.context(&part))?;
            fill(&mut bytes, &part)?;
            file.entries.insert(key, Entry { dtype: info.dtype, dims: info.shape.clone(), bytes });
        }
        match source.read(&mut [0]).map_err(unreadable)? {
            0 => Ok(file),
            _ => Err(refuse("there are more bytes after its last tensor".into())),
        }
    }

    /// The bytes of a safetensors file.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let note = self.note.clone().map(|note| [note].into());
        safetensors::serialize(&self.entries, note)
            .map_err(|error| Error::invalid(format!("the tensors make no safetensors file: {error}")))
    }
}
