//! The layout that we write, and the dialects and mistakes that we read.

use oparg_graph::{Graph, Operation, TensorValue};
use serde_json::{Value, json};

use crate::samples::samples;
use crate::support::assert_refused;

/// Exactly what hipDNN's reader asks for.
fn clean() -> Value {
    let tensor = |uid| {
        json!({"uid": uid, "name": "", "data_type": "half", "dims": [2, 3], "strides": [3, 1], "virtual": false,
               "alignment": 16, "is_runtime_pass_by_value": false})
    };
    json!({
        "name": "", "compute_data_type": "float", "intermediate_data_type": "bfloat16", "io_data_type": "half",
        "is_override_shape_enabled": false, "tensors": [tensor(0), tensor(1)],
        "nodes": [
            {"name": "", "type": "PointwiseAttributes", "compute_data_type": "unset",
             "inputs": {"operation": "relu_fwd", "in_0_tensor_uid": 0, "in_1_tensor_uid": null, "in_2_tensor_uid": null,
                        "axis_tensor_uid": null, "relu_lower_clip": null, "relu_upper_clip": 6.0,
                        "relu_lower_clip_slope": null, "swish_beta": null, "elu_alpha": null, "softplus_beta": null},
             "outputs": {"out_0_tensor_uid": 1}},
            {"name": "", "type": "ReductionAttributes", "compute_data_type": "unset",
             "mode": "max", "in_tensor_uid": 1, "out_tensor_uid": 2, "is_deterministic": false},
        ],
    })
}

fn read(value: &Value) -> oparg_tensor::Result<Graph> {
    Graph::from_bytes(value.to_string().as_bytes())
}

fn written(graph: &Graph) -> Value {
    serde_json::from_str(&graph.to_json().unwrap()).unwrap()
}

/// The clean graph with `value` at a JSON pointer.
fn with(pointer: &str, value: Value) -> Value {
    let mut graph = clean();
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    graph.pointer_mut(parent).unwrap()[key] = value;
    graph
}

fn sample_json(kind: &str) -> Value {
    written(samples().iter().find(|graph| graph.nodes[0].operation.kind() == kind).unwrap())
}

#[test]
fn the_clean_file_is_written_as_it_was_read() {
    assert_eq!(written(&read(&clean()).unwrap()), clean());
}

#[test]
fn each_node_type_keeps_its_settings_where_hipdnn_does() {
    let nested = "inputs outputs";
    let expected = [
        nested,
        nested,
        nested,
        nested,
        "inputs outputs parameters",
        "inputs outputs parameters",
        "inputs outputs parameters",
        nested,
        nested,
        nested,
        "forward_phase inputs normalized_dim_count outputs",
        "attributes inputs outputs",
        "block_size inputs is_negative_scale outputs",
        "axis block_size inputs outputs transpose",
        "inputs outputs parameters",
        "custom_op_id data input_tensor_uids output_tensor_uids",
        nested,
        "in_tensor_uid is_deterministic mode out_tensor_uid",
        "generate_index index_tensor_uid padding_mode post_padding pre_padding resample_mode stride window \
         x_tensor_uid y_tensor_uid",
        "inputs normalized_dim_count outputs",
        "dx_tensor_uid dy_tensor_uid index_tensor_uid padding_mode post_padding pre_padding resample_mode stride \
         window",
        "inputs mode outputs top_k",
        nested,
    ];
    for (graph, expected) in samples().iter().zip(expected) {
        let mut keys: Vec<_> = written(graph)["nodes"][0].as_object().unwrap().keys().cloned().collect();
        keys.retain(|key| !["name", "type", "compute_data_type"].contains(&key.as_str()));
        keys.sort();
        assert_eq!(keys.join(" "), expected);
    }
    assert_eq!(sample_json("CustomOp")["nodes"][0]["data"], json!([0, 255]));
}

