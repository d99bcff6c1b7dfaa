//! Files that are cut, damaged, too large, or made to explode.

use flatbuffers::{FlatBufferBuilder, UnionWIPOffset, WIPOffset, field_index_to_field_offset as field};
use oparg_graph::node::Matmul;
use oparg_graph::{Graph, Node, Uid};

use crate::samples::samples;
use crate::support::assert_refused;

type Offset = WIPOffset<UnionWIPOffset>;

fn table(builder: &mut FlatBufferBuilder, fill: impl FnOnce(&mut FlatBufferBuilder)) -> Offset {
    let start = builder.start_table();
    fill(builder);
    builder.end_table(start).as_union_value()
}

/// Reads a graph whose vector in `slot` points `count` times at the same table.
fn repeated(
    slot: u16,
    count: usize,
    element: impl FnOnce(&mut FlatBufferBuilder) -> Offset,
) -> oparg_tensor::Result<Graph> {
    let mut builder = FlatBufferBuilder::new();
    let element = element(&mut builder);
    let list = builder.create_vector(&vec![element; count]);
    let root = table(&mut builder, |graph| graph.push_slot_always(field(slot), list));
    builder.finish_minimal(root);
    Graph::from_bytes(builder.finished_data())
}

/// Reads `count` nodes that have this tag, and a 0 in one slot of their attributes.
fn nodes(count: usize, tag: u8, slot: u16) -> oparg_tensor::Result<Graph> {
    repeated(5, count, |builder| {
        let attributes = table(builder, |attributes| attributes.push_slot_always(field(slot), 0i64));
        table(builder, |node| {
            node.push_slot_always(field(2), tag);
            node.push_slot_always(field(3), attributes);
        })
    })
}

#[test]
fn a_cut_file_is_an_error() {
    let graph = samples().swap_remove(11).into_graph();
    let (json, flatbuffer) = (graph.to_json().unwrap(), graph.to_flatbuffer().unwrap());
    for length in 0..json.trim_end().len() {
        assert!(Graph::from_bytes(&json.as_bytes()[..length]).is_err(), "{length}");
    }
    for length in 0..flatbuffer.len() {
        // Only padding can go unnoticed.
        let outcome = Graph::from_bytes(&flatbuffer[..length]);
        assert!(outcome.is_err() || (flatbuffer.len() - length < 4 && outcome.unwrap() == graph), "{length}");
    }
    assert_refused(Graph::from_bytes(&flatbuffer[..flatbuffer.len() / 2]), &["cut short"]);
    assert_refused(Graph::from_bytes(&[0; 64]), &["damaged"]);
}

#[test]
fn no_changed_byte_makes_reading_or_validating_panic() {
    let mut outcomes = [0; 2];
    for sample in samples() {
        let bytes = sample.to_flatbuffer().unwrap();
        for at in 0..bytes.len() {
            let mut damaged = bytes.clone();
            damaged[at] ^= [0x01, 0x7f, 0x80][at % 3];
            outcomes[usize::from(Graph::from_bytes(&damaged).and_then(Graph::validate).is_ok())] += 1;
        }
    }
    assert!(outcomes[0] > outcomes[1] && outcomes[1] > 0, "{outcomes:?}");
}

#[test]
fn shared_offsets_may_not_expand_hugely() {
    let tensors = |count| {
        repeated(4, count, |builder| {
            let name = builder.create_string(&"n".repeat(100_000));
            table(builder, |tensor| tensor.push_slot_always(field(1), name))
        })
    };
    assert_eq!(tensors(2).unwrap().tensors.len(), 2);
    // 10 GB of names from half a megabyte.
    assert_refused(tensors(100_000), &["shared offsets", "16 times"]);
    // An attention node takes over a hundred times the memory of its offset, however few fields it has.
    assert_refused(nodes(100_000, 12, 0), &["shared offsets"]);
}

