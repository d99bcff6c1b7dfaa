//! GPT-2's tokenizer, from the two files that every checkpoint of it has.

use serde_json::{Map, Value, json};

use crate::common::Result;
use crate::common::files::Files;
use crate::common::tokenizer::Tokenizer;

const END_OF_TEXT: &str = "<|endoftext|>";

pub(crate) fn load(files: &Files) -> Result<Tokenizer> {
    let vocabulary: Map<String, Value> = files.parse("vocab.json", |bytes| Ok(serde_json::from_slice(bytes)?))?;
    let merges = files.parse("merges.txt", |bytes| parse_merges(bytes, &vocabulary))?;
    let end_of_text = vocabulary.get(END_OF_TEXT).map(|id| {
        json!({
            "id": id, "content": END_OF_TEXT, "special": true,
            "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
        })
    });
    let byte_level = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": true});
    let description = json!({
        "version": "1.0",
        "added_tokens": Vec::from_iter(end_of_text),
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": merges},
    });
    let tokenizer = tokenizers::from_str(&description.to_string())
        .map_err(|error| format!("vocab.json and merges.txt make no tokenizer: {error}"))?;
    let ends = Vec::from_iter(tokenizer.token_to_id(END_OF_TEXT).map(i64::from));
    Ok(Tokenizer::new(tokenizer, ends))
}

fn parse_merges(bytes: &[u8], vocabulary: &Map<String, Value>) -> Result<Vec<String>> {
    let lines = str::from_utf8(bytes)?.lines().filter(|line| !line.starts_with("#version"));
    let merges: Vec<_> = lines.map(String::from).collect();
    // Nothing else shows that the file was cut short.
    let needed = vocabulary.keys().filter(|token| token.chars().count() > 1 && !token.starts_with("<|")).count();
    if merges.len() < needed {
        return Err(format!("it has {} merges, but the vocabulary needs {needed}", merges.len()).into());
    }
    Ok(merges)
}

#[test]
fn splits_words_and_merges_by_rank() -> Result<()> {
    // The files write visible Latin-1 characters as themselves, and the other bytes in order from U+0100.
    let bytes = ('!'..='~').chain('¡'..='¬').chain('®'..='\u{143}').map(String::from);
    let tokens: Vec<_> = bytes.chain(["ba", "ab", "Ġa", END_OF_TEXT].map(String::from)).collect();
    let vocabulary: Map<_, _> = tokens.iter().cloned().zip((0..).map(Value::from)).collect();
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("vocab.json"), json!(vocabulary).to_string())?;
    let load = |merges: &str| {
        std::fs::write(folder.path().join("merges.txt"), merges)?;
        self::load(&Files::Folder(folder.path().into()))
    };

    let tokenizer = load("#version: 0.2\nb a\na b\nĠ a\n")?;
    let text = "aba  a\ní<|endoftext|>";
    let expected = ["a", "ba", "Ġ", "Ġa", "Ċ", "Ã", "Ń", END_OF_TEXT].map(|token| vocabulary[token].as_i64().unwrap());
    assert_eq!(tokenizer.encode(text)?, expected);
    assert_eq!(tokenizer.decode(&expected)?, text);
    assert!(tokenizer.is_end_of_text(expected[7]));
    assert!(tokenizer.encode("")?.is_empty());
    assert!(tokenizer.decode(&[260]).is_err_and(|error| error.to_string().contains("no token 260")));
    assert!(load("b a\n").is_err_and(|error| error.to_string().contains("merges.txt: it has 1 merges")));
    Ok(())
}
