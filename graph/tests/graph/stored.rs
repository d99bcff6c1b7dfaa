//! Files in `tests/formats`, which oparg or flatc once wrote. They must open for ever, so they are never made again.

use oparg_graph::knob::{EngineConfig, Knob, KnobConstraint, KnobSetting, KnobValue};
use oparg_graph::node::{MoeGroupedMatmulMode, ResampleMode};
use oparg_graph::{Graph, Operation};
use oparg_tensor::DataType;
use serde_json::Value;

fn stored(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/formats/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// Later releases may write more keys.
fn assert_within(old: &Value, new: &Value, path: &str) {
    match (old, new) {
        (Value::Object(old), _) => {
            old.iter().for_each(|(key, old)| assert_within(old, &new[key], &format!("{path}.{key}")))
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            (0..old.len()).for_each(|index| assert_within(&old[index], &new[index], &format!("{path}[{index}]")))
        }
        _ => assert_eq!(old, new, "{path}"),
    }
}

#[test]
fn the_stored_graph_opens_from_each_format() {
    let json: Value = serde_json::from_slice(&stored("every-node.json")).unwrap();
    let types: std::collections::HashSet<_> =
        json["nodes"].as_array().unwrap().iter().map(|node| &node["type"]).collect();
    assert_eq!(types.len(), 20);
    for name in ["every-node.json", "every-node.fb", "every-node.hdgp"] {
        let graph = Graph::from_bytes(&stored(name)).unwrap();
        assert_within(&json, &serde_json::from_str(&graph.to_json().unwrap()).unwrap(), name);

        // A reader and a writer that changed together would pass the above.
        let operations = [4, 11, 15].map(|index| &graph.nodes[index].operation);
        let [Operation::ConvolutionFwd(convolution), Operation::Sdpa(attention), Operation::CustomOp(custom)] =
            operations
        else {
            panic!("{name} has {operations:?}")
        };
        assert_eq!([&convolution.pre_padding, &convolution.post_padding], [&[2, 0], &[1, 0]]);
        assert_eq!([&convolution.stride, &convolution.dilation], [&[1, 3], &[2, 1]]);
        assert!(attention.causal_mask && attention.stats.is_some());
        assert_eq!(custom.data, [0, 255]);
        let first = &graph.tensors[0];
        assert_eq!((first.dtype, &first.dims[..]), (Some(DataType::F16), &[2, 6, 9, 8][..]));
        assert_eq!(first.strides[..], [432, 72, 8, 1]);
        graph.validate().unwrap();
    }
}

#[test]
fn the_stored_graph_of_newer_nodes_opens_from_each_format() {
    let json: Value = serde_json::from_slice(&stored("newer-nodes.json")).unwrap();
    for name in ["newer-nodes.json", "newer-nodes.fb"] {
        let graph = Graph::from_bytes(&stored(name)).unwrap();
        assert_within(&json, &serde_json::from_str(&graph.to_json().unwrap()).unwrap(), name);
        let operations = [0, 1, 2].map(|index| &graph.nodes[index].operation);
        let [
            Operation::ResampleBwd(pooling),
            Operation::MoeGroupedMatmul(experts),
            Operation::MoeGroupedMatmulBwd(gradient),
        ] = operations
        else {
            panic!("{name} has {operations:?}")
        };
        assert_eq!((pooling.resample_mode, &pooling.window[..]), (ResampleMode::MaxPool, &[2, 3][..]));
        assert_eq!((experts.mode, experts.top_k), (MoeGroupedMatmulMode::Scatter, 2));
        assert_eq!((gradient.doutput, gradient.token), (experts.output, experts.token));
        graph.validate().unwrap();
    }
}

fn knobs() -> [(&'static str, Knob); 3] {
    let knob = |id, default_value, constraint| {
        let mut knob = Knob::new(id, default_value);
        (knob.constraint, knob.description, knob.deprecated) = (Some(constraint), Some(format!("The {id}.")), true);
        knob
    };
    let int = KnobConstraint::int(16, 256, 8, vec![32, 64]);
    let text = KnobConstraint::string(9, vec!["rows".into(), "columns".into()]);
    [
        ("int.knob", knob("tile", KnobValue::Int(64), int)),
        ("float.knob", knob("share", KnobValue::Float(0.5), KnobConstraint::float(0.25, 1.0))),
        ("string.knob", knob("order", KnobValue::String("rows".into()), text)),
    ]
}

fn config() -> EngineConfig {
    EngineConfig::new(-7, knobs().map(|(name, knob)| KnobSetting::new(name, knob.default_value)).into())
}

#[test]
fn the_stored_knobs_and_engine_config_open() {
    for (name, knob) in knobs() {
        assert_eq!(Knob::from_flatbuffer(&stored(name)), Ok(knob));
    }
    assert_eq!(EngineConfig::from_flatbuffer(&stored("engine.config")), Ok(config()));
    assert_eq!(KnobSetting::from_flatbuffer(&stored("int.setting")).as_ref(), Ok(&config().knobs[0]));
}
