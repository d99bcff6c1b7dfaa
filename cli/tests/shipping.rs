//! `oparg doctor` and `oparg bundle`, run as a user runs them.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use tempfile::TempDir;

/// A machine with no GPU, whose user is called `ada`.
struct Machine(TempDir);

impl Machine {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_oparg"));
        command.args(arguments.split(' ')).current_dir(&self.0).env("USER", "ada");
        command.envs(["OPARG_HIP_LIBRARY", "OPARG_CUDA_LIBRARY"].map(|name| (name, "/nonexistent/ada/lib.so")));
        command
    }

    /// Tests `host` with a compiler that runs `script` before it builds a kernel.
    fn doctor_with_compiler(&self, script: &str, options: &str) -> String {
        let text = format!("case \"$*\" in *-shared*) {script};; esac\nexec c++ \"$@\"");
        fs::write(self.0.path().join("cxx.sh"), text).unwrap();
        let mut command = self.command(&format!("doctor --device host{options}"));
        command.env("OPARG_CXX", format!("sh {}/cxx.sh", self.0.path().display()));
        output(command.env("OPARG_CACHE_DIR", self.0.path()).env("TMPDIR", self.0.path()), 1)
    }
}

/// All that it prints, with runs of spaces as one.
#[track_caller]
fn output(command: &mut Command, status: i32) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(status), "{text}");
    text.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "{part:?} is not in:\n{text}"));
}

#[test]
fn the_doctor_passes_a_working_machine() {
    let report = output(&mut Machine::new().command("doctor"), 0);
    let tools = ["HIP runtime not found", "hip: none", "cuda: none", "C++ compiler", "kernel cache"];
    assert_says(&report, &tools);
    let devices = ["host: CPU", "warp size 64", "matmul ok by a library", "matmul ok by oparg's kernel"];
    assert_says(&report, &devices);
    assert!(report.ends_with("All 18 checks passed.\n"), "{report}");
}

#[test]
fn the_doctor_says_why_cached_kernels_are_passed_over() {
    let machine = Machine::new();
    let entry = machine.0.path().join("00.oparg-kernel");
    fs::write(&entry, "").unwrap();
    fs::set_permissions(&entry, fs::Permissions::from_mode(0o666)).unwrap();
    let report = output(machine.command("doctor --device hip:0").env("OPARG_CACHE_DIR", machine.0.path()), 1);
    assert_says(&report, &["1 of its entries will not be loaded", "every user may write it", "OPARG_CACHE_DIR"]);
}

#[test]
fn the_report_says_where_it_looked_but_has_no_name_or_secret() {
    let machine = Machine::new();
    let mut command = machine.command("doctor");
    command.env_remove("OPARG_HIPRTC_LIBRARY").env("ROCM_PATH", "/data/ada-lab/adapters").env("HOME", machine.0.path());
    command.env("OPARG_CXX", machine.0.path().join("c++")).env("OPARG_TOKEN", "hunter2").env("KEY", "hunter2");
    let report = output(command.env("OPARG_CACHE_DIR", machine.0.path().join("cache")), 1);
    assert_says(&report, &["ROCM_PATH=/data/USER-lab/adapters", "OPARG_CXX=~/c++", "~/cache, writable"]);
    assert_says(&report, &["/nonexistent/USER/lib.so", "host: not tested", "FAILED: no device could be tested"]);
    for private in ["hunter2", "/ada/", machine.0.path().to_str().unwrap()] {
        assert!(!report.contains(private), "{report}");
    }
}

#[test]
fn the_doctor_reads_each_bundle_even_without_a_gpu() {
    let (machine, whole) = (Machine::new(), oparg::Bundle::new().to_bytes());
    fs::write(machine.0.path().join("whole.bundle"), &whole).unwrap();
    fs::write(machine.0.path().join("cut.bundle"), &whole[..whole.len() - 1]).unwrap();
    let report = output(machine.command("doctor --device host").env("OPARG_BUNDLE", "whole.bundle:cut.bundle"), 1);
    assert_says(&report, &["bundle whole.bundle, whole", "bundle FAILED: cut.bundle", "6 checks passed and 1 failed"]);
}

#[test]
fn a_process_that_ignores_its_children_is_told_why_it_cannot_compile() {
    let (machine, mut shell) = (Machine::new(), Command::new("bash"));
    fs::write(machine.0.path().join("relu.json"), RELU).unwrap();
    shell.args(["-c", "trap '' CHLD; exec \"$0\" run --device host relu.json", env!("CARGO_BIN_EXE_oparg")]);
    assert_says(&output(shell.current_dir(&machine.0), 1), &["ignores SIGCHLD"]);
}