#[test]
fn newer_flatbuffer_content_is_skipped_or_refused_by_name() {
    assert_eq!(nodes(1, 9, 7).unwrap().nodes, [Node::new(Matmul::new(Uid(0), Uid(0)))]);
    assert_eq!(nodes(1, 15, 32).unwrap().nodes.len(), 1);
    assert_refused(nodes(1, 12, 41), &["nodes[0].attributes.cu_seq_len_q_tensor_uid", "newer hipDNN"]);
    assert_refused(nodes(1, 26, 0), &["RopeAttributes", "newer hipDNN"]);
    assert_refused(nodes(1, 200, 0), &["unknown node type 200"]);
    assert_refused(nodes(1, 0, 0), &["no type"]);
    let tensor = |fill: fn(&mut FlatBufferBuilder)| repeated(4, 1, |builder| table(builder, fill));
    assert_refused(tensor(|tensor| tensor.push_slot_always(field(2), 19i8)), &["tensors[0].data_type", "1 (float)"]);
    assert_refused(tensor(|tensor| tensor.push_slot_always(field(6), 1u8)), &["a tag but no value"]);
}

// As docs/limits.md states them.
const MAX_FILE_BYTES: usize = 512 << 20;
const MAX_NODES: usize = 1_000_000;
const MAX_TENSORS: usize = 2_000_000;
const MAX_JSON_DEPTH: usize = 64;
const MAX_JSON_KEYS: usize = 1024;

#[test]
fn counts_past_the_limits_are_refused_before_anything_is_read() {
    let listing = |key, count| format!(r#"{{"{key}": [{}0], "{}": []}}"#, "0,".repeat(count), "other");
    let nodes_json = listing("nodes", MAX_NODES).replace("other", "tensors");
    assert_refused(Graph::from_bytes(nodes_json.as_bytes()), &["nodes:", "limit of 1000000"]);
    assert_refused(Graph::from_bytes(listing("tensors", MAX_TENSORS).as_bytes()), &["tensors:", "limit of 2000000"]);
    assert_refused(nodes(MAX_NODES + 1, 9, 0), &["nodes:", "limit of 1000000"]);

    let keys: String = (0..MAX_JSON_KEYS).map(|key| format!("\"{key}\": 0,")).collect();
    assert_refused(Graph::from_bytes(format!("{{{keys} \"last\": 0}}").as_bytes()), &["limit of 1024"]);
    let nested = |depth| format!(r#"{{"nodes": [], "tensors": [], "x": {}{}}}"#, "[".repeat(depth), "]".repeat(depth));
    Graph::from_bytes(nested(MAX_JSON_DEPTH - 1).as_bytes()).unwrap();
    assert_refused(Graph::from_bytes(nested(MAX_JSON_DEPTH).as_bytes()), &["nesting", "limit of 64"]);
    assert_refused(Graph::from_bytes(nested(1_000_000).as_bytes()), &["nesting"]);
}

#[test]
fn counts_at_the_limits_are_not_refused_for_that() {
    // Reading gets as far as the first element, which is no object.
    let zeros = |count| format!("[{}0]", "0,".repeat(count - 1));
    let nodes = format!(r#"{{"tensors": [], "nodes": {}}}"#, zeros(MAX_NODES));
    assert_refused(Graph::from_bytes(nodes.as_bytes()), &["nodes[0]"]);
    let tensors = format!(r#"{{"nodes": [], "tensors": {}}}"#, zeros(MAX_TENSORS));
    assert_refused(Graph::from_bytes(tensors.as_bytes()), &["tensors[0]"]);
    let keys: String = (2..MAX_JSON_KEYS).map(|key| format!("\"{key}\": 0,")).collect();
    Graph::from_bytes(format!(r#"{{{keys} "nodes": [], "tensors": []}}"#).as_bytes()).unwrap();
    // The zeros are never touched, so they take no memory.
    let (mut bytes, empty) = (vec![0; MAX_FILE_BYTES], Graph::default().to_flatbuffer().unwrap());
    bytes[..empty.len()].copy_from_slice(&empty);
    assert_eq!(Graph::from_bytes(&bytes), Ok(Graph::default()));
}

#[test]
fn a_huge_file_is_refused_by_its_size() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(MAX_FILE_BYTES as u64 + 1).unwrap();
    assert_refused(Graph::from_file(file.path()), &["536870913 bytes are over the limit"]);
}

#[test]
fn names_in_errors_are_short_and_have_no_control_characters() {
    let mut graph = Graph::default();
    graph.nodes.push(Node::new(Matmul::new(Uid(1), Uid(2))).with_name("\x1b[2J\n".repeat(10_000)));
    let message = graph.validate().unwrap_err().to_string();
    assert!(message.len() < 400 && !message.contains(char::is_control), "{message}");
}
