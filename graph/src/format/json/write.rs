use std::collections::BTreeMap;

use super::value::word;
use super::{Json, VERSION_PARTS};
use crate::format::names::{self, VALUE_TYPES};
use crate::format::{Parsed, Within, check_size};
use crate::node::describe::Presence;
use crate::{Graph, Node, TensorAttributes, TensorValue};

/// Enough for the text between the two lists, or after the last.
const CLOSING_BYTES: usize = 32;

/// Writes each tensor and node on a line of its own.
pub(crate) fn write(graph: &Graph) -> Parsed<String> {
    let mut header = Object::default();
    header.put("name", &graph.attributes.name)?;
    header.put("compute_data_type", &graph.attributes.compute_dtype)?;
    header.put("intermediate_data_type", &graph.attributes.intermediate_dtype)?;
    header.put("io_data_type", &graph.attributes.io_dtype)?;
    header.put("is_override_shape_enabled", &graph.is_override_shape_enabled)?;
    header.put_if_set("preferred_engine_id", graph.preferred_engine_id)?;
    if let Some(version) = graph.min_required_engine_api_version {
        let parts = Object(VERSION_PARTS.into_iter().zip(version.map(|part| part.to_string())).collect());
        header.insert("min_required_engine_api_version", parts.into_text());
    }

    let mut text = String::from("{\n");
    for (key, value) in header.0 {
        text += &format!("  \"{key}\": {value},\n");
    }
    list(&mut text, "nodes", &graph.nodes, node)?;
    text += ",\n";
    list(&mut text, "tensors", &graph.tensors, tensor)?;
    text += "\n}\n";
    check_size(text.len())?;
    Ok(text)
}

fn list<T>(text: &mut String, key: &str, items: &[T], object: fn(&T) -> Parsed<Object>) -> Parsed<()> {
    text.extend(["  \"", key, "\": ["]);
    for (index, item) in items.iter().enumerate() {
        let line = object(item).at_index(index).at_key(key)?.into_text();
        let separator = if index == 0 { "\n    " } else { ",\n    " };
        let needed = separator.len() + line.len() + CLOSING_BYTES;
        // Doubling would waste up to half of what may be hundreds of megabytes.
        if text.capacity() - text.len() < needed {
            text.reserve_exact(needed + text.len() / 8);
        }
        text.extend([separator, &line]);
        check_size(text.len())?;
    }
    text.push_str(if items.is_empty() { "]" } else { "\n  ]" });
    Ok(())
}

fn tensor(tensor: &TensorAttributes) -> Parsed<Object> {
    let mut object = Object::default();
    object.put("uid", &tensor.uid)?;
    object.put("name", &tensor.name)?;
    object.put("data_type", &tensor.dtype)?;
    object.put("dims", &tensor.dims)?;
    object.put("strides", &tensor.strides)?;
    object.put("virtual", &tensor.is_virtual)?;
    object.put("alignment", &tensor.alignment)?;
    object.put("is_runtime_pass_by_value", &tensor.is_runtime_pass_by_value)?;
    object.put_if_set("ragged_offset_tensor_uid", tensor.ragged_offset)?;
    object.put_if_set("ragged_offset_multiplier", Some(tensor.ragged_offset_multiplier).filter(|&by| by != 1))?;
    if let Some(value) = &tensor.value {
        object.insert("value_type", word(VALUE_TYPES[names::value_type(*value)].1[0]));
        match value {
            TensorValue::F32(value) | TensorValue::F16(value) | TensorValue::BF16(value) => object.put("value", value),
            TensorValue::Byte(value) => object.put("value", value),
            TensorValue::I32(value) => object.put("value", value),
            TensorValue::F64(value) => object.put("value", value),
            TensorValue::I64(value) => object.put("value", value),
            TensorValue::Bool(value) => object.put("value", value),
        }?;
    }
    Ok(object)
}

fn node(node: &Node) -> Parsed<Object> {
    let description = node.operation.description();
    let mut object = Object::default();
    object.put("name", &node.name)?;
    object.put("compute_data_type", &node.compute_dtype)?;
    object.insert("type", word(description.table));
    let mut groups = BTreeMap::<_, Object>::new();
    for (field, value) in node.operation.fields() {
        if field.presence != Presence::Omitted || value.is_set() {
            let home = description.nesting.object_for(field.role);
            let home = home.map_or(&mut object, |group| groups.entry(group).or_default());
            home.insert(field.key, value.store_json(field.numbered).at_key(field.key)?);
        }
    }
    groups.into_iter().for_each(|(key, group)| object.insert(key, group.into_text()));
    Ok(object)
}

/// Keys, sorted as hipDNN sorts them, and the text of their values.
#[derive(Default)]
struct Object(BTreeMap<&'static str, String>);

impl Object {
    fn insert(&mut self, key: &'static str, text: String) {
        self.0.insert(key, text);
    }

    fn put(&mut self, key: &'static str, value: &impl Json) -> Parsed<()> {
        value.to_json().at_key(key).map(|text| self.insert(key, text))
    }

    /// For keys that hipDNN's reader allows to be missing, but not to be null.
    fn put_if_set(&mut self, key: &'static str, value: Option<impl Json>) -> Parsed<()> {
        value.map_or(Ok(()), |value| self.put(key, &value))
    }

    fn into_text(self) -> String {
        let mut text = String::from("{");
        for (index, (key, value)) in self.0.into_iter().enumerate() {
            text.extend([if index == 0 { "\"" } else { ", \"" }, key, "\": ", &value]);
        }
        text + "}"
    }
}