#[test]
fn a_crash_loses_only_its_own_check() {
    let report = Machine::new().doctor_with_compiler("echo dying >&2; kill -KILL $PPID; exit 1", " --device hip:0");
    assert_says(&report, &["transfers ok", "elementwise CRASHED with signal: 9", "matmul ok", "opening FAILED"]);
    assert_says(&report, &["2 checks passed and 5 failed (host: elementwise;", "hip:0: opening"]);
}

#[test]
fn a_hang_ends_the_checks_of_that_device() {
    let report = Machine::new().doctor_with_compiler("while kill -0 $PPID; do sleep 1; done; exit 1", " --timeout 5");
    assert_says(&report, &["elementwise HUNG for 5 s", "are left out", "FAILED: 1 checks passed and 1 failed"]);
}

#[test]
fn a_wrong_result_is_a_failure() {
    let report = Machine::new().doctor_with_compiler("sed -i '/^#define/s/ + / - /' oparg_main.cpp", "");
    assert_says(&report, &["elementwise FAILED:", "of 1003 results are wrong; number 0 is 10, not -20"]);
}

const RELU: &str = r#"{
  "name": "", "compute_data_type": "float", "io_data_type": "float", "intermediate_data_type": "float",
  "tensors": [
    {"uid": 1, "name": "x", "data_type": "float", "dims": [3, 5], "strides": [1, 3], "virtual": false},
    {"uid": 2, "name": "y", "data_type": "float", "dims": [3, 5], "strides": [1, 3], "virtual": false}],
  "nodes": [{"name": "", "type": "PointwiseAttributes", "compute_data_type": "float",
    "inputs": {"operation": "relu_fwd", "in_0_tensor_uid": 1}, "outputs": {"out_0_tensor_uid": 2}}]
}"#;

#[test]
fn a_graphs_bundle_has_its_kernels_and_those_that_move_its_tensors() {
    if std::env::var_os("OPARG_NVRTC_LIBRARY").is_none() {
        assert!(std::env::var_os("OPARG_REQUIRE_TOOLS").is_none(), "OPARG_NVRTC_LIBRARY is not set");
        return writeln!(std::io::stderr(), "SKIPPED making a bundle: OPARG_NVRTC_LIBRARY is not set").unwrap();
    }
    let machine = Machine::new();
    fs::write(machine.0.path().join("relu.json"), RELU).unwrap();
    let made = output(&mut machine.command("bundle --arch sm_90 --arch sm_80 relu.json -o out.bundle"), 0);
    assert_says(&made, &["sm_80, by NVRTC", "sm_90, by NVRTC", "bytes elementwise<", "bytes copy_strided<"]);
    assert_eq!(output(&mut machine.command("bundle --list out.bundle"), 0), made);
    assert!(made.contains('…') && made.lines().all(|line| line.chars().count() < 150), "{made}");
}

#[test]
fn a_bundle_is_not_written_after_an_error() {
    let machine = Machine::new();
    fs::write(machine.0.path().join("relu.json"), RELU).unwrap();
    for (arguments, status, words) in [
        ("--arch gfx9 relu.json -o out.bundle", 1, "must be one of gfx908"),
        ("--arch sm_90 relu.json -o out.bundle", 1, "compiler is missing"),
        ("--arch sm_90 absent.json -o out.bundle", 1, "absent.json: cannot read it"),
        ("--arch sm_90 relu.json -o ./relu.json", 1, "would replace the graph"),
        ("--arch sm_90 -o relu.json other.json", 1, "relu.json: it holds a graph"),
        ("--arch sm_90 relu.json -o absent/out.bundle", 1, "its folder does not exist"),
        ("relu.json -o out.bundle", 2, "--arch"),
        ("--list relu.json", 1, "relu.json: it is not a kernel bundle"),
        ("--list relu.json -o out.bundle", 2, "cannot be used"),
    ] {
        let mut command = machine.command(&format!("bundle {arguments}"));
        assert_says(&output(command.env("OPARG_NVRTC_LIBRARY", "/nonexistent"), status), &[words]);
    }
    assert!(!machine.0.path().join("out.bundle").exists());
    assert_eq!(fs::read_to_string(machine.0.path().join("relu.json")).unwrap(), RELU);
}
