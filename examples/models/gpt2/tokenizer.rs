//! GPT-2's byte-level byte-pair encoding.

use std::collections::HashMap;

use regex::Regex;

use crate::{Files, Result};

const END_OF_TEXT: &str = "<|endoftext|>";
/// GPT-2's pattern for words, less its look-ahead, which `words` does by hand.
const WORD: &str = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+";

/// Maps the bytes of each token to its id.
type Vocabulary = HashMap<Vec<u8>, i64>;
/// Maps two neighbouring tokens to the rank of their merge, and the token that it makes.
type Merges = HashMap<[i64; 2], (usize, i64)>;

pub(crate) struct Tokenizer {
    ids: Vocabulary,
    spellings: HashMap<i64, Vec<u8>>,
    merges: Merges,
    word: Regex,
}

impl Tokenizer {
    pub(crate) fn load(files: &Files) -> Result<Self> {
        let ids = files.parse("vocab.json", parse_vocabulary)?;
        let merges = files.parse("merges.txt", |bytes| parse_merges(bytes, &ids))?;
        let spellings = ids.iter().map(|(bytes, &id)| (id, bytes.clone())).collect();
        Ok(Self { ids, spellings, merges, word: Regex::new(WORD)? })
    }

    pub(crate) fn encode(&self, text: &str) -> Result<Vec<i64>> {
        let mut tokens = Vec::new();
        for (number, document) in text.split(END_OF_TEXT).enumerate() {
            if number > 0 {
                tokens.push(id_of(&self.ids, END_OF_TEXT.as_bytes())?);
            }
            for word in self.words(document) {
                tokens.extend(self.encode_word(word)?);
            }
        }
        Ok(tokens)
    }

    fn words<'t>(&self, mut text: &'t str) -> impl Iterator<Item = &'t str> {
        std::iter::from_fn(move || {
            let (mut word, rest) = text.split_at(self.word.find(text)?.end());
            // The last of several blanks is left for the word that follows.
            if !rest.is_empty()
                && word.trim().is_empty()
                && let Some((last @ 1.., _)) = word.char_indices().last()
            {
                word = &word[..last];
            }
            text = &text[word.len()..];
            Some(word)
        })
    }

    fn encode_word(&self, word: &str) -> Result<Vec<i64>> {
        let mut tokens = word.bytes().map(|byte| id_of(&self.ids, &[byte])).collect::<Result<Vec<_>>>()?;
        let best = |tokens: &[i64]| {
            tokens.windows(2).filter_map(|pair| Some((self.merges.get(pair)?, [pair[0], pair[1]]))).min()
        };
        while let Some((&(_, merged), pair)) = best(&tokens) {
            let mut rest = &std::mem::take(&mut tokens)[..];
            while let Some(&first) = rest.first() {
                let (token, used) = if rest.starts_with(&pair) { (merged, 2) } else { (first, 1) };
                tokens.push(token);
                rest = &rest[used..];
            }
        }
        Ok(tokens)
    }

    pub(crate) fn decode(&self, tokens: &[i64]) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for token in tokens {
            bytes.extend(self.spellings.get(token).ok_or_else(|| format!("the vocabulary has no token {token}"))?);
        }
        Ok(bytes)
    }

    pub(crate) fn is_end_of_text(&self, token: i64) -> bool {
        self.ids.get(END_OF_TEXT.as_bytes()) == Some(&token)
    }
}

fn id_of(ids: &Vocabulary, bytes: &[u8]) -> Result<i64> {
    Ok(*ids.get(bytes).ok_or_else(|| format!("the vocabulary lacks \"{}\"", bytes.escape_ascii()))?)
}

/// The files write visible Latin-1 characters as themselves, and the other bytes in order from U+0100.
fn unescape(token: &str) -> Result<Vec<u8>> {
    let byte = |letter: char| match u32::from(letter) {
        code @ 0..0x100 => Ok(code as u8),
        code @ 0x100..=0x120 => Ok((code - 0x100) as u8),
        code @ 0x121..=0x142 => Ok((code - 0x121 + 0x7f) as u8),
        0x143 => Ok(0xad),
        _ => Err(format!("{letter:?} stands for no byte").into()),
    };
    token.chars().map(byte).collect()
}

fn parse_vocabulary(bytes: &[u8]) -> Result<Vocabulary> {
    let entries: HashMap<String, i64> = serde_json::from_slice(bytes)?;
    entries.into_iter().map(|(token, id)| Ok((unescape(&token)?, id))).collect()
}

fn parse_merges(bytes: &[u8], ids: &Vocabulary) -> Result<Merges> {
    let mut merges = Merges::new();
    for (rank, line) in str::from_utf8(bytes)?.lines().filter(|line| !line.starts_with("#version")).enumerate() {
        let (left, right) = line.split_once(' ').ok_or_else(|| format!("the line {line:?} is not two tokens"))?;
        let (left, right) = (unescape(left)?, unescape(right)?);
        merges.insert([id_of(ids, &left)?, id_of(ids, &right)?], (rank, id_of(ids, &[left, right].concat())?));
    }
    // Nothing else shows that the file was cut short.
    let needed = ids.keys().filter(|token| token.len() > 1 && !token.starts_with(b"<|")).count();
    if merges.len() < needed {
        return Err(format!("it has {} merges, but the vocabulary needs {needed}", merges.len()).into());
    }
    Ok(merges)
}

#[test]
fn splits_words_and_merges_by_rank() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let vocabulary = r#"{"a":0, "b":1, "Ġ":2, "Ċ":3, "ba":4, "ab":5, "Ġa":6, "Ã":7, "Ń":8, "<|endoftext|>":9}"#;
    std::fs::write(folder.path().join("vocab.json"), vocabulary)?;
    let load = |merges: &str| {
        std::fs::write(folder.path().join("merges.txt"), merges)?;
        Tokenizer::load(&Files(Some(folder.path().into())))
    };
    let (tokenizer, text) = (load("#version: 0.2\nb a\na b\nĠ a\n")?, "aba  a\ní<|endoftext|>");
    assert_eq!(tokenizer.encode(text)?, [0, 4, 2, 6, 3, 7, 8, 9]);
    assert_eq!(tokenizer.decode(&[0, 4, 2, 6, 3, 7, 8, 9])?, text.as_bytes());
    assert_eq!(
        tokenizer.words("It's 42,  ok\n\nno  ").collect::<Vec<_>>(),
        ["It", "'s", " 42", ",", " ", " ok", "\n", "\n", "no", "  "]
    );
    assert!(load("b a\n").is_err_and(|error| error.to_string().contains("merges.txt: it has 1 merges")));
    Ok(())
}