#[test]
fn unset_keys_are_null_or_left_out_as_hipdnn_needs() {
    let rewritten = |kind, key: &str, value: Value| {
        let mut graph = sample_json(kind);
        let (parent, key) = key.rsplit_once('/').unwrap();
        graph["nodes"][0].pointer_mut(parent).unwrap()[key] = value;
        written(&read(&graph).unwrap())["nodes"][0].pointer(parent).unwrap().get(key).cloned()
    };
    assert_eq!(rewritten("Layernorm", "/outputs/mean_tensor_uid", Value::Null), Some(Value::Null));
    assert_eq!(rewritten("Layernorm", "/forward_phase", json!("training")), Some(json!(2)));
    assert_eq!(rewritten("RmsNorm", "/forward_phase", json!(2)), Some(json!("TRAINING")));
    assert_eq!(rewritten("BlockScaleQuantize", "/block_size", json!(0)), None);
    for (kind, key) in [
        ("RmsNorm", "/inputs/bias_tensor_uid"),
        ("RmsNorm", "/outputs/inv_rms_tensor_uid"),
        ("RmsNormBackward", "/outputs/dbias_tensor_uid"),
        ("BlockScaleQuantize", "/axis"),
        ("ResampleFwd", "/index_tensor_uid"),
        ("ResampleFwd", "/generate_index"),
    ] {
        assert_eq!(rewritten(kind, key, Value::Null), None, "{kind}{key}");
    }
}

