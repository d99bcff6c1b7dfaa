//! `oparg run`, `explain` and `bench`.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde_json::{Value, json};

use super::{Folder, OPARG, assert_contains};

fn tensor(uid: i64, name: &str, dims: [i64; 2], strides: [i64; 2]) -> Value {
    json!({"uid": uid, "name": name, "data_type": "float", "dims": dims, "strides": strides, "virtual": false})
}

fn pointwise(mode: &str, a: i64, b: Option<i64>, out: i64) -> Value {
    json!({"name": mode, "type": "PointwiseAttributes", "compute_data_type": "float",
        "inputs": {"operation": mode, "in_0_tensor_uid": a, "in_1_tensor_uid": b},
        "outputs": {"out_0_tensor_uid": out}})
}

fn folder(tensors: &[Value], nodes: &[Value]) -> Folder {
    let graph = json!({"name": "test", "compute_data_type": "float", "io_data_type": "float",
        "intermediate_data_type": "float", "tensors": tensors, "nodes": nodes});
    Folder::new(&graph.to_string())
}

/// `sqrt((x + row) * factor)`, where `x` is column-major, the unnamed `row` repeats, `factor` is passed by value and
/// the output has gaps.
fn chain(rows: i64, output: &str) -> Folder {
    let mut tensors = [
        tensor(1, "x", [rows, 3], [1, rows]),
        tensor(2, "", [rows, 3], [0, 1]),
        tensor(3, "factor", [1, 1], [1, 1]),
        tensor(4, "sum", [rows, 3], [3, 1]),
        tensor(5, "product", [rows, 3], [3, 1]),
        tensor(6, output, [rows, 3], [5, 1]),
    ];
    tensors[2]["is_runtime_pass_by_value"] = true.into();
    tensors[3..5].iter_mut().for_each(|tensor| tensor["virtual"] = true.into());
    folder(&tensors, &[pointwise("add", 1, Some(2), 4), pointwise("mul", 4, Some(3), 5), pointwise("sqrt", 5, None, 6)])
}

type Stored<'a> = (&'a str, Dtype, &'a [usize], &'a [f32]);
const X: Stored = ("x", Dtype::F32, &[2, 3], &[0.0, 2.0, 6.0, 15.0, 23.0, 33.0]);
const ROW: Stored = ("2", Dtype::F32, &[2, 3], &[1.0, 2.0, 3.0, 1.0, 2.0, 3.0]);
const FACTOR: Stored = ("factor", Dtype::F32, &[], &[4.0]);
const FILES: &str = "run in.json --inputs in.safetensors --outputs out.safetensors";

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

impl Folder {
    fn store(&self, tensors: &[Stored]) {
        let views = tensors.iter().map(|&(key, dtype, dims, values)| {
            (key, TensorView::new(dtype, dims.to_vec(), bytemuck::cast_slice(values)).unwrap())
        });
        fs::write(self.0.path().join("in.safetensors"), safetensors::serialize(views, None).unwrap()).unwrap();
    }

    fn output(&self, key: &str) -> Vec<f32> {
        let bytes = fs::read(self.0.path().join("out.safetensors")).unwrap();
        let file = SafeTensors::deserialize(&bytes).unwrap();
        assert_eq!((file.len(), file.tensor(key).unwrap().dtype()), (1, Dtype::F32));
        file.tensor(key).unwrap().data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect()
    }
}

#[test]
fn run_takes_and_gives_logical_order_from_either_format_fused_or_not() {
    let folder = chain(2, "y");
    folder.store(&[X, ROW, FACTOR]);
    folder.run(&words("convert in.json in.bin"), 0);
    for line in [FILES.into(), FILES.replace("in.json", "in.bin --no-fusion --device host")] {
        assert_eq!(folder.run(&words(&line), 0), "");
        assert_eq!(folder.output("y"), [2.0, 4.0, 6.0, 8.0, 10.0, 12.0]);
        fs::remove_file(folder.0.path().join("out.safetensors")).unwrap();
    }
    assert_eq!(
        folder.run(&words("run in.json --inputs in.safetensors"), 0),
        "\"y\": f32 [2, 3], min 2.0, max 12.0, mean 7.0\n  2.0, 4.0, 6.0, 8.0, 10.0, 12.0\n"
    );
    folder.store(&[X, ROW, ("factor", Dtype::F32, &[1, 1], &[-1.0])]);
    assert_contains(&folder.run(&words("run in.json --inputs in.safetensors"), 0), &["6 of 6 not finite"]);
}

