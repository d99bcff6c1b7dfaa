use oparg_graph::node::{Matmul, Pointwise, PointwiseMode};
use oparg_graph::{Graph, Node, Operation, TensorAttributes, TensorValue, Uid};
use oparg_tensor::DataType;
use serde_json::Value;

use crate::samples::samples;
use crate::schema::{Generator, to_hipdnn, without_nulls};
use crate::support::{assert_refused, assert_round_trips};

#[test]
fn random_graphs_keep_every_field() {
    for seed in 0..40 {
        let given = to_hipdnn(&Generator::new(seed, true).graph(40));
        let graph = Graph::from_bytes(given.to_string().as_bytes()).unwrap_or_else(|error| panic!("{seed}: {error}"));
        assert_round_trips(&graph);

        let written = without_nulls(serde_json::from_str(&graph.to_json().unwrap()).unwrap());
        // Both sides go through the same parser, which may round a float's last digit.
        let given: Value = serde_json::from_str(&given.to_string()).unwrap();
        for list in ["nodes", "tensors"] {
            for (given, written) in given[list].as_array().unwrap().iter().zip(written[list].as_array().unwrap()) {
                assert_holds(written, given);
            }
        }
    }
}

/// Each of `given`'s fields is somewhere in `written`, but for those that JSON spells in its own way.
fn assert_holds(written: &Value, given: &Value) {
    let plain = |value: &Value| value.to_string().to_lowercase().replace("_op\"", "\"");
    for (key, value) in given.as_object().unwrap() {
        let is_left_out = key == "block_size" && value == 0 || key == "ragged_offset_multiplier" && value == 1;
        if key != "forward_phase" && !is_left_out {
            let found = written.get(key).or_else(|| written.as_object()?.values().find_map(|group| group.get(key)));
            assert_eq!(found.map(plain), Some(plain(value)), "{key} in {written}");
        }
    }
}

#[test]
fn every_node_type_and_the_empty_graph_come_back_equal() {
    samples().iter().for_each(|graph| assert_round_trips(graph));
    assert_round_trips(&Graph::default());
}

#[test]
fn non_finite_floats_keep_their_bits() {
    let signalling = f32::from_bits(0x7f80_0001);
    for number in [f32::INFINITY, f32::NEG_INFINITY, f32::NAN, -f32::NAN, signalling, -0.0, f32::MAX, 1e-45] {
        let mut graph = Graph::default();
        graph.tensors = vec![TensorAttributes::constant("", number), TensorAttributes::constant("", f64::from(number))];
        graph.nodes.push(Node::new(Pointwise::new(PointwiseMode::ReluFwd, Uid(0)).relu_upper_clip(number)));
        assert_round_trips(&graph);

        let json = graph.to_json().unwrap();
        serde_json::from_str::<Value>(&json).expect("it is standard JSON");
        let copy = Graph::from_bytes(json.as_bytes()).unwrap();
        assert!(matches!(copy.tensors[0].value, Some(TensorValue::F32(read)) if read.to_bits() == number.to_bits()));
    }
}

#[test]
fn wide_uids_uid_zero_and_optionals_set_to_zero_survive() {
    let mut graph = Graph::default();
    graph.preferred_engine_id = Some(0);
    graph.nodes.push(Node::new(Matmul::new(Uid(i64::MAX), Uid(i64::MIN)).c(Uid((1 << 53) + 1))));
    graph.nodes.push(Node::new(Pointwise::new(PointwiseMode::Add, Uid(0)).in_1(Uid(0)).axis(0).swish_beta(0.0)));
    for bytes in [graph.to_json().unwrap().into_bytes(), graph.to_flatbuffer().unwrap()] {
        let copy = Graph::from_bytes(&bytes).unwrap();
        let Operation::Pointwise(add) = &copy.nodes[1].operation else { panic!("{copy}") };
        assert_eq!((add.in_1, add.in_2, add.axis, add.swish_beta), (Some(Uid(0)), None, Some(0), Some(0.0)));
        assert_eq!(copy, graph);
    }
}

#[test]
fn a_dtype_that_hipdnn_lacks_is_not_written() {
    let mut graph = Graph::default();
    graph.tensors.push(TensorAttributes::new("x", &[1]).with_dtype(DataType::U16));
    assert_refused(graph.to_json(), &["tensors[0].data_type", "no dtype u16"]);
    assert_refused(graph.to_flatbuffer(), &["tensors[0].data_type", "no dtype u16"]);
}