#[test]
fn dialects_read_as_the_clean_file_does() {
    let text = "\u{feff} {\r\n\"_comment\": {\"a\": [1e999, \"]}\"]}, \"_comment\": 2,\r
        \"compute_type\": \"FP32\", \"intermediate_type\": \"bf16\", \"io_type\": \"Float16\",\r
        \"id\": \"123e4567-E89B-12d3-a456-426614174000\", \"preferred_engine_id\": null,\r
        \"nodes\": [{\"type\": \"pointwiseattributes\", \"outputs\": {\"out_0_tensor_uid\": 1},\r
          \"out_0_tensor_uid\": 1,\r
          \"inputs\": {\"operation\": \"RELU_FWD\", \"in_0_tensor_uid\": 0, \"relu_upper_clip\": 6}},\r
         {\"type\": \"ReductionAttributes\", \"inputs\": {\"in_tensor_uid\": 1}, \"outputs\": {\"out_tensor_uid\": 2},\r
          \"attributes\": {\"mode\": \"MAX_OP\"}}],\r
        \"tensors\": [{\"uid\": 0, \"data_type\": \"HALF\", \"dims\": [2.0, 3], \"strides\": [3, 1],\r
          \"virtual\": false},\r
         {\"\\u0075id\": 1, \"data_type\": \"f16\", \"dims\": [2, 3], \"strides\": [3, 1], \"virtual\": false,\r
          \"ragged_offset_multiplier\": 1, \"ragged_offset_tensor_uid\": null}]}\r\n\0";
    assert_eq!(Graph::from_bytes(text.as_bytes()).unwrap(), read(&clean()).unwrap());

    let current = sample_json("LayernormBackward");
    let draft = current.to_string().replace("epsilon_tensor_uid", "epsilon_uid");
    assert_eq!(Graph::from_bytes(draft.as_bytes()).unwrap(), read(&current).unwrap());
}

#[test]
fn pythons_bare_infinities_are_read() {
    for (word, expected) in [("Infinity", "inf"), ("-Infinity", "-inf"), ("NaN", "NaN"), ("\"inf\"", "inf")] {
        let graph = Graph::from_bytes(clean().to_string().replace("6.0", word).as_bytes()).unwrap();
        let Operation::Pointwise(relu) = &graph.nodes[0].operation else { panic!("{graph}") };
        assert_eq!(relu.relu_upper_clip.unwrap().to_string(), expected);
    }
}

#[test]
fn a_value_has_its_named_type_or_else_the_tensors() {
    let value = |graph: &Value| read(graph).map(|graph| graph.tensors[0].value);
    let mut graph = with("/tensors/0/value", json!(0.5));
    assert_eq!(value(&graph).unwrap(), Some(TensorValue::F16(0.5)));
    graph["tensors"][0]["value_type"] = json!("BoolValue");
    assert_refused(value(&graph), &["tensors[0].value:", "true or false"]);
    graph["tensors"][0]["value"] = json!(true);
    assert_eq!(written(&read(&graph).unwrap())["tensors"][0]["value"], json!(true));
}

#[test]
fn errors_give_the_path_and_the_cause() {
    for (pointer, value, path, cause) in [
        (
            "/io_data_type",
            json!("float17"),
            "io_data_type:",
            "\"float17\" is unknown; the choices are unset, float, half",
        ),
        ("/nodes/0/inputs/operation", json!("relu"), "nodes[0].inputs.operation:", "relu_bwd, relu_fwd"),
        ("/nodes/1/mode", json!(10), "nodes[1].mode:", "9 (mul_no_zeros)"),
        ("/nodes/1/type", json!("Reduce"), "nodes[1].type:", "MatmulAttributes"),
        ("/nodes/1/type", json!("RopeAttributes"), "nodes[1].type:", "RopeAttributes belongs to a newer hipDNN"),
        ("/nodes/0/outputs", json!({}), "nodes[0].outputs.out_0_tensor_uid:", "missing"),
        ("/nodes/0/outputs", json!([1]), "nodes[0].outputs:", "expected an object, but found an array"),
        ("/nodes/0/out_0_tensor_uid", json!(5), "nodes[0].out_0_tensor_uid:", "twice, with different values"),
        ("/nodes/0/inputs/elu_alpha", json!(1e39), "nodes[0].inputs.elu_alpha:", "fits f32"),
        ("/nodes/0/inputs/elu_alpha", json!("1.5"), "nodes[0].inputs.elu_alpha:", "the string \"1.5\""),
        ("/tensors/1/dims", json!([2, 1.5]), "tensors[1].dims[1]:", "but found 1.5"),
        ("/tensors/1/dims", json!("${case.dims}"), "tensors[1].dims:", "is a template"),
        ("/tensors/1/uid", json!(u64::MAX), "tensors[1].uid:", "to 9223372036854775807"),
        ("/tensors/1/uid", json!(1e17), "tensors[1].uid:", "expected an integer"),
        ("/tensors/1/virtual", Value::Null, "tensors[1].virtual:", "missing or null"),
        ("/tensors/1/value_type", json!("NONE"), "tensors[1].value_type:", "Float32Value"),
        ("/tensors/1/value_type", json!("Int32Value"), "tensors[1].value:", "missing"),
        ("/id", json!("123e4567"), "id:", "UUID"),
        ("/min_required_engine_api_version", json!({"major": 1}), "min_required_engine_api_version.minor:", "missing"),
    ] {
        assert_refused(read(&with(pointer, value)), &[path, cause]);
    }
    assert_refused(read(&json!({"version": 1, "cases": []})), &["is a sweep"]);
    assert_refused(read(&json!([1, 2])), &["expected an object"]);
    assert_refused(Graph::from_bytes(br#"{"name": "a", "name": "b"}"#), &["name: the key appears twice"]);
    assert_refused(Graph::from_bytes(b"{\n\"name\": oops}"), &["not valid JSON", "line 2"]);
    for (text, cause) in [
        ("// by hand\n{}", "no comments"),
        ("{\"name\": \"é\", # by hand\n}", "no comments"),
        ("```json\n{}\n```", "Markdown"),
        ("{\"name\": \"\",\r\n}", "no comma"),
        ("{\"nodes\": [1, ]}", "no comma"),
        ("{'name': ''}", "double quotes"),
    ] {
        assert_refused(Graph::from_bytes(text.as_bytes()), &["not valid JSON", cause]);
    }
    assert_refused(Graph::from_bytes(b"\xff\xfe{\0}\0"), &["UTF-16"]);
    assert_refused(Graph::from_bytes(b""), &["empty"]);
    assert_refused(Graph::from_file("no/such/graph.json"), &["no/such/graph.json: cannot read it"]);
}

#[test]
fn newer_attention_fields_are_refused_only_if_they_change_the_result() {
    let mut graph = sample_json("SdpaBackward");
    let before = read(&graph).unwrap();
    graph["nodes"][0]["inputs"]["sink_token_tensor_uid"] = Value::Null;
    graph["nodes"][0]["parameters"]["is_deterministic_algorithm"] = json!(true);
    graph["nodes"][0]["parameters"]["max_total_seq_len_q"] = json!(64);
    assert_eq!(read(&graph).unwrap(), before);
    let mut graph = sample_json("Sdpa");
    graph["nodes"][0]["inputs"]["cu_seq_len_q_tensor_uid"] = json!(0);
    assert_refused(read(&graph), &["nodes[0].inputs.cu_seq_len_q_tensor_uid", "newer hipDNN"]);
}
