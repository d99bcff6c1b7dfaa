//! Which of several installed libraries is taken. Each here is a stub that has only the names of its functions.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use oparg::Device;
use oparg_runtime::inventory::TOOLS;

use crate::common::assert_refused;
use crate::{child, probe, tool};

const STUB: &str = r#"
#define STUB(name) int hiprtc##name() { return 1; } int nvrtc##name() { return 1; }
extern "C" {
STUB(Version) STUB(CreateProgram) STUB(DestroyProgram) STUB(AddNameExpression) STUB(CompileProgram) STUB(GetLoweredName)
STUB(GetProgramLogSize) STUB(GetProgramLog) STUB(GetCodeSize) STUB(GetCode)
STUB(GetCUBINSize) STUB(GetCUBIN) STUB(GetPTXSize) STUB(GetPTX)
const char* hiprtcGetErrorString() { return "the stub was asked"; }
const char* nvrtcGetErrorString() { return "the stub was asked"; }
void nvrtcGetNumSupportedArchs(int* count) { *count = 1; }
void nvrtcGetSupportedArchs(int* numbers) { *numbers = 70; }
int hipInit() { return 1; }
int hipRuntimeGetVersion() { return 1; }
}"#;

const NEWER_ON_THE_PATH: [&str; 2] = ["system/libamdhip64.so.7", "system/libhiprtc.so.7"];

/// Runs a test in a process whose loader's path is `system/`, with stubs at `files` and with variables that name paths.
/// All paths are relative to a new folder, which the test is given.
fn among(files: &[&str], variables: &[(&str, &str)], test: impl FnOnce(&Path)) {
    if child::is_child() {
        return test(&env::current_dir().unwrap());
    }
    let (folder, compiler) = (tempfile::tempdir().unwrap(), child::system_compiler());
    fs::write(folder.path().join("stub.cpp"), STUB).unwrap();
    for file in files.iter().chain(&NEWER_ON_THE_PATH).map(Path::new) {
        fs::create_dir_all(folder.path().join(file.parent().unwrap())).unwrap();
        let (mut words, soname) = (compiler.split_whitespace(), file.file_name().unwrap().display());
        let mut build = Command::new(words.next().unwrap());
        build.args(words).args(["-shared", "-fPIC", "stub.cpp", &format!("-Wl,-soname,{soname}"), "-o"]).arg(file);
        assert!(build.current_dir(&folder).status().unwrap().success());
    }
    let mut command = child::command();
    for name in ["OPARG_HIP_LIBRARY", "OPARG_HIPRTC_LIBRARY", "OPARG_NVRTC_LIBRARY", "ROCM_PATH"] {
        command.env_remove(name);
    }
    for (name, path) in variables.iter().chain(&[("LD_LIBRARY_PATH", "system"), ("HOME", "")]) {
        command.env(name, folder.path().join(path));
    }
    child::assert_passes(command.current_dir(&folder).spawn());
}

fn file_of(tool: &str) -> oparg::Result<PathBuf> {
    Ok(TOOLS.iter().find(|(name, _)| *name == tool).unwrap().1()?.1.into())
}

#[track_caller]
fn assert_taken(root: &Path, files: [&str; 2]) {
    assert_eq!(["HIP runtime", "hiprtc"].map(|tool| file_of(tool).unwrap()), files.map(|file| root.join(file)));
}

fn load(file: PathBuf) {
    // SAFETY: a stub has no initialisers.
    std::mem::forget(unsafe { libloading::Library::new(file) }.unwrap());
}

#[test]
fn a_loaded_runtime_brings_the_compiler_beside_it() {
    let wheel = ["wheel/libamdhip64.so.6", "wheel/libhiprtc.so"];
    among(&wheel, &[], |root| {
        load(root.join(wheel[0]));
        assert_taken(root, wheel);
    });
}

#[test]
fn a_loaded_runtime_gets_no_compiler_of_another_release() {
    among(&["wheel/libamdhip64.so.6"], &[("ROCM_PATH", "nothing")], |root| {
        load(root.join("wheel/libamdhip64.so.6"));
        // This machine may have a ROCm 6 of its own.
        match file_of("hiprtc") {
            Ok(file) => assert!(file.to_string_lossy().contains(".so.6"), "{file:?}"),
            missing => assert_refused(missing, &["in the release of libamdhip64.so.6"]),
        }
    });
}

#[test]
fn a_named_compiler_brings_the_runtime_beside_it() {
    let own = ["own/libamdhip64.so.6", "own/libhiprtc.so.6"];
    among(&own, &[("OPARG_HIPRTC_LIBRARY", own[1])], |root| assert_taken(root, own));
}

#[test]
fn rocm_path_comes_before_the_loaders_path() {
    let chosen = ["rocm/lib/libamdhip64.so.6", "rocm/lib/libhiprtc.so.6"];
    among(&chosen, &[("ROCM_PATH", "rocm")], |root| assert_taken(root, chosen));
}

#[test]
fn the_rocm_that_pip_installed_is_found() {
    let files = ["libamdhip64.so.7", "libhiprtc.so.7"]
        .map(|name| format!("venv/lib/python3.12/site-packages/_rocm_sdk_core/lib/{name}"));
    let files = files.each_ref().map(String::as_str);
    among(&files, &[("PATH", "venv/bin")], |root| assert_taken(root, files));
}

#[test]
fn an_older_nvrtc_is_taken_for_a_gpu_that_the_newest_has_dropped() {
    const NEWEST: &str = "OPARG_TEST_NVRTC";
    let Some(newest) = env::var_os(NEWEST).or_else(|| tool("OPARG_NVRTC_LIBRARY")) else { return };
    among(&["system/libnvrtc.so.12"], &[(NEWEST, newest.to_str().unwrap())], |_| {
        load(newest.clone().into());
        let plan_on = |name| probe::plan(&probe::PLAIN, &Device::new(name).unwrap());
        assert_eq!(plan_on("null:sm_80"), Ok(()));
        assert_refused(plan_on("null:sm_70"), &["the stub was asked"]);
        assert_refused(plan_on("null:sm_35"), &["does not know sm_35"]);
    });
}
