use oparg_tensor::DataType;
use serde_json::value::RawValue;

use super::syntax::{self, Object, array, mismatch, missing, string};
use super::{VERSION_PARTS, parse};
use crate::format::names::{self, VALUE_TYPES};
use crate::format::{Fault, Parsed, Within};
use crate::limits::{MAX_NODES, MAX_TENSORS};
use crate::node::describe::Presence;
use crate::{Graph, GraphAttributes, Node, Operation, TensorAttributes, TensorValue};

/// The objects in a node that hold fields. Dialects disagree about which holds what, so all are searched.
const GROUPS: [&str; 4] = ["inputs", "outputs", "parameters", "attributes"];

/// Keys, and the spellings that drafts had for them.
const DRAFT_KEYS: [(&str, &str); 1] = [("epsilon_tensor_uid", "epsilon_uid")];

pub(crate) fn read(bytes: &[u8]) -> Parsed<Graph> {
    let text = syntax::prepare(bytes)?;
    let graph = Object::new(syntax::root(&text)?)?;
    if graph.find("nodes")?.is_none() && graph.find("cases")?.is_some() {
        return Err(Fault::new("the file is a sweep, which lists cases for a template, not a graph"));
    }
    if graph.find("id")?.is_some() {
        graph.read("id", check_uuid)?;
    }
    Ok(Graph {
        attributes: GraphAttributes {
            name: graph.or_default("name")?,
            compute_dtype: dtype(&graph, "compute_data_type", "compute_type")?,
            intermediate_dtype: dtype(&graph, "intermediate_data_type", "intermediate_type")?,
            io_dtype: dtype(&graph, "io_data_type", "io_type")?,
        },
        preferred_engine_id: graph.optional("preferred_engine_id")?,
        is_override_shape_enabled: graph.or_default("is_override_shape_enabled")?,
        min_required_engine_api_version: version(&graph, "min_required_engine_api_version")?,
        tensors: graph.read("tensors", |raw| array(raw, MAX_TENSORS, tensor))?,
        nodes: graph.read("nodes", |raw| array(raw, MAX_NODES, node))?,
    })
}

fn dtype(object: &Object, key: &str, older_key: &str) -> Parsed<Option<DataType>> {
    object.optional(key)?.map_or_else(|| object.or_default(older_key), Ok)
}

fn version(graph: &Object, key: &str) -> Parsed<Option<[u32; 3]>> {
    let read = |raw| {
        let version = Object::new(raw)?;
        let [major, minor, patch] = VERSION_PARTS.map(|part| version.required(part));
        Ok([major?, minor?, patch?])
    };
    graph.find(key)?.map(read).transpose().at_key(key)
}

fn check_uuid(raw: &RawValue) -> Parsed<()> {
    let text = string(raw)?;
    let is_uuid = text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && text.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit());
    if is_uuid { Ok(()) } else { Err(mismatch("a hyphenated UUID", raw)) }
}

fn tensor(raw: &RawValue) -> Parsed<TensorAttributes> {
    let tensor = Object::new(raw)?;
    let dtype = tensor.required("data_type")?;
    Ok(TensorAttributes {
        uid: tensor.required("uid")?,
        name: tensor.or_default("name")?,
        dtype,
        dims: tensor.required("dims")?,
        strides: tensor.required("strides")?,
        is_virtual: tensor.required("virtual")?,
        value: value(&tensor, dtype)?,
        is_runtime_pass_by_value: tensor.or_default("is_runtime_pass_by_value")?,
        ragged_offset: tensor.optional("ragged_offset_tensor_uid")?,
        ragged_offset_multiplier: tensor.optional("ragged_offset_multiplier")?.unwrap_or(1),
        alignment: tensor.optional("alignment")?.unwrap_or(TensorAttributes::DEFAULT_ALIGNMENT),
    })
}

