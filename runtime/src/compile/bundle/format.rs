//! A bundle's file, as `docs/shipping.md` lays it out. Every later oparg must still read versions 1 and 2.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use oparg_tensor::internal::{FileKind, unreadable};
use oparg_tensor::{Error, Result};
use sha2::{Digest, Sha256};

use super::{Bundle, Compiled, Identity};
use crate::driver::Binary;
use crate::winners;

const MAGIC: &[u8; 8] = b"OPARGBUN";
/// A bundle with no winners is written as this, so that earlier releases open it.
const KERNELS_ONLY: u64 = 1;
const WITH_WINNERS: u64 = 2;
/// The magic, the version and the file's length.
const HEADER_BYTES: usize = 24;
const CHECKSUM_BYTES: usize = 32;

pub(super) fn write(bundle: &Bundle) -> Vec<u8> {
    let mut body = Vec::new();
    let mut add = |field: &[u8]| {
        body.extend((field.len() as u64).to_le_bytes());
        body.extend_from_slice(field);
    };
    let version = if bundle.winners.is_empty() { KERNELS_ONLY } else { WITH_WINNERS };
    if version == WITH_WINNERS {
        add(winners::format::write(&bundle.winners).as_bytes());
    }
    for (Identity { architecture, variant, source, prelude }, Compiled { compiler, binary }) in &bundle.entries {
        let [architecture, variant, compiler, symbol] =
            [architecture, variant, compiler, &binary.symbol].map(String::as_bytes);
        for field in [architecture, variant, source, prelude, compiler, symbol, &binary.image] {
            add(field);
        }
    }
    let length = (HEADER_BYTES + body.len() + CHECKSUM_BYTES) as u64;
    let mut bytes = [MAGIC, &version.to_le_bytes(), &length.to_le_bytes(), &body[..]].concat();
    bytes.extend(Sha256::digest(&bytes));
    bytes
}

pub(super) fn read_file(path: &Path) -> Result<Bundle> {
    let (mut file, mut bytes) = (File::open(path).map_err(unreadable)?, Vec::new());
    // The header comes first, since another sort of file may be huge or endless.
    file.by_ref().take(HEADER_BYTES as u64).read_to_end(&mut bytes).map_err(unreadable)?;
    file.take(version_and_length(&bytes)?.1).read_to_end(&mut bytes).map_err(unreadable)?;
    read(&bytes)
}

pub(super) fn read(bytes: &[u8]) -> Result<Bundle> {
    let ((version, stated), found) = (version_and_length(bytes)?, bytes.len() as u64);
    if found < stated {
        return Err(Error::invalid(format!("the bundle is cut short: it has {found} of its {stated} bytes")));
    }
    if found > stated {
        return Err(damaged(&format!("it goes on past its {stated} bytes")));
    }
    let checked = bytes.split_last_chunk::<CHECKSUM_BYTES>().filter(|(rest, sum)| Sha256::digest(rest)[..] == sum[..]);
    let mut body =
        checked.and_then(|(rest, _)| rest.get(HEADER_BYTES..)).ok_or_else(|| damaged("its checksum does not match"))?;
    let mut bundle = Bundle::new();
    if version == WITH_WINNERS {
        let text = field(&mut body).ok_or_else(|| damaged("its winners are malformed"))?;
        bundle.winners = winners::format::read(text).map_err(|error| error.context("the bundle's winners"))?;
    }
    while !body.is_empty() {
        let index = bundle.entries.len();
        let (identity, compiled) = entry(&mut body).ok_or_else(|| damaged(&format!("entry {index} is malformed")))?;
        bundle.entries.insert(identity, compiled);
    }
    Ok(bundle)
}

fn damaged(cause: &str) -> Error {
    Error::invalid(format!("the bundle is damaged: {cause}"))
}

fn version_and_length(bytes: &[u8]) -> Result<(u64, u64)> {
    if !bytes.starts_with(MAGIC) && !MAGIC.starts_with(bytes) {
        let error = Error::invalid("it is not a kernel bundle: it does not start with OPARGBUN");
        return Err(FileKind::Bundle.explain(bytes, error));
    }
    let cut = || Error::invalid(format!("the bundle is cut short: it has only {} bytes", bytes.len()));
    let mut header = bytes.get(MAGIC.len()..).unwrap_or_default();
    match number(&mut header).ok_or_else(cut)? {
        version @ (KERNELS_ONLY | WITH_WINNERS) => Ok((version, number(&mut header).ok_or_else(cut)?)),
        version => Err(Error::invalid(format!(
            "the bundle has format version {version}, but this oparg reads only versions \
             {KERNELS_ONLY} and {WITH_WINNERS}"
        ))),
    }
}

fn number(bytes: &mut &[u8]) -> Option<u64> {
    Some(u64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?))
}

fn field<'b>(bytes: &mut &'b [u8]) -> Option<&'b [u8]> {
    let length = number(bytes)?.try_into().ok()?;
    bytes.split_off(..length)
}

fn entry(bytes: &mut &[u8]) -> Option<(Identity, Compiled)> {
    let text = |bytes: &mut &[u8]| String::from_utf8(field(bytes)?.into()).ok();
    let hash = |bytes: &mut &[u8]| field(bytes)?.try_into().ok();
    let identity =
        Identity { architecture: text(bytes)?, variant: text(bytes)?, source: hash(bytes)?, prelude: hash(bytes)? };
    let (compiler, symbol, image) = (text(bytes)?, text(bytes)?, field(bytes)?.into());
    Some((identity, Compiled { compiler, binary: Binary { symbol, image } }))
}