#[test]
fn run_takes_an_emulated_device() {
    if std::env::var_os("OPARG_HIPRTC_LIBRARY").is_none() {
        assert!(std::env::var_os("OPARG_REQUIRE_TOOLS").is_none(), "OPARG_HIPRTC_LIBRARY is not set");
        // Past the test runner's capture, so that it shows.
        let _ = writeln!(std::io::stderr(), "SKIPPED run_takes_an_emulated_device: OPARG_HIPRTC_LIBRARY is not set");
        return;
    }
    let folder = chain(2, "y");
    folder.store(&[X, ROW, FACTOR]);
    folder.run(&words(&format!("{FILES} --device emulated:gfx1100")), 0);
    assert_eq!(folder.output("y"), [2.0, 4.0, 6.0, 8.0, 10.0, 12.0]);
}

#[test]
fn a_summary_keeps_the_range_of_f64() {
    let mut tensors = [tensor(1, "x", [1, 1], [1, 1]), tensor(2, "y", [1, 1], [1, 1])];
    tensors.iter_mut().for_each(|tensor| tensor["data_type"] = "double".into());
    (tensors[0]["value"], tensors[0]["value_type"]) = (1e300.into(), "Float64Value".into());
    let mut node = pointwise("neg", 1, None, 2);
    node["compute_data_type"] = "double".into();
    assert_contains(&folder(&tensors, &[node]).run(&words("run in.json"), 0), &["max -1e300, mean -1e300"]);
}

#[test]
fn random_inputs_follow_the_seed_and_suit_their_nodes() {
    let folder = chain(200, "y");
    let [first, again, other] = ["", " --seed 0", " --seed 1"].map(|seed| {
        folder.run(&words(&format!("run in.json --outputs out.safetensors{seed}")), 0);
        folder.output("y")
    });
    assert!(first == again && first != other);
    assert!(first.len() == 600 && first.iter().chain(&other).all(|&root| root > 0.0), "{first:?}");
    folder.run(&words("run in.json --inputs in.safetensors --seed 1"), 2);
}

#[test]
fn bad_inputs_are_named_and_leave_the_old_outputs() {
    let folder = chain(2, "y");
    fs::write(folder.0.path().join("out.safetensors"), "old").unwrap();
    let refusal = |tensors: &[Stored]| {
        folder.store(tensors);
        folder.run(&words(FILES), 1)
    };
    assert_contains(
        &refusal(&[
            ("x", Dtype::F32, &[3, 2], X.3),
            ("2", Dtype::I32, ROW.2, ROW.3),
            ("Factor", Dtype::F32, &[], &[1.0]),
        ]),
        &[
            "in.safetensors: \"Factor\" is no input of the graph",
            "\"x\" must be f32 [2, 3], but is f32 [3, 2]",
            "\"2\" must be f32 [2, 3], but is i32 [2, 3]",
            "\"factor\" is missing",
        ],
    );
    assert_contains(&refusal(&[X, ("2", Dtype::F32, X.2, X.3), FACTOR]), &["\"2\": element 0", "share memory"]);
    for (inputs, words_of_error) in [("in.json", "not a safetensors file"), ("absent", "absent: cannot read it")] {
        assert_contains(&folder.run(&words(&FILES.replace("in.safetensors", inputs)), 1), &[words_of_error]);
    }
    assert_contains(&folder.run(&words(&format!("{FILES} --device tpu")), 1), &["`tpu`"]);
    assert_eq!(folder.read("out.safetensors"), "old");

    folder.store(&[X, ROW, FACTOR, ("y", X.1, X.2, X.3)]);
    let output = folder.command(OPARG, &words(FILES)).output().unwrap();
    assert_contains(&String::from_utf8_lossy(&output.stderr), &["\"y\" is no input of the graph, and is ignored"]);
    assert!(output.status.success() && folder.output("y")[0] == 2.0);
}

#[test]
fn many_keys_that_are_no_input_get_one_short_warning() {
    let folder = chain(2, "y");
    let names: Vec<_> = (0..500).map(|number| format!("layer.{number}")).collect();
    let unused = names.iter().map(|name| (name.as_str(), X.1, X.2, X.3));
    folder.store(&unused.chain([X, ROW, FACTOR]).collect::<Vec<_>>());
    let output = folder.command(OPARG, &words(FILES)).output().unwrap();
    let warning = String::from_utf8_lossy(&output.stderr);
    assert_contains(&warning, &["500 tensors are no input of the graph", "\"layer.0\""]);
    assert!(output.status.success() && warning.lines().count() == 1 && warning.len() < 250, "{warning}");
}

