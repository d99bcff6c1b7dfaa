//! The `oparg` command, run as a user runs it.

#[path = "commands/compile.rs"]
mod compile;
#[path = "commands/running.rs"]
mod running;
#[path = "commands/tuning.rs"]
mod tuning;
#[path = "commands/wrong_files.rs"]
mod wrong_files;

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use oparg::graph::node::{Pointwise, PointwiseMode};
use oparg::graph::{GraphAttributes, GraphBuilder};
use tempfile::TempDir;

const OPARG: &str = env!("CARGO_BIN_EXE_oparg");
const PRODUCT: &str = r#"{
  "name": "product", "compute_data_type": "float", "io_data_type": "half", "intermediate_data_type": "float",
  "tensors": [
    {"uid": 0, "name": "lhs", "data_type": "unset", "dims": [2, 3], "strides": [3, 1], "virtual": false},
    {"uid": -1, "name": "rhs", "data_type": "half", "dims": [3, 4], "strides": [4, 1], "virtual": false},
    {"uid": 7, "name": "out", "data_type": "half", "dims": [2, 4], "strides": [4, 1], "virtual": false}],
  "nodes": [{"name": "step", "type": "MatmulAttributes", "compute_data_type": "float",
    "inputs": {"a_tensor_uid": 0, "b_tensor_uid": -1}, "outputs": {"c_tensor_uid": 7}}]
}"#;

/// A folder that holds `in.json`.
struct Folder(TempDir);

impl Folder {
    fn new(graph: &str) -> Self {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("in.json"), graph).unwrap();
        Self(folder)
    }

    fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&self.0);
        command.envs(["OPARG_HIP_LIBRARY", "OPARG_CUDA_LIBRARY"].map(|name| (name, self.0.path().join("absent.so"))));
        command
    }

    /// What a success prints on stdout, or a failure on stderr. The other must be empty.
    #[track_caller]
    fn run(&self, arguments: &[&str], code: i32) -> String {
        let output = self.command(OPARG, arguments).output().unwrap();
        assert_eq!(output.status.code(), Some(code), "{output:?}");
        let (text, other) = if code == 0 { (output.stdout, output.stderr) } else { (output.stderr, output.stdout) };
        // On a busy machine any compile can be slow.
        assert!(String::from_utf8_lossy(&other).lines().all(|line| line.starts_with("oparg: compiling `")));
        String::from_utf8(text).unwrap()
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }
}

#[track_caller]
fn assert_contains(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{text}");
}

#[test]
fn a_long_compile_shows_progress_on_standard_error() {
    // It stalls until the command has said something, or for a minute.
    const COMPILER: &str = r#"
        case "$*" in *-shared*) for _ in $(seq 600); do [ -s "$ERRORS" ] || sleep 0.1; done; esac
        exec c++ "$@""#;
    let folder = Folder::new(PRODUCT);
    let [script, errors, cache] = ["compiler.sh", "errors", "cache"].map(|name| folder.0.path().join(name));
    fs::write(&script, COMPILER).unwrap();
    let mut command = folder.command(OPARG, &["explain", "in.json", "--device", "host"]);
    command.env("OPARG_CXX", format!("sh {}", script.display())).env("ERRORS", &errors).env("OPARG_CACHE_DIR", cache);
    let output = command.stderr(File::create(&errors).unwrap()).output().unwrap();
    assert!(output.status.success() && !String::from_utf8_lossy(&output.stdout).contains("compiling"), "{output:?}");
    assert_contains(&folder.read("errors"), &["oparg: compiling `", ": 0 done, after 5 s\n"]);
}

#[test]
fn devices_lists_the_hosts_and_says_why_there_is_no_gpu() {
    let text = Folder::new("").run(&["devices"], 0);
    assert_contains(&text, &["cuda: none", "absent.so", "\nhost: ", "\nhost-warp32: ", "warp size          64"]);
}

#[test]
fn check_prints_inputs_and_outputs() {
    let expected = "in.json: valid, with 1 node and 3 tensors\n  input  tensor 0 \"lhs\": f16 [2, 3]\n  \
                    input  tensor -1 \"rhs\": f16 [3, 4]\n  output tensor 7 \"out\": f16 [2, 4]\n";
    assert_eq!(Folder::new(PRODUCT).run(&["check", "in.json"], 0), expected);
}

#[test]
fn check_prints_a_run_time_scalar_that_has_a_default_and_no_constant() -> oparg::Result<()> {
    let mut graph = GraphBuilder::new(GraphAttributes::new().with_io_dtype(oparg::DataType::F32));
    let x = graph.input("x", &[3]);
    let gain = graph.constant("gain", 2f32);
    graph.tensor_mut(gain)?.is_runtime_pass_by_value = true;
    let fixed = graph.constant("fixed", 3f32);
    let out = graph.add(Pointwise::new(PointwiseMode::BinarySelect, x).in_1(gain).in_2(fixed))?.out_0;
    graph.output(out, "out")?;
    let text = Folder::new(&graph.finish()?.to_json()?).run(&["check", "in.json"], 0);
    assert_contains(&text, &["\"gain\": f32 [1] = 2", ", optional\n  output"]);
    assert!(!text.contains("fixed"), "{text}");
    Ok(())
}

