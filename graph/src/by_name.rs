//! Nodes whose type and fields are given by name, for a builder in another language.

use std::collections::BTreeMap;

use oparg_tensor::{Error, Result};
use serde_json::value::RawValue;

use crate::Operation;
use crate::format::Within;

/// The operation of this [`Operation::kind`]. `fields` is a JSON object, with each value as a graph file has it.
pub fn operation_from_json(kind: &str, fields: &str) -> Result<Operation> {
    let known = Operation::TYPES.iter().find(|(description, _)| description.name == kind);
    let (_, blank) = known.ok_or_else(|| Error::invalid(format!("there is no node type {kind:?}")))?;
    let mut given: BTreeMap<String, &RawValue> =
        serde_json::from_str(fields).map_err(|error| Error::invalid(error.to_string()))?;
    let mut operation = blank();
    for (field, value) in operation.fields_mut() {
        if let Some(raw) = given.remove(field.name) {
            value.load_json(raw).at_key(field.name).map_err(|fault| Error::from(fault).context(kind))?;
        }
    }
    let Some(unknown) = given.keys().next() else { return Ok(operation) };
    let names: Vec<_> = operation.fields().map(|(field, _)| field.name).collect();
    Err(Error::invalid(format!("{kind} has no field {unknown:?}, but only {}", names.join(", "))))
}
