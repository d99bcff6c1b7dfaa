//! A bundle's file. The stored one must open for ever, so it is never made again.

use oparg::Bundle;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::common::assert_refused;

pub(crate) const STORED: &[u8] = include_bytes!("../formats/kernels-v1.bundle");

/// A copy of the stored bundle. The tests also run on machines that lack the sources.
pub(crate) fn stored_file() -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, STORED).unwrap();
    file
}

/// The fields of each stored entry, read as the manual lays them out.
pub(crate) fn stored_entries() -> Vec<[&'static [u8]; 7]> {
    let (mut body, mut entries) = (&STORED[24..STORED.len() - 32], Vec::new());
    while !body.is_empty() {
        entries.push(std::array::from_fn(|_| {
            let length = usize::from_le_bytes(body.split_off(..8).unwrap().try_into().unwrap());
            body.split_off(..length).unwrap()
        }));
    }
    entries
}

/// A whole file, with a right checksum, of any fields.
pub(crate) fn file_of(fields: &[&[u8]]) -> Vec<u8> {
    let body: Vec<u8> = fields.iter().flat_map(|field| [&field.len().to_le_bytes(), *field].concat()).collect();
    let mut bytes = [b"OPARGBUN", &1u64.to_le_bytes(), &(body.len() + 56).to_le_bytes(), &body[..]].concat();
    bytes.extend(Sha256::digest(&bytes));
    bytes
}

#[test]
fn the_stored_bundle_opens_and_is_laid_out_as_the_manual_says() {
    let (bundle, entries) = (Bundle::from_file(stored_file()).unwrap(), stored_entries());
    assert_eq!(format!("{bundle:?}"), r#"[("gfx942", "mixed"), ("sm_90", "mixed")]"#);
    let listing = bundle.to_string();
    assert!(listing.contains("sm_90, by NVRTC 13.0:\n") && listing.ends_with("bytes  mixed\n2 kernels"), "{listing}");
    for [_, _, source, prelude, _, symbol, image] in &entries {
        assert_eq!((source.len(), *prelude, *symbol), (32, &[0; 32][..], &b"mixed"[..]));
        assert!(image.starts_with(b"\x7fELF"));
    }
    assert_eq!(file_of(entries.as_flattened()), STORED);
    assert_eq!(bundle.to_bytes(), STORED);
    assert_eq!(Bundle::from_bytes(&file_of(&[])), Ok(Bundle::new()));
}

#[test]
fn the_stored_bundle_with_winners_opens_and_is_laid_out_as_the_manual_says() {
    const WITH_WINNERS: &[u8] = include_bytes!("../formats/kernels-v2.bundle");
    let number = |at: usize| usize::from_le_bytes(*WITH_WINNERS[at..].first_chunk().unwrap());
    assert_eq!((&WITH_WINNERS[..8], number(8), number(16)), (&b"OPARGBUN"[..], 2, WITH_WINNERS.len()));
    let tuning: serde_json::Value = serde_json::from_slice(&WITH_WINNERS[32..][..number(24)]).unwrap();
    assert_eq!(tuning["winners"][0]["winner"], "2");

    let bundle = Bundle::from_bytes(WITH_WINNERS).unwrap();
    assert_eq!(format!("{bundle:?}"), r#"[("gfx942", "stored<1>"), ("gfx942", "stored<2>")]"#);
    assert!(bundle.to_string().contains("`way` of stored(x: f32[1] => out: i32[1]) is 2"), "{bundle}");
    assert_eq!(bundle.to_bytes(), WITH_WINNERS);
}

#[test]
fn a_change_to_any_byte_is_refused() {
    for at in 0..STORED.len() {
        let mut bytes = STORED.to_vec();
        bytes[at] ^= 1 << (at % 8);
        let cause = match at {
            0..8 => "not a kernel bundle",
            8..16 => "format version",
            16..24 => " bytes",
            _ => "damaged: its checksum does not match",
        };
        assert_refused(Bundle::from_bytes(&bytes), &[cause]);
    }
}

#[test]
fn a_file_of_any_other_length_is_refused() {
    for length in 0..STORED.len() {
        assert_refused(Bundle::from_bytes(&STORED[..length]), &["cut short", &length.to_string()]);
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, [STORED, b"\n"].concat()).unwrap();
    assert_refused(Bundle::from_file(&file), &[file.path().to_str().unwrap(), "goes on past"]);
}

#[test]
fn a_later_version_is_refused_by_its_number() {
    let later = [&b"OPARGBUN"[..], &3u64.to_le_bytes()].concat();
    assert_refused(Bundle::from_bytes(&later), &["format version 3", "only versions 1 and 2"]);
}

#[test]
fn malformed_entries_and_other_files_are_refused() {
    let entry = stored_entries()[0];
    assert_refused(Bundle::from_bytes(&file_of(&entry[..6])), &["entry 0 is malformed"]);
    for (index, field) in [(0, &b"\xff"[..]), (2, b"a short hash")] {
        let mut changed = entry;
        changed[index] = field;
        assert_refused(Bundle::from_bytes(&file_of(&[entry, changed].concat())), &["entry 1 is malformed"]);
    }
    assert_refused(Bundle::from_file("/dev/zero"), &["not a kernel bundle"]);
    assert_refused(Bundle::from_file("/nonexistent"), &["/nonexistent: cannot read it"]);
}
