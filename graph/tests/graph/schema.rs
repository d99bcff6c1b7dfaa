//! Random graphs made from `graph.fbs` alone, so that they owe nothing to the crate's own description of nodes.

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::{Map, Value, json};

const SCHEMA: &str = include_str!("../../schema/graph.fbs");

/// The entries of the enum, union, struct or table with this name.
pub(crate) fn entries(kind: &str, name: &str) -> Option<Vec<&'static str>> {
    let (_, rest) = SCHEMA.split_once(&format!("\n{kind} {name} "))?;
    let body = &rest[rest.find('{')? + 1..rest.find('}')?];
    Some(body.split([',', ';']).map(str::trim).filter(|entry| !entry.is_empty()).collect())
}

pub(crate) struct Generator {
    random: TestRng,
    /// Whether floats may have any finite bits. flatc prints only a few digits.
    any_float: bool,
    /// Enums and unions take their variants in turn, so that a graph of 48 nodes has every node type.
    turns: Map<String, Value>,
}

impl Generator {
    pub(crate) fn new(seed: u8, any_float: bool) -> Self {
        Self { random: TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]), any_float, turns: Map::new() }
    }

    /// A graph in flatc's JSON, with every field but optional ones spelled out.
    pub(crate) fn graph(&mut self, count: usize) -> Value {
        let mut graph = self.value("Graph");
        graph["nodes"] = (0..count).map(|_| self.value("Node")).collect();
        graph["tensors"] = (0..count).map(|_| self.value("TensorAttributes")).collect();
        graph
    }

    fn below(&mut self, bound: usize) -> usize {
        self.random.next_u32() as usize % bound
    }

    fn turn(&mut self, name: &str, variants: &[&'static str]) -> &'static str {
        let turn =
            self.turns.get(name).and_then(Value::as_u64).map_or_else(|| self.below(variants.len()), |n| n as usize);
        self.turns.insert(name.into(), (turn + 1).into());
        variants[turn % variants.len()]
    }

    fn value(&mut self, kind: &str) -> Value {
        let bits = self.random.next_u64();
        let bits = [0, 1, 1 << 63, u64::MAX >> 1, u64::MAX, bits, bits, bits][self.below(8)];
        let finite = |number: f64| json!(if number.is_finite() { number } else { 0.0 });
        match kind {
            "bool" => json!(bits % 2 == 1),
            "ubyte" => json!(bits as u8),
            "int" => json!(bits as i32),
            "uint" => json!(bits as u32),
            "long" => json!(bits as i64),
            "float" if self.any_float => finite(f32::from_bits(bits as u32).into()),
            "double" if self.any_float => finite(f64::from_bits(bits)),
            "float" | "double" => json!(f64::from(bits as i8) / 4.0),
            "string" => json!(["", "x", "a \"b\" \\ {[", "naïve\n\t😀", "NaN", "${case.x}"][self.below(6)]),
            _ if kind.starts_with('[') => (0..self.below(4)).map(|_| self.value(&kind[1..kind.len() - 1])).collect(),
            _ => match entries("enum", kind) {
                Some(variants) => self.turn(kind, &variants).into(),
                None => self.record(&entries("table", kind).or(entries("struct", kind)).unwrap()),
            },
        }
    }

    fn record(&mut self, fields: &[&str]) -> Value {
        let mut record = json!({});
        for field in fields {
            let (name, declared) = field.split_once(": ").unwrap();
            let mut kind = declared.split(' ').next().unwrap();
            let is_optional = declared.ends_with("null") || ["TensorValue", "EngineApiVersion"].contains(&kind);
            if is_optional && self.below(3) == 0 {
                continue;
            }
            if let Some(members) = entries("union", kind) {
                kind = self.turn(kind, &members);
                record[format!("{name}_type")] = kind.into();
            }
            record[name] = self.value(kind);
        }
        record
    }
}

/// Turns flatc's JSON into hipDNN's, but with all of a node's fields on the node.
pub(crate) fn to_hipdnn(graph: &Value) -> Value {
    let mut graph = graph.clone();
    for node in graph["nodes"].as_array_mut().unwrap() {
        let node = node.as_object_mut().unwrap();
        let (kind, attributes) = (node.remove("attributes_type").unwrap(), node.remove("attributes").unwrap());
        node.insert("type".into(), kind);
        node.extend(attributes.as_object().unwrap().clone());
    }
    for tensor in graph["tensors"].as_array_mut().unwrap() {
        if let Some(value) = tensor.get_mut("value") {
            *value = value["value"].clone();
        }
    }
    graph
}

/// Without the fields that are null.
pub(crate) fn without_nulls(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        Value::Object(fields) => {
            let set = fields.into_iter().filter(|(_, value)| !value.is_null());
            set.map(|(key, value)| (key, without_nulls(value))).collect()
        }
        other => other,
    }
}
