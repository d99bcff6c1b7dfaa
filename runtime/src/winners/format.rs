//! Winners as JSON, as `docs/tuning.md` lays it out. Every later oparg must still read version 1.

use oparg_tensor::internal::FileKind;
use oparg_tensor::{Error, Result};
use serde_json::Value;

use super::{DeviceClass, Subject, Winners};

const FORMAT: &str = "oparg-tuning";
const VERSION: u64 = 1;
const FIELDS: [&str; 7] = ["architecture", "model", "multiprocessors", "op", "choice", "class", "winner"];

/// A line for each winner, in a fixed order, so that two files compare and merge as text.
pub(crate) fn write(winners: &Winners) -> String {
    let line = |(device, subject, label): (&DeviceClass, &Subject, &String)| {
        let values: [Value; _] = [
            device.architecture.as_str().into(),
            device.model.as_str().into(),
            device.multiprocessors.into(),
            subject.op.as_str().into(),
            subject.choice.as_str().into(),
            subject.class.as_str().into(),
            label.as_str().into(),
        ];
        let fields: Vec<_> = FIELDS.iter().zip(values).map(|(name, value)| format!("\"{name}\": {value}")).collect();
        format!("\n  {{{}}}", fields.join(", "))
    };
    let lines: Vec<_> = winners.iter().map(line).collect();
    format!("{{\"format\": \"{FORMAT}\", \"version\": {VERSION}, \"winners\": [{}\n]}}\n", lines.join(","))
}

pub(crate) fn read(bytes: &[u8]) -> Result<Winners> {
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let file: Value = serde_json::from_slice(text).map_err(|error| match text.trim_ascii_start() {
        [b'{', ..] if !text.contains(&0) => damaged(error),
        [] => Error::invalid("it is not a tuning file: it is empty"),
        _ => FileKind::Tuning
            .explain(bytes, Error::invalid(format!("it is not a tuning file, which is JSON in UTF-8: {error}"))),
    })?;
    if file["format"] != FORMAT {
        return Err(Error::invalid(format!("it is not a tuning file: it lacks \"format\": \"{FORMAT}\"")));
    }
    match file["version"].as_u64() {
        Some(VERSION) => {}
        Some(version) => {
            return Err(Error::invalid(format!(
                "the tuning file has format version {version}, but this oparg reads only version {VERSION}"
            )));
        }
        None => return Err(damaged(wrong_field(&file, "version", "a whole number"))),
    }
    check_fields(&file, &["format", "version", "winners"]).map_err(damaged)?;
    let entries = file["winners"].as_array().ok_or_else(|| damaged(wrong_field(&file, "winners", "a list")))?;
    let mut winners = Winners::new();
    for (index, entry) in entries.iter().enumerate() {
        add_entry(&mut winners, entry).map_err(|cause| damaged(format_args!("entry {index}: {cause}")))?;
    }
    Ok(winners)
}

/// What the winners in a file are written as. The fuzzer asks for it.
pub fn rewrite_tuning_file(bytes: &[u8]) -> Result<String> {
    read(bytes).map(|winners| write(&winners))
}

fn add_entry(winners: &mut Winners, entry: &Value) -> Result<(), String> {
    check_fields(entry, &FIELDS)?;
    let text = |name| entry[name].as_str().map(String::from).ok_or_else(|| wrong_field(entry, name, "text"));
    let count = |name| entry[name].as_u64().ok_or_else(|| wrong_field(entry, name, "a whole number"));
    let device = DeviceClass {
        architecture: text("architecture")?,
        model: text("model")?,
        multiprocessors: count("multiprocessors")? as usize,
    };
    let subject = Subject { op: text("op")?, choice: text("choice")?, class: text("class")? };
    let label = text("winner")?;
    match winners.insert(&device, &subject, &label) {
        Some(earlier) if earlier != label => {
            Err(format!("its winner is {label:?}, but an earlier entry for the same calls has {earlier:?}"))
        }
        _ => Ok(()),
    }
}

/// A field that is not known would be lost when the file is next written.
fn check_fields(object: &Value, known: &[&str]) -> Result<(), String> {
    let fields = object.as_object().ok_or("it is not an object")?;
    match fields.keys().find(|name| !known.contains(&name.as_str())) {
        Some(name) => Err(format!("it has the unknown field {name:?}")),
        None => Ok(()),
    }
}

fn wrong_field(object: &Value, name: &str, rule: &str) -> String {
    match object.get(name) {
        Some(value) => format!("\"{name}\" must be {rule}, but is {:.60}", value.to_string()),
        None => format!("it lacks \"{name}\""),
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("the tuning file is damaged: {cause}"))
}
