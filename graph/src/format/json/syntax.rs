//! Objects, arrays and strings, over `serde_json`'s raw values.

use std::borrow::Cow;
use std::fmt;

use serde_core::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::{Json, parse};
use crate::format::{Fault, Parsed, Within};
use crate::limits::{MAX_JSON_DEPTH, MAX_JSON_KEYS};
use crate::text::quoted;

/// The text of a file, with no byte-order mark or final NUL, once its nesting is known to be within the limit.
///
/// Python writes `NaN` and `Infinity` bare, which JSON does not allow. They get quotes here.
pub(super) fn prepare(bytes: &[u8]) -> Parsed<Cow<'_, str>> {
    let text = str::from_utf8(bytes)
        .map_err(|error| Fault::new(format!("the file is neither a FlatBuffer nor UTF-8 text: {error}")))?;
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let text = text.strip_suffix('\0').unwrap_or(text);
    if text.trim_ascii_start().is_empty() {
        return Err(Fault::new("the file is empty"));
    }

    let mut depth = 0;
    let mut in_string = false;
    let mut at = 0;
    let mut repaired = String::new();
    let mut copied = 0;
    while let Some(&byte) = text.as_bytes().get(at) {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' if in_string => at += 1,
            _ if in_string => {}
            b'[' | b'{' if depth == MAX_JSON_DEPTH => {
                return Err(Fault::new(format!("the JSON's nesting is over the limit of {MAX_JSON_DEPTH} levels")));
            }
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            b'N' | b'I' | b'-' => {
                if let Some(word) = ["NaN", "Infinity", "-Infinity"].iter().find(|&word| text[at..].starts_with(word)) {
                    repaired.extend([&text[copied..at], "\"", word, "\""]);
                    copied = at + word.len();
                    at = copied - 1;
                }
            }
            _ => {}
        }
        at += 1;
    }
    Ok(if copied == 0 { text.into() } else { (repaired + &text[copied..]).into() })
}

pub(super) fn root(text: &str) -> Parsed<&RawValue> {
    serde_json::from_str(text)
        .map_err(|error| Fault::new(format!("the file is not valid JSON: {error}{}", hint(text, &error))))
}

/// Names what hand-edited JSON often has where the parser stopped, since its own message does not.
fn hint(text: &str, error: &serde_json::Error) -> &'static str {
    let line_start: usize = text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
    let Some((before, rest)) = text.split_at_checked(line_start + error.column().saturating_sub(1)) else { return "" };
    if rest.starts_with(['/', '#']) {
        "; JSON has no comments"
    } else if rest.starts_with("```") {
        "; remove the Markdown fence"
    } else if rest.starts_with([']', '}']) && before.trim_end().ends_with(',') {
        "; JSON allows no comma after the last entry"
    } else if rest.starts_with('\'') {
        "; JSON needs double quotes"
    } else {
        ""
    }
}

pub(super) fn mismatch(expected: impl fmt::Display, found: &RawValue) -> Fault {
    let text = found.get();
    let found = match text.as_bytes()[0] {
        b'{' => "an object".into(),
        b'[' => "an array".into(),
        b'"' => format!("the string {}", quoted(&text[1..text.len() - 1])),
        _ => quoted(text).to_string().replace('"', ""),
    };
    Fault::new(format!("expected {expected}, but found {found}"))
}

pub(super) fn is_null(raw: &RawValue) -> bool {
    raw.get() == "null"
}

pub(super) fn string(raw: &RawValue) -> Parsed<Cow<'_, str>> {
    match raw.get().strip_prefix('"').and_then(|text| text.strip_suffix('"')) {
        Some(text) if !text.contains('\\') => Ok(text.into()),
        Some(_) => serde_json::from_str(raw.get()).map(Cow::Owned).map_err(|_| mismatch("valid Unicode", raw)),
        None => Err(mismatch("a string", raw)),
    }
}