fn value(tensor: &Object, dtype: Option<DataType>) -> Parsed<Option<TensorValue>> {
    let zero = match (tensor.find("value_type")?, tensor.find("value")?) {
        (None, None) => return Ok(None),
        (Some(_), _) => tensor.read("value_type", |raw| names::by_name(VALUE_TYPES, &string(raw)?))?,
        // To ignore the value, as hipDNN does, would turn a constant into an input.
        (None, Some(_)) => {
            let fitting =
                VALUE_TYPES.iter().find(|(zero, _)| dtype.is_some_and(|dtype| zero.dtypes().contains(&dtype)));
            fitting.ok_or_else(missing).at_key("value_type")?.0
        }
    };
    tensor
        .read("value", |raw| match zero {
            TensorValue::F32(_) => parse(raw).map(TensorValue::F32),
            TensorValue::F16(_) => parse(raw).map(TensorValue::F16),
            TensorValue::BF16(_) => parse(raw).map(TensorValue::BF16),
            TensorValue::Byte(_) => parse(raw).map(TensorValue::Byte),
            TensorValue::I32(_) => parse(raw).map(TensorValue::I32),
            TensorValue::F64(_) => parse(raw).map(TensorValue::F64),
            TensorValue::I64(_) => parse(raw).map(TensorValue::I64),
            TensorValue::Bool(_) => parse(raw).map(TensorValue::Bool),
        })
        .map(Some)
}

fn node(raw: &RawValue) -> Parsed<Node> {
    let node = Object::new(raw)?;
    let mut operation = node.read("type", |raw| names::operation_by_name(&string(raw)?))?;
    let name = node.or_default("name")?;
    let compute_dtype = dtype(&node, "compute_data_type", "compute_type")?;
    Places::new(node)?.fill(&mut operation)?;
    Ok(Node { name, compute_dtype, operation })
}

/// A node's object and its groups, each with its key.
struct Places<'a>(Vec<(Option<&'static str>, Object<'a>)>);

impl<'a> Places<'a> {
    fn new(node: Object<'a>) -> Parsed<Self> {
        let mut places = Vec::with_capacity(GROUPS.len() + 1);
        for group in GROUPS {
            if let Some(raw) = node.find(group)? {
                places.push((Some(group), Object::new(raw).at_key(group)?));
            }
        }
        places.push((None, node));
        Ok(Self(places))
    }

    fn fill(&self, operation: &mut Operation) -> Parsed<()> {
        let description = operation.description();
        for key in description.newer {
            self.each(key, |_| Err(Fault::newer("this tensor")))?;
        }
        for (field, value) in operation.fields_mut() {
            let mut is_found = false;
            let drafts = DRAFT_KEYS.iter().filter(|(key, _)| *key == field.key).map(|(_, draft)| draft);
            for key in drafts.chain([&field.key]) {
                self.each(key, |raw| {
                    let earlier = is_found.then(|| value.store_json(false)).transpose()?;
                    value.load_json(raw)?;
                    is_found = true;
                    match earlier {
                        Some(earlier) if earlier != value.store_json(false)? => {
                            Err(Fault::new("the node gives this twice, with different values"))
                        }
                        _ => Ok(()),
                    }
                })?;
            }
            if !is_found && field.presence == Presence::Required && !value.is_nullable() {
                return in_group(Err(missing()).at_key(field.key), description.nesting.object_for(field.role));
            }
        }
        Ok(())
    }

    /// Visits the key's value in each place that has one.
    fn each(&self, key: &str, mut visit: impl FnMut(&'a RawValue) -> Parsed<()>) -> Parsed<()> {
        self.0.iter().try_for_each(|(group, object)| {
            in_group(object.find(key).and_then(|raw| raw.map_or(Ok(()), &mut visit).at_key(key)), *group)
        })
    }
}

fn in_group(outcome: Parsed<()>, group: Option<&str>) -> Parsed<()> {
    match group {
        Some(group) => outcome.at_key(group),
        None => outcome,
    }
}
