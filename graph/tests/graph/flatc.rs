//! Checks our bytes against the real FlatBuffers compiler's, in both directions.

use std::path::Path;
use std::process::Command;

use oparg_graph::Graph;
use oparg_graph::knob::{EngineConfig, Knob, KnobConstraint, KnobSetting, KnobValue};
use serde_json::{Value, json};

use crate::samples::samples;
use crate::schema::{Generator, to_hipdnn, without_nulls};
use crate::support::{assert_refused, skip};

struct Flatc {
    schema: &'static str,
    root: &'static str,
}

impl Flatc {
    fn command() -> Command {
        Command::new(std::env::var_os("OPARG_FLATC").unwrap_or("flatc".into()))
    }

    fn find(schema: &'static str, root: &'static str) -> Option<Self> {
        if Self::command().arg("--version").output().is_ok() {
            return Some(Self { schema, root });
        }
        let reason = "flatc is neither at OPARG_FLATC nor on the PATH";
        assert!(std::env::var_os("OPARG_REQUIRE_TOOLS").is_none(), "a required tool is missing: {reason}");
        skip(reason);
        None
    }

    fn convert(&self, input: &[u8], [from, to]: [&str; 2], flags: &[&str], separator: &[&str]) -> Vec<u8> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(from), input).unwrap();
        let schema = Path::new(env!("CARGO_MANIFEST_DIR")).join("schema").join(self.schema);
        let root = format!("hipdnn_flatbuffers_sdk.data_objects.{}", self.root);
        let mut command = Self::command();
        command.current_dir(&folder).args(flags).args(["--root-type", &root]).arg(schema).args(separator).arg(from);
        let output = command.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
        std::fs::read(folder.path().join(to)).unwrap()
    }

    fn encode(&self, value: &Value) -> Vec<u8> {
        self.convert(value.to_string().as_bytes(), ["data.json", "data.bin"], &["--binary"], &[])
    }

    fn decode(&self, bytes: &[u8]) -> Value {
        let flags = ["--json", "--strict-json", "--defaults-json", "--natural-utf8", "--raw-binary"];
        let text = self.convert(bytes, ["data.bin", "data.json"], &flags, &["--"]);
        without_nulls(serde_json::from_slice(&text).unwrap())
    }
}

#[test]
fn graphs_agree_in_both_directions() {
    let Some(flatc) = Flatc::find("graph.fbs", "Graph") else { return };
    for seed in 0..3 {
        // Enough nodes for each of the 48 pointwise modes.
        let given = Generator::new(seed, false).graph(if seed == 0 { 48 * 23 } else { 100 });
        let theirs = flatc.encode(&given);
        let graph = Graph::from_bytes(&theirs).unwrap();
        assert!(graph == Graph::from_bytes(to_hipdnn(&given).to_string().as_bytes()).unwrap(), "seed {seed}");
        assert!(flatc.decode(&graph.to_flatbuffer().unwrap()) == flatc.decode(&theirs), "seed {seed}");
    }
}

#[test]
fn absent_fields_take_their_defaults() {
    let Some(flatc) = Flatc::find("graph.fbs", "Graph") else { return };
    let node = json!({"attributes_type": "CustomOpAttributes", "attributes": {}});
    let graph = Graph::from_bytes(&flatc.encode(&json!({"tensors": [{}], "nodes": [node]}))).unwrap();
    assert_eq!(graph.to_string(), "graph\n  tensor 0: unset []\n  node: CustomOp() -> ()");
    assert_eq!(graph.tensors[0].alignment, 16);
    assert_eq!(Graph::from_bytes(&flatc.encode(&json!({}))).unwrap(), Graph::default());
}

#[test]
fn the_container_gives_its_graph() {
    let Some(flatc) = Flatc::find("container.fbs", "SerializedGraphAndPlan") else { return };
    let graph = &*samples()[0].clone();
    let container = flatc.encode(&json!({"graph_blob": graph.to_flatbuffer().unwrap(), "plan_blob": [1, 2, 3]}));
    assert_eq!(&Graph::from_bytes(&container).unwrap(), graph);
    assert_refused(Graph::from_bytes(&flatc.encode(&json!({"plan_blob": [1]}))), &["holds no graph"]);
}

#[test]
fn knobs_agree_in_both_directions() {
    let Some(flatc) = Flatc::find("knob.fbs", "Knob") else { return };
    let cases = [
        (
            ("Int", json!(-4), json!({"min_value": -8, "max_value": 8, "valid_values": [-4, 2]})),
            (KnobValue::Int(-4), KnobConstraint::int(-8, 8, 1, vec![-4, 2])),
        ),
        (
            ("Float", json!(0.5), json!({"min_value": 0.25, "max_value": 2.0})),
            (KnobValue::Float(0.5), KnobConstraint::float(0.25, 2.0)),
        ),
        (
            ("String", json!("a"), json!({"max_length": 3, "valid_values": ["a"]})),
            (KnobValue::String("a".into()), KnobConstraint::string(3, vec!["a".into()])),
        ),
    ];
    for ((kind, value, constraint), (default_value, expected)) in cases {
        let theirs = flatc.encode(&json!({
            "knob_id": "tile", "deprecated": true,
            "default_value_type": format!("{kind}Value"), "default_value": {"value": value},
            "constraint_type": format!("{kind}Constraint"), "constraint": constraint,
        }));
        let mut knob = Knob::new("tile", default_value);
        (knob.constraint, knob.deprecated) = (Some(expected), true);
        assert_eq!(Knob::from_flatbuffer(&theirs).unwrap(), knob);
        assert_eq!(flatc.decode(&knob.to_flatbuffer().unwrap()), flatc.decode(&theirs));
    }

    let flatc = Flatc { root: "EngineConfig", ..flatc };
    let given = json!({"engine_id": 7, "knobs": [{"knob_id": "k", "value_type": "IntValue", "value": {"value": 0}}]});
    let config = EngineConfig::new(7, vec![KnobSetting::new("k", KnobValue::Int(0))]);
    assert_eq!(EngineConfig::from_flatbuffer(&flatc.encode(&given)).unwrap(), config);
    assert_eq!(flatc.decode(&config.to_flatbuffer().unwrap()), given);
}