#[test]
fn outputs_never_replace_the_graph_or_the_inputs() {
    let folder = chain(2, "y");
    folder.store(&[X, ROW, FACTOR]);
    symlink("in.safetensors", folder.0.path().join("link")).unwrap();
    let contents = || ["in.json", "in.safetensors"].map(|name| fs::read(folder.0.path().join(name)).unwrap());
    let before = contents();
    for (target, reason) in [
        ("./in.json", "would replace the graph"),
        ("link", "would replace the inputs"),
        ("absent/out", "its folder does not exist"),
        (".", "it is a folder"),
    ] {
        assert_contains(&folder.run(&words(&FILES.replace("out.safetensors", target)), 1), &[reason]);
    }
    assert_eq!(contents(), before);
}

#[test]
fn a_graph_too_large_for_memory_is_explained_but_not_run() {
    let folder = chain(1 << 44, "y");
    for command in ["run", "bench"] {
        assert_contains(&folder.run(&[command, "in.json"], 1), &["too large", "\"y\"", "takes 320.0 TiB"]);
    }
    assert_contains(&folder.run(&words("explain in.json"), 0), &["1 step,", "[17592186044416, 3]"]);

    // Its tensors are tiny, but not what passes between its nodes.
    let side = 1 << 23;
    let mut tensors = [tensor(1, "x", [side, side], [0, 0]), tensor(2, "wide", [side, side], [side, 1])].to_vec();
    tensors.extend([tensor(3, "ones", [side, 1], [0, 0]), tensor(4, "y", [side, 1], [1, 1])]);
    tensors[1]["virtual"] = true.into();
    let product = json!({"name": "", "type": "MatmulAttributes", "compute_data_type": "float",
        "inputs": {"a_tensor_uid": 2, "b_tensor_uid": 3}, "outputs": {"c_tensor_uid": 4}});
    let folder = self::folder(&tensors, &[pointwise("neg", 1, None, 2), product]);
    assert_contains(&folder.run(&words("run in.json"), 1), &["too large", "its workspace takes 256.0 TiB"]);
}

#[test]
fn explain_shows_fusions_steps_and_the_workspace() {
    let folder = chain(2, "y");
    let nodes = "node 0 \"add\" (Pointwise) add, node 1 \"mul\" (Pointwise) mul, node 2";
    let fused = folder.run(&words("explain in.json"), 0);
    assert_contains(
        &fused,
        &["graph on host: 1 step, 0 bytes", &format!("step 0: graph > fused pointwise kernel of {nodes}")],
    );
    assert_contains(&fused, &["`inputs[1]` is \"2\"", "`s0` is \"factor\"", "`outputs[0]` is \"y\""]);
    for name in ["`inputs[1]`", "`s0`", "`outputs[0]`"] {
        assert!(fused.matches(name).count() > 1, "no step uses {name}: {fused}");
    }
    let apart = folder.run(&words("explain in.json --no-fusion"), 0);
    assert_contains(&apart, &["3 steps", "step 2: graph > node 2 \"sqrt\"", "workspace map:", "24  1 to 2"]);
}

#[test]
fn bench_has_a_line_for_each_step_and_the_whole() {
    let text = chain(2, "y").run(&words("bench in.json --no-fusion --runs 3"), 0);
    let lines: Vec<_> = text.lines().collect();
    assert!(lines.len() == 6 && lines[0].ends_with("runs: 3"), "{text}");
    // The sum reads 6 elements of `x` and the 3 of the row, and writes 6.
    assert_contains(lines[2], &["µs", " 60 B", "GB/s", "node 0 \"add\""]);
    assert_contains(lines[5], &["whole", "µs", " 156 B", "GB/s"]);
}

#[test]
fn names_stay_text_on_the_terminal_and_whole_in_files() {
    let name = "../\u{1b}[2J\n\u{202e}y";
    let folder = chain(2, name);
    for command in ["run", "explain"] {
        assert_contains(&folder.run(&[command, "in.json"], 0), &[r#""../\u{1b}[2J\n\u{202e}y""#]);
    }
    folder.run(&words("run in.json --outputs out.safetensors"), 0);
    assert_eq!(folder.output(name).len(), 6);
}