/// Reads an array's elements, after counting them, so that too many cost no memory.
pub(super) fn array<T>(raw: &RawValue, limit: usize, read: impl Fn(&RawValue) -> Parsed<T>) -> Parsed<Vec<T>> {
    if !raw.get().starts_with('[') {
        return Err(mismatch("an array", raw));
    }
    // Each element takes two bytes or more.
    if raw.get().len() / 2 > limit {
        let mut count = 0;
        for_each(raw, |_, _| {
            count += 1;
            if count > limit { Err(Fault::new(format!("its length is over the limit of {limit}"))) } else { Ok(()) }
        })?;
    }
    let mut elements = Vec::new();
    for_each(raw, |_, element| read(element).at_index(elements.len()).map(|element| elements.push(element)))?;
    Ok(elements)
}

pub(super) struct Object<'a>(Vec<(Cow<'a, str>, &'a RawValue)>);

impl<'a> Object<'a> {
    pub(super) fn new(raw: &'a RawValue) -> Parsed<Self> {
        if !raw.get().starts_with('{') {
            return Err(mismatch("an object", raw));
        }
        let mut entries = Vec::with_capacity(16);
        for_each(raw, |key, value| {
            if entries.len() == MAX_JSON_KEYS {
                return Err(Fault::new(format!("its keys are over the limit of {MAX_JSON_KEYS}")));
            }
            entries.push((string(key)?, value));
            Ok(())
        })?;
        Ok(Self(entries))
    }

    /// The value of a key that is there and is not null.
    pub(super) fn find(&self, key: &str) -> Parsed<Option<&'a RawValue>> {
        let mut values = self.0.iter().filter(|(other, _)| other == key).map(|&(_, value)| value);
        match (values.next(), values.next()) {
            (first, None) => Ok(first.filter(|value| !is_null(value))),
            (_, Some(_)) => Err(Fault::new("the key appears twice")).at_key(key),
        }
    }

    pub(super) fn optional<T: Json>(&self, key: &str) -> Parsed<Option<T>> {
        self.find(key)?.map(parse).transpose().at_key(key)
    }

    pub(super) fn or_default<T: Json + Default>(&self, key: &str) -> Parsed<T> {
        self.optional(key).map(Option::unwrap_or_default)
    }

    pub(super) fn required<T: Json>(&self, key: &str) -> Parsed<T> {
        self.read(key, parse)
    }

    pub(super) fn read<T>(&self, key: &str, read: impl FnOnce(&'a RawValue) -> Parsed<T>) -> Parsed<T> {
        self.find(key)?.ok_or_else(missing).and_then(read).at_key(key)
    }
}

pub(super) fn missing() -> Fault {
    Fault::new("it is required, but is missing or null")
}

/// Visits an object's keys and values, or an array's elements, each as its own key.
fn for_each<'a>(raw: &'a RawValue, visit: impl FnMut(&'a RawValue, &'a RawValue) -> Parsed<()>) -> Parsed<()> {
    let mut entries = Entries { visit, fault: None };
    let outcome = serde_json::Deserializer::from_str(raw.get()).deserialize_any(&mut entries);
    outcome.map_err(|error| entries.fault.unwrap_or_else(|| Fault::new(error.to_string())))
}

struct Entries<F> {
    visit: F,
    /// Why `visit` stopped, since serde's errors cannot carry it.
    fault: Option<Fault>,
}

impl<'a, F: FnMut(&'a RawValue, &'a RawValue) -> Parsed<()>> Entries<F> {
    fn take<E: de::Error>(&mut self, key: &'a RawValue, value: &'a RawValue) -> Result<(), E> {
        self.fault = (self.visit)(key, value).err();
        if self.fault.is_some() { Err(E::custom("stopped")) } else { Ok(()) }
    }
}

impl<'a, F: FnMut(&'a RawValue, &'a RawValue) -> Parsed<()>> Visitor<'a> for &mut Entries<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut elements: A) -> Result<(), A::Error> {
        while let Some(element) = elements.next_element()? {
            self.take(element, element)?;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'a>>(self, mut entries: A) -> Result<(), A::Error> {
        while let Some((key, value)) = entries.next_entry()? {
            self.take(key, value)?;
        }
        Ok(())
    }
}
