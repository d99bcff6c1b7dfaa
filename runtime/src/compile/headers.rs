//! The headers of `include/`, which are built into the library.

use std::sync::LazyLock;

use hashbrown::HashSet;
use sha2::{Digest, Sha256};

use super::scan;

/// Names and contents.
pub(super) const BUILT_IN: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/headers.rs"));

/// A hasher that has taken in all of them.
pub(super) static HASHED: LazyLock<Sha256> =
    LazyLock::new(|| absorb(Sha256::new(), BUILT_IN.iter().flat_map(|&(name, contents)| [name, contents])));

pub(super) fn contents(name: &str) -> Option<&'static str> {
    BUILT_IN.iter().find(|(known, _)| *known == name).map(|(_, contents)| *contents)
}

/// Whether any of them has this word, so that a macro of the name could change it.
pub(super) fn use_word(word: &str) -> bool {
    static WORDS: LazyLock<HashSet<&str>> =
        LazyLock::new(|| BUILT_IN.iter().flat_map(|(_, contents)| scan::words(contents)).collect());
    WORDS.contains(word)
}

/// Hashes a list of texts, so that no other list hashes alike.
pub(super) fn absorb<'t>(hasher: Sha256, texts: impl IntoIterator<Item = &'t str>) -> Sha256 {
    let hasher = texts
        .into_iter()
        .fold(hasher, |hasher, text| hasher.chain_update((text.len() as u64).to_le_bytes()).chain_update(text));
    hasher.chain_update(u64::MAX.to_le_bytes())
}