#[test]
fn bad_usage_exits_with_2() {
    for arguments in [&[][..], &["chek"], &["check"], &["convert", "in.json"], &["devices", "--all"]] {
        assert_contains(&Folder::new("").run(arguments, 2), &["Usage: oparg"]);
    }
}

#[test]
fn bad_input_exits_with_1_and_says_where() {
    let folder = Folder::new(&PRODUCT.replace("[3, 4]", "[5, 4]"));
    assert_contains(&folder.run(&["check", "in.json"], 1), &["oparg: in.json: ", "\"step\"", "\"rhs\""]);
    assert_contains(&folder.run(&["convert", "in.json", "out.json"], 1), &["\"step\""]);
    assert!(!folder.0.path().join("out.json").exists());
    assert_contains(&folder.run(&["check", "absent.json"], 1), &["absent.json: cannot read"]);
    assert_contains(&Folder::new(&PRODUCT[..200]).run(&["check", "in.json"], 1), &["in.json: "]);

    File::create(folder.0.path().join("huge")).unwrap().set_len(1 << 36).unwrap();
    assert_contains(&folder.run(&["check", "huge"], 1), &["68719476736 bytes are over the limit"]);
}

#[test]
fn convert_reads_by_content_and_writes_by_extension() {
    let folder = Folder::new(PRODUCT);
    folder.run(&["convert", "in.json", "direct.JSON"], 0);
    folder.run(&["convert", "in.json", "binary"], 0);
    assert_eq!(fs::read(folder.0.path().join("binary")).unwrap()[3], 0, "a FlatBuffer starts with a small offset");
    fs::rename(folder.0.path().join("binary"), folder.0.path().join("in.json")).unwrap();
    folder.run(&["convert", "in.json", "in.json"], 0);
    assert_eq!(folder.read("in.json"), folder.read("direct.JSON"));
    assert_contains(&folder.read("in.json"), &["MatmulAttributes", "\"unset\""]);
}

#[test]
fn a_failed_write_leaves_the_old_file_and_no_other() {
    let folder = Folder::new(PRODUCT);
    let no_room = ["-c", "trap '' XFSZ; ulimit -f 0; exec \"$0\" convert in.json in.json", OPARG];
    let output = folder.command("sh", &no_room).output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    assert_eq!((&*folder.read("in.json"), fs::read_dir(&folder.0).unwrap().count()), (PRODUCT, 1));
    assert_contains(&folder.run(&["convert", "in.json", "absent/out.json"], 1), &["absent/out.json: cannot write"]);
}

#[test]
fn replacing_a_file_keeps_its_permissions_and_links() {
    let folder = Folder::new(PRODUCT);
    let (file, link) = (folder.0.path().join("in.json"), folder.0.path().join("link.dot"));
    fs::set_permissions(&file, Permissions::from_mode(0o640)).unwrap();
    symlink(&file, &link).unwrap();
    folder.run(&["convert", "in.json", "link.dot"], 0);
    assert!(link.is_symlink() && folder.read("in.json").starts_with("digraph"));
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_closed_pipe_changes_no_exit_code() {
    for (arguments, code) in [(&["devices"][..], 0), (&["check", "in.json"], 0), (&["check", "absent"], 1)] {
        let (folder, (_, pipe)) = (Folder::new(PRODUCT), std::io::pipe().unwrap());
        let status = folder.command(OPARG, arguments).stdout(pipe.try_clone().unwrap()).stderr(pipe).status();
        assert_eq!(status.unwrap().code(), Some(code));
    }
}

#[test]
fn control_characters_do_not_reach_the_terminal() {
    let noisy = |word| Folder::new(&PRODUCT.replace(word, r"\u001b[2J\r\u009b"));
    for text in [
        noisy("lhs").run(&["check", "in.json"], 0),
        noisy("half").run(&["check", "in.json"], 1),
        noisy("lhs").run(&["check", "\x1b[2J"], 1),
    ] {
        assert!(text.contains(r"\u{1b}[2J") && !text.replace('\n', "").contains(char::is_control), "{text:?}");
    }
}

#[test]
fn graphviz_shows_names_as_text() {
    let folder = Folder::new(&PRODUCT.replace("lhs", r#"\"]; &lt; <b>\\N\u0000\\"#));
    folder.run(&["convert", "in.json", "out.dot"], 0);
    assert_contains(&folder.read("out.dot"), &["\"t-1\" -> n0 [label=\"b\"]", "n0 -> \"t7\" [label=\"c\"]"]);
    let Ok(output) = folder.command("dot", &["-Tsvg", "out.dot"]).output() else {
        assert!(std::env::var_os("OPARG_REQUIRE_TOOLS").is_none(), "a required tool is missing: dot");
        let _ = writeln!(std::io::stderr(), "SKIPPED graphviz_shows_names_as_text: dot is not installed");
        return;
    };
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    let svg = String::from_utf8(output.stdout).unwrap();
    assert_contains(&svg, &[r">tensor 0 &quot;\&quot;]; &amp;lt; &lt;b&gt;\\N\0\\&quot;<"]);
    assert_eq!([svg.matches("class=\"node\"").count(), svg.matches("class=\"edge\"").count()], [4, 3]);
}
